package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/internal/committer"
)

const defaultPrefetch = 512

var errConsumerClosed = fmt.Errorf("the consumer is %w", ErrClosed)

// Consume yields a queue's messages until ctx ends, the loop is left or the
// [Wait] passes. It is a [Consumer] that closes with the loop. An error ends the loop too.
//
// Leaving the loop with its message unsettled is a failed attempt, and
// nacks it, unless ctx has ended. So does a panic in the loop's body.
func (s *Store) Consume(ctx context.Context, queue string, options ...ReceiveOption) iter.Seq2[*Delivery, error] {
	return func(yield func(*Delivery, error) bool) {
		c, err := s.Consumer(queue, options...)
		if err != nil {
			yield(nil, err)
			return
		}
		defer c.closeAndLog()
		for {
			d, err := c.Next(ctx)
			if err != nil {
				if ctx.Err() == nil && !errors.Is(err, ErrEmpty) {
					yield(nil, err)
				}
				return
			}
			if !c.handle(ctx, d, yield) {
				return
			}
		}
	}
}

// handle runs a loop's body, and reports whether the loop goes on. It nacks a message
// that ends the loop: with its attempt refunded, that would end every consumer's loop for ever.
func (c *Consumer) handle(ctx context.Context, d *Delivery, body func(*Delivery, error) bool) bool {
	failure := "the consumer panicked"
	defer func() {
		if failure == "" || !c.leases.holds(d) {
			return
		}
		if err := unlessLeaseLost(d.Nack(ctx, failure)); err != nil {
			d.untrack() // closing would refund the attempt
			c.store.log.WarnContext(ctx, "cannot nack a message; it returns when its lease ends", "queue", d.queue, "error", err)
		}
	}()
	more := body(d, nil)
	if more || ctx.Err() != nil {
		failure = ""
	} else {
		failure = "the consumer left its loop without settling the message"
	}
	return more
}

// Consumer takes messages from a queue ahead of need, and renews their leases
// until they are settled. Any number of goroutines may share one. What has waited
// a second without being handed out goes back to the queue.
type Consumer struct {
	store    *Store
	settings receiving
	leases   *leases
	// open ends at Close.
	open   context.Context
	cancel context.CancelFunc

	// nextMu lets one caller at a time take from the buffer or refill it. It guards readingAhead.
	nextMu async.Semaphore
	// readingAhead, unless nil, is closed when the claim in the background has ended.
	readingAhead chan struct{}
	buffer       buffer
	// refilled says that messages have entered the buffer.
	refilled async.Signal
	// wanted is how many messages its callers are waiting for. A claim is at least that
	// large, since going by their pace alone it would shrink to one on a slow database.
	wanted atomic.Int64
	// discards counts the times that all it had prefetched or was claiming became unfit to hand out, as by a pause.
	discards atomic.Int64
}

// Consumer starts a consumer of a queue. It must be closed.
func (s *Store) Consumer(queue string, options ...ReceiveOption) (*Consumer, error) {
	settings, err := receiving{queue: queue, count: defaultPrefetch, forever: true}.with(options)
	if err != nil {
		return nil, err
	}
	if err := checkRenewedLease(settings.lease); err != nil {
		return nil, err
	}
	c := &Consumer{
		store: s, settings: settings, leases: newLeases(s, queue, settings.lease),
		nextMu: async.NewMutex(), refilled: async.NewSignal(),
	}
	c.settings.consumer = c
	c.buffer.most, c.buffer.left = settings.count, settings.limit
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, committer.ErrStoreClosed
	}
	c.open, c.cancel = context.WithCancel(s.running)
	s.consumers[c] = struct{}{}
	s.driverUsers.Go(func() { c.leases.renewRegularly(c.open) })
	s.driverUsers.Go(c.releaseOverdueRegularly)
	return c, nil
}

// Next returns the next message, or [ErrEmpty] once the [Wait] has passed. It
// waits through a database outage as it does on an empty queue.
func (c *Consumer) Next(ctx context.Context) (*Delivery, error) {
	deliveries, err := c.NextBatch(ctx, 1)
	if err != nil {
		return nil, err
	}
	return deliveries[0], nil
}

// NextBatch is [Consumer.Next] for a handler that works and acknowledges in bulk.
// It returns up to most messages, within its [Max], and waits only for the first.
func (c *Consumer) NextBatch(ctx context.Context, most int) ([]*Delivery, error) {
	if most < 1 {
		return nil, invalid("the number to take, %d, is not positive", most)
	}
	var deadline time.Time // the wait includes that for nextMu
	if !c.settings.forever {
		deadline = time.Now().Add(c.settings.wait)
	}
	return c.nextBatch(ctx, most, deadline)
}

