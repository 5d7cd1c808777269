//go:build unix

package stomp

import (
	"context"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/testserver"
)

// transcript is what each script prints: a binary body, a header that version 1.0 does not
// escape, a reply through a temporary queue, and the request that it left unacknowledged.
const transcript = "one\x00tea\nC:\\tea\nreply to request\nrequest redelivered:true\n"

// runClients runs the libraries whose default is STOMP 1.0.
func runClients(t *testing.T, address string) {
	host, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	for _, c := range []struct {
		script, packages string
		probe            []string
	}{
		{"clients/client.rb", "ruby-stomp", []string{"ruby", "-rstomp", "-e1"}},
		{"clients/client.pl", "libnet-stomp-perl", []string{"perl", "-MNet::Stomp", "-e1"}},
		{"clients/client.php", "php-cli php-stomp", []string{"php", "--re", "stomp"}},
	} {
		t.Run(c.probe[0], func(t *testing.T) {
			testserver.NeedLibrary(t, c.packages, c.probe...)
			_, err := os.Stat(c.script) // so that a change to it voids go test's cached result
			require.NoError(t, err)

			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			command := exec.CommandContext(ctx, c.probe[0], c.script, host, port)
			command.Stderr = t.Output()
			output, err := command.Output()
			require.NoError(t, err, "%s", output)
			require.Equal(t, transcript, string(output))
		})
	}
}
