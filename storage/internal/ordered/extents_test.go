package ordered

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/btree"

	"github.com/restante-mq/restante/storage/driver"
)

// tombstoneEngine is an engine that never clears away a deleted key, and counts those that scans step over,
// the keys that they visit, and the reads of single keys.
type tombstoneEngine struct {
	pairs   btree.Map[string, *[]byte]
	extents Extents
	stepped int
	visited int
	gets    int
}

func (g *tombstoneEngine) View(_ context.Context, read func(Reader) error) error { return read(g) }

func (g *tombstoneEngine) Update(_ context.Context, write func(Writer) error) error {
	return write(g.extents.Wrap(g))
}

func (*tombstoneEngine) Close() error { return nil }

func (*tombstoneEngine) Freed(int) {}

func (*tombstoneEngine) Cramped() bool { return false }

func (g *tombstoneEngine) Set(key string, head, tail []byte) error {
	g.pairs.Set(key, new(slices.Concat(head, tail)))
	return nil
}

func (g *tombstoneEngine) Delete(key string) error { g.pairs.Set(key, nil); return nil }

func (g *tombstoneEngine) Get(key string) ([]byte, bool, error) {
	g.gets++
	if value, _ := g.pairs.Get(key); value != nil {
		return *value, true, nil
	}
	return nil, false, nil
}

func (g *tombstoneEngine) Scan(keys Range, visit func(string, []byte) bool) error {
	see := func(key string, value *[]byte) bool {
		if key < keys.From || key >= keys.To {
			return key == keys.To && keys.Reverse
		}
		if value == nil {
			g.stepped++
		} else {
			g.visited++
		}
		return value == nil || visit(key, *value)
	}
	if keys.Reverse {
		g.pairs.Descend(keys.To, see)
	} else {
		g.pairs.Ascend(keys.From, see)
	}
	return nil
}

func TestDeletedKeysDoNotSlowTheHeadOfAQueue(t *testing.T) {
	const rounds = 2000
	for _, strict := range []bool{false, true} {
		g := &tombstoneEngine{}
		d, err := Open(t.Context(), g, driver.Config{Partition: driver.Partition{Broker: "b", Identity: "i"}})
		require.NoError(t, err)
		require.NoError(t, d.UpdateQueue(t.Context(), "q", func(q *driver.Queue) { q.Policy.Strict = strict }, 0))
		apply := func(commit driver.Commit) driver.CommitResult {
			result, err := d.Apply(t.Context(), commit)
			require.NoError(t, err)
			return result
		}
		for round := range rounds {
			// Priorities take turns, and a straggler of the lowest waits behind them all.
			insert := driver.Insert{Content: driver.Content{ID: number(int64(round))}, Queues: []string{"q"}, Priority: min(round, 1+round%9), TTL: time.Hour}
			commit := driver.Commit{Batches: []driver.Batch{{Inserts: []driver.Insert{insert}}}}
			if round == 0 {
				apply(commit)
				continue
			}
			commit.Claims = []driver.Claim{{Queue: "q", Token: 1, Scan: 1, Receivers: []driver.Receiver{{Count: 1, Bytes: 1, Lease: time.Hour}}}}
			received := apply(commit).Claims[0].Deliveries[0][0]
			require.Equal(t, insert.ID, received.ID)
			apply(driver.Commit{Batches: []driver.Batch{{Settlements: []driver.Settlement{{Key: received.Key, Token: 1}}}}})
			_, err := d.Heads(t.Context(), nil)
			require.NoError(t, err)
		}
		require.Less(t, g.stepped, 5*rounds, "each deleted key is met about once")
	}
}

func TestAscendingIDsAreKnownToBeNewWithoutARead(t *testing.T) {
	g := &tombstoneEngine{}
	id := func(n int64) string { return partitionData + number(1) + messageTable + number(n) }
	require.NoError(t, g.Set(id(0), nil, nil)) // from before the engine was opened
	for n := range int64(100) {
		w := g.extents.Wrap(g)
		_, found, err := w.Get(id(n + 1))
		require.NoError(t, err)
		require.False(t, found)
		require.NoError(t, w.Set(id(n+1), nil, nil))
	}
	require.Zero(t, g.gets)
}

func TestExtentsChangeNoRead(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	table := partitionData + number(1)
	key := func() string {
		if random.IntN(3) == 0 {
			return table + []string{deliveryTable, messageTable, rememberedTable}[random.IntN(3)] + number(random.Int64N(8))
		}
		return table + laneTable + "\x00" + number(random.Int64N(2)) + number(random.Int64N(3)<<56|random.Int64N(4))
	}
	scan := func(r Reader, keys Range, limit int) (found []string) {
		require.NoError(t, r.Scan(keys, func(key string, _ []byte) bool {
			found = append(found, key)
			return len(found) < limit
		}))
		return found
	}
	g := &tombstoneEngine{}
	for range 50_000 {
		switch w := g.extents.Wrap(g); random.IntN(5) {
		case 0:
			require.NoError(t, w.Set(key(), nil, nil))
		case 1, 2:
			require.NoError(t, w.Delete(key()))
		case 3:
			k := key()
			_, stored, _ := g.Get(k)
			_, found, err := w.Get(k)
			require.NoError(t, err)
			require.Equal(t, stored, found, "%q", k)
		default:
			from, to := key(), key()
			keys := Range{From: from[:len(from)-random.IntN(9)], To: to[:len(to)-random.IntN(9)], Reverse: random.IntN(2) == 0}
			limit := 1 + random.IntN(4)
			require.Equal(t, scan(g, keys, limit), scan(w, keys, limit), "%q", []string{keys.From, keys.To})
		}
		if random.IntN(500) == 0 {
			g.extents = Extents{}
		}
	}
}
