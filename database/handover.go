package database

import (
	"cmp"
	"context"
	"slices"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// This file keeps the second rule of [driver.OrderKey], and claim_keys.go the first.
//
// Both run under the lock on the queue's row, so a claim cannot block a delivery behind a holder that is
// just leaving. Under that lock nothing waits for a delivery's row, which a caller's transaction may hold for
// as long as it likes. Such a transaction never takes the queue's lock: it leaves its hand-over in laneOwed.

// gone is where a delivery goes that is removed.
const gone driver.Lane = -1

// handOver passes on the keys of the deliveries that have left one queue.
type handOver struct {
	partition, queue int64
	// died tells, for the key of each of those deliveries, whether it is now a dead letter.
	died map[int64]bool

	// These are the commands of its steps, with their rows.
	holders mappings.ReadHolders
	state   mappings.ReadQueue
	first   mappings.FindFirstBlocked
	next    mappings.TryLockDeliveries
	// freed has the order keys whose holders go.
	freed []int64
}

// leave comes before the write that removes locked deliveries, or moves them to the delayed, expired
// or dead lane. The keys that they hold are handed over before the transaction claims or commits.
func (tx *transaction) leave(to driver.Lane, leases ...mappings.Lease) {
	if !tx.locksLate {
		tx.lockQueues(keyedQueues(leases)...)
	}
	for _, lease := range leases {
		if lease.OrderKey == 0 {
			continue
		}
		at := slices.IndexFunc(tx.handOvers, func(h *handOver) bool { return h.queue == lease.Queue })
		if at < 0 {
			at = len(tx.handOvers)
			tx.handOvers = append(tx.handOvers, &handOver{partition: cmp.Or(lease.Partition, tx.partition), queue: lease.Queue, died: map[int64]bool{}})
		}
		h := tx.handOvers[at]
		h.died[lease.ID] = to == driver.Dead
		h.holders.OrderKeys = append(h.holders.OrderKeys, lease.OrderKey)
	}
}

// keyedQueues returns the queues of those deliveries that have an order key.
func keyedQueues(leases []mappings.Lease) (queues []int64) {
	for _, lease := range leases {
		if lease.OrderKey != 0 {
			queues = append(queues, lease.Queue)
		}
	}
	return queues
}

// lockQueues queues the locks that the transaction does not have yet. It goes by key, so that two
// transactions do not deadlock. A caller's transaction takes none, since it would stall the queue.
func (tx *transaction) lockQueues(queues ...int64) {
	if tx.outbox != nil {
		return
	}
	for _, queue := range distinct(queues) {
		if !slices.Contains(tx.lockedQueues, queue) {
			tx.lockedQueues = append(tx.lockedQueues, queue)
			tx.add(&mappings.LockQueue{Queue: queue})
		}
	}
}

// lockForHandOvers takes all of a commit's locks on queues before its writes, if it changes a delivery or may remove a
// shared message: a hand-over locks its queue before its message. Any other commit leaves them to lockAfterWrites.
func (tx *transaction) lockForHandOvers(commit driver.Commit, known *facts) {
	var leaving []mappings.Lease
	for _, row := range known.locked {
		leaving = append(leaving, leaseOf(*row))
	}
	early := len(keyedQueues(leaving)) > 0
	for i := range commit.Batches {
		for _, s := range commit.Batches[i].Settlements {
			lease := known.leases[s.Key]
			if (s.Action == driver.Ack || s.Action == driver.DeadLetter) && (lease.OrderKey != 0 || lease.Shared != 0) {
				leaving = append(leaving, lease)
			}
		}
	}
	tx.locksLate = !early && !slices.ContainsFunc(leaving, func(lease mappings.Lease) bool { return lease.Shared != 0 })
	if !tx.locksLate {
		tx.lockWithClaims(keyedQueues(leaving), commit.Claims)
	}
}

// lockAfterWrites takes the locks for a commit's hand-overs. Until then it has not kept other commits from the queues.
func (tx *transaction) lockAfterWrites(claims []driver.Claim) {
	tx.locksLate = false
	if len(tx.handOvers) > 0 {
		tx.lockWithClaims(each(tx.handOvers, func(h *handOver) int64 { return h.queue }), claims)
	}
}

// lockWithClaims locks the queues together with those that the claims will lock, so that all go in order.
func (tx *transaction) lockWithClaims(queues []int64, claims []driver.Claim) {
	for _, c := range claims {
		if queue, _ := tx.queue(c.Queue); queue.claimsLock() {
			queues = append(queues, queue.key)
		}
	}
	tx.lockQueues(queues...)
}

// handOverKeys does the hand-overs that leave has noted. That takes one round trip, or three if a key has blocked deliveries.
func (tx *transaction) handOverKeys(ctx context.Context) error {
	if len(tx.handOvers) == 0 {
		return nil
	}
	handOvers := tx.handOvers
	tx.handOvers = nil
	if err := runSteps(ctx, tx, handOvers, (*handOver).readHolders, (*handOver).findFirst, (*handOver).lockFirst); err != nil {
		return err
	}
	for _, h := range handOvers {
		h.write(tx)
	}
	return nil
}

func (h *handOver) readHolders(tx *transaction) {
	h.holders.Queue, h.holders.OrderKeys = h.queue, distinct(h.holders.OrderKeys)
	tx.add(&h.holders)
	for _, died := range h.died {
		if died {
			h.state = readQueue(h.partition, h.queue, nil)
			tx.add(&h.state)
			return
		}
	}
}

func (h *handOver) findFirst(tx *transaction) {
	holdOnDead := len(h.state.Rows) > 0 && h.state.Rows[0].HoldOnDead != 0
	h.first = mappings.FindFirstBlocked{Partition: h.partition, Queue: h.queue}
	for _, holder := range h.holders.Rows {
		died, left := h.died[holder.Delivery]
		if !left && holder.Delivery != vacant || died && holdOnDead && holder.Started != 0 {
			continue
		}
		h.freed = append(h.freed, holder.OrderKey)
		if holder.HasBlocked != 0 {
			h.first.From = append(h.first.From, blockedFrom(holder))
		}
	}
	if len(h.first.From) > 0 {
		stops := each(h.first.From, func(from mappings.BlockedFrom) mappings.Stop {
			return mappings.Stop{Lane: int(driver.Blocked), Place: from.OrderKey*blockedStep + (blockedStep - 1)}
		})
		tx.addLook(tx.lastSeen(h.queue), stops, &h.first)
	}
}

func (h *handOver) lockFirst(tx *transaction) {
	h.first.Rows = slices.DeleteFunc(h.first.Rows, func(row mappings.FirstBlocked) bool { return row.ID == 0 })
	if len(h.first.Rows) > 0 {
		h.next.Keys = each(h.first.Rows, func(row mappings.FirstBlocked) int64 { return row.ID })
		tx.add(&h.next)
	}
}

// write makes each key's first blocked delivery its holder. If another transaction has locked that one, and
// may yet keep or remove it, the key stays vacant and a row in laneOwed has the next claim try again.
func (h *handOver) write(tx *transaction) {
	tx.touchQueue(h.queue)
	if len(h.freed) == 0 {
		return
	}
	tx.add(&mappings.DeleteHolders{Queue: h.queue, OrderKeys: h.freed})
	locked := index(h.next.Rows, func(row *mappings.Delivery) int64 { return row.ID })
	var promoted []int64
	successors := holders{}
	if tx.spec.IndexesVersions && tx.lastSeen(h.queue).surveyed {
		for _, key := range h.freed {
			successors[key] = mappings.Holder{OrderKey: key, Delivery: free}
		}
	}
	for _, first := range h.first.Rows {
		holder := mappings.Holder{OrderKey: first.OrderKey, Delivery: vacant, HasBlocked: 1}
		if row := locked[first.ID]; row != nil && driver.Lane(row.Lane) == driver.Blocked {
			holder.Delivery, holder.BlockedFrom, promoted = row.ID, blockedAt(row.Priority, row.ID), append(promoted, row.ID)
		} else {
			tx.putOff(h.partition, h.queue, first.OrderKey)
		}
		successors[first.OrderKey] = holder
	}
	if len(promoted) > 0 {
		tx.add(&mappings.PromoteDeliveries{Keys: promoted})
		tx.arrive(h.queue, promoted...)
	}
	tx.writeHolders(h.queue, nil, successors)
}
