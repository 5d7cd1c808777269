package storage

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/storage/internal/committer"
)

// idlePoll is how often an isolation checks whether the handlers have finished.
const idlePoll = 10 * time.Millisecond

// isolation is the handling of one suspect: a message whose lease keeps lapsing in other stores.
// A crash costs an attempt of every message being handled, and nothing shows which one
// caused it. So a store holds one suspect at a time, and if a consumer receives it,
// the store's consumers first finish what they hold and then halt. The attempts
// that make a dead letter are thus the message's own.
//
// The wait and the halt each last one lease at most, since a handler may be stuck
// or may need another message. Only for a last attempt does the halt last until it is settled.
type isolation struct {
	// consumer takes the suspect. It is nil for a plain receive, which halts nobody.
	consumer *Consumer
	// running ends when the suspect is settled, and halting then or sooner.
	running, halting context.Context
	end, resume      context.CancelFunc
	// leaseEnd is set where nothing renews the suspect's lease.
	leaseEnd atomic.Pointer[time.Time]
}

// isolate returns nil if the store holds another suspect.
func (s *Store) isolate(consumer *Consumer) *isolation {
	last := s.isolation.Load()
	if last != nil && !last.over() {
		return nil
	}
	next := &isolation{consumer: consumer}
	next.running, next.end = context.WithCancel(context.Background())
	next.halting, next.resume = context.WithCancel(next.running)
	if consumer == nil {
		next.resume()
	}
	if !s.isolation.CompareAndSwap(last, next) {
		next.end()
		return nil
	}
	return next
}

func (i *isolation) over() bool {
	leaseEnd := i.leaseEnd.Load()
	return i.running.Err() != nil || leaseEnd != nil && time.Now().After(*leaseEnd)
}

// setLease says that the suspect's lease ends that long from now.
func (i *isolation) setLease(lease time.Duration) {
	if i.consumer == nil {
		i.leaseEnd.Store(new(time.Now().Add(lease)))
	}
}

// receiveSuspect receives the suspect at the head of a queue, or nothing if that has gone
// meanwhile. It fails with [committer.ErrSuspect] while the store holds another.
func (s *Store) receiveSuspect(ctx context.Context, settings receiving) ([]*Delivery, error) {
	i := s.isolate(settings.consumer)
	if i == nil {
		return nil, committer.ErrSuspect
	}
	if i.consumer != nil {
		if err := s.awaitIdleConsumers(ctx, settings.lease); err != nil {
			i.end()
			return nil, err
		}
	}
	settings.count, settings.deadline, settings.forever, settings.isolated = 1, time.Time{}, false, true
	deliveries, err := s.claim(ctx, settings)
	if len(deliveries) == 0 || !deliveries[0].Lapsed {
		i.end()
		return deliveries, err
	}
	d := deliveries[0]
	d.isolation = i
	i.setLease(settings.lease)
	if !d.policy.Exhausted(d.attempt) {
		timer := time.AfterFunc(settings.lease, i.resume)
		context.AfterFunc(i.halting, func() { timer.Stop() })
	}
	return deliveries, nil
}

// awaitIdleConsumers returns once no consumer holds a message that this process handles, or after the timeout.
func (s *Store) awaitIdleConsumers(ctx context.Context, timeout time.Duration) error {
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); {
		s.mu.Lock()
		consumers := slices.Collect(maps.Keys(s.consumers))
		s.mu.Unlock()
		if !slices.ContainsFunc(consumers, func(c *Consumer) bool { return !c.settings.forward && !c.leases.empty() }) {
			return nil
		}
		if err := s.sleep(ctx, idlePoll); err != nil {
			return err
		}
	}
	return nil
}

// haltedBy returns the isolation that keeps the consumer from handing out, or nil.
func (c *Consumer) haltedBy() *isolation {
	i := c.store.isolation.Load()
	if i == nil || c.settings.forward || i.halting.Err() != nil {
		return nil
	}
	return i
}

// awaitResume releases the buffer and waits out the halt. It needs nextMu. Only the suspect's
// own consumer keeps to its [Wait], since its caller may be the one that must settle the suspect.
func (c *Consumer) awaitResume(ctx context.Context, i *isolation, deadline time.Time) error {
	if err := c.emptyBuffer(ctx); err != nil {
		return err
	}
	var waited <-chan time.Time
	if i.consumer == c && !deadline.IsZero() {
		waited = time.After(time.Until(deadline))
	}
	select {
	case <-waited:
		return ErrEmpty
	case <-i.halting.Done():
	case <-c.open.Done():
	case <-ctx.Done():
	}
	return nil
}
