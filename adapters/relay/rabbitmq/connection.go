package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/internal/address"
	"github.com/restante-mq/restante/internal/async"
)

const (
	// maxShortString is AMQP's limit on names, routing keys and message IDs.
	maxShortString = 255
	heartbeat      = 30 * time.Second
)

var errHungUp = errors.New("the connection ended during the login, with no reason given")

// parse reads a URL whose options all hold names.
func parse(url string, options ...string) (*address.Address, error) {
	a, err := address.Form{Scheme: "amqp", Port: "5672", TLSScheme: "amqps", TLSPort: "5671", Options: options}.Parse(url)
	if err != nil {
		return nil, err
	}
	longest := len(a.Path)
	for _, option := range options {
		longest = max(longest, len(a.Options[option]))
	}
	switch {
	case longest > maxShortString:
		return nil, address.Invalid("a name is longer than AMQP's %d bytes", maxShortString)
	case a.User == "" && a.Password != "":
		return nil, address.Invalid("it has a password but no user")
	case a.User == "":
		a.User, a.Password = "guest", "guest"
	}
	return a, nil
}

// connection is what a link and a reader share.
type connection struct {
	socket net.Conn
	conn   *amqp.Connection
}

// connect logs in under a name that operators see, and calls setUp. If either fails, it closes the socket.
func connect(ctx context.Context, a *address.Address, socket net.Conn, name string, setUp func(connection) error) error {
	defer async.CloseWhenDone(ctx, socket)()
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName(name)
	conn, err := amqp.Open(socket, amqp.Config{
		SASL:  []amqp.Authentication{login{&amqp.PlainAuth{Username: a.User, Password: a.Password}, properties}},
		Vhost: cmp.Or(a.Path, "/"), Heartbeat: heartbeat, Locale: "en_US", Properties: properties,
	})
	if err == nil {
		err = setUp(connection{socket, conn})
	}
	if err == nil {
		return nil
	}
	socket.Close()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.Is(err, amqp.ErrCredentials) || errors.Is(err, amqp.ErrVhost) {
		return errHungUp // the client reports any hang-up as one of these two
	}
	switch replyCode(err) {
	case amqp.AccessRefused, amqp.NotAllowed, amqp.NotFound, amqp.ResourceLocked, amqp.PreconditionFailed:
		return fmt.Errorf("%w: %w", relay.ErrSettings, err)
	default:
		return err
	}
}

// close gives the broker until ctx ends to agree. A deadline would not do: the client moves it with each frame that it reads.
func (c connection) close(ctx context.Context) {
	defer c.socket.Close()
	defer async.CloseWhenDone(ctx, c.socket)()
	c.conn.Close()
}

// login asks RabbitMQ to say that a password is wrong, where it would just hang up.
type login struct {
	amqp.Authentication
	properties amqp.Table
}

// Response is the only call between the client's overwriting the capabilities and its sending them.
func (l login) Response() string {
	if capabilities, ok := l.properties["capabilities"].(amqp.Table); ok {
		capabilities["authentication_failure_close"] = true
	}
	return l.Authentication.Response()
}

func replyCode(err error) int {
	if reply, ok := errors.AsType[*amqp.Error](err); ok {
		return reply.Code
	}
	return 0
}
