package storagetest

import (
	"context"
	"slices"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// estimates lowers [driver.Config.MaxExact], so that a few hundred messages are many. A driver need not estimate at all.
type estimates struct{ *fixture }

const (
	maxExact = 500
	many     = 300
)

func (f estimates) reopen() {
	f.t.Helper()
	f.must.NoError(f.store.Close())
	f.store = f.openWith(func(ctx context.Context, config driver.Config) (driver.Driver, error) {
		config.MaxExact = maxExact
		return f.database.Open(ctx, config)
	}, f.options(f.partition(ownIdentity)))
}

func (f estimates) sendMany(queue string, n int, m storage.Message) {
	f.t.Helper()
	f.sendAll(queue, slices.Repeat([]storage.Message{m}, n)...)
}

// expectClose checks one figure.
func (f estimates) expectClose(want, got int, marked bool) {
	f.t.Helper()
	if !marked {
		f.must.Equal(want, got)
		return
	}
	f.must.Positive(got)
	f.must.InDelta(want, got, 1+float64(want)/5)
}

// compare checks each figure against the exact count, and returns the queues by name.
func (f estimates) compare() map[string]storage.QueueStats {
	f.t.Helper()
	exact, err := storage.Internal(private.Key{}).ExactStats(f.ctx, f.store)
	f.must.NoError(err)
	stats, err := f.store.Stats(f.ctx)
	f.must.NoError(err)
	f.must.Len(stats, len(exact))
	byName := map[string]storage.QueueStats{}
	for i, got := range stats {
		want, e := exact[i], got.Estimated
		f.must.Zero(want.Estimated)
		f.must.Equal(want.Name, got.Name)
		f.expectClose(want.Ready, got.Ready, e.Ready)
		f.expectClose(want.Leased, got.Leased, e.Leased)
		f.expectClose(want.Delayed, got.Delayed, e.Delayed)
		f.expectClose(want.Dead, got.Dead, e.Dead)
		f.expectClose(want.Unswept, got.Unswept, e.Unswept)
		f.expectClose(int(want.Bytes), int(got.Bytes), e.Bytes)
		byName[got.Name] = got
	}
	return byName
}

func (f estimates) AreNotMadeUpToTheLimit() {
	f.reopen()
	f.sendMany(queue, maxExact, sized(1))
	f.expectCounts(counts{Ready: maxExact})
}

func (f estimates) AreCloseAndLeaveWhatIsSmallExact() {
	f.reopen()
	f.sendMany(queue, 3, sized(1))
	for _, d := range f.receive(queue) {
		f.must.NoError(d.Reject(f.ctx, "bad"))
	}
	f.sendOne(queue, prioritized(0, aged(9)))
	f.sendMany(queue, many, prioritized(2, aged(1)))
	f.sendMany(queue, many, aged(2))
	f.sendMany(queue, many, delayed(never, aged(20)))
	f.must.Len(f.receive(queue, storage.Max(2)), 2)
	f.sendMany("small", 2, aged(3))
	f.sendOne("small", delayed(never, sized(1)))
	f.subscribe("empty", "news")
	partitions(f).former().sendAll(queue, slices.Repeat([]storage.Message{sized(1)}, many)...)

	got := f.compare()
	f.must.Equal(counts{Name: "empty"}, got["empty"])
	f.must.Equal(counts{Name: "small", Ready: 2, Delayed: 1}, f.countsOf(got["small"]))
	e := got[queue].Estimated
	f.must.False(e.Leased || e.Dead || e.Unswept || e.Oldest)
	statistics(f).expectOldest(queue, 9)
	statistics(f).expectOldest("small", 3)
}

func (f estimates) CoverEachStateAndHideNoneBehindAnother() {
	f.reopen()
	f.sendMany("expired", many, expiring(sized(1)))
	f.sendOne("expired", sized(1))
	f.sendMany("due", many, delayed(instant, sized(10)))
	f.sendOne("due", delayed(never, sized(10)))
	f.sendMany("leased", many, sized(100))
	f.must.NoError(f.receive("leased")[many/2].NackAfter(f.ctx, never, ""))
	keyed := sized(1)
	keyed.Key = "one"
	f.sendMany("blocked", many, keyed)
	f.must.Len(f.receive("blocked"), 1)
	f.tick()
	f.compare()
}

func (f estimates) KeepTheAgeOfAQueueThatIsBeingDrained() {
	f.reopen()
	f.sendMany(queue, 3*many, aged(2))
	drained := make(chan error, 1)
	go func() {
		var err error
		for taken := 0; taken < 30 && err == nil; taken++ {
			var held []*storage.Delivery
			if held, err = f.store.Receive(f.ctx, queue); len(held) > 0 {
				err = held[0].Ack(f.ctx)
			}
		}
		drained <- err
	}()
	for len(drained) == 0 {
		statistics(f).expectOldest(queue, 2)
	}
	f.must.NoError(<-drained)
}

func (f estimates) NeverBoundAPurge() {
	f.reopen()
	f.sendMany(queue, 2*many+1, sized(1))
	f.sendOne("other", sized(1))
	counted, err := storage.Internal(private.Key{}).Snapshot(f.ctx, f.store, queue)
	f.must.NoError(err)
	f.must.Equal(2*many+1, counted.Messages)
	f.expectNumber(2*many + 1)(storage.Internal(private.Key{}).PurgeCounted(f.ctx, f.store, counted))
	f.expectCounts(counts{})
}

func (f estimates) LeaveSmallCollectionsExact() {
	f.reopen()
	sizes := map[string]int{"a": 40, "b": 2 * many, "b\x01": 1, "c": 30, "d": 30, "e": many / 2, "f": 2}
	for name, size := range sizes {
		f.set(name, mapped(numbered(size), func(id string) storage.Message { return storage.Message{ID: id, Body: make([]byte, 1000)} })...)
	}
	f.set("bb", expiring(named("gone")))
	f.tick()
	got, err := f.store.Collections(f.ctx)
	f.must.NoError(err)
	f.must.Equal([]string{"a", "b", "b\x01", "c", "d", "e", "f"}, mapped(got, func(c storage.CollectionStats) string { return c.Name }))
	for _, c := range got {
		f.expectClose(sizes[c.Name], c.Records, c.Estimated)
		f.expectClose(1000*sizes[c.Name], int(c.Bytes), true)
		f.must.False(c.Estimated && sizes[c.Name] <= maxExact/10, c.Name)
		f.expectNumber(sizes[c.Name])(f.store.Count(f.ctx, c.Name))
	}
}
