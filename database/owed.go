package database

import (
	"context"
	"slices"

	"github.com/restante-mq/restante/database/internal/span"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// laneOwed has two kinds of rows. One is a delivery that a caller's transaction has removed. The other is a
// reminder, at place 0, to try a vacant key again. That is needed only if whoever has locked the key's next
// delivery rolls back, and fails for as long as they take. So a claim tries few, and those that fail go last.

// remindersPerClaim bounds what an open transaction adds to the work of each claim.
const remindersPerClaim = 32

// putOff leaves a reminder for a vacant key.
func (tx *transaction) putOff(partition, queue, orderKey int64) {
	if tx.reminders == nil {
		tx.reminders = map[int64]int{}
	}
	tx.reminders[queue]++
	tx.add(&mappings.AddOwed{Partition: partition, Queue: queue, OrderKey: orderKey})
	if tx.reminders[queue] == 1 {
		tx.arriveIn(queue, 1, mappings.Span{Lane: int(laneOwed)})
	}
}

func isReminder(row mappings.Delivery) bool {
	return driver.Lane(row.Lane) == laneOwed && row.Place == 0
}

// onlyRenews reports whether the rows are all reminders, and the transaction has left as many new ones.
func (tx *transaction) onlyRenews(rows []mappings.Delivery) bool {
	renewed := 0
	for _, count := range tx.reminders {
		renewed += count
	}
	return renewed >= len(rows) && !slices.ContainsFunc(rows, func(row mappings.Delivery) bool { return !isReminder(row) })
}

// debt is the first rows of each kind in a claim's queue.
type debt struct {
	claim              *claim
	reminders, removed mappings.ListLane
}

// finishOwed does the hand-overs that are owed in the claims' queues, and reads their heads again.
func (tx *transaction) finishOwed(ctx context.Context, claims []*claim) error {
	var debts []*debt
	for _, c := range claims {
		if c.state.Rows[0].Owed != 0 {
			list := mappings.ListLane{Partition: tx.partition, Queue: c.queue.key, Lane: int(laneOwed), Limit: remindersPerClaim}
			d := &debt{claim: c, reminders: list, removed: list}
			d.removed.Place, d.removed.Limit = c.spans.In(laneOwed).Between(1, span.End).First(), driver.DueLimit
			tx.lockQueues(c.queue.key)
			tx.add(&d.reminders, &d.removed)
			debts = append(debts, d)
		}
	}
	if err := tx.run(ctx); err != nil || len(debts) == 0 {
		return err
	}
	var lock mappings.TryLockDeliveries
	for _, d := range debts {
		lock.Keys = append(lock.Keys, each(slices.Concat(d.reminders.Rows, d.removed.Rows), keyOf)...)
	}
	lock.Keys = distinct(lock.Keys)
	if err := tx.run(ctx, &lock); err != nil {
		return err
	}
	clear(tx.reminders)
	tx.remove(each(lock.Rows, leaseOf))
	if err := tx.handOverKeys(ctx); err != nil {
		return err
	}
	for _, d := range debts {
		d.claim.owesMore = d.mayShrink(lock.Rows, tx.reminders[d.claim.queue.key])
	}
	return tx.readHeads(ctx, each(debts, func(d *debt) *claim { return d.claim }))
}

// mayShrink reports whether another claim is worth making at once: rows were left, and this one did more than renew reminders.
func (d *debt) mayShrink(deleted []mappings.Delivery, renewed int) bool {
	var reminders, removed int
	for _, row := range deleted {
		switch {
		case row.Queue != d.claim.queue.key:
		case isReminder(row):
			reminders++
		default:
			removed++
		}
	}
	remindersLeft := len(d.reminders.Rows) == d.reminders.Limit && isReminder(d.reminders.Rows[d.reminders.Limit-1])
	return removed > 0 && len(d.removed.Rows) == d.removed.Limit || remindersLeft && reminders+removed > renewed
}
