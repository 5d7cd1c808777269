package database

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// effect is what some settlements have in common, and so can share a statement.
type effect struct {
	action driver.Action
	after  time.Duration
	text   string
}

// settle queues settlements whose rows are locked and whose tokens have been checked.
// A delivery has at most one settlement that ends its lease, and that one is written last.
func (tx *transaction) settle(settlements []driver.Settlement, leases map[int64]mappings.Lease) {
	var acked []mappings.Lease
	var effects []effect
	keys := map[effect][]int64{}
	for _, settlement := range settlements {
		if settlement.Action == driver.Ack {
			acked = append(acked, leases[settlement.Key])
			continue
		}
		if settlement.Action == driver.DeadLetter {
			tx.leave(driver.Dead, leases[settlement.Key])
		}
		e := effect{action: settlement.Action, after: settlement.After, text: settlement.Reason + string(settlement.Note)}
		if keys[e] == nil {
			effects = append(effects, e)
		}
		keys[e] = append(keys[e], settlement.Key)
	}
	slices.SortStableFunc(effects, func(a, b effect) int { return flag(a.action.Ends()) - flag(b.action.Ends()) })
	for _, e := range effects {
		tx.add(e.command(keys[e]))
		tx.arrive(anyQueue, keys[e]...)
	}
	tx.remove(acked)
}

func (e effect) command(keys []int64) mappings.Command {
	switch e.action {
	case driver.Release:
		return &mappings.ReleaseDeliveries{Keys: keys}
	case driver.Return:
		return &mappings.ReturnDeliveries{Keys: keys}
	case driver.Retry:
		return &mappings.RetryDeliveries{Keys: keys, After: e.after.Microseconds(), Reason: []byte(e.text)}
	case driver.Snooze:
		return &mappings.SnoozeDeliveries{Keys: keys, After: e.after.Microseconds()}
	case driver.DeadLetter:
		return &mappings.DeadLetterDeliveries{Keys: keys, Reason: []byte(e.text)}
	case driver.Extend:
		return &mappings.ExtendDeliveries{Keys: keys, After: e.after.Microseconds()}
	default:
		return &mappings.SetNotes{Keys: keys, Note: []byte(e.text)}
	}
}

// remove queues the deletion of locked deliveries, and of the messages left without one.
//
// In a caller's transaction a delivery whose message has others is only marked, for the
// sweep to remove: a lock on the message would stall the other queues' consumers. So is
// one with an order key, whose hand-over needs the queue's lock.
func (tx *transaction) remove(leases []mappings.Lease) {
	var keys, marked, owed, unshared []int64
	tx.deadRows += len(leases)
	stallsOthers := tx.outbox != nil && !tx.spec.Embedded
	if !stallsOthers {
		tx.leave(gone, leases...)
	}
	references := map[int64]int{}
	for _, lease := range leases {
		if lease.Shared == 0 {
			unshared = append(unshared, lease.Seq)
		}
		switch {
		case stallsOthers && lease.OrderKey != 0:
			owed = append(owed, lease.ID)
		case lease.Shared == 0:
			keys = append(keys, lease.ID)
		case stallsOthers:
			marked = append(marked, lease.ID)
		default:
			keys = append(keys, lease.ID)
			references[lease.Seq]++
		}
	}
	if len(marked) > 0 {
		tx.add(&mappings.MarkDeliveriesAcked{Keys: marked})
	}
	if len(owed) > 0 {
		tx.add(&mappings.MarkDeliveriesOwed{Keys: owed})
		tx.arriveOwed(leases)
	}
	if len(keys) > 0 {
		tx.add(&mappings.DeleteDeliveries{Keys: keys})
	}
	if len(unshared) > 0 {
		tx.add(&mappings.DeleteMessages{Seqs: unshared})
	}
	// Going by sequence keeps two transactions from deadlocking on shared messages.
	var drop *mappings.DropReferences
	for _, seq := range slices.Sorted(maps.Keys(references)) {
		if drop == nil || drop.Count != references[seq] {
			drop = &mappings.DropReferences{Count: references[seq]}
			tx.add(drop)
		}
		drop.Seqs = append(drop.Seqs, seq)
	}
}

// directAcks are acks that are written first and judged afterwards, which spares a round trip
// and a locking read. Each is a batch by itself and removes a message's only delivery.
// So a DELETE that checks the token does all of the batch or none of it.
type directAcks struct {
	batches []driver.Batch
	// positions has each batch's index in the commit.
	positions []int
	command   mappings.AckUnsharedDeliveries
}

// takeDirectAcks returns the commit with empty batches in the place of its direct acks. It takes
// none if the commit has any other settlement, which might be meant to come before or after them.
func (d *sqlDriver) takeDirectAcks(commit driver.Commit) (driver.Commit, *directAcks) {
	acks := &directAcks{}
	if !d.spec.DirectAcks || slices.ContainsFunc(commit.Batches, hasOtherSettlement) {
		return commit, acks
	}
	commit.Batches = slices.Clone(commit.Batches)
	for i, batch := range commit.Batches {
		for _, ack := range batch.Settlements {
			acks.batches, acks.positions = append(acks.batches, batch), append(acks.positions, i)
			acks.command.Acks = append(acks.command.Acks, mappings.Ack{Key: ack.Key, Token: ack.Token, OrderKey: int64(ack.OrderKey)})
			commit.Batches[i] = driver.Batch{}
		}
	}
	return commit, acks
}

func hasOtherSettlement(batch driver.Batch) bool {
	if len(batch.Settlements) == 0 || len(batch.Changes) > 0 {
		return len(batch.Changes) > 0
	}
	alone := len(batch.Settlements) == 1 && len(batch.Inserts) == 0 && len(batch.Records) == 0 && batch.Version == 0
	first := &batch.Settlements[0]
	return !alone || first.Action != driver.Ack || !first.Unshared
}

// write queues the acks. If any has an order key it sends them, to learn which keys to hand over.
func (a *directAcks) write(ctx context.Context, tx *transaction) error {
	if len(a.batches) == 0 {
		return nil
	}
	a.command.Reset()
	a.command.Partition = tx.partition
	tx.add(&a.command)
	tx.deadRows += len(a.batches)
	if !slices.ContainsFunc(a.command.Acks, func(ack mappings.Ack) bool { return ack.OrderKey != 0 }) {
		return nil
	}
	if err := tx.run(ctx); err != nil {
		return err
	}
	tx.leave(gone, a.command.Rows...)
	return nil
}

// judge fills in the results, once the transaction has committed.
func (a *directAcks) judge(results []driver.BatchResult) {
	facts := driver.Facts{Tokens: make(map[int64]int64, len(a.command.Rows))}
	for _, lease := range a.command.Rows {
		facts.Tokens[lease.ID] = lease.Token
	}
	for i, result := range driver.Judge(a.batches, facts) {
		results[a.positions[i]] = result
	}
}