// nextBatch waits for ever if the deadline is zero.
func (c *Consumer) nextBatch(ctx context.Context, most int, deadline time.Time) ([]*Delivery, error) {
	most = min(most, c.settings.count)
	c.buffer.ask(most)
	c.wanted.Add(int64(most))
	defer c.wanted.Add(-int64(most))
	if err := c.nextMu.Lock(ctx); err != nil {
		return nil, err
	}
	defer c.nextMu.Unlock()
	for {
		if c.open.Err() != nil {
			return nil, errConsumerClosed
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if isolation := c.haltedBy(); isolation != nil {
			if err := c.awaitResume(ctx, isolation, deadline); err != nil {
				return nil, err
			}
			continue
		}
		if deliveries := c.buffer.pop(most, c.fresh); len(deliveries) > 0 {
			c.readAhead()
			return deliveries, nil
		}
		if c.readingAhead != nil {
			if err := c.awaitReadAhead(ctx); err != nil {
				return nil, err
			}
			continue
		}
		// Anything left begins with a stale message. All go back, to keep their order.
		if err := c.emptyBuffer(ctx); err != nil {
			return nil, err
		}
		deliveries, err := c.fetch(ctx, most, deadline)
		if c.open.Err() == nil && (err != nil || len(deliveries) > 0) {
			return deliveries, err
		}
	}
}

// fresh reports whether a prefetched message has certainly neither expired nor lost its lease, and is not discarded.
func (c *Consumer) fresh(d *Delivery) bool {
	return d.discards == c.discards.Load() && c.leases.live(d) && !d.expired()
}

// fetch refills the empty buffer, and takes up to most from it. It returns
// nothing and no error if the consumer has been halted meanwhile.
func (c *Consumer) fetch(ctx context.Context, most int, deadline time.Time) ([]*Delivery, error) {
	ctx, cancel := async.Until(ctx, c.open)
	defer cancel()
	settings := c.settings
	settings.count = c.buffer.nextClaimSize(int(c.wanted.Load()), c.leases.takeQuick())
	settings.deadline, settings.forever = deadline, deadline.IsZero()
	if settings.count == 0 {
		return nil, ErrEmpty
	}
	discards := c.discards.Load()
	deliveries, err := c.receiveThroughOutage(ctx, settings)
	c.refill(deliveries, settings.count, discards)
	if len(deliveries) == 0 {
		return nil, cmp.Or(err, ErrEmpty)
	}
	if deliveries[0].isolation == nil && c.haltedBy() != nil {
		return nil, nil
	}
	return c.buffer.pop(most, func(*Delivery) bool { return true }), nil
}

func (c *Consumer) receiveThroughOutage(ctx context.Context, settings receiving) ([]*Delivery, error) {
	var delay backoff
	for warned := false; ; warned = true {
		deliveries, err := c.store.receive(ctx, settings)
		// A claim with an unknown outcome is safe to repeat: what it leased will lapse.
		if !IsTransient(err) || settings.waitLeft() <= 0 {
			return deliveries, err
		}
		if !warned {
			c.store.log.WarnContext(ctx, "cannot receive; will keep trying", "queue", settings.queue, "error", err)
		}
		if err := c.store.sleep(ctx, delay.next()); err != nil {
			return nil, err
		}
	}
}

// Close stops the consumer, and puts back all of its unsettled
// messages, with the attempt refunded. If that fails, their leases lapse instead.
// One that was handed out can still be settled, until another consumer takes it.
func (c *Consumer) Close() error {
	c.cancel()
	// Neither wait can fail, and both are short now that open has ended.
	_ = c.nextMu.Lock(context.Background())
	defer c.nextMu.Unlock()
	_ = c.awaitReadAhead(context.Background())
	ctx, cancel := context.WithTimeout(c.store.alive, closeGrace)
	defer cancel()
	err := c.leases.close(ctx, c.buffer.popAll())
	c.store.mu.Lock()
	delete(c.store.consumers, c)
	c.store.mu.Unlock()
	return err
}

func (c *Consumer) closeAndLog() { c.warnUnreleased(c.Close()) }

func (c *Consumer) warnUnreleased(err error) {
	if err != nil {
		c.store.log.Warn("cannot release messages; they return when their leases end", "queue", c.settings.queue, "error", err)
	}
}
