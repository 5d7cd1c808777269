package census_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/driver/census"
)

const million = 1_000_000

// table is a partition of ready and dead deliveries of one byte, whose places are their keys. It counts what is read of it.
type table struct {
	random *rand.Rand
	last   int64
	keys   []int64
	heads  []int32
	lanes  map[census.Head][]int64
	ids    []census.Head
	// rows and seeks are the cost.
	rows, seeks int
}

func newTable() *table {
	return &table{random: rand.New(rand.NewPCG(3, 4)), lanes: map[census.Head][]int64{}}
}

// add stores n rows, with a random hole of that mean width before each.
func (t *table) add(queue int64, lane driver.Lane, n int, hole float64) {
	id := census.Head{Queue: queue, Lane: lane}
	keys := t.lanes[id]
	t.ids = append(t.ids, id)
	for range n {
		t.skip(hole)
		t.last++
		t.keys, t.heads, keys = append(t.keys, t.last), append(t.heads, int32(len(t.ids)-1)), append(keys, t.last)
	}
	t.lanes[id] = keys
}

func (t *table) skip(mean float64) {
	if mean > 0 {
		t.last += int64(t.random.ExpFloat64() * mean)
	}
}

// runs stores ready rows in runs, with a random hole of that mean width before each.
func (t *table) runs(count, length int, hole float64) {
	for range count {
		t.skip(hole)
		t.add(1, driver.Ready, length, 0)
	}
}

func (t *table) read(keys []int64, r census.Range, limit int, visit func(*census.Row), idOf func(i int) census.Head) {
	t.seeks++
	first, _ := slices.BinarySearch(keys, r.From)
	for i := first; i < min(len(keys), first+limit) && keys[i] < r.To; i++ {
		t.rows++
		id := idOf(i)
		visit(&census.Row{Delivery: driver.Delivery{Key: keys[i], Seq: keys[i], Lane: id.Lane, Size: 1}, Queue: id.Queue, Place: keys[i]})
	}
}

func (t *table) deliveries() *census.Deliveries {
	d := &census.Deliveries{
		Limit: driver.MaxExact, Now: time.Now(), LastKey: t.last, Windows: 2500,
		ReadKeys: func(keys []census.Range, limit int, visit func(*census.Row)) error {
			for _, r := range keys {
				t.read(t.keys, r, limit, visit, func(i int) census.Head { return t.ids[t.heads[i]] })
			}
			return nil
		},
		ReadSections: func(sections []census.Section, limit int, visit func(*census.Row)) error {
			for _, s := range sections {
				id := census.Head{Queue: s.Queue, Lane: s.Lane}
				t.read(t.lanes[id], s.Places, limit, visit, func(int) census.Head { return id })
			}
			return nil
		},
	}
	for id, keys := range t.lanes {
		d.Heads = append(d.Heads, census.Head{Queue: id.Queue, Lane: id.Lane, Place: keys[0]})
	}
	slices.SortFunc(d.Heads, func(a, b census.Head) int { return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Lane, b.Lane)) })
	skipped := 0
	for _, head := range d.Heads {
		keys := t.lanes[census.Head{Queue: head.Queue, Lane: head.Lane}]
		if i := driver.MaxExact - skipped; i >= 0 && i < len(keys) {
			d.MiddleKey = keys[i]
		}
		skipped += len(keys)
	}
	return d
}

// tallies also checks that the cost is less than that of the largest exact count.
func (t *table) tallies(test *testing.T) map[int64]*census.Tally {
	tallies, err := t.deliveries().Tallies()
	require.NoError(test, err)
	test.Logf("%d rows in %d seeks", t.rows, t.seeks)
	require.Less(test, t.rows, driver.MaxExact)
	require.Less(test, t.seeks, driver.MaxExact/10)
	return tallies
}

