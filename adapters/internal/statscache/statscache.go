// Package statscache keeps a recent count of a store's queues. Counting visits many
// messages, so those who ask share one count, and a slow count is made less often.
package statscache

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

const (
	// A count stays fresh for minLife or for lifeFactor times its duration, whichever is longer.
	// The duration is the shorter of the last two counts', since one may have met a stall.
	minLife    = time.Second
	lifeFactor = 10
	// idleFactor takes the place of lifeFactor for [Cache.Sample].
	idleFactor = 1000
	timeout    = 2 * time.Minute
)

// Count is the latest result.
type Count[T any] struct {
	// Value is from the last count that succeeded, and At is when that began. At is zero if none has.
	Value T
	At    time.Time
	// Err is that of the last count.
	Err error
}

// Cache holds the latest count. It is safe for concurrent use.
type Cache[T any] struct {
	count func(context.Context) (T, error)

	mu     sync.Mutex
	latest Count[T]
	// stale is when the latest count must be replaced, and invalidated when Invalidate was last called.
	stale, invalidated time.Time
	// rest is how long past stale a sample leaves it.
	rest time.Duration
	// took is the duration of the last count that succeeded.
	took time.Duration
	// counting, unless nil, is closed when the count under way ends.
	counting chan struct{}
}

// New returns a cache that has yet to count.
func New[T any](count func(context.Context) (T, error)) *Cache[T] { return &Cache[T]{count: count} }

// Get begins a count if the latest is stale. It waits for that until ctx ends, and returns the latest.
func (c *Cache[T]) Get(ctx context.Context) Count[T] { return c.get(ctx, false) }

// Sample is Get for a count that nobody has asked for. It takes a thousandth of the time at most.
func (c *Cache[T]) Sample(ctx context.Context) Count[T] { return c.get(ctx, true) }

func (c *Cache[T]) get(ctx context.Context, sample bool) Count[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	stale := c.stale
	if sample {
		stale = stale.Add(c.rest)
	}
	if c.counting == nil && !time.Now().Before(stale) {
		c.counting = make(chan struct{})
		go c.run(context.WithoutCancel(ctx))
	}
	if counting := c.counting; counting != nil {
		c.mu.Unlock()
		async.Wait(ctx, counting)
		c.mu.Lock()
	}
	return c.latest
}

// Invalidate makes the latest count stale, and any that is under way.
func (c *Cache[T]) Invalidate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stale, c.invalidated = time.Time{}, time.Now()
}

func (c *Cache[T]) run(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := time.Now()
	value, err := c.count(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	life := minLife
	c.latest.Err, c.rest = err, 0
	if err == nil {
		took := max(time.Since(began), 1)
		c.latest.Value, c.latest.At = value, began
		shorter := min(took, cmp.Or(c.took, took))
		life = max(life, lifeFactor*shorter)
		c.took, c.rest = took, max(0, idleFactor*shorter-life)
	}
	if !c.invalidated.After(began) {
		c.stale = time.Now().Add(life)
	}
	close(c.counting)
	c.counting = nil
}

// Sum adds up queues' counts and sizes. Its Oldest is the greatest of theirs.
func Sum(queues ...storage.QueueStats) (sum storage.QueueStats) {
	for _, q := range queues {
		sum.Ready, sum.Leased, sum.Delayed, sum.Dead = sum.Ready+q.Ready, sum.Leased+q.Leased, sum.Delayed+q.Delayed, sum.Dead+q.Dead
		sum.Bytes, sum.Expired, sum.Oldest = sum.Bytes+q.Bytes, sum.Expired+q.Expired, max(sum.Oldest, q.Oldest)
		sum.Estimated = sum.Estimated.Or(q.Estimated)
	}
	return sum
}

// SumRecords adds up collections' counts and sizes.
func SumRecords(collections ...storage.CollectionStats) (sum storage.CollectionStats) {
	for _, c := range collections {
		sum.Records, sum.Bytes, sum.Estimated = sum.Records+c.Records, sum.Bytes+c.Bytes, sum.Estimated || c.Estimated
	}
	return sum
}
