package storagetest

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

const (
	// smallBacklog and largeBacklog count the messages in each of four states.
	smallBacklog, largeBacklog = 200, 3000
	// allowedGrowth leaves room for an index that has become deeper. A scan grows fifteenfold.
	allowedGrowth = 3
	// allowedBytes leaves room for a fixed cost that only the large backlog brings, such as reading
	// from a second tier. Loading one lane takes ten times as much.
	allowedBytes = 64 << 10
	// A cost is the least of several tries, since the promise is about the amortised
	// cost, and since other work that gets counted can only add to it.
	smallTries, largeTries = 3, 10
)

// The operations whose cost is compared.
const (
	costOfOpen       = "opening a store"
	costOfSend       = "a send"
	costOfHeads      = "Heads"
	costOfPoll       = "Heads of one queue"
	costOfSettings   = "Catalog of one queue"
	costOfClaim      = "a claim"
	costOfAck        = "an acknowledgement"
	costOfFind       = "finding a message"
	costOfReschedule = "rescheduling a message"
	costOfCancel     = "cancelling a message"
	costOfQueues     = "listing the queues"
	// These are beside blocked messages and held keys.
	costOfKeyedClaim    = "a claim of another key"
	costOfBlockedCancel = "cancelling a blocked message"
	costOfHandOver      = "a holder's acknowledgement"
	// costOfView is counted in deliveries, whatever the unit of the others.
	costOfView = "a claim's View"
)

// costs gives the work of each operation.
type costs map[string]int

// RunBounded is the part of [Run] that checks the Bounded promise. It compares the work
// of opening a store, a send, Heads, a claim, an acknowledgement and the calls on one message
// beside a small and a large backlog: ready, delayed, leased, dead and blocked messages,
// held keys, and queues that have been removed. It also compares the polls of one queue
// beside few and many others. It counts, and times nothing.
//
// Call it by itself if counting needs a database that is set up for it: see [Database.Work].
func RunBounded(t *testing.T, database Database) {
	t.Helper()
	if testing.Short() {
		t.Skip("it fills a large backlog")
	}
	f := newFixture(t, database)
	small, large, exceeded := measureBacklogs(f)
	t.Logf("work beside the small backlog: %v; beside the large one: %v", small, large)
	for _, op := range exceeded {
		t.Errorf("%s grows with the backlog: %d beside %d messages, %d beside %d", op, small[op], 4*smallBacklog, large[op], 4*largeBacklog)
	}
	small, large, exceeded = compare(f, meter.addOccupiedQueues, meter.tryPolls)
	for _, op := range exceeded {
		t.Errorf("%s grows with the other queues: %d beside few, %d beside many", op, small[op], large[op])
	}
}

// measureBacklogs also returns the operations that have grown too much.
func measureBacklogs(f *fixture) (small, large costs, exceeded []string) {
	return compare(f, meter.fill, meter.try)
}

// compare tries some operations after a small fill, and after a large one.
func compare(f *fixture, fill func(meter, int), try func(meter) costs) (small, large costs, exceeded []string) {
	m := meter{fixture: f, work: f.database.Work}
	slack := 0
	if m.work == nil {
		m.work, slack = bytesAllocated, allowedBytes
	}
	small, large = costs{}, costs{}
	fill(m, smallBacklog)
	for range smallTries {
		small.keepLeast(try(m))
	}

	fill(m, largeBacklog-smallBacklog)
	limits := small.limits(slack)
	for tries := 0; tries < largeTries; {
		began := time.Now()
		large.keepLeast(try(m))
		if len(large.beyond(limits)) == 0 {
			break
		}
		// A test that runs beside this one may be counted too. So a try is held against
		// the driver only if doing nothing for as long is then cheap.
		took := time.Since(began)
		if idle := m.cost(func() { time.Sleep(took) }); idle <= max(limits[costOfSend], limits[costOfSettings]) {
			tries++
		}
		f.must.NoError(f.ctx.Err(), "too much other work is being counted")
	}
	return small, large, large.beyond(limits)
}

