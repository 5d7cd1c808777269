package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/internal/address"
	"github.com/restante-mq/restante/internal/async"
)

// connection is a client that never reconnects.
type connection struct {
	socket net.Conn
	conn   *nats.Conn
	stream jetstream.JetStream
	// open ends, with the cause, when no more answers can be expected.
	open context.Context
	fail context.CancelCauseFunc
}

func connect(ctx context.Context, a *address.Address, name string) (*connection, error) {
	socket, host, err := a.DialTCP(ctx)
	if err != nil {
		return nil, err
	}
	defer async.CloseWhenDone(ctx, socket)()
	c := &connection{socket: socket}
	c.open, c.fail = context.WithCancelCause(context.Background())
	c.conn, err = nats.Connect("nats://"+host, c.options(a, name)...)
	if err != nil {
		socket.Close()
		return nil, cmp.Or(context.Cause(ctx), classifyConnection(err))
	}
	c.stream, _ = jetstream.New(c.conn) // it fails only for an invalid option
	return c, nil
}

func (c *connection) close() {
	c.socket.Close() // first, or the client would wait to flush
	c.conn.Close()
}

// while runs a request, and ends it if the connection fails: one that is not permitted gets no answer.
func (c *connection) while(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := async.Until(ctx, c.open)
	defer cancel()
	if err := request(ctx); err != nil {
		return cmp.Or(context.Cause(c.open), err)
	}
	return nil
}

func (c *connection) options(a *address.Address, name string) []nats.Option {
	options := []nats.Option{
		nats.Name(name),
		// The relay reconnects, and has its own timeout.
		nats.NoReconnect(), nats.Timeout(24 * time.Hour), nats.FlusherTimeout(0),
		nats.SetCustomDialer(dialed{c.socket}), nats.SkipHostLookup(), nats.IgnoreDiscoveredServers(),
		// A publish that is not permitted gets this error, and never an answer.
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.fail(classifyConnection(err)) }),
		nats.ClosedHandler(func(conn *nats.Conn) { c.fail(cmp.Or(conn.LastError(), nats.ErrConnectionClosed)) }),
	}
	if a.TLS != nil {
		options = append(options, nats.Secure(a.TLS.Clone()))
	}
	if file := a.Options["creds_file"]; file != "" {
		options = append(options, nats.UserCredentials(file))
	}
	if a.User != "" && a.Password != "" {
		return append(options, nats.UserInfo(a.User, a.Password))
	}
	return append(options, nats.Token(cmp.Or(a.User, a.Password)))
}

func classifyConnection(err error) error {
	for _, refusal := range []error{
		nats.ErrAuthorization, nats.ErrAuthExpired, nats.ErrAuthRevoked, nats.ErrAccountAuthExpired,
		nats.ErrPermissionViolation, nats.ErrSecureConnWanted,
	} {
		if errors.Is(err, refusal) {
			return fmt.Errorf("%w: %w", relay.ErrSettings, err)
		}
	}
	return err
}

// dialed gives the client a socket that is already open, so that the link can close it to interrupt the client.
type dialed struct{ socket net.Conn }

func (d dialed) Dial(_, _ string) (net.Conn, error) { return d.socket, nil }
