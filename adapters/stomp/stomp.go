// Package stomp serves STOMP 1.0, 1.1 and 1.2 on a [delivery.Broker], with the header
// names that ActiveMQ's clients use.
package stomp

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"

	"github.com/restante-mq/restante/adapters/socket"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/storage"
)

// Options configures [Serve]. The zero value is the default.
type Options struct {
	// LogIn checks a CONNECT's login and passcode, and returns who the client is and what it may do. The client
	// is told the text of its error. ctx lasts as long as the connection, and end closes that with a reason,
	// as when the login is withdrawn. If LogIn is nil, anyone may connect and do anything.
	LogIn func(ctx context.Context, login, passcode string, end func(reason error)) (delivery.User, error)
	// MaxConnections is by default half of the process's descriptors, and at most 10,000.
	MaxConnections int
	// Admission says which sends are accepted.
	Admission delivery.Admission
	// MaxBody bounds a frame's body, at [storage.DefaultMaxBody] by default.
	// The store's own limit applies too.
	MaxBody int
	// Logger takes warnings. By default it is [slog.Default].
	Logger *slog.Logger
}

// server is what the connections share.
type server struct {
	broker  *delivery.Broker
	options Options
	// clientIDs has a [clientKey] for each client-id that is connected.
	clientIDs sync.Map
}

// Serve serves until ctx ends, and returns nil once its connections are closed
// and nothing of it uses the broker. It fails only on its arguments, with
// [storage.ErrInvalid]. Either way it closes the listener, which may be a TLS one.
func Serve(ctx context.Context, broker *delivery.Broker, listener net.Listener, options Options) error {
	if listener == nil {
		return fmt.Errorf("%w: the listener is nil", storage.ErrInvalid)
	}
	defer listener.Close()
	if broker == nil || options.MaxBody < 0 || options.MaxBody > storage.MaxBody {
		return fmt.Errorf("%w: the broker is nil, or the body limit is not between 0 and %d", storage.ErrInvalid, storage.MaxBody)
	}
	options.MaxBody, options.Logger = cmp.Or(options.MaxBody, storage.DefaultMaxBody), cmp.Or(options.Logger, slog.Default())
	s := &server{broker: broker, options: options}

	ctx = socket.WithLimit(ctx, options.MaxConnections)
	connections := socket.Accept(ctx, listener, options.Logger, func(conn net.Conn) error { return s.serve(ctx, conn) })
	<-ctx.Done()
	connections.Close(connections.Wait) // each sends its own last frame
	return nil
}
