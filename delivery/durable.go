package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// maxDurable is the longest name that fits in its queue's.
const maxDurable = storage.MaxName - len(durablePrefix)

// durable is what the store has of a durable subscription.
type durable struct {
	name     string
	patterns []string
	// selectors are by pattern.
	selectors map[string]string
	// vacant is true if it has no pattern, message or dead letter. owner may then be left from a removed one.
	vacant bool
	owner  string
	// ownerVersion is that of the owner's record, or zero if there is none.
	ownerVersion int64
}

func (d durable) queue() string { return durablePrefix + d.name }

func (d durable) subscriptions() storage.Queue {
	return storage.Queue{Name: d.queue(), Patterns: d.patterns, Selectors: d.selectors}
}

// Unsubscribe removes a durable subscription with its messages, whoever owns it. It
// fails with [storage.ErrInUse] while that has a consumer, and with [storage.ErrNotFound].
func (b *Broker) Unsubscribe(ctx context.Context, durable string) error {
	return b.unsubscribe(ctx, durable, nil)
}

// Unsubscribe is [Broker.Unsubscribe], but fails with [ErrForbidden] for another user's subscription.
func (s *Session) Unsubscribe(ctx context.Context, durable string) error {
	return s.broker.unsubscribe(ctx, durable, &s.options.User)
}

// unsubscribe acts for a user or, with none, for the broker's operator.
func (b *Broker) unsubscribe(ctx context.Context, name string, user *User) error {
	d, err := b.reserve(ctx, name, user)
	if err != nil {
		return err
	}
	defer b.unreserve(name)
	if d.vacant {
		return fmt.Errorf("durable subscription %q: %w", name, storage.ErrNotFound)
	}
	return b.removeDurable(ctx, d)
}

// subscribe creates a durable subscription or resumes it, and leaves it reserved.
func (b *Broker) subscribe(ctx context.Context, name, pattern, selector string, user *User) error {
	d, err := b.reserve(ctx, name, user)
	switch {
	case err != nil:
		return err
	case len(d.patterns) == 0:
		b.changeRoute(d.subscriptions())
		// The owner comes first, so that a crash leaves no subscription for another user to take.
		err = b.setOwner(ctx, d, user.Name)
		d.patterns, d.selectors = []string{pattern}, map[string]string{pattern: selector}
	case !slices.Contains(d.patterns, pattern):
		// Starting afresh would drop its messages unasked.
		err = invalid("durable subscription %q is to %q; unsubscribe before changing that", name, d.patterns[0])
	case d.selectors[pattern] != selector:
		err = invalid("durable subscription %q has the selector %.200q; unsubscribe before changing that", name, d.selectors[pattern])
	default:
		err = b.setOwner(ctx, d, user.Name) // one without an owner goes to the first user who resumes it
	}
	if err == nil {
		err = b.maintain(ctx, d, user)
	}
	if err != nil {
		b.unreserve(name)
		return err
	}
	b.changeRoute(d.subscriptions())
	return nil
}

// maintain stores a subscription, and has the store put it back after a failover or a restore, while it is
// reserved. It writes even one that exists, since a write that timed out may have reached no replica.
func (b *Broker) maintain(ctx context.Context, d durable, user *User) error {
	maintenance, err := b.store.Maintain(ctx, d.subscriptions(), func(ctx context.Context) error {
		restored, err := b.confirmOwner(ctx, d.name, user)
		if err != nil {
			return err
		}
		return b.setOwner(ctx, restored, user.Name)
	})
	if err == nil {
		b.mu.with(func() { b.durables[d.queue()] = maintenance })
	}
	return err
}

// reserve gives the caller sole use of a durable subscription, within this broker. It checks the
// owner before reserving as well as after, or another user's attempts could keep the owner out.
func (b *Broker) reserve(ctx context.Context, name string, user *User) (durable, error) {
	if d, err := b.readDurableFor(ctx, name, user); err != nil {
		return d, err
	}
	b.mu.Lock()
	_, taken := b.durables[durablePrefix+name]
	if !taken {
		b.durables[durablePrefix+name] = nil
	}
	b.mu.Unlock()
	if taken {
		return durable{}, fmt.Errorf("durable subscription %q has a consumer: %w", name, storage.ErrInUse)
	}
	d, err := b.readDurableFor(ctx, name, user)
	if err != nil {
		b.unreserve(name)
	}
	return d, err
}

func (b *Broker) readDurable(ctx context.Context, name string) (durable, error) {
	d := durable{name: name}
	queue, err := b.store.Queue(ctx, d.queue())
	if err == nil && len(queue.Patterns) == 0 {
		d.vacant, err = storage.Internal(private.Key{}).IsEmpty(ctx, b.store, d.queue())
	}
	if err != nil {
		return d, err
	}
	record, err := b.store.GetOne(ctx, ownerRecords, name)
	if err != nil && !errors.Is(err, storage.ErrNotFound) {
		return d, err
	}
	d.patterns, d.selectors = queue.Patterns, queue.Selectors
	d.owner, d.ownerVersion = string(record.Body), record.Version
	return d, nil
}

// readDurableFor fails with [ErrForbidden] if the user may not use the subscription. A nil user may use any.
func (b *Broker) readDurableFor(ctx context.Context, name string, user *User) (durable, error) {
	d, err := b.readDurable(ctx, name)
	if err != nil || user == nil {
		return d, err
	}
	topics := d.patterns
	if len(topics) == 0 {
		topics = []string{">"} // what it still holds may be of any
	}
	return d, d.admit(user, topics)
}

func (b *Broker) unreserve(name string) { b.mu.with(func() { b.unreserveLocked(name) }) }

// unreserveLocked unlocks while the store stops maintaining the subscription.
func (b *Broker) unreserveLocked(name string) {
	if maintenance := b.durables[durablePrefix+name]; maintenance != nil {
		b.mu.without(maintenance.Stop)
	}
	delete(b.durables, durablePrefix+name)
}
