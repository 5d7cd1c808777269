package main

import (
	"context"
	"sync"
	"time"
)

// pace ties the senders to the faults, so that neither runs out before the other.
type pace struct {
	mu                 sync.Mutex
	confirmed, allowed int
	// changed is closed, and replaced, at each change.
	changed chan struct{}
}

func newPace() *pace { return &pace{changed: make(chan struct{})} }

func (p *pace) change(apply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply()
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *pace) add(confirmed int) { p.change(func() { p.confirmed += confirmed }) }

// ramp raises the allowance in even steps, so that the load lasts at least that long.
func (p *pace) ramp(ctx context.Context, from, to int, length time.Duration) {
	const steps = 10
	for step := 1; step <= steps; step++ {
		p.change(func() { p.allowed = from + (to-from)*step/steps })
		if step < steps {
			sleep(ctx, length/steps)
		}
	}
}

// behind is a condition for await.
func (p *pace) behind() bool { return p.confirmed < p.allowed }

func (p *pace) awaitConfirmed(ctx context.Context, count int) error {
	return p.await(ctx, func() bool { return p.confirmed >= count })
}

func (p *pace) await(ctx context.Context, condition func() bool) error {
	for {
		p.mu.Lock()
		met, changed := condition(), p.changed
		p.mu.Unlock()
		if met {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
