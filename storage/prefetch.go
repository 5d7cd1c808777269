package storage

import (
	"context"
	"sync"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/committer"
)

const (
	// prefetchSpan is how much work a consumer takes ahead, judged by its
	// pace, so that a slow one leaves the queue to others.
	prefetchSpan = 100 * time.Millisecond
	// prefetchTimeout is how long a message may stay in the buffer. Handlers that
	// have turned slow would otherwise keep it from consumers that are idle.
	prefetchTimeout = time.Second
	// prefetchGrowth is how many times more than it has just handled a consumer may claim.
	prefetchGrowth = 8
)

// buffer holds a consumer's prefetched deliveries, and sizes its claims.
type buffer struct {
	mu         sync.Mutex
	deliveries []*Delivery
	// most bounds them, and left is how many more the consumer's [Limit] allows.
	most, left int
	// lastFull is the size of the last claim if that got all it asked for, else zero.
	lastFull int
	// The handlers' pace is measured from since: how many deliveries they were
	// handed, and how many they asked for in calls that began after it.
	since         time.Time
	handed, asked int
}

func (b *buffer) ask(count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.asked += count
}

func (b *buffer) push(deliveries []*Delivery, claimSize int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if len(b.deliveries) == 0 {
		b.since, b.asked = now, 0 // a wait for the queue says nothing of the handlers' pace
	}
	for _, d := range deliveries {
		d.prefetched = now
	}
	b.deliveries = append(b.deliveries, deliveries...)
	b.left -= len(deliveries)
	b.lastFull = 0
	if len(deliveries) == claimSize {
		b.lastFull = claimSize
	}
}

// pop hands out the first deliveries, up to the first that is not fresh.
func (b *buffer) pop(most int, fresh func(*Delivery) bool) []*Delivery {
	b.mu.Lock()
	defer b.mu.Unlock()
	var popped []*Delivery
	for len(popped) < most && len(b.deliveries) > 0 && fresh(b.deliveries[0]) {
		popped = append(popped, b.deliveries[0])
		b.deliveries[0] = nil
		b.deliveries = b.deliveries[1:]
	}
	b.handed += len(popped)
	return popped
}

// popAll empties the buffer, for its deliveries to be released.
func (b *buffer) popAll() []*Delivery {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := b.deliveries
	b.deliveries, b.left = nil, b.left+len(all)
	return all
}

// timeLeft is how much longer the first delivery may stay, or [committer.Forever] if there is none.
func (b *buffer) timeLeft() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.deliveries) == 0 {
		return committer.Forever
	}
	return prefetchTimeout - time.Since(b.deliveries[0].prefetched)
}

// runningLow reports whether half of a large claim is used up, and the queue likely has more.
func (b *buffer) runningLow() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lastFull >= committer.LargeClaim && b.left > 0 && len(b.deliveries) > 0 && len(b.deliveries) <= b.lastFull/2
}

// nextClaimSize is a [prefetchSpan] of work, or what is wanted at once if that is more, within the limits.
// Handing out to many handlers that were waiting looks quick however slow they are. So a
// claim grows only as far as handlers have asked again or have settled quickly.
func (b *buffer) nextClaimSize(wanted, settledQuickly int) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	perSpan := int64(b.handed) * int64(prefetchSpan) / max(1, int64(time.Since(b.since)))
	proven := int64(min(b.handed, max(b.asked, settledQuickly)))
	size := max(wanted, int(min(perSpan, proven*prefetchGrowth)))
	b.since, b.handed, b.asked = time.Now(), 0, 0
	return min(size, b.most-len(b.deliveries), b.left)
}

// refill starts renewing what a claim has leased, and adds it to the buffer.
func (c *Consumer) refill(deliveries []*Delivery, claimSize int, discards int64) {
	for _, d := range deliveries {
		d.discards = discards
	}
	c.leases.add(deliveries)
	c.buffer.push(deliveries, claimSize)
	if len(deliveries) > 0 {
		c.refilled.Send()
	}
}

