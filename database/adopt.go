package database

import (
	"context"
	"fmt"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

func (d *sqlDriver) Adopt(ctx context.Context, from driver.Partition, fence driver.Fence) (int, error) {
	var count mappings.CountMessages
	err := d.write(ctx, fence, func(tx *transaction) error {
		source, err := d.findPartition(ctx, tx.run, from)
		if err != nil {
			return err
		}
		if err := tx.checkAdoptable(ctx, from, source); err != nil {
			return err
		}
		count = mappings.CountMessages{Partition: source.ID}
		tx.add(&count)
		if err := tx.adoptQueues(ctx, source.ID); err != nil {
			return err
		}
		if err := tx.resolveClashes(ctx, source.ID); err != nil {
			return err
		}
		tx.add(&mappings.MovePartition{Source: source.ID, Target: tx.partition},
			&mappings.WriteSubscriptionsVersion{Partition: source.ID, Version: driver.NewVersion()},
			&mappings.WriteSubscriptionsVersion{Partition: tx.partition, Version: driver.NewVersion()})
		return nil
	})
	if err != nil {
		return 0, err
	}
	return count.Rows[0].Total, nil
}

func (tx *transaction) checkAdoptable(ctx context.Context, from driver.Partition, source mappings.Partition) error {
	if lock := lockState(source); lock.Remaining > 0 {
		return fmt.Errorf("partition %q is %w: %q holds its broker lock", from, driver.ErrInUse, lock.Owner)
	}
	lease := mappings.FindLease{Partition: source.ID, Limit: 1}
	clash := mappings.FindClashingMessage{Source: source.ID, Target: tx.partition, Limit: 1}
	switch err := tx.run(ctx, &lease, &clash); {
	case err != nil:
		return err
	case len(lease.Rows) > 0:
		return fmt.Errorf("partition %q is %w: a consumer holds a lease there", from, driver.ErrInUse)
	case len(clash.Rows) > 0:
		return fmt.Errorf("%w: both partitions store %q", driver.ErrConflict, clash.Rows[0].ID)
	}
	return nil
}

// adoptQueues moves each of the source's queues into ours of the same name, with its
// subscriptions, and with its policy unless ours has one.
func (tx *transaction) adoptQueues(ctx context.Context, source int64) error {
	ours := mappings.ListQueues{Partition: tx.partition}
	subscriptions := mappings.ListSubscriptions{Partition: source}
	theirs, err := existingQueues(ctx, tx.run, source, &subscriptions, &ours)
	if err != nil {
		return err
	}
	if err := tx.ensureQueues(ctx, each(theirs, func(row mappings.Queue) string { return string(row.Name) })...); err != nil {
		return err
	}
	hasPolicy := map[int64]bool{}
	for _, row := range ours.Rows {
		hasPolicy[row.ID] = row.Policy != mappings.Policy{}
	}
	byQueue := subscriptionsByQueue(subscriptions.Rows)
	for _, row := range theirs {
		target, _ := tx.queue(string(row.Name))
		tx.lockQueues(row.ID, target.key)
		tx.add(&mappings.MoveQueue{Source: source, SourceQueue: row.ID, Target: tx.partition, TargetQueue: target.key})
		if target.surveyed {
			tx.arriveIn(target.key, 0, wholeLanes()...)
		}
		if !hasPolicy[target.key] {
			tx.add(&mappings.WritePolicy{Queue: target.key, Policy: row.Policy})
		}
		if row.Paused != 0 {
			tx.add(&mappings.WritePaused{Queue: target.key, Paused: row.Paused})
		}
		if err := tx.adoptHolders(ctx, row.ID, target.key); err != nil {
			return err
		}
		if len(byQueue[row.ID]) > 0 {
			tx.add(&mappings.DeleteSubscriptions{Queue: row.ID})
			if _, err := tx.subscribe(ctx, target.key, byQueue[row.ID], false); err != nil {
				return err
			}
		}
	}
	return nil
}

// adoptHolders follows a queue's deliveries to another queue, whose policy says whether a dead letter still holds its key.
func (tx *transaction) adoptHolders(ctx context.Context, source, target int64) error {
	for after := int64(0); ; {
		list := mappings.ListHolders{Queue: source, After: after, Limit: driver.ChunkCount}
		if err := tx.run(ctx, &list); err != nil || len(list.Rows) == 0 {
			return err
		}
		peek := mappings.PeekDeliveries{Keys: each(list.Rows, func(h mappings.Holder) int64 { return h.Delivery })}
		tx.add(&peek, &mappings.DeleteHolders{Queue: source, OrderKeys: each(list.Rows, orderKeyOf)})
		if err := tx.mergeHolders(ctx, target, list.Rows); err != nil {
			return err
		}
		for _, row := range peek.Rows {
			if driver.Lane(row.Lane) == driver.Dead {
				tx.leave(driver.Dead, leaseOf(row))
			}
		}
		after = list.Rows[len(list.Rows)-1].OrderKey
	}
}

// resolveClashes deletes the source's copy of each record and remembered ID that
// both partitions have, or ours if that has expired.
func (tx *transaction) resolveClashes(ctx context.Context, source int64) error {
	records := mappings.FindClashingRecords{Source: source, Target: tx.partition}
	ids := mappings.FindClashingIDs{Source: source, Target: tx.partition}
	var clock mappings.ReadClock
	if err := tx.run(ctx, &records, &ids, &clock); err != nil {
		return err
	}
	expired := func(at int64) bool { return at != 0 && at <= clock.Rows[0].Now }
	tx.deleteRecords(each(records.Rows, func(clash mappings.RecordClash) int64 {
		if expired(clash.TargetExpires) {
			return clash.Target
		}
		return clash.Source
	}))
	theirs, ours := &mappings.ForgetIDs{Partition: source}, &mappings.ForgetIDs{Partition: tx.partition}
	for _, clash := range ids.Rows {
		if expired(clash.TargetExpires) {
			ours.IDs = append(ours.IDs, clash.ID)
		} else {
			theirs.IDs = append(theirs.IDs, clash.ID)
		}
	}
	tx.add(theirs, ours)
	return nil
}
