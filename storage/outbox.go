package storage

import (
	"context"
	"fmt"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
)

// Outbox writes inside a transaction of the caller's, so that messages and the
// caller's own rows commit together or not at all. Nothing is durable or visible
// until the caller commits. A call that fails has written nothing, but the
// database may have aborted the transaction: roll it back.
type Outbox struct {
	store *Store
	tx    driver.Transaction
}

// Outbox writes inside tx, which comes from database.Tx or postgres.Tx. If it is not
// open on the store's own database, each call fails with [ErrInvalid].
func (s *Store) Outbox(tx driver.Transaction) *Outbox {
	return &Outbox{store: s, tx: tx}
}

// Send is [Store.Send] inside the transaction.
func (o *Outbox) Send(ctx context.Context, queue string, m Message, options ...SendOption) (Receipt, error) {
	var b Batch
	b.Send(queue, m, options...)
	return onlyReceipt(o.Apply(ctx, &b))
}

// Publish is [Store.Publish] inside the transaction.
func (o *Outbox) Publish(ctx context.Context, topic string, m Message, options ...SendOption) (Receipt, error) {
	var b Batch
	b.Publish(topic, m, options...)
	return onlyReceipt(o.Apply(ctx, &b))
}

// Ack acknowledges all of the deliveries inside the transaction, or fails with
// [ErrLeaseLost]. Their leases are no longer renewed, but nobody else can take
// them while it is open. After a rollback they return when their leases end, or
// sooner if they are nacked or released.
//
// On a server, the ID of a message that went to several queues then counts as
// stored until the next sweep.
func (o *Outbox) Ack(ctx context.Context, deliveries ...*Delivery) error {
	_, err := o.Apply(ctx, &Batch{acks: deliveries})
	return err
}

// Cancel is [Store.Cancel] inside the transaction. Nobody can receive the message while that is open.
func (o *Outbox) Cancel(ctx context.Context, queue, id string) error {
	var b Batch
	b.Cancel(queue, id)
	_, err := o.Apply(ctx, &b)
	return err
}

// Set is [Store.Set] inside the transaction.
func (o *Outbox) Set(ctx context.Context, collection string, m Message) (string, error) {
	return setRecord(ctx, o.Apply, collection, m)
}

// SetIf is [Store.SetIf] inside the transaction.
func (o *Outbox) SetIf(ctx context.Context, collection string, m Message, version int64) (int64, error) {
	return setRecordIf(ctx, o.Apply, collection, m, version)
}

// Remove is [Store.Remove] inside the transaction.
func (o *Outbox) Remove(ctx context.Context, collection, id string) (bool, error) {
	return removeRecord(ctx, o.Apply, collection, id)
}

// Apply is [Store.Apply] inside the transaction.
func (o *Outbox) Apply(ctx context.Context, b *Batch) (Result, error) {
	s := o.store
	return s.applyWith(ctx, b, o.reloadRoutes, func(batch driver.Batch) (driver.BatchResult, error) {
		if o.tx == nil {
			return driver.BatchResult{}, invalid("the transaction is nil; pass one through database.Tx or postgres.Tx")
		}
		if err := s.enter(); err != nil {
			return driver.BatchResult{}, err
		}
		defer s.driverUsers.Done()
		defer s.committer.PollSoon.Send()
		ctx, cancel := async.Until(ctx, s.alive)
		defer cancel()
		return fenced(ctx, s, func(ctx context.Context, fence driver.Fence) (driver.BatchResult, error) {
			return s.driver.ApplyIn(ctx, o.tx, batch, fence)
		})
	})
}

// reloadRoutes does not wait for another caller's reload, which may need the connection that the
// transaction holds. It fails if the transaction has refused the current version, since its
// snapshot is then older and will never catch up.
func (o *Outbox) reloadRoutes(ctx context.Context, stale int64) (*routeTable, error) {
	s := o.store
	if o.tx == nil || s.options.ReadOnly { // the write will be refused
		return s.reloadRoutes(ctx, stale)
	}
	catalog, err := call(ctx, s, func(ctx context.Context) (driver.Catalog, error) { return s.driver.CatalogIn(ctx, o.tx) })
	if err != nil {
		return nil, err
	}
	if catalog.Version == stale {
		return nil, fmt.Errorf("%w since the transaction began; roll it back and try again", driver.ErrStale)
	}
	return s.replaceRoutes(catalog), nil
}
