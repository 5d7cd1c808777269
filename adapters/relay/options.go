package relay

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/restante-mq/restante/storage"
)

// The defaults of [Options].
const (
	DefaultWindow       = 256
	DefaultTimeout      = 30 * time.Second
	DefaultStartTimeout = 30 * time.Second
)

// leastLease leaves time to renew a lease before it ends.
const leastLease = 50 * time.Millisecond

// Options configures a relay. The zero value is the default.
type Options struct {
	// Window is the most messages sent and not yet acknowledged, up to
	// [storage.MaxReceive]. It is also the most that one failure can repeat.
	Window int
	// Timeout is how long the broker has to accept a connection or to confirm
	// a window, before that counts as an outage.
	Timeout time.Duration
	// StartTimeout is how long to try for the first connection. Until there has
	// been one, an outage cannot be told from a wrong address.
	StartTimeout time.Duration
	// Lease is how long the messages of a crashed relay stay hidden from
	// others, [storage.DefaultLease] by default.
	Lease time.Duration
	// Logger takes warnings. By default it is [slog.Default].
	Logger *slog.Logger
}

func (o Options) resolve() (Options, error) {
	o.Window = cmp.Or(o.Window, DefaultWindow)
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	o.StartTimeout = cmp.Or(o.StartTimeout, DefaultStartTimeout)
	o.Lease = cmp.Or(o.Lease, storage.DefaultLease)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	switch {
	case o.Window < 1 || o.Window > storage.MaxReceive:
		return o, fmt.Errorf("%w: the window %d is not between 1 and %d", storage.ErrInvalid, o.Window, storage.MaxReceive)
	case o.Timeout < 0 || o.StartTimeout < 0:
		return o, fmt.Errorf("%w: a timeout is negative", storage.ErrInvalid)
	case o.Lease < leastLease:
		return o, fmt.Errorf("%w: lease %v is too short to renew; the least is %v", storage.ErrInvalid, o.Lease, leastLease)
	}
	return o, nil
}
