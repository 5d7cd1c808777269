package database

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

func (d *sqlDriver) Sweep(ctx context.Context, step driver.SweepStep) (result driver.SweepResult, err error) {
	var removed mappings.FindRemovedQueues
	limit, from := step.Limit, step.From
	err = d.write(ctx, step.Fence, func(tx *transaction) (err error) {
		removed = mappings.FindRemovedQueues{Partition: tx.partition, Age: d.grace().Microseconds(), Limit: limit}
		expired := mappings.FindExpired{Partition: tx.partition, From: from.Deliveries, Limit: limit}
		records := mappings.LockExpiredRecords{Partition: tx.partition, From: from.Records, Limit: limit}
		ids := mappings.LockExpiredIDs{Partition: tx.partition, From: from.IDs, Limit: limit}
		var clock mappings.ReadClock
		if err := tx.run(ctx, &clock, &expired, &records, &ids, &removed); err != nil {
			return err
		}
		result, err = tx.sweepDeliveries(ctx, expired.Rows)
		tx.deleteRecords(each(records.Rows, func(row mappings.Expiring[int64]) int64 { return row.ID }))
		if len(ids.Rows) > 0 {
			tx.add(&mappings.ForgetIDs{Partition: tx.partition, IDs: each(ids.Rows, func(row mappings.Expiring[[]byte]) []byte { return row.ID })})
		}
		now := clock.Rows[0].Now
		result.Records = len(records.Rows)
		result.Next = driver.SweepCursor{Deliveries: sweptTo(expired.Rows, limit, now), Records: sweptTo(records.Rows, limit, now), IDs: sweptTo(ids.Rows, limit, now)}
		result.More = result.More && len(expired.Rows) == limit || len(records.Rows) == limit || len(ids.Rows) == limit
		return err
	})
	if err != nil || len(removed.Rows) == 0 {
		return result, err
	}
	done, err := d.dropRemoved(ctx, each(removed.Rows, idOf), step.Fence)
	result.More = result.More || done && len(removed.Rows) == limit
	return result, err
}

// sweptTo returns the expiry at which the next step goes on, given what this one has found in an index.
func sweptTo[R interface{ Expiry() int64 }](rows []R, limit int, now int64) int64 {
	if len(rows) < limit {
		return now
	}
	return rows[len(rows)-1].Expiry()
}

// Mark uses no key, since the partition of a read-only store may be missing.
func (d *sqlDriver) Mark(ctx context.Context) (driver.Mark, error) {
	var last mappings.FindLastDelivery
	var clock mappings.ReadClock
	if err := d.read(ctx, &last, &clock); err != nil {
		return driver.Mark{}, err
	}
	return driver.Mark{Below: keyAbove(last.Rows), Now: timeOf(clock.Rows[0].Now)}, nil
}

func (d *sqlDriver) Purge(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	// What has been leased or released since it was found is still purged. What has been dead-lettered or replayed is not.
	applies := func(lane driver.Lane) bool {
		return lane < laneAcked && (lane == driver.Dead) == (target.Lane == driver.Dead)
	}
	return d.changeLane(ctx, target, step, applies, func(tx *transaction, rows []mappings.Delivery) {
		tx.remove(each(rows, leaseOf))
	})
}

func (d *sqlDriver) Replay(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	applies := func(lane driver.Lane) bool { return lane == driver.Dead }
	return d.changeLane(ctx, target, step, applies, func(tx *transaction, rows []mappings.Delivery) {
		tx.add(&mappings.ReplayDeliveries{Keys: each(rows, keyOf)})
		tx.arrive(anyQueue, each(rows, keyOf)...)
	})
}

func (d *sqlDriver) Recall(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	applies := func(lane driver.Lane) bool { return lane == driver.InFlight }
	return d.changeLane(ctx, target, step, applies, func(tx *transaction, rows []mappings.Delivery) {
		tx.add(&mappings.RecallDeliveries{Keys: each(rows, keyOf)})
		tx.arrive(anyQueue, each(rows, keyOf)...)
	})
}

func (d *sqlDriver) Clear(ctx context.Context, records driver.Selection, step driver.Step) (result driver.StepResult, err error) {
	err = d.write(ctx, step.Fence, func(tx *transaction) (err error) {
		below := step.Below
		if below == 0 {
			var last mappings.FindLastRecord
			if err := tx.run(ctx, &last); err != nil {
				return err
			}
			below = keyAbove(last.Rows)
		}
		result, err = tx.clear(ctx, records, step)
		result.Below = below
		tx.mustWrite = !result.More
		return err
	})
	return result, err
}

