package storage

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"
)

const (
	defaultPrefetch = 256
	// prefetchSpan is how much work a consumer takes ahead, judged by its pace.
	// A slow one so leaves the queue to others.
	prefetchSpan = 100 * time.Millisecond
)

// Consume yields a queue's messages until ctx ends, the loop is left or the
// [Wait] passes. It is a [Consumer] that closes with the loop, so a delivery
// that is unsettled by then is released. An error ends the loop too.
//
// If the loop's body panics, the message in hand is nacked.
func (s *Store) Consume(ctx context.Context, queue string, options ...ReceiveOption) iter.Seq2[*Delivery, error] {
	return func(yield func(*Delivery, error) bool) {
		c, err := s.Consumer(queue, options...)
		if err != nil {
			yield(nil, err)
			return
		}
		var inHand *Delivery
		defer func() {
			if inHand != nil {
				// A release would refund the attempt, and the message would crash consumers for ever.
				_ = inHand.Nack(s.alive, "the consumer panicked") // failing that, the lease lapses
				inHand.stopRenewing()
			}
			c.closeAndLog()
		}()
		for more := true; more; inHand = nil {
			if inHand, err = c.Next(ctx); err != nil {
				if ctx.Err() == nil && !errors.Is(err, ErrEmpty) {
					yield(nil, err)
				}
				return
			}
			more = yield(inHand, nil)
		}
	}
}

// Consumer takes messages from a queue ahead of need, and renews their leases
// until they are settled. Any number of goroutines may share one.
type Consumer struct {
	store    *Store
	settings receiving
	leases   *leases
	// open ends at Close.
	open   context.Context
	cancel context.CancelFunc

	// turn has room for the one caller of Next, which owns the fields below it.
	turn      chan struct{}
	fetched   int
	fetchedAt time.Time

	mu     sync.Mutex
	buffer []*Delivery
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
	c := &Consumer{store: s, settings: settings, leases: newLeases(s, settings.lease), turn: make(chan struct{}, 1)}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errStoreClosed()
	}
	c.open, c.cancel = context.WithCancel(s.running)
	s.consumers[c] = struct{}{}
	s.users.Go(func() { c.leases.renewRegularly(c.open) })
	return c, nil
}

// Next returns the next message, or [ErrEmpty] once the [Wait] has passed. It
// waits through a database outage as it does on an empty queue.
func (c *Consumer) Next(ctx context.Context) (*Delivery, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		if c.open.Err() != nil {
			return nil, fmt.Errorf("the consumer is %w", ErrClosed)
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		d, stale := c.pop()
		if d != nil {
			return d, nil
		}
		_ = c.store.Release(ctx, stale...) // failing that, the leases lapse
		if d, err := c.fetch(ctx); c.open.Err() == nil {
			return d, err
		}
	}
}

// Buffered returns the number of messages that Next can give without the database.
func (c *Consumer) Buffered() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.buffer)
}

// pop returns the first prefetched delivery. If that may have expired or lost
// its lease, it returns the whole buffer instead, to be released.
func (c *Consumer) pop() (*Delivery, []*Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.buffer) == 0 {
		return nil, nil
	}
	now, d := time.Now(), c.buffer[0]
	if !c.leases.live(d, now) || !d.staleAt.IsZero() && now.After(d.staleAt) {
		stale := c.buffer
		c.buffer = nil
		return nil, stale
	}
	c.buffer[0], c.buffer = nil, c.buffer[1:]
	return d, nil
}

// fetch refills the buffer, and returns the first of what it took.
func (c *Consumer) fetch(ctx context.Context) (*Delivery, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.open, cancel)()

	deliveries, claimed, err := c.receiveThroughOutage(ctx)
	if err != nil {
		return nil, err
	}
	if len(deliveries) == 0 {
		return nil, ErrEmpty
	}
	c.fetched, c.fetchedAt = len(deliveries), time.Now()
	c.leases.hold(deliveries, claimed)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.buffer = deliveries[1:]
	return deliveries[0], nil
}

func (c *Consumer) receiveThroughOutage(ctx context.Context) ([]*Delivery, time.Time, error) {
	settings := c.settings
	settings.count = c.prefetch()
	deadline := time.Now().Add(settings.wait)
	for pause, warned := newPause(), false; ; warned = true {
		deliveries, claimed, err := c.store.receive(ctx, settings)
		// A claim with an unknown outcome is safe to repeat: what it leased will lapse.
		if errors.Is(err, ErrClosed) || !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrOutcomeUnknown) {
			return deliveries, claimed, err
		}
		if !settings.forever {
			if settings.wait = time.Until(deadline); settings.wait <= 0 {
				return nil, claimed, err
			}
		}
		if !warned {
			c.store.log.WarnContext(ctx, "cannot receive; will keep trying", "queue", settings.queue, "error", err)
		}
		if err := pause.wait(ctx, c.store); err != nil {
			return nil, claimed, err
		}
	}
}

// prefetch is how many to take next: one at first, then up to eight times as
// many as last time.
func (c *Consumer) prefetch() int {
	if c.fetched == 0 {
		return 1
	}
	paced := int64(c.fetched) * int64(prefetchSpan) / max(1, int64(time.Since(c.fetchedAt)))
	return int(max(1, min(paced, int64(8*c.fetched), int64(c.settings.count))))
}

// Close stops the consumer, and releases every message of its that is not
// settled, handed out or not. If that fails, their leases run out instead.
func (c *Consumer) Close() error {
	c.cancel()
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	c.mu.Lock()
	c.buffer = nil
	c.mu.Unlock()

	ctx, cancel := context.WithTimeout(c.store.alive, closeGrace)
	defer cancel()
	err := c.store.Release(ctx, c.leases.close()...)
	c.store.mu.Lock()
	delete(c.store.consumers, c)
	c.store.mu.Unlock()
	if errors.Is(err, ErrLeaseLost) {
		return nil
	}
	return err
}

func (c *Consumer) closeAndLog() {
	if err := c.Close(); err != nil {
		c.store.log.Warn("cannot release messages; they return when their leases end", "queue", c.settings.queue, "error", err)
	}
}
