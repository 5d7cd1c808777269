package database

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// These tests give a transaction the rows that a race would leave it with, and look at what it queues.

const racedQueue, racedKey = 3, 77

func newOfflineTransaction() *transaction {
	d := &sqlDriver{database: &database{pool: &engine.SQLPool{}}}
	return &transaction{scope: scope{sqlDriver: d, keyCache: &keyCache{}}}
}

func keyedRow(seq int64, lane driver.Lane) mappings.Delivery {
	row := mappings.Delivery{ID: seq, Queue: racedQueue, Seq: seq, Lane: int(lane), Place: 1, OrderKey: racedKey}
	if lane == driver.Ready {
		row.Place = readyPlace(row)
	}
	return row
}

func newRacedClaim() *claim {
	c := &claim{queue: queueRef{key: racedQueue}, Claim: driver.Claim{
		Queue: "q", Token: 1, Scan: 10, Receivers: []driver.Receiver{{Count: 10, Bytes: 1 << 20, Lease: time.Minute}},
	}}
	c.state.Rows = []mappings.QueueState{{Now: 1000}}
	return c
}

func TestAClaimKeepsAKeysOrderWhenAnotherHasPromotedWhatItFoundDue(t *testing.T) {
	tx, c := newOfflineTransaction(), newRacedClaim()
	first, second := keyedRow(1, driver.Ready), keyedRow(2, driver.Delayed)
	c.due.Keys, c.due.Rows = []int64{1, 2}, []mappings.Delivery{first, second}
	c.readKeys(tx)
	c.decide(tx)
	require.Equal(t, []int64{first.ID}, keysOf(c.plan.Lease[0]))
	require.Equal(t, []int64{second.ID}, keysOf(c.plan.Block))
}

// On SQL Server that is a delivery which an open transaction has cancelled, and perhaps sent too.
func TestAKeyThatWaitsForADeliveryThatMayNeverExistIsHandedOverLater(t *testing.T) {
	tx, c := newOfflineTransaction(), newRacedClaim()
	c.ready.Rows = []mappings.Delivery{keyedRow(2, driver.Ready)}
	c.readKeys(tx)
	c.keys.turns.Rows = []mappings.Turn{{ID: vacant, OrderKey: racedKey, Place: keyedRow(1, driver.Ready).Place}}
	c.decide(tx)
	require.Equal(t, []int64{2}, keysOf(c.plan.Block))
	require.Contains(t, tx.queued, &mappings.AddOwed{Queue: racedQueue, OrderKey: racedKey})
}

func TestACommitLocksItsQueuesInOrderAndBeforeAnySharedMessage(t *testing.T) {
	ack := driver.Batch{Settlements: []driver.Settlement{{Key: 1, Action: driver.Ack}}}
	for name, test := range map[string]struct {
		batch driver.Batch
		known facts
		want  []int64
	}{
		"a plain ack":             {ack, facts{leases: map[int64]mappings.Lease{1: {Queue: 9}}}, nil},
		"an ack with a key":       {ack, facts{leases: map[int64]mappings.Lease{1: {Queue: 9, OrderKey: racedKey}}}, nil},
		"a shared ack with a key": {ack, facts{leases: map[int64]mappings.Lease{1: {Queue: 9, Shared: 1, OrderKey: racedKey}}}, []int64{racedQueue, 9}},
		"a shared ack":            {ack, facts{leases: map[int64]mappings.Lease{1: {Queue: 9, Shared: 1}}}, []int64{racedQueue}},
		"a change with a key":     {known: facts{locked: map[int64]*mappings.Delivery{1: {Queue: 9, OrderKey: racedKey}}}, want: []int64{racedQueue, 9}},
		"a change that shares":    {known: facts{locked: map[int64]*mappings.Delivery{1: {Queue: 9, Shared: 1}}}, want: []int64{racedQueue}},
	} {
		t.Run(name, func(t *testing.T) {
			tx := newOfflineTransaction()
			tx.noteQueue("q", queueRef{key: racedQueue, keyed: true})
			tx.lockForHandOvers(driver.Commit{Batches: []driver.Batch{test.batch}, Claims: []driver.Claim{{Queue: "q"}}}, &test.known)
			require.Equal(t, test.want, tx.lockedQueues)
		})
	}
}

func TestAnAckWithAKeyLocksItsQueuesInOrderAndAfterItsWrites(t *testing.T) {
	tx, lease := newOfflineTransaction(), mappings.Lease{ID: 1, Queue: 9, Seq: 5, OrderKey: racedKey}
	tx.noteQueue("q", queueRef{key: racedQueue, keyed: true})
	commit := driver.Commit{Batches: []driver.Batch{{Settlements: []driver.Settlement{{Key: 1, Action: driver.Ack}}}}, Claims: []driver.Claim{{Queue: "q"}}}
	tx.lockForHandOvers(commit, &facts{leases: map[int64]mappings.Lease{1: lease}})
	tx.remove([]mappings.Lease{lease})
	tx.lockAfterWrites(commit.Claims)
	require.Equal(t, []mappings.Command{
		&mappings.DeleteDeliveries{Keys: []int64{1}}, &mappings.DeleteMessages{Seqs: []int64{5}},
		&mappings.LockQueue{Queue: racedQueue}, &mappings.LockQueue{Queue: 9},
	}, tx.queued)
}