func TestAnEstimateIsCloseWhateverTheHoles(t *testing.T) {
	for name, c := range map[string]struct {
		fill   func(*table)
		within float64
	}{
		"none":             {func(t *table) { t.runs(1, million, 0) }, 0.01},
		"all before":       {func(t *table) { t.runs(1, million, 1e13) }, 0.01},
		"a few stragglers": {func(t *table) { t.add(1, driver.Ready, 5, 1e10); t.runs(1, million, 1e10) }, 0.01},
		"many stragglers":  {func(t *table) { t.add(1, driver.Ready, 50_000, 1e5); t.runs(1, million, 0) }, 0.03},
		"stragglers around": {func(t *table) {
			t.add(1, driver.Ready, 30_000, 1e5)
			t.runs(1, million, 0)
			t.add(1, driver.Ready, 30_000, 1e5)
		}, 0.05},
		"between all rows": {func(t *table) { t.add(1, driver.Ready, million, 1000) }, 0.03},
		"10 runs":          {func(t *table) { t.runs(10, 100_000, 1e9) }, 0.03},
		"60 runs":          {func(t *table) { t.runs(60, 3000, 1e8) }, 0.1},
		"1,000 runs":       {func(t *table) { t.runs(1000, 1000, 1e5) }, 0.25},
		"10,000 runs":      {func(t *table) { t.runs(10_000, 100, 1e4) }, 0.15},
		"100,000 runs":     {func(t *table) { t.runs(100_000, 10, 1e3) }, 0.1},
	} {
		t.Run(name, func(t *testing.T) {
			table := newTable()
			c.fill(table)
			got := table.tallies(t)[1]
			t.Logf("off by %.1f%%", 100*(float64(got.Ready)/float64(len(table.keys))-1))
			require.InEpsilon(t, len(table.keys), got.Ready, c.within)
			require.InEpsilon(t, len(table.keys), got.Bytes, c.within)
			require.Equal(t, driver.Estimated{Ready: true, Bytes: true}, got.Estimated)
			require.Equal(t, table.keys[0], got.Oldest)
		})
	}
}

func TestWhatIsSmallStaysExact(t *testing.T) {
	table := newTable()
	for queue := int64(2); queue <= 400; queue++ {
		table.add(1, driver.Ready, 3000, 0)
		table.add(1, driver.Dead, 20, 0)
		table.add(queue, driver.Ready, 1+int(queue%7*queue%200), 0)
	}
	table.add(2, driver.Dead, 1000, 0)
	for queue, got := range table.tallies(t) {
		ready := len(table.lanes[census.Head{Queue: queue}])
		require.Len(t, table.lanes[census.Head{Queue: queue, Lane: driver.Dead}], got.Dead)
		require.False(t, got.Estimated.Dead)
		if queue == 1 {
			require.InEpsilon(t, ready, got.Ready, 0.02)
		} else {
			require.Equal(t, ready, got.Ready)
			require.Zero(t, got.Estimated)
		}
	}
}

func TestAThousandLargeQueuesCostNoMore(t *testing.T) {
	for name, c := range map[string]struct {
		batch  int
		within float64
	}{"sent in fives": {5, 0.4}, "sent in batches": {100, 0.5}, "sent at once": {5000, 0.2}} {
		t.Run(name, func(t *testing.T) {
			const queues, each = 1000, 5000
			table := newTable()
			for range each / c.batch {
				for _, queue := range table.random.Perm(queues) {
					table.add(int64(queue+1), driver.Ready, c.batch, 0)
				}
			}
			sum, off := 0, 0.0
			for _, got := range table.tallies(t) {
				sum, off = sum+got.Ready, off+math.Abs(float64(got.Ready)/each-1)/queues
			}
			t.Logf("a queue is off by %.0f%% on average", 100*off)
			require.InEpsilon(t, queues*each, sum, 0.02)
			require.Less(t, off, c.within)
		})
	}
}

func TestManySmallQueuesAreLeftToAnExactCount(t *testing.T) {
	table := newTable()
	for queue := range int64(3000) {
		table.add(queue+1, driver.Ready, 50, 0)
	}
	tallies, err := table.deliveries().Tallies()
	require.NoError(t, err)
	require.Nil(t, tallies)
}

func TestAMessageThatChangesLanesDuringTheCountLeavesNoZero(t *testing.T) {
	table := newTable()
	table.runs(1, 2*driver.MaxExact, 0)
	d := table.deliveries()
	d.Heads = append(d.Heads, census.Head{Queue: 2, Lane: driver.Ready, Place: 1})
	tallies, err := d.Tallies()
	require.NoError(t, err)
	require.Equal(t, driver.QueueStats{Ready: 1, Estimated: driver.Estimated{Ready: true}}, tallies[2].QueueStats)
}
