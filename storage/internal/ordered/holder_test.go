package ordered

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage/driver"
)

// rig is a driver on a [tombstoneEngine].
type rig struct {
	*testing.T
	*Driver
	tombstones *tombstoneEngine
}

func openRig(t *testing.T, engine *tombstoneEngine) rig {
	t.Helper()
	d, err := Open(t.Context(), engine, driver.Config{Partition: driver.Partition{Broker: "b", Identity: "i"}})
	require.NoError(t, err)
	return rig{T: t, Driver: d, tombstones: engine}
}

func (r rig) write(batch driver.Batch) {
	r.Helper()
	result, err := r.Apply(r.Context(), driver.Commit{Batches: []driver.Batch{batch}})
	require.NoError(r, err)
	require.NoError(r, result.Batches[0].Err)
}

func (r rig) send(id string, insert driver.Insert, queues ...string) {
	r.Helper()
	insert.ID, insert.Queues = id, queues
	r.write(driver.Batch{Inserts: []driver.Insert{insert}})
}

func (r rig) take(queue string) []driver.LoadedDelivery {
	r.Helper()
	claim := driver.Claim{Queue: queue, Token: 1, Scan: 100, Receivers: []driver.Receiver{{Count: 100, Bytes: 1, Lease: time.Hour}}}
	result, err := r.Apply(r.Context(), driver.Commit{Claims: []driver.Claim{claim}})
	require.NoError(r, err)
	return result.Claims[0].Deliveries[0]
}

func (r rig) ack(deliveries []driver.LoadedDelivery) {
	r.Helper()
	for _, d := range deliveries {
		r.write(driver.Batch{Settlements: []driver.Settlement{{Key: d.Key, Token: d.Token}}})
	}
}

func (r rig) remove(queue string) int {
	r.Helper()
	removed, err := r.RemoveQueues(r.Context(), []driver.Queue{{Name: queue}}, 0)
	require.NoError(r, err)
	return removed
}

// footprint counts the live keys, and the extents in memory.
func (r rig) footprint() (keys, extents int) {
	for _, value := range r.tombstones.pairs.Values() {
		if value != nil {
			keys++
		}
	}
	for _, table := range r.tombstones.extents.tables {
		extents += table.Len()
	}
	return keys, extents
}

func TestDeletedKeysSlowNoHandOverOrLookUp(t *testing.T) {
	const rounds = 500
	r := openRig(t, &tombstoneEngine{})
	for round := range rounds {
		// A hand-over goes from one priority to the next, and the last finds nothing.
		for i := range 4 {
			r.send(fmt.Sprint(round, " ", i), driver.Insert{OrderKey: 7, Priority: 5 - i/2}, "q")
		}
		for i := range 4 {
			id := fmt.Sprint(round, " ", i)
			_, err := r.Find(t.Context(), "", id)
			require.NoError(t, err)
			taken := r.take("q")
			require.Len(t, taken, 1)
			require.Equal(t, id, taken[0].ID)
			r.ack(taken)
		}
	}
	require.Less(t, r.tombstones.stepped, 5*4*rounds, "each deleted key is met about once")
}

func TestNothingIsLeftOfKeysAndQueuesThatHaveGone(t *testing.T) {
	r := openRig(t, &tombstoneEngine{})
	use := func(name string) {
		for i := range 3 {
			r.send(fmt.Sprint(name, " ", i), driver.Insert{OrderKey: driver.OrderKeyOf(name)}, name)
		}
		for range 3 {
			require.Zero(t, r.remove(name))
			r.ack(r.take(name))
		}
		require.Equal(t, 1, r.remove(name))
	}
	use("first")
	keys, extents := r.footprint()
	for i := range 100 {
		use(fmt.Sprint(i))
	}
	keysAfter, extentsAfter := r.footprint()
	require.Equal(t, keys, keysAfter)
	require.Equal(t, extents, extentsAfter)
}

func TestTheExpiredLaneOfFormatOneKeepsItsQueue(t *testing.T) {
	r := openRig(t, &tombstoneEngine{})
	r.send("expired", driver.Insert{TTL: -time.Second}, "q")
	require.Empty(t, r.take("q"))
	require.NoError(t, r.change(t.Context(), 0, func(t *tx) {
		t.delete(t.keys(under(t.laneStart(driver.Expired)), 1)[0])
		row := t.mustGet(partitionKey(t.name)).rest
		t.set(partitionKey(t.name), row[:len(row)-1])
	}))

	r = openRig(t, r.tombstones)
	require.Zero(t, r.remove("q"))
	swept, err := r.Sweep(t.Context(), driver.SweepStep{Limit: 10})
	require.NoError(t, err)
	require.Equal(t, 1, swept.Removed)
	require.Equal(t, 1, r.remove("q"))
}