// Drop goes on from its last step, so as not to step over what that has deleted. A hand-over
// may move a delivery behind that point, so the last step is one that began at the beginning.
func (d *sqlDriver) Drop(ctx context.Context, limit int) (more bool, err error) {
	var list mappings.ListAnyDeliveries
	after := d.dropped
	err = d.write(ctx, 0, func(tx *transaction) error {
		list = mappings.ListAnyDeliveries{
			Partition: tx.partition, Queue: after.Queue, Lane: after.Lane, Place: after.Place, Key: after.ID, Limit: limit,
		}
		if err := tx.run(ctx, &list); err != nil {
			return err
		}
		tx.remove(each(list.Rows, leaseOf))
		more = len(list.Rows) == limit || after.ID != 0
		if !more {
			tx.add(&mappings.DeletePartition{Partition: tx.partition})
			tx.mustWrite = true
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	d.dropped = mappings.Delivery{}
	if len(list.Rows) == limit {
		d.dropped = list.Rows[limit-1]
	}
	return more, nil
}

// keyAbove returns [driver.StepResult.Below], given a table's last key if it has one.
func keyAbove(last []mappings.Key) int64 {
	if len(last) == 0 {
		return 1
	}
	return last[0].ID + 1
}

// sweepDeliveries sets More if it removed or dead-lettered any, other than reminders that it had to renew.
func (tx *transaction) sweepDeliveries(ctx context.Context, expired []mappings.Expired) (driver.SweepResult, error) {
	if len(expired) == 0 {
		return driver.SweepResult{}, nil
	}
	keepsExpired := make(map[int64]bool, len(expired))
	var lock mappings.TryLockDeliveries
	for _, row := range expired {
		lock.Keys = append(lock.Keys, row.ID)
		keepsExpired[row.ID] = row.DeadLetterExpired != 0
	}
	var clock mappings.ReadClock
	if err := tx.run(ctx, &lock, &clock); err != nil {
		return driver.SweepResult{}, err
	}
	now := timeOf(clock.Rows[0].Now)
	var result driver.SweepResult
	var removed, dying []mappings.Lease
	deadLetter := &mappings.DeadLetterDeliveries{Reason: []byte(driver.ReasonExpired)}
	counts := map[int64]int{}
	for _, row := range lock.Rows {
		switch delivery := deliveryOf(row); {
		case !delivery.Expired(now) || delivery.Leased(now): // it has changed since it was found
		case isAcked(row):
			removed = append(removed, leaseOf(row))
		case keepsExpired[row.ID]:
			deadLetter.Keys = append(deadLetter.Keys, row.ID)
			dying = append(dying, leaseOf(row))
			tx.deadRows++
		default:
			removed = append(removed, leaseOf(row))
			counts[row.Queue]++
			result.Removed++
		}
	}
	result.DeadLettered = len(deadLetter.Keys)
	// A queue's count is in its row, so that is locked in its turn too, and before any message.
	queues := slices.Sorted(maps.Keys(counts))
	if keyed := keyedQueues(slices.Concat(dying, removed)); len(keyed) > 0 {
		tx.lockQueues(append(keyed, queues...)...)
	}
	for _, queue := range queues {
		tx.add(&mappings.AddToExpiredCount{Queue: queue, Swept: counts[queue]})
	}
	if result.DeadLettered > 0 {
		tx.leave(driver.Dead, dying...)
		tx.add(deadLetter)
	}
	tx.remove(removed)
	err := tx.handOverKeys(ctx)
	result.More = len(removed)+result.DeadLettered > 0 && !tx.onlyRenews(lock.Rows)
	return result, err
}

// changeLane is one step of a purge, a replay or a recall. It finds a page of a lane and locks it. A delivery
// may have moved in between, so change is given only those that are in a lane to which the work applies.
func (d *sqlDriver) changeLane(ctx context.Context, target driver.Target, step driver.Step,
	applies func(driver.Lane) bool, change func(*transaction, []mappings.Delivery),
) (result driver.StepResult, err error) {
	err = d.write(ctx, step.Fence, func(tx *transaction) error {
		step := step // the transaction may be tried again
		if step.Below == 0 && target.ID == "" {
			var last mappings.FindLastDelivery
			if err := tx.run(ctx, &last); err != nil {
				return err
			}
			step.Below = keyAbove(last.Rows)
		}
		found, err := tx.findInLane(ctx, target, step)
		result = driver.StepResult{Below: step.Below, More: target.ID == "" && len(found) == step.Limit}
		tx.mustWrite = !result.More
		if err != nil || len(found) == 0 {
			return err
		}
		lock, clock := mappings.LockDeliveries{Keys: each(found, keyOf)}, mappings.ReadClock{}
		if err := tx.run(ctx, &lock, &clock); err != nil {
			return err
		}
		rows := slices.DeleteFunc(lock.Rows, func(row mappings.Delivery) bool {
			return row.Queue != found[0].Queue || !applies(driver.Lane(row.Lane)) || row.Died > diedBy(target)
		})
		result.Next = cursorOf(found[len(found)-1])
		for _, row := range rows {
			result.Count += flag(!deliveryOf(row).Expired(timeOf(clock.Rows[0].Now)))
		}
		change(tx, rows)
		return nil
	})
	return result, err
}

func (tx *transaction) findInLane(ctx context.Context, target driver.Target, step driver.Step) ([]mappings.Delivery, error) {
	if err := tx.findQueues(ctx, target.Queue); err != nil {
		return nil, err
	}
	queue, exists := tx.queue(target.Queue)
	if !exists {
		return nil, nil
	}
	if target.ID != "" {
		find := mappings.FindDelivery{Lane: int(driver.Dead), Partition: tx.partition, Queue: queue.key, ID: []byte(target.ID)}
		err := tx.run(ctx, &find)
		return find.Rows, err
	}
	if target.Pending {
		list := mappings.ListPending{Partition: tx.partition, Queue: queue.key, Below: step.Below, Limit: step.Limit}
		err := tx.run(ctx, &list)
		return list.Rows[:min(len(list.Rows), step.Limit)], err
	}
	list := mappings.ListLaneBelow{
		Partition: tx.partition, Queue: queue.key, Lane: int(target.Lane),
		Place: step.After.Place, Key: step.After.Key, Below: step.Below, DiedBy: diedBy(target), Limit: step.Limit,
	}
	err := tx.run(ctx, &list)
	return list.Rows, err
}

// diedBy returns the latest time of death that a target takes.
func diedBy(target driver.Target) int64 {
	if target.DiedBy.IsZero() {
		return math.MaxInt64
	}
	return target.DiedBy.UnixMicro()
}
