package storage

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// Delivery is a message leased from a queue. Its holder settles it with Ack,
// Nack, Release or Reject; otherwise it is delivered again when the lease ends.
//
// These methods may be called from any goroutine. They fail with [ErrLeaseLost],
// and change nothing, once another consumer has taken the message or it is gone.
type Delivery struct {
	Message
	Queue string
	// Attempt counts from 1.
	Attempt int
	// Expires is on the database's clock, and zero for never.
	Expires time.Time
	// Note is what an earlier holder gave to [Delivery.SetNote].
	Note []byte

	store *Store
	// The fields above are the holder's to change, so settling relies on these.
	id, queue  string
	key, token int64
	sole       bool
	attempt    int
	policy     Policy
	// staleAt is when the message expires by this host's clock, at the earliest.
	staleAt time.Time
	// leases are those of the consumer that renews it, and nil after a plain receive.
	leases *leases
}

// Expired reports whether the message may have expired since it was taken. Unlike
// a comparison with Expires, it does not depend on this host's time of day.
func (d *Delivery) Expired() bool { return !d.staleAt.IsZero() && !time.Now().Before(d.staleAt) }

// RemainingTTL is the TTL to give a copy that is sent on: zero if the message never
// expires, and otherwise positive. Like Expired, it does not depend on the time of day.
func (d *Delivery) RemainingTTL() time.Duration {
	if d.staleAt.IsZero() {
		return 0
	}
	return max(time.Until(d.staleAt), 1)
}

// Ack removes the message from the queue, and returns once that is durable.
func (d *Delivery) Ack(ctx context.Context) error {
	return d.settle(ctx, d.settlement(driver.Ack))
}

// Nack reports a failed attempt. The message returns after the queue's
// back-off or, if this was its last attempt, becomes a dead letter. Either way
// the reason stays with it, for [Entry.Reason].
func (d *Delivery) Nack(ctx context.Context, reason string) error {
	return d.NackAfter(ctx, d.policy.Delay(d.attempt), reason)
}

// NackAfter is [Delivery.Nack] with a delay of the caller's choice.
func (d *Delivery) NackAfter(ctx context.Context, delay time.Duration, reason string) error {
	if err := checkDuration("delay", delay); err != nil {
		return d.failure(err)
	}
	if d.policy.Exhausted(d.attempt) {
		return d.Reject(ctx, fmt.Sprintf("attempt limit reached: %s", cmp.Or(reason, "no reason given")))
	}
	retry := d.settlement(driver.Retry)
	retry.After, retry.Reason = ceilMicro(delay), reason[:min(len(reason), MaxReason)]
	return d.settle(ctx, retry)
}

// Release puts the message back in its own place, and refunds the attempt.
func (d *Delivery) Release(ctx context.Context) error {
	return d.settle(ctx, d.settlement(driver.Release))
}

// Reject makes the message a dead letter at once. The reason may be any bytes,
// and is cut at [MaxReason].
func (d *Delivery) Reject(ctx context.Context, reason string) error {
	bury := d.settlement(driver.Bury)
	bury.Reason = reason[:min(len(reason), MaxReason)]
	return d.settle(ctx, bury)
}

// Extend makes the lease end that long from now. A consumer's deliveries do not need it.
func (d *Delivery) Extend(ctx context.Context, lease time.Duration) error {
	if err := checkLease(lease); err != nil {
		return d.failure(err)
	}
	extend := d.settlement(driver.Extend)
	extend.After = ceilMicro(lease)
	return d.settle(ctx, extend)
}

// SetNote stores up to [MaxNote] bytes that later deliveries of the message from
// this queue will carry, such as a protocol's packet ID.
func (d *Delivery) SetNote(ctx context.Context, note []byte) error {
	if err := checkSize("note bytes", len(note), MaxNote); err != nil {
		return d.failure(err)
	}
	annotate := d.settlement(driver.Annotate)
	annotate.Note = bytes.Clone(note)
	return d.settle(ctx, annotate)
}

// Ack acknowledges many deliveries in one commit. Each stands alone: the error
// names those that failed. For all or nothing, use a [Batch].
func (s *Store) Ack(ctx context.Context, deliveries ...*Delivery) error {
	return s.settleAll(ctx, deliveries, driver.Ack)
}

// Release releases many deliveries in one commit, as [Store.Ack] acknowledges them.
func (s *Store) Release(ctx context.Context, deliveries ...*Delivery) error {
	return s.settleAll(ctx, deliveries, driver.Release)
}

func (d *Delivery) settlement(action driver.Action) driver.Settle {
	return driver.Settle{Queue: d.queue, Key: d.key, Token: d.token, Action: action, Sole: d.sole}
}

func (d *Delivery) failure(err error) error {
	return &WriteError{IDs: []string{d.id}, Err: err}
}

func (d *Delivery) settle(ctx context.Context, settle driver.Settle) error {
	if err := d.store.checkOwn(d); err != nil {
		return d.failure(err)
	}
	if err := d.store.settle(ctx, []*Delivery{d}, settle)[0]; err != nil {
		return d.failure(err)
	}
	return nil
}

func (s *Store) checkOwn(d *Delivery) error {
	if d == nil || d.store == nil || d.store != s {
		return invalid("the delivery did not come from this store")
	}
	return nil
}

func (s *Store) settleAll(ctx context.Context, deliveries []*Delivery, action driver.Action) error {
	for _, d := range deliveries {
		if err := s.checkOwn(d); err != nil {
			return &WriteError{Err: err}
		}
	}
	var failure WriteError
	for i, err := range s.settle(ctx, deliveries, driver.Settle{Action: action}) {
		if err == nil {
			continue
		}
		failure.IDs = append(failure.IDs, deliveries[i].id)
		if failure.Err == nil || failure.Err == ErrLeaseLost { //nolint:errorlint // any other cause says more
			failure.Err = err
		}
	}
	if failure.Err == nil {
		return nil
	}
	return &failure
}

// settle does the same to each delivery independently, and returns an error or nil for each.
func (s *Store) settle(ctx context.Context, deliveries []*Delivery, settle driver.Settle) []error {
	errs := make([]error, 0, len(deliveries))
	var err error
	for part := range slices.Chunk(deliveries, MaxBatch) {
		var results []driver.Result
		if err = cmp.Or(err, ctx.Err()); err == nil {
			results, err = s.commit(ctx, settlementWrite(part, settle))
		}
		for i, d := range part {
			if err == nil {
				errs = append(errs, results[i].Err)
				continue
			}
			errs = append(errs, err)
			if settle.Action.Ends() {
				d.letLapse()
			}
		}
	}
	return errs
}

func settlementWrite(deliveries []*Delivery, settle driver.Settle) *write {
	w := newWrite(make([]driver.Group, len(deliveries)))
	settles := make([]driver.Settle, len(deliveries))
	for i, d := range deliveries {
		// Renewal ends even if the write fails, or one lost ack would hold the message for ever.
		if settle.Action.Ends() {
			d.stopRenewing()
		}
		settle.Queue, settle.Key, settle.Token, settle.Sole = d.queue, d.key, d.token, d.sole
		settles[i] = settle
		w.groups[i].Settles = settles[i : i+1]
		w.noteSettlement(d, settle.Action)
	}
	return w
}

func (d *Delivery) stopRenewing() {
	if d.leases != nil {
		d.leases.forget(d)
	}
}

// letLapse follows a settlement that failed. The lease is no longer renewed,
// but the consumer still releases it if it closes first.
func (d *Delivery) letLapse() {
	if d.leases != nil {
		d.leases.letLapse(d)
	}
}