func bytesAllocated() int {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.TotalAlloc) //nolint:gosec // only differences are used
}

func (c costs) keepLeast(try costs) {
	for op, cost := range try {
		if least, ok := c[op]; !ok || cost < least {
			c[op] = cost
		}
	}
}

// limits returns what each operation may cost beside the large backlog. One that
// costs next to nothing, thanks to a cache, is allowed as much as an average one.
func (c costs) limits(slack int) costs {
	average := (c[costOfSend] + c[costOfHeads] + c[costOfClaim] + c[costOfAck]) / 4
	limits := costs{}
	for op, cost := range c {
		limits[op] = allowedGrowth*max(cost, average) + slack
	}
	limits[costOfView] = allowedGrowth * c[costOfView]
	return limits
}

// beyond returns the operations that cost more than their limits.
func (c costs) beyond(limits costs) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(op string) bool { return c[op] <= limits[op] })
}

// meter measures operations on the fixture's queue.
type meter struct {
	*fixture
	work func() int
}

func (m meter) cost(op func()) int {
	before := m.work()
	op()
	return m.work() - before
}

// fill adds n messages in each state.
func (m meter) fill(n int) {
	send := func(message storage.Message) {
		for part := range slices.Chunk(slices.Repeat([]storage.Message{message}, n), storage.MaxReceive) {
			m.sendAll(queue, part...)
		}
	}
	m.addRemovedQueues(n / 5)
	m.addBlocked(n)
	m.setPolicy(storage.Policy{DeadLetterExpired: true})
	send(storage.Message{TTL: instant})
	m.tick()
	m.sweep()

	send(urgent("leased"))
	for leased := 0; leased < n; {
		deliveries := m.receive(queue, storage.Max(min(n-leased, storage.MaxReceive)))
		m.must.NotEmpty(deliveries)
		leased += len(deliveries)
	}
	send(storage.Message{Delay: never})
	send(text("ready"))

	got := m.counts(queue)
	got.Estimated.Oldest = false
	m.must.Equal(counts{Ready: got.Ready, Delayed: got.Ready, Leased: got.Ready, Dead: got.Ready}, got)
	if m.database.Vacuum != nil {
		m.database.Vacuum()
	}
}

// try measures each operation once, and leaves the backlog as large as it was.
// It opens a new store, so that no cache hides what is read.
func (m meter) try() costs {
	var f *fixture
	watcher := &viewWatcher{}
	spent := costs{}
	spent[costOfOpen] = m.cost(func() {
		f = m.on(m.openWrapped(func(d driver.Driver) driver.Driver {
			watcher.Driver = d
			return watcher
		}))
	})
	spent[costOfSend] = m.cost(func() { f.send(queue, "ready") })
	spent[costOfHeads] = m.cost(func() { f.must.NoError(errorOf(watcher.Heads(f.ctx, nil))) })
	spent[costOfPoll] = m.cost(func() { f.must.NoError(errorOf(watcher.Heads(f.ctx, []string{queue}))) })
	var leased *storage.Delivery
	spent[costOfClaim] = m.cost(func() { leased = f.take(queue) })
	spent[costOfAck] = m.cost(func() { f.must.NoError(leased.Ack(f.ctx)) })
	spent[costOfQueues] = m.cost(func() { f.must.NoError(errorOf(f.store.Queues(f.ctx))) })
	m.tryOneMessage(f, spent)
	m.tryKeys(f, spent)
	spent[costOfView] = int(watcher.seen.Load())
	f.must.NoError(f.store.Close())
	return spent
}

// viewWatcher counts the deliveries in the Views that a driver reads.
type viewWatcher struct {
	driver.Driver
	seen atomic.Int64
}

func (w *viewWatcher) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	commit.Claims = mapped(commit.Claims, func(claim driver.Claim) driver.Claim {
		watched := claim
		watched.Planner = func(view driver.View) driver.Plan {
			w.seen.Add(int64(len(view.Ready) + len(view.Due) + len(view.InFlight)))
			return claim.Plan(view)
		}
		return watched
	})
	return w.Driver.Apply(ctx, commit)
}
