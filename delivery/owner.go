package delivery

import (
	"context"
	"errors"
	"fmt"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// ownerRecords has the user of each durable subscription that has one. A record counts
// until the subscription is vacant, so only removing all that it holds frees the name.
const ownerRecords = "delivery/owners"

// admit fails with [ErrForbidden] if it is another user's, or has no owner and the user may not receive from the topics.
func (d durable) admit(user *User, topics []string) error {
	switch {
	case d.vacant || d.owner != "" && d.owner == user.Name:
		return nil
	case d.owner != "":
		return fmt.Errorf("%w: durable subscription %q belongs to another user", ErrForbidden, d.name)
	}
	for _, pattern := range topics {
		if user.checkReceive(Topic(pattern)) != nil {
			return fmt.Errorf("%w: durable subscription %q is to topics that the user may not receive from", ErrForbidden, d.name)
		}
	}
	return nil
}

// setOwner fails with [storage.ErrChanged] if another process has stored an owner since d was read.
func (b *Broker) setOwner(ctx context.Context, d durable, user string) error {
	// The same owner of a vacant one is written too, or it might be removed as left over.
	if user == d.owner && (user == "" || !d.vacant) {
		return nil
	}
	if user == "" {
		return b.store.RemoveIf(ctx, ownerRecords, d.name, d.ownerVersion)
	}
	record := storage.Message{ID: d.name, Body: []byte(user)}
	_, err := b.store.SetIf(ctx, ownerRecords, record, d.ownerVersion)
	if errors.Is(err, storage.ErrChanged) && d.ownerVersion != 0 { // it may just have been removed as left over
		_, err = b.store.SetIf(ctx, ownerRecords, record, 0)
	}
	return err
}

// confirmOwner is for a subscription that a user is consuming. If a restore or another process
// has given the name to somebody else, it ends the consumer and fails with [ErrForbidden].
func (b *Broker) confirmOwner(ctx context.Context, name string, user *User) (durable, error) {
	d, err := b.readDurable(ctx, name)
	if err != nil {
		return d, err
	}
	if err = d.admit(user, d.patterns); err == nil {
		return d, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := ctx.Err(); err != nil { // the consumer has gone, and the name may have its next one
		return d, err
	}
	if maintenance := b.durables[d.queue()]; maintenance != nil {
		b.spawnLocked(maintenance.Stop)
	}
	if q := b.named[d.queue()]; q != nil {
		for c := range q.consumers {
			c.endLocked(err)
		}
	}
	b.setRouteLocked(storage.Queue{Name: d.queue()}) // which drops this user's messages in memory
	b.setRouteLocked(d.subscriptions())
	return d, err
}

// ownerCheck keeps a durable subscription's consumer from getting the messages of another user, whose subscription of
// the same name a restore has brought back. A name changes hands only together with the version of the
// subscriptions, so the owner is read again only when that has changed. The mutex guards it.
type ownerCheck struct {
	name string
	user *User
	// version is the last under which the subscription was the user's.
	version int64
}

// ownerCheckFor returns nil if the broker knows nothing of the user, as where there are no logins.
func ownerCheckFor(name string, user *User) *ownerCheck {
	if user.Name == "" && user.MayReceive == nil {
		return nil
	}
	return &ownerCheck{name: name, user: user}
}

// covers reports whether the version was read after a message was leased.
func (r *routes) covers(d *storage.Delivery) bool {
	return storage.Internal(private.Key{}).Arrived(d).Before(r.validUntil)
}

// needsOwnerCheckLocked reports whether a stored message must wait for [queue.checkOwnerLocked].
func (q *queue) needsOwnerCheckLocked(d *storage.Delivery) bool {
	r := &q.broker.routes
	return d != nil && q.owner != nil && (!r.covers(d) || r.version != q.owner.version)
}

// checkOwnerLocked returns nil once a message may be handed out. It unlocks, and waits out an outage.
func (q *queue) checkOwnerLocked(ctx context.Context, d *storage.Delivery) error {
	b, check := q.broker, q.owner
	if !b.routes.covers(d) {
		checked := b.startRouteCheckLocked()
		b.mu.without(func() { await(ctx, checked, nil) })
	}
	if !q.needsOwnerCheckLocked(d) {
		return nil
	}
	version := b.routes.version
	var err error
	b.mu.without(func() {
		for {
			if _, err = b.confirmOwner(ctx, check.name, check.user); !storage.IsTransient(err) || !async.Sleep(ctx, checkRetry) {
				return
			}
		}
	})
	if err == nil {
		check.version = version
	}
	return err
}
