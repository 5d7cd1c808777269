package storage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/committer"
)

// settleGrace is how long a settlement goes on after its context has ended. A handler's
// context ends at a shutdown, and work that it has finished must not be repeated.
const settleGrace = 5 * time.Second

// Ack acknowledges many deliveries in one commit. Each succeeds or fails by itself,
// and the error names those that failed. For all or nothing, use a [Batch].
func (s *Store) Ack(ctx context.Context, deliveries ...*Delivery) error {
	if len(deliveries) == 1 && s.checkOwn(deliveries[0]) == nil {
		return deliveries[0].Ack(ctx) // which mostly needs no context of its own
	}
	return s.settleAll(ctx, deliveries, driver.Ack)
}

// Release releases many deliveries in one commit, as [Store.Ack] acknowledges them.
func (s *Store) Release(ctx context.Context, deliveries ...*Delivery) error {
	return s.settleAll(ctx, deliveries, driver.Release)
}

func (s *Store) settleAll(ctx context.Context, deliveries []*Delivery, action driver.Action) error {
	s.beginSettling(deliveries)
	for _, d := range deliveries {
		if err := s.checkOwn(d); err != nil {
			s.endSettling(deliveries, err)
			return &WriteError{Err: err}
		}
	}
	ctx, cancel := async.WithGrace(ctx, settleGrace)
	defer cancel()
	errs := s.settle(ctx, deliveries, driver.Settlement{Action: action})
	for i, d := range deliveries {
		d.endSettling(errs[i])
	}
	return settlementError(deliveries, errs)
}

// beginSettling notes that their holder has tried to settle those of the deliveries that are this store's.
func (s *Store) beginSettling(deliveries []*Delivery) {
	for _, d := range deliveries {
		if s.checkOwn(d) == nil {
			d.lease.beginSettling()
		}
	}
}

// endSettling follows beginSettling, with the outcome of a write that settles them all or none.
func (s *Store) endSettling(deliveries []*Delivery, err error) {
	for _, d := range deliveries {
		if s.checkOwn(d) == nil {
			d.lease.endSettling(err)
		}
	}
}

// endSettling takes the outcome of the delivery's own settlement.
func (d *Delivery) endSettling(err error) {
	if errors.Is(err, ErrLeaseLost) {
		d.lease.lose()
	}
	d.lease.endSettling(err)
}

// refuse fails a try at settling that had a bad argument. It still counts as
// a try, or [Store.Work] might acknowledge a message that its handler meant to keep.
func (d *Delivery) refuse(err error) error {
	if d.lease != nil {
		d.lease.beginSettling()
		d.endSettling(err)
	}
	return d.failure(err)
}

// verdict is a delivery's latest settlement other than an acknowledgement, and what came of it.
type verdict struct {
	how driver.Settlement
	err error
}

// settle writes one delivery's settlement.
func (d *Delivery) settle(ctx context.Context, how driver.Settlement) error {
	if err := d.store.checkOwn(d); err != nil {
		return d.failure(err)
	}
	if !how.Action.Ends() {
		return d.failure(d.store.settle(ctx, []*Delivery{d}, how)[0])
	}
	d.lease.beginSettling()
	w := settlementWrite([]*Delivery{d}, how)
	w.Grace = settleGrace
	results, err := d.store.committer.Write(ctx, w)
	if err != nil {
		d.letLapse()
	} else {
		err = results[0].Err
	}
	if how.Action != driver.Ack {
		d.lease.verdict.Store(&verdict{how, err})
	}
	d.endSettling(err)
	return d.failure(err)
}

// settle settles each delivery by itself, and returns an error or nil for each.
func (s *Store) settle(ctx context.Context, deliveries []*Delivery, how driver.Settlement) []error {
	errs := make([]error, 0, len(deliveries))
	var err error
	for part := range slices.Chunk(deliveries, MaxBatch) {
		var results []driver.BatchResult
		err = cmp.Or(err, ctx.Err())
		if err == nil {
			results, err = s.committer.Write(ctx, settlementWrite(part, how))
		}
		for i, d := range part {
			if err == nil {
				errs = append(errs, results[i].Err)
				continue
			}
			errs = append(errs, err)
			if how.Action.Ends() || how.Action == driver.Return {
				d.letLapse()
			}
		}
	}
	return errs
}

// settlementWrite has a batch for each delivery, so that one lost lease fails no other.
func settlementWrite(deliveries []*Delivery, how driver.Settlement) *committer.Write {
	batches, settlements := make([]driver.Batch, len(deliveries)), make([]driver.Settlement, len(deliveries))
	for i, d := range deliveries {
		// Renewal ends even if the write fails, or one lost ack would hold the message for ever.
		if how.Action.Ends() {
			d.untrack()
		}
		settlements[i] = d.settlement(how)
		batches[i].Settlements = settlements[i : i+1]
	}
	w := committer.NewWrite(batches)
	wakeStrict(w, deliveries, how.Action)
	return w
}

// wakeStrict wakes each strict queue whose head the action removes, which lets its next message be received.
func wakeStrict(w *committer.Write, deliveries []*Delivery, action driver.Action) {
	for _, d := range deliveries {
		if d.policy.Strict && (action == driver.Ack || action == driver.DeadLetter) {
			w.Wake(d.queue)
		}
	}
}

// settlement adds to how what identifies the delivery and its lease.
func (d *Delivery) settlement(how driver.Settlement) driver.Settlement {
	how.Queue, how.Key, how.Token, how.OrderKey, how.Unshared = d.queue, d.key, d.token, d.orderKey, d.unshared
	if how.Action != driver.Return && d.leases != nil && d.leases.hasReturned(d) {
		how.Token = how.ReturnedToken()
	}
	return how
}

// untrack says that the delivery is no longer being handled: its lease is not
// renewed, its ID may be sent again, and any isolation for it ends.
func (d *Delivery) untrack() {
	d.store.unsettled.remove(d)
	d.stopRenewing()
}

// stopRenewing lets the lease run out, and ends any isolation for it.
func (d *Delivery) stopRenewing() {
	if d.leases != nil {
		d.leases.remove(d)
	}
	if d.isolation != nil {
		d.isolation.end()
	}
}

// letLapse follows a settlement that failed. The lease is no longer renewed,
// but the consumer still puts the message back if it closes before the lease lapses.
func (d *Delivery) letLapse() {
	d.untrack()
	if d.leases != nil {
		d.leases.letLapse(d)
	}
}

func (s *Store) checkOwn(d *Delivery) error {
	if d == nil || d.store == nil || d.store != s {
		return invalid("the delivery did not come from this store")
	}
	return nil
}

// failure is nil if err is.
func (d *Delivery) failure(err error) error {
	if err == nil {
		return nil
	}
	return &WriteError{IDs: []string{d.id}, Err: err}
}

// settlementError names the deliveries that failed, and is nil if none did.
func settlementError(deliveries []*Delivery, errs []error) error {
	var ids []string
	var cause error
	for i, err := range errs {
		if err == nil {
			continue
		}
		ids = append(ids, deliveries[i].id)
		if unlessLeaseLost(cause) == nil { // any other cause says more
			cause = err
		}
	}
	if cause == nil {
		return nil
	}
	return &WriteError{IDs: ids, Err: cause}
}

func unlessLeaseLost(err error) error {
	if errors.Is(err, ErrLeaseLost) {
		return nil
	}
	return err
}
