package delivery

import (
	"context"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// startFeed has what others publish, from any process or protocol, reach the live subscribers and the
// recovery policies. It comes through a session of its own, and so waits for room as a producer would.
func (b *Broker) startFeed(ctx context.Context) error {
	session, err := b.Session(SessionOptions{})
	if err != nil {
		return err
	}
	session.pipeline.alwaysWaits = true
	b.feed.Start(func(ctx context.Context, deliveries []*storage.Delivery) error {
		for _, d := range deliveries {
			m := b.newFedSend(d)
			if err := session.pipeline.submit(ctx, &request{sends: []*send{m}, bytes: m.footprint()}); err != nil {
				return err
			}
		}
		if err := session.Flush(ctx); err != nil {
			return err
		}
		return b.feed.Ack(ctx, deliveries)
	})
	for _, policy := range b.history.policies {
		if !policy.none && err == nil {
			err = b.feed.Add(ctx, policy.pattern)
		}
	}
	return err
}

func (b *Broker) newFedSend(d *storage.Delivery) *send {
	m := &send{to: Topic(d.Topic), fed: d}
	m.memoryMessage = memoryMessage{Message: d.Message, expires: expiryOnThisClock(d), persistent: true, size: sizeOf(&d.Message)}
	m.unspillable = b.temp != nil && storage.Internal(private.Key{}).Check(b.temp, m.forSpill()) != nil
	return m
}

// joinFeed returns once a live subscriber that has yet to start will get all that others publish from now on.
// An outage does not keep it from this broker's own messages: the feed then subscribes when the store is back.
func (c *Consumer) joinFeed(ctx context.Context) error {
	if c.options.Durable != "" {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	c.fed = true
	err := c.broker.feed.Add(limited, c.from.name)
	if err == nil {
		c.filter.mark, err = c.broker.feed.Mark(limited)
	}
	if ctx.Err() == nil && (storage.IsTransient(err) || limited.Err() != nil) {
		return nil
	}
	return err
}

func (c *Consumer) leaveFeedLocked() {
	if c.fed {
		c.broker.feed.Remove(c.from.name)
	}
}
