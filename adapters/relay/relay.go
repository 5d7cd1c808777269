// Package relay moves messages between a queue and another broker. [Run] forwards them to a
// [Target], and [Ingest] takes them from a [Source]. Either way, a message is acknowledged
// where it came from only after the other side has confirmed it.
//
// The packages beneath it have the targets and the sources, one for each protocol.
package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// The defaults of [Options].
const (
	DefaultWindow       = 256
	DefaultTimeout      = 30 * time.Second
	DefaultStartTimeout = 30 * time.Second
)

// minLease leaves time to renew a lease before it ends.
const minLease = 50 * time.Millisecond

// Options configures a relay. The zero value is the default.
type Options struct {
	// Window is the most messages sent and not yet acknowledged, 256 by default and
	// up to [storage.MaxReceive]. It is also the most that one crash or outage can repeat.
	Window int
	// Timeout is how long the broker has to accept a connection or to confirm
	// a window, before that counts as an outage. It is 30 s by default.
	Timeout time.Duration
	// StartTimeout is how long to try for the first connection, 30 s by default.
	// Until there has been one, an outage cannot be told from a wrong address.
	StartTimeout time.Duration
	// Lease is how long the messages of a crashed relay stay hidden from
	// others: [storage.DefaultLease] by default, and at least 50 ms.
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
	case o.Lease < minLease:
		return o, fmt.Errorf("%w: lease %v is too short to renew; the least is %v", storage.ErrInvalid, o.Lease, minLease)
	}
	return o, nil
}

// Run forwards a queue's messages to a target until ctx ends. It then gives the
// broker a few seconds to confirm what was sent, releases the rest, and returns nil.
//
// It waits through outages of the broker and of the database. It fails with
// [ErrSettings] if the broker turns down its first connection or first message
// for the credentials or the destination. Any number of relays may share a queue.
func Run(ctx context.Context, store *storage.Store, queue string, target Target, options Options) error {
	options, err := options.resolve()
	if err != nil {
		return err
	}
	log := options.Logger.With("queue", queue, "target", target.String())
	from := &queueSide{store: store, queue: queue, lease: options.Lease, log: log, outage: outage{job: "relay", of: "database", log: log}}
	to := &sender{target: target, timeout: options.Timeout, outage: outage{job: "relay", of: "broker", log: log}}
	defer to.disconnect()

	err = to.start(ctx, options.StartTimeout)
	if err == nil {
		err = forward(ctx, from, to, options.Window)
	}
	if err != nil {
		return fmt.Errorf("relay to %s: %w", target, err)
	}
	return nil
}

// forward receives, sends and settles one window after another. It uses no
// [storage.Consumer], which would hold prefetched messages while the broker is down.
func forward(ctx context.Context, from *queueSide, to *sender, window int) error {
	for ctx.Err() == nil {
		if err := to.connect(ctx); err != nil {
			to.outage.wait(ctx, err)
			continue
		}
		limit := window
		if to.outage.ongoing() {
			limit = 1 // a broker that takes messages and confirms none would get a whole window at every try
		}
		deliveries, err := from.receive(ctx, limit)
		if len(deliveries) == 0 {
			return err
		}
		stopRenewing := storage.Internal(private.Key{}).Renew(from.store, deliveries, from.lease)
		outcomes := to.deliver(ctx, deliveries)
		stopRenewing()
		if err := from.settle(ctx, deliveries, outcomes); err != nil {
			return err
		}

		switch i := slices.IndexFunc(outcomes, isOutage); {
		case i < 0:
			to.outage.end(ctx)
		case to.starting && errors.Is(outcomes[i], ErrSettings):
			return outcomes[i]
		default:
			to.outage.wait(ctx, outcomes[i])
		}
	}
	return nil
}
