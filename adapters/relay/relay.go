// Package relay forwards a queue to another broker, at least once: a message is
// acknowledged only after that broker has confirmed it.
//
// The packages beneath it are the targets: rabbitmq, nats, kafka and mqtt.
package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/restante-mq/restante/storage"
)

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
	from := &source{store: store, queue: queue, lease: options.Lease, log: log, outage: outage{of: "database", log: log}}
	to := &sender{target: target, timeout: options.Timeout, outage: outage{of: "broker", log: log}}
	defer to.disconnect()

	if err = to.start(ctx, options.StartTimeout); err == nil {
		err = forward(ctx, from, to, options.Window)
	}
	if err != nil {
		return fmt.Errorf("relay to %s: %w", target, err)
	}
	return nil
}

// forward takes, sends and settles one window after another. It holds no
// message while it waits for the broker to come back.
func forward(ctx context.Context, from *source, to *sender, window int) error {
	for ctx.Err() == nil {
		if err := to.connect(ctx); err != nil {
			to.outage.wait(ctx, err)
			continue
		}
		most := window
		if to.outage.lasts() {
			most = 1 // a broker that takes messages and confirms none would get a whole window at every try
		}
		deliveries, err := from.take(ctx, most)
		if len(deliveries) == 0 {
			return err
		}
		stopRenewing := from.renew(ctx, deliveries)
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
