package zeromq

import (
	"context"
	"fmt"
	"strings"

	"github.com/restante-mq/restante/adapters/zeromq/internal/zmtp"
)

const (
	protocolLine = "Zongsoft.Messaging.ZeroMQ"
	versionLine  = "Protocol-Version:1.0"
	preamble     = protocolLine + "\n" + versionLine + "\n"

	invalidRequest = preamble + "Error:InvalidRequest"
)

// discovery tells clients the other three ports, and by the epoch whether the broker has restarted.
type discovery struct{ answer string }

func newDiscovery(epoch string, control, incoming, outgoing uint16) discovery {
	return discovery{fmt.Sprintf("%sEpoch:%s\nPorts:%d,%d,%d", preamble, epoch, control, incoming, outgoing)}
}

func (d discovery) serve(ctx context.Context, conn *zmtp.Conn) error {
	for {
		request, err := conn.Receive()
		if err != nil {
			return err
		}
		if reply := d.reply(request); reply != nil {
			conn.Send(reply...)
		}
		if err := conn.Await(ctx, discoveryBytes); err != nil {
			return err
		}
	}
}

// reply echoes the envelope, which ends at the first empty frame. As a REP
// socket does, it gives a request without one no answer.
func (d discovery) reply(request [][]byte) [][]byte {
	for i, frame := range request {
		if len(frame) > 0 {
			continue
		}
		answer := invalidRequest
		if body := request[i+1:]; len(body) == 1 && isDiscoveryRequest(string(body[0])) {
			answer = d.answer
		}
		return append(request[:i+1:i+1], []byte(answer))
	}
	return nil
}

func isDiscoveryRequest(text string) bool {
	var lines []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	if len(lines) != 4 || lines[0] != protocolLine || lines[1] != versionLine || lines[2] != "Command:Discover" {
		return false
	}
	instance, found := strings.CutPrefix(lines[3], "Instance:")
	return found && instance != ""
}
