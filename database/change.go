package database

import (
	"context"
	"maps"
	"slices"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// lockChanged locks the deliveries that the changes name, and replaces what was read of them without a lock.
// If a message has no others in any queue, it locks the rows that callers' transactions have left of it too.
func (f *facts) lockChanged(ctx context.Context, run runner, batches []driver.Batch) error {
	wanted := f.changedKeys(batches)
	if len(wanted) == 0 {
		return nil
	}
	lock := mappings.LockDeliveries{Keys: slices.Sorted(maps.Keys(wanted))}
	var clock mappings.ReadClock
	if err := run(ctx, &lock, &clock); err != nil {
		return err
	}
	f.Now, f.locked = timeOf(clock.Rows[0].Now), index(lock.Rows, func(row *mappings.Delivery) int64 { return row.ID })
	for id, rows := range f.located {
		current := rows[:0]
		for _, row := range rows {
			if now := f.locked[row.ID]; now != nil && now.Seq == row.Seq && now.Queue == row.Queue {
				row.Delivery = *now
			} else if wanted[row.ID] {
				continue // it has gone, or been adopted
			}
			current = append(current, row)
		}
		f.located[id] = current
	}
	f.listLocations()
	return nil
}

// changedKeys returns the keys of the deliveries that lockChanged locks.
func (f *facts) changedKeys(batches []driver.Batch) map[int64]bool {
	var wanted map[int64]bool
	for i := range batches {
		for _, change := range batches[i].Changes {
			if wanted == nil {
				wanted = map[int64]bool{}
			}
			rows, othersRemain := f.located[change.ID], false
			for _, row := range rows {
				if string(row.QueueName) == change.Queue && !isAcked(row.Delivery) {
					wanted[row.ID] = true
				}
				othersRemain = othersRemain || !wanted[row.ID] && !isAcked(row.Delivery)
			}
			named := slices.ContainsFunc(rows, func(row mappings.WholeDelivery) bool { return wanted[row.ID] })
			if change.Cancel && named && !othersRemain {
				for _, row := range rows {
					wanted[row.ID] = true
				}
			}
		}
	}
	return wanted
}

// readStarted finds the started holders among the deliveries to be rescheduled. It needs no lock
// on their queues, since a holder starts and leaves only under the lock on its own delivery.
func (f *facts) readStarted(ctx context.Context, run runner, batches []driver.Batch) error {
	var reads []*mappings.ReadHolders
	for i := range batches {
		for _, change := range batches[i].Changes {
			for _, row := range f.located[change.ID] {
				if !change.Cancel && row.OrderKey != 0 && string(row.QueueName) == change.Queue {
					reads = append(reads, &mappings.ReadHolders{Queue: row.Queue, OrderKeys: []int64{row.OrderKey}})
				}
			}
		}
	}
	if len(reads) == 0 {
		return nil
	}
	if err := readEach(ctx, run, reads); err != nil {
		return err
	}
	f.started = map[int64]bool{}
	for _, read := range reads {
		for _, holder := range read.Rows {
			f.started[holder.Delivery] = holder.Started != 0
		}
	}
	return nil
}

// writeChanges queues the changes of the accepted batches. Only the last change of a delivery counts.
func (tx *transaction) writeChanges(batches []driver.Batch, results []driver.BatchResult, known *facts) {
	if len(known.locked) == 0 {
		return
	}
	last := map[int64]driver.Change{}
	for i, result := range results {
		for j, delivery := range result.Changed {
			last[delivery.Key] = batches[i].Changes[j]
		}
	}
	var cancelled []mappings.Lease
	for _, key := range slices.Sorted(maps.Keys(last)) {
		row, change := *known.locked[key], last[key]
		if change.Cancel {
			cancelled = append(cancelled, leaseOf(row))
			tx.freeID(known, change.ID, last)
			continue
		}
		delivery := deliveryOf(row)
		lane := delivery.RescheduledLane(known.started[key])
		if lane == driver.Delayed {
			tx.leave(lane, leaseOf(row))
		}
		tx.add(&mappings.RescheduleDelivery{Key: key, Lane: int(lane), Due: change.Due(known.Now).UnixMicro(), Attempts: delivery.CountedAttempts()})
		tx.arrive(row.Queue, key)
	}
	tx.remove(cancelled)
}

// freeID deletes a cancelled message that only rows left for the sweep would keep. Otherwise
// a message that is sent in its place, under the same ID, would be taken for a duplicate.
func (tx *transaction) freeID(known *facts, id string, changes map[int64]driver.Change) {
	rows := known.located[id]
	if tx.outbox == nil && !slices.ContainsFunc(rows, func(row mappings.WholeDelivery) bool { return isAcked(row.Delivery) }) {
		return
	}
	remains := func(row mappings.WholeDelivery) bool {
		return known.locked[row.ID] == nil || !isAcked(row.Delivery) && !changes[row.ID].Cancel
	}
	if !slices.ContainsFunc(rows, remains) {
		tx.add(&mappings.DeleteCancelledMessage{Seq: rows[0].Seq, Refs: len(rows)})
	}
}
