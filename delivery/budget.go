package delivery

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// Budget holds all the protocols of a process to one set of [Limits]. A [Broker]
// makes its own unless it is given one. It is safe for concurrent use.
type Budget struct {
	limits  Limits
	log     *slog.Logger
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu       mutex // guards the rest
	brokers  map[*Broker]struct{}
	storeUse usage
	// storeRoom is signalled when the store may have room again.
	storeRoom async.Broadcast
	pool      intakePool
	// outgoing is the bytes in memory that clients have yet to read.
	outgoing int64
}

// NewBudget starts a budget for a store, which must outlive it. It must be closed.
// A nil logger is [slog.Default].
func NewBudget(store *storage.Store, limits Limits, logger *slog.Logger) (*Budget, error) {
	options, err := Options{Limits: limits, Logger: logger}.resolve()
	if err != nil {
		return nil, err
	}
	if store == nil {
		return nil, invalid("the store is nil")
	}
	return newBudget(store, options.Limits, options.Logger), nil
}

func newBudget(store *storage.Store, limits Limits, log *slog.Logger) *Budget {
	ctx, cancel := context.WithCancel(context.Background())
	b := &Budget{
		limits: limits, log: log, cancel: cancel, brokers: map[*Broker]struct{}{},
		storeUse: usage{limit: limits.Store, unmeasured: limits.Store > 0},
		pool:     intakePool{limit: limits.inTransit(), stall: limits.Stall, intakes: map[*Intake]struct{}{}},
	}
	if limits.Store > 0 {
		b.workers.Go(func() { b.measure(ctx, &b.storeUse, store) })
	}
	return b
}

// inTransit is the room for messages on their way in, and again for those on their way out.
func (l Limits) inTransit() int64 { return max(l.Memory/2, 1) }

// Limits returns the limits, with the defaults filled in.
func (b *Budget) Limits() Limits { return b.limits }

// Close stops measuring the store.
func (b *Budget) Close() {
	b.cancel()
	b.workers.Wait()
}

// Stored counts bytes that a protocol has stored by itself or, if negative, has
// acknowledged. What goes uncounted is found by the next measurement of the store.
func (b *Budget) Stored(bytes int64) {
	if b.limits.Store == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes > 0 {
		b.storeUse.add(bytes)
		return
	}
	b.storeUse.stored += bytes
	b.roomChangedLocked()
}

// StoredRecords counts bytes that a protocol keeps as records or, if negative, has
// removed. Measurements leave records out, so these count until they are taken off.
func (b *Budget) StoredRecords(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.storeUse.records += bytes
	b.roomChangedLocked()
}

// StoreFull reports whether the store has reached its limit.
func (b *Budget) StoreFull() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.storeUse.full()
}

// ReserveOutgoing counts bytes that stay in memory until a client reads them. It
// returns false, and counts nothing, if those take half of the memory limit already.
func (b *Budget) ReserveOutgoing(bytes int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.outgoing >= b.limits.inTransit() {
		return false
	}
	b.outgoing += bytes
	return true
}

// ReleaseOutgoing undoes [Budget.ReserveOutgoing].
func (b *Budget) ReleaseOutgoing(bytes int64) { b.mu.with(func() { b.outgoing -= bytes }) }

// roomChangedLocked lets all that waits for room in a store try again.
func (b *Budget) roomChangedLocked() {
	for broker := range b.brokers {
		broker.roomChangedLocked()
	}
	if !b.storeUse.full() {
		b.storeRoom.Send()
	}
}

// usage estimates the bytes in a store. The broker counts its own writes, and measures
// now and then for what others send, receive or purge and what expires. The mutex guards it.
type usage struct {
	limit int64 // zero for none
	// stored is the estimate, and pending what is on its way into the store.
	stored, pending int64
	// records is the bytes that [Budget.StoredRecords] has counted.
	records int64
	// added is the bytes stored since the current measurement began.
	added      int64
	unmeasured bool
}

func (u *usage) full() bool { return u.limit > 0 && u.stored+u.pending+u.records >= u.limit }

func (u *usage) add(bytes int64) { u.stored, u.added = u.stored+bytes, u.added+bytes }

// pollInterval is the shortest pause between two polls of a store.
const pollInterval = time.Second

// pauseAfterPoll keeps polling to a twentieth of the time. A failure's duration says nothing of its cost.
func pauseAfterPoll(started time.Time, err error) time.Duration {
	if err != nil {
		return pollInterval
	}
	return max(pollInterval, 20*time.Since(started))
}

// idleShare keeps the measuring of a store to one part in so many of the time, while the broker stores nothing there.
const idleShare = 500

// measure corrects an estimate until ctx ends. A write that overlaps a measurement may count twice.
func (b *Budget) measure(ctx context.Context, u *usage, store *storage.Store) {
	failing := false
	for ctx.Err() == nil {
		b.mu.with(func() { u.added = 0 })
		started := time.Now()
		bytes, err := storage.Internal(private.Key{}).StoredBytes(ctx, store)
		pause, idlePause := pauseAfterPoll(started, err), idleShare*time.Since(started)
		if err != nil {
			idlePause = 0
		}
		if err != nil && !failing && ctx.Err() == nil {
			b.log.WarnContext(ctx, "cannot measure a store for its limit; will keep trying", "error", err)
		}
		failing = err != nil

		b.mu.Lock()
		u.unmeasured = false // even after a failure, so that sends get the store's own error
		if err == nil {
			u.stored = u.added + bytes
		}
		b.roomChangedLocked()
		b.mu.Unlock()
		for async.Sleep(ctx, pause) && time.Since(started) < idlePause && b.isIdle(u) {
			pause = pollInterval
		}
	}
}

// isIdle reports whether no send has gone by an estimate since it was measured, and none is held up by it.
func (b *Budget) isIdle(u *usage) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return u.added == 0 && u.pending == 0 && !u.full()
}