// readAhead starts a claim that runs while quick handlers empty the buffer. It needs nextMu.
func (c *Consumer) readAhead() {
	if async.IsClosed(c.readingAhead) {
		c.readingAhead = nil
	}
	if c.readingAhead != nil || !c.buffer.runningLow() {
		return
	}
	settings := c.settings // which has no deadline, so the claim does not wait
	settings.count, settings.forever, settings.ahead = c.buffer.nextClaimSize(1, c.leases.takeQuick()), false, true
	done := make(chan struct{})
	c.readingAhead = done
	go func() {
		defer close(done)
		discards := c.discards.Load()
		deliveries, _ := c.store.receive(c.open, settings) // the next fetch meets the same failure
		c.refill(deliveries, settings.count, discards)
	}()
}

// awaitReadAhead needs nextMu.
func (c *Consumer) awaitReadAhead(ctx context.Context) error {
	if c.readingAhead != nil && !async.Wait(ctx, c.readingAhead) {
		return ctx.Err()
	}
	c.readingAhead = nil
	return nil
}

// releaseBuffer releases all that is prefetched, which keeps its order. It needs nextMu.
func (c *Consumer) releaseBuffer(ctx context.Context) error {
	if err := c.awaitReadAhead(ctx); err != nil {
		return err
	}
	return c.store.releaseUnseen(ctx, c.buffer.popAll())
}

// releasePrefetched is releaseBuffer that waits for nextMu.
func (c *Consumer) releasePrefetched(ctx context.Context) error {
	if err := c.nextMu.Lock(ctx); err != nil {
		return err
	}
	defer c.nextMu.Unlock()
	return c.releaseBuffer(ctx)
}

// putBack releases a delivery that was handed out but that no handler has seen, so it does not count towards the [Limit].
func (c *Consumer) putBack(ctx context.Context, d *Delivery) error {
	c.buffer.mu.Lock()
	c.buffer.left++
	c.buffer.mu.Unlock()
	return c.store.releaseUnseen(ctx, []*Delivery{d})
}

// emptyBuffer is releaseBuffer that only logs a failure, unless ctx has ended.
func (c *Consumer) emptyBuffer(ctx context.Context) error {
	if err := c.releaseBuffer(ctx); ctx.Err() == nil {
		c.warnUnreleased(unlessLeaseLost(err))
	}
	return ctx.Err()
}

// discardPrefetched keeps the store's consumers of a queue from handing out what they have
// prefetched. Each releases that at its next call, or once it is overdue.
func (s *Store) discardPrefetched(queue string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.consumers {
		if c.settings.queue == queue {
			c.discards.Add(1)
		}
	}
}

// releaseUnseen puts back deliveries that no handler has seen.
func (s *Store) releaseUnseen(ctx context.Context, deliveries []*Delivery) error {
	var lapsed, others []*Delivery
	for _, d := range deliveries {
		d.untrack()
		if d.Lapsed {
			lapsed = append(lapsed, d)
		} else {
			others = append(others, d)
		}
	}
	errs := s.settle(ctx, lapsed, driver.Settlement{Action: driver.Return}) // so that the next holder learns of the lapse
	errs = append(errs, s.settle(ctx, others, driver.Settlement{Action: driver.Release})...)
	return settlementError(append(lapsed, others...), errs)
}

// releaseOverdueRegularly empties the buffer whenever its first message has stayed too long.
func (c *Consumer) releaseOverdueRegularly() {
	for c.open.Err() == nil {
		async.Wait(c.open, c.refilled)
		// Sleeping before the first check spares a busy consumer a wake-up for each claim.
		for wait := prefetchTimeout / 4; wait != committer.Forever && async.Sleep(c.open, wait); wait = c.buffer.timeLeft() {
			if c.buffer.timeLeft() > 0 || c.nextMu.Lock(c.open) != nil {
				continue
			}
			if c.buffer.timeLeft() <= 0 {
				_ = c.emptyBuffer(c.open) // fails only when the consumer closes, which releases the rest
			}
			c.nextMu.Unlock()
		}
	}
}
