package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// Delivery is a message leased from a queue. Its holder settles it with Ack,
// Nack, Snooze, Release or Reject; otherwise it is delivered again when the lease ends.
//
// These methods may be called from any goroutine. They fail with [ErrLeaseLost],
// and change nothing, once another consumer has taken the message or it is gone.
//
// Settling records work that is done, so it goes on for up to 5 seconds after
// its context has ended.
//
// Until it is settled, a send under its ID fails with [ErrConflict]. To try it
// again later use NackAfter or Snooze, or send its Message with the ID cleared.
type Delivery struct {
	Message
	Queue string
	// Attempt counts from 1.
	Attempt int
	// Lapsed says that its last holder never settled it, and may have handled it.
	Lapsed bool
	// Expires is on the database's clock, and zero for never.
	Expires time.Time
	// Note is what Restante's own broker stored on an earlier delivery, such as a packet ID.
	Note []byte

	store *Store
	// The fields above are the holder's to change, so settling relies on these.
	id, queue  string
	key, token int64
	orderKey   driver.OrderKey
	unshared   bool
	attempt    int
	policy     Policy
	// claimed is a time, on this host's clock, before the lease began.
	claimed time.Time
	// ttl is how long after claimed the message expires at the earliest, or zero for never.
	ttl time.Duration
	// claimTook is how much later than that it may expire.
	claimTook time.Duration
	lease     *leaseWatch
	// leases renews it, and is nil after a plain receive.
	leases *leases
	// prefetched is when it entered a consumer's buffer.
	prefetched time.Time
	// discards is what [Consumer.discards] was before it was claimed.
	discards int64
	// isolation is set for a suspect.
	isolation *isolation
}

func (d *Delivery) expired() bool { return d.ttl > 0 && time.Since(d.claimed) >= d.ttl }

// Ack removes the message from the queue, and returns once that is durable.
func (d *Delivery) Ack(ctx context.Context) error {
	return d.settle(ctx, driver.Settlement{Action: driver.Ack})
}

// Nack reports a failed attempt. The message returns after the queue's
// back-off or, if this was its last attempt, becomes a dead letter. Either way
// the reason stays with it, for [Entry.Reason].
func (d *Delivery) Nack(ctx context.Context, reason string) error {
	return d.NackAfter(ctx, min(driver.Jitter(d.policy.Delay(d.attempt)), maxDuration), reason)
}

// NackAfter is [Delivery.Nack] with a delay of the caller's choice.
func (d *Delivery) NackAfter(ctx context.Context, delay time.Duration, reason string) error {
	if err := checkDuration("delay", delay); err != nil {
		return d.refuse(err)
	}
	if d.policy.Exhausted(d.attempt) {
		return d.Reject(ctx, fmt.Sprintf("attempt limit reached: %s", cmp.Or(reason, "no reason given")))
	}
	return d.settle(ctx, driver.Settlement{Action: driver.Retry, After: d.retryDelay(delay), Reason: cutReason(reason)})
}

// Snooze has the message tried again after a delay, and refunds the attempt.
// As after a nack, its key and a strict queue wait for it.
func (d *Delivery) Snooze(ctx context.Context, delay time.Duration) error {
	if err := checkDuration("delay", delay); err != nil {
		return d.refuse(err)
	}
	return d.settle(ctx, driver.Settlement{Action: driver.Snooze, After: d.retryDelay(delay)})
}

// retryDelay makes a message with a key due once it has expired, if that is sooner.
// A claim then meets it and hands its key over, which would otherwise wait for the sweep.
func (d *Delivery) retryDelay(delay time.Duration) time.Duration {
	if d.orderKey != 0 && d.ttl > 0 {
		delay = min(delay, max(0, d.ttl+d.claimTook-time.Since(d.claimed)))
	}
	return ceilMicro(delay)
}

func cutReason(reason string) string { return reason[:min(len(reason), MaxReason)] }

// Release puts the message back in its own place, and refunds the attempt.
func (d *Delivery) Release(ctx context.Context) error {
	return d.settle(ctx, driver.Settlement{Action: driver.Release})
}

// Reject makes the message a dead letter at once. The reason may be any bytes,
// and is cut at [MaxReason].
func (d *Delivery) Reject(ctx context.Context, reason string) error {
	return d.settle(ctx, driver.Settlement{Action: driver.DeadLetter, Reason: cutReason(reason)})
}

// Extend makes the lease end that long from now. A consumer's deliveries do not need it.
func (d *Delivery) Extend(ctx context.Context, lease time.Duration) error {
	if err := checkLease(lease); err != nil {
		return d.failure(err)
	}
	started := time.Now()
	if err := d.settle(ctx, driver.Settlement{Action: driver.Extend, After: ceilMicro(lease)}); err != nil {
		if errors.Is(err, ErrLeaseLost) {
			d.lease.lose()
		}
		return err
	}
	d.lease.setEnd(started.Add(lease))
	if d.isolation != nil {
		d.isolation.setLease(lease)
	}
	return nil
}
