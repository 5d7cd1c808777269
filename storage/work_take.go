package storage

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/restante-mq/restante/internal/async"
)

// take returns a message to handle now, or nothing and no error if the worker is to try again.
// Once there is nothing to take and no handler is running, it stops the work.
func (p *pool) take() (*Delivery, error) {
	if p.Limiter != nil || p.busy != nil {
		if err := p.awaitTurn(); err != nil {
			return nil, err
		}
		defer p.turn.Unlock()
	}
	d, err := p.next()
	if d == nil {
		if errors.Is(err, ErrEmpty) {
			p.stopTaking() // before the turn passes on, or the next worker would begin another Wait
		}
		return nil, err
	}
	// The wait follows the receive, or the turns that passed on an empty queue would be used in a burst.
	err = p.awaitLimiter()
	if err == nil && p.taking.Err() == nil && (p.Limiter == nil || p.consumer.stillFit(d)) {
		p.busy.add()
		return d, nil
	}
	p.consumer.warnUnreleased(unlessLeaseLost(p.consumer.putBack(p.handling, d)))
	return nil, err
}

func (p *pool) awaitTurn() error {
	if p.Limiter == nil { // so the claim under way may be for this worker too
		p.consumer.wanted.Add(1)
		defer p.consumer.wanted.Add(-1)
	}
	return p.turn.Lock(p.taking)
}

// next is [Consumer.Next], whose Wait begins only when the last handler has ended. Until then more may
// come, from a handler or from elsewhere. It returns nothing and no error at that point.
func (p *pool) next() (*Delivery, error) {
	running := p.busy.running()
	if running == nil {
		return p.consumer.Next(p.taking)
	}
	// A claim that is cut short must give back what it has leased, so the one that is likely to find something is not.
	deliveries, err := p.consumer.nextBatch(p.taking, 1, time.Now())
	if errors.Is(err, ErrEmpty) || IsTransient(err) {
		ctx, cancel := async.Until(p.taking, running)
		defer cancel()
		deliveries, err = p.consumer.nextBatch(ctx, 1, time.Time{})
		if errors.Is(err, ErrEmpty) { // the Limit is reached
			<-ctx.Done()
		}
		if err != nil && ctx.Err() != nil {
			return nil, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return deliveries[0], nil
}

func (p *pool) awaitLimiter() error {
	if p.Limiter == nil {
		return nil
	}
	// A limiter may refuse at once a wait that would outlast a deadline, so it sees none.
	ctx, cancel := async.Until(p.handling, p.taking)
	defer cancel()
	if err := p.Limiter.Wait(ctx); err != nil {
		return fmt.Errorf("waiting for the limiter: %w", err)
	}
	return nil
}

// stillFit reports whether a message that was handed out a while ago would be handed out now.
func (c *Consumer) stillFit(d *Delivery) bool {
	return c.fresh(d) && (d.isolation != nil || c.haltedBy() == nil)
}

// busyWorkers counts the workers that have a message. A nil one counts nothing.
type busyWorkers struct {
	mu    sync.Mutex
	count int
	// some ends when the count falls to zero, and is then nil.
	some context.Context
	none context.CancelFunc
}

func (b *busyWorkers) add() {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.count++; b.count == 1 {
		b.some, b.none = context.WithCancel(context.Background())
	}
}

func (b *busyWorkers) done() {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.count--; b.count == 0 {
		b.none()
		b.some = nil
	}
}

// running returns a context that ends when no worker is busy, or nil if none is.
func (b *busyWorkers) running() context.Context {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.some
}
