package storage

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
)

// leases renews the leases of one consumer's unsettled deliveries, all in one commit.
type leases struct {
	store  *Store
	queue  string
	length time.Duration

	// added wakes the renewals, which sleep while there are no deliveries.
	added async.Signal
	// closing is nil until the consumer closes.
	closing atomic.Pointer[closing]

	mu sync.Mutex
	// held are renewed. Each has a time before its lease was last granted.
	held map[*Delivery]time.Time
	// lapsing have the time at which their settlement failed. They are kept only for close to put back.
	lapsing map[*Delivery]time.Time
	// quick counts those settled within [prefetchSpan] of their claim.
	quick int
}

// closing records which deliveries close has put back with [driver.Return].
type closing struct {
	// returned may be read once done is closed.
	returned map[*Delivery]bool
	done     chan struct{}
}

func newLeases(s *Store, queue string, length time.Duration) *leases {
	return &leases{store: s, queue: queue, length: length, added: async.NewSignal(), held: map[*Delivery]time.Time{}, lapsing: map[*Delivery]time.Time{}}
}

func (l *leases) add(deliveries []*Delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range deliveries {
		d.leases = l
		l.held[d] = d.claimed
	}
	if len(deliveries) > 0 {
		l.added.Send()
	}
}

// live reports whether the delivery's lease has certainly not lapsed.
func (l *leases) live(d *Delivery) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	since, held := l.held[d]
	return held && time.Since(since) < l.length
}

// holds reports whether the delivery is still being renewed.
func (l *leases) holds(d *Delivery) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, held := l.held[d]
	return held
}

func (l *leases) empty() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.held) == 0
}

func (l *leases) remove(d *Delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if since, held := l.held[d]; held && time.Since(since) < prefetchSpan {
		l.quick++
	}
	delete(l.held, d)
	delete(l.lapsing, d)
}

// takeQuick returns and resets quick.
func (l *leases) takeQuick() (quick int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	quick, l.quick = l.quick, 0
	return quick
}

func (l *leases) letLapse(d *Delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing.Load() == nil {
		l.lapsing[d] = time.Now()
		l.added.Send()
	}
}

// close puts back every delivery, once. A handler may still be at work on what was handed
// out, so for that it uses [driver.Return], which lets the handler settle until another receives it.
func (l *leases) close(ctx context.Context, prefetched []*Delivery) error {
	c := &closing{returned: map[*Delivery]bool{}, done: make(chan struct{})}
	l.mu.Lock()
	if !l.closing.CompareAndSwap(nil, c) {
		l.mu.Unlock()
		return nil
	}
	for _, d := range prefetched {
		delete(l.held, d)
	}
	handedOut := slices.AppendSeq(slices.Collect(maps.Keys(l.held)), maps.Keys(l.lapsing))
	l.mu.Unlock()
	for _, d := range handedOut {
		d.lease.lose()
	}

	errs := l.store.settle(ctx, handedOut, driver.Settlement{Action: driver.Return})
	for i, d := range handedOut {
		c.returned[d] = errs[i] == nil
		d.untrack()
	}
	close(c.done)
	return errors.Join(unlessLeaseLost(settlementError(handedOut, errs)), unlessLeaseLost(l.store.releaseUnseen(ctx, prefetched)))
}

// hasReturned reports whether close has returned the delivery. It waits for a close that is under way.
func (l *leases) hasReturned(d *Delivery) bool {
	c := l.closing.Load()
	if c == nil {
		return false
	}
	<-c.done
	return c.returned[d]
}

// renewRegularly renews each lease before half of it has passed. No renewal
// waits for the one before, which may be stuck behind a caller's transaction
// that has acknowledged one of its deliveries.
func (l *leases) renewRegularly(ctx context.Context) {
	var renewals sync.WaitGroup
	defer renewals.Wait()
	step := l.length / 4
	for l.awaitAny(ctx) && async.Sleep(ctx, step) {
		if aging := l.olderThan(step); len(aging) > 0 {
			renewals.Go(func() { l.renew(ctx, aging) })
		}
	}
}

// awaitAny returns once there may be a delivery to renew or to forget. It reports false if ctx ends first.
func (l *leases) awaitAny(ctx context.Context) bool {
	l.mu.Lock()
	count := len(l.held) + len(l.lapsing)
	l.mu.Unlock()
	return count > 0 || async.Wait(ctx, l.added)
}

// olderThan returns the deliveries to renew. It also forgets the lapsing ones that have lapsed.
func (l *leases) olderThan(age time.Duration) []*Delivery {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(l.lapsing, func(_ *Delivery, failed time.Time) bool { return now.Sub(failed) > l.length })
	var aging []*Delivery
	for d, since := range l.held {
		if now.Sub(since) >= age {
			aging = append(aging, d)
		}
	}
	return aging
}

func (l *leases) renew(open context.Context, deliveries []*Delivery) {
	ctx, cancel := context.WithTimeout(open, l.length)
	defer cancel()
	started := time.Now()
	errs := l.store.settle(ctx, deliveries, driver.Settlement{Action: driver.Extend, After: ceilMicro(l.length)})
	var failed []*Delivery
	var causes []error
	l.mu.Lock()
	for i, d := range deliveries {
		switch since, held := l.held[d]; {
		case !held: // it was settled meanwhile
		case errs[i] != nil:
			failed, causes = append(failed, d), append(causes, errs[i])
		case started.After(since):
			l.held[d] = started
			d.lease.setEnd(started.Add(l.length))
		}
	}
	l.mu.Unlock()
	if len(failed) == 0 || open.Err() != nil {
		return
	}
	for i, d := range failed {
		if errors.Is(causes[i], ErrLeaseLost) {
			d.lease.lose()
			d.untrack()
		}
	}
	l.store.log.Warn("cannot renew leases; another consumer may get the messages too", "queue", l.queue, "error", settlementError(failed, causes))
}
