package stomp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"strings"
	"time"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/internal/address"
	"github.com/restante-mq/restante/adapters/socket"
	"github.com/restante-mq/restante/internal/async"
)

const (
	minHeartBeat = 5 * time.Second
	// A message far past the store's limits is still read, to become a dead letter.
	maxHead, maxHeaders = 16 << 20, 100_000
	// farewell is the receipt of DISCONNECT.
	farewell = "farewell"
)

var errClosed = errors.New("the connection is closed")

// connection is what a link and a reader share: the login, the heart-beats and the frames.
type connection struct {
	socket net.Conn
	in     *stompframe.Parser
	out    *socket.Writer
	// server is the broker's name for itself.
	server string
	// hangUpHint, unless empty, is a likely reason for the broker to hang up.
	hangUpHint string
	// open ends, with the cause, when the connection is of no more use. stopped closes once nothing reads it.
	open    context.Context
	fail    context.CancelCauseFunc
	stopped chan struct{}
}

// isActiveMQ is true of ActiveMQ Classic alone.
func (c *connection) isActiveMQ() bool { return strings.HasPrefix(c.server, "ActiveMQ/") }

// connect logs in. The heart-beats cover the timeout, since they wait behind an upload. The caller must then call listen.
func (p place) connect(ctx context.Context, timeout time.Duration, clientID string) (*connection, error) {
	conn, err := p.Dial(ctx)
	if err != nil {
		return nil, err
	}
	defer async.CloseWhenDone(ctx, conn)()
	watched := &address.Watched{Conn: conn}
	c := &connection{socket: conn, in: stompframe.NewParser(watched, stompframe.Unlimited{}), stopped: make(chan struct{})}
	c.in.MaxHead, c.in.MaxHeaders, c.in.MaxBody = maxHead, maxHeaders, math.MaxInt32
	interval := min(max(timeout, minHeartBeat), time.Hour)
	answer, err := c.logIn(p.greeting(interval, clientID))
	var sends, wants time.Duration
	if err == nil {
		sends, wants, err = answer.HeartBeat()
	}
	if err != nil {
		conn.Close()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	c.server, c.out = answer.Get("server"), socket.NewWriter(conn, nil)
	c.in.BareNULs = c.isActiveMQ()
	c.open, c.fail = context.WithCancelCause(context.Background())
	if sends > 0 {
		watched.Silence = 2 * max(sends, interval)
	}
	if wants > 0 { // ActiveMQ allows no lateness
		go async.Every(c.open, max(wants, interval)/3, func(time.Time) {
			c.out.Write(func(out []byte) []byte { return append(out, '\n') }, nil)
		})
	}
	return c, nil
}

// greeting returns the CONNECT frame, which has no escapes.
func (p place) greeting(heartBeat time.Duration, clientID string) []byte {
	out := fmt.Appendf(nil, "CONNECT\naccept-version:1.2\nhost:%s\nheart-beat:%d,%[2]d\n", cmp.Or(p.Options["vhost"], "/"), heartBeat.Milliseconds())
	if p.User != "" || p.Password != "" {
		out = fmt.Appendf(out, "login:%s\npasscode:%s\n", p.User, p.Password)
	}
	if clientID != "" {
		out = fmt.Appendf(out, "client-id:%s\n", clientID)
	}
	return stompframe.AppendBody(out, nil)
}

func (c *connection) logIn(greeting []byte) (*stompframe.Frame, error) {
	if _, err := c.socket.Write(greeting); err != nil {
		return nil, err
	}
	var answer stompframe.Frame
	switch err := c.read(&answer); {
	case err != nil:
		return nil, fmt.Errorf("log in over STOMP: %w", err)
	case answer.Command != "CONNECTED" || answer.Get("version") != string(stompframe.Version12):
		return nil, fmt.Errorf("%w: it does not speak STOMP 1.2", relay.ErrSettings)
	}
	return &answer, nil
}

// read returns an ERROR frame as an error.
func (c *connection) read(f *stompframe.Frame) error {
	if err := c.in.SkipHeartBeats(); err != nil {
		return err
	}
	if err := c.in.Read(f); err != nil {
		return err
	}
	if f.Command == "ERROR" {
		return complaintOf(f)
	}
	return nil
}

// listen hands each frame to handle, on a goroutine of its own. The frame's body may be kept.
func (c *connection) listen(handle func(*stompframe.Frame) error) {
	go func() {
		defer close(c.stopped)
		for f := new(stompframe.Frame); ; {
			err := c.read(f)
			if err == nil && f.Command == "RECEIPT" && f.Get("receipt-id") == farewell {
				return
			}
			if err == nil {
				err = handle(f)
			}
			if socket.IsHangUp(err) {
				err = fmt.Errorf("the broker has hung up%s: %w", c.hangUpHint, err)
			}
			if err != nil {
				c.fail(err)
				return
			}
		}
	}()
}

// write queues a frame without a body. Its headers are names and values in turn.
func (c *connection) write(command string, headers ...string) {
	c.out.Write(func(out []byte) []byte {
		return stompframe.AppendBody(appendHeaders(append(append(out, command...), '\n'), headers...), nil)
	}, nil)
}

// appendHeaders appends names and values in turn, leaving out empty values.
func appendHeaders(out []byte, headers ...string) []byte {
	for ; len(headers) > 0; headers = headers[2:] {
		if headers[1] != "" {
			out = stompframe.Version12.AppendHeader(out, headers[0], headers[1])
		}
	}
	return out
}

// close waits, until ctx ends, for the broker to say that it has dealt with all that was written.
func (c *connection) close(ctx context.Context) {
	c.fail(errClosed)
	c.write("DISCONNECT", "receipt", farewell)
	async.Wait(ctx, c.stopped)
	socket.Cut(c.socket)
	c.out.Close()
	<-c.stopped
}

// STOMP has no error codes, so these go by the words of ActiveMQ, RabbitMQ and Restante.
var (
	aboutSettings = regexp.MustCompile(`(?i)password|passcode|not authori[sz]ed|forbidden|access.refused|bad CONNECT|version mismatch|protocol version`)
	aboutSize     = regexp.MustCompile(`(?i)maximum .* was exceeded|over the limit|too large|frame has over`)
)

// complaintOf leaves out the body, which from ActiveMQ is a stack trace.
func complaintOf(f *stompframe.Frame) error {
	text := cmp.Or(f.Get("message"), string(f.Body))
	err := fmt.Errorf("the broker sent ERROR: %.500q", text)
	switch {
	case aboutSize.MatchString(text):
		return fmt.Errorf("%w: %w", relay.ErrRefused, err)
	case aboutSettings.MatchString(text):
		return fmt.Errorf("%w: %w", relay.ErrSettings, err)
	default:
		return err
	}
}
