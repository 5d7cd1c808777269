package database

import (
	"bytes"
	"context"
	"slices"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

func (d *sqlDriver) Catalog(ctx context.Context, filter driver.QueueFilter) (driver.Catalog, error) {
	return resultWithKeys(ctx, d, func(s scope) (driver.Catalog, error) { return s.catalog(ctx, s.read, filter) })
}

func (s scope) catalog(ctx context.Context, run runner, filter driver.QueueFilter) (driver.Catalog, error) {
	// The version is read first, in the same round trip as the queues.
	partition := mappings.ReadPartition{Partition: s.partition}
	first := []mappings.Command{&partition}
	queues, subscriptions, err := listQueues(ctx, func(ctx context.Context, commands ...mappings.Command) error {
		commands, first = append(first, commands...), nil
		return run(ctx, commands...)
	}, s.partition, filter)
	if first != nil {
		err = run(ctx, first...)
	}
	if err != nil {
		return driver.Catalog{}, err
	} else if len(partition.Rows) == 0 {
		return driver.Catalog{}, errStaleKey()
	}
	return driver.Catalog{Version: partition.Rows[0].SubscriptionsVersion, Queues: each(queues, func(row mappings.Queue) driver.Queue {
		q := driver.Queue{Name: string(row.Name), Policy: policyOf(row.Policy), Paused: row.Paused != 0}
		for _, subscription := range subscriptions[row.ID] {
			driver.AppendSubscription(&q, string(subscription.Pattern), string(subscription.Selector))
		}
		return q
	})}, nil
}

// mostWithPrefix bounds the rows that are read by a prefix, since any number of them may be of removed queues.
const mostWithPrefix = 1000

// listQueues reads some of a partition's queues in the order of their names, and their subscriptions.
func listQueues(ctx context.Context, run runner, partition int64, filter driver.QueueFilter) ([]mappings.Queue, map[int64][]mappings.Subscription, error) {
	switch prefix := []byte(filter.Prefix); {
	case len(filter.Names) > 0:
		find := mappings.FindQueues{Partition: partition, Names: each(filter.Names, nameBytes)}
		if err := run(ctx, &find); err != nil {
			return nil, nil, err
		}
		return completeQueues(ctx, run, partition, find.Rows)
	case filter.Names != nil:
		return nil, nil, nil
	case len(prefix) > 0:
		const aboveUTF8 = "\xff"
		list := mappings.ListQueuesBetween{Partition: partition, First: prefix, Beyond: []byte(filter.Prefix + aboveUTF8), Limit: mostWithPrefix}
		if err := run(ctx, &list); err != nil {
			return nil, nil, err
		}
		if len(list.Rows) < mostWithPrefix {
			return completeQueues(ctx, run, partition, list.Rows)
		}
	}
	subscriptions := mappings.ListSubscriptions{Partition: partition}
	queues, err := existingQueues(ctx, run, partition, &subscriptions)
	queues = slices.DeleteFunc(queues, func(row mappings.Queue) bool { return !bytes.HasPrefix(row.Name, []byte(filter.Prefix)) })
	return queues, subscriptionsByQueue(subscriptions.Rows), err
}

// completeQueues is [listQueues] for rows that have been found. It leaves out the removed queues that have no deliveries.
func completeQueues(ctx context.Context, run runner, partition int64, rows []mappings.Queue) ([]mappings.Queue, map[int64][]mappings.Subscription, error) {
	marked := slices.DeleteFunc(slices.Clone(rows), func(row mappings.Queue) bool { return row.Removed == 0 })
	occupied, err := occupiedQueues(ctx, run, partition, each(marked, keyOfQueue), laneAcked)
	rows = slices.DeleteFunc(rows, func(row mappings.Queue) bool { return row.Removed != 0 && !slices.Contains(occupied, row.ID) })
	if err != nil || len(rows) == 0 {
		return nil, nil, err
	}
	slices.SortFunc(rows, func(a, b mappings.Queue) int { return bytes.Compare(a.Name, b.Name) })
	subscriptions := mappings.FindSubscriptions{Keys: each(rows, keyOfQueue)}
	err = run(ctx, &subscriptions)
	return rows, subscriptionsByQueue(subscriptions.Rows), err
}

// subscriptionsByQueue returns the subscriptions for each queue's key, sorted by pattern.
func subscriptionsByQueue(rows []mappings.Subscription) map[int64][]mappings.Subscription {
	slices.SortFunc(rows, func(a, b mappings.Subscription) int { return bytes.Compare(a.Pattern, b.Pattern) })
	byQueue := map[int64][]mappings.Subscription{}
	for _, row := range rows {
		byQueue[row.Queue] = append(byQueue[row.Queue], row)
	}
	return byQueue
}

func (d *sqlDriver) UpdateQueue(ctx context.Context, name string, update func(*driver.Queue), fence driver.Fence) error {
	return d.write(ctx, fence, func(tx *transaction) error {
		tx.mustWrite = true
		if err := tx.ensureQueues(ctx, name); err != nil {
			return err
		}
		queue, _ := tx.queue(name)
		tx.lockQueues(queue.key)
		find := mappings.FindQueues{Partition: tx.partition, Names: [][]byte{[]byte(name)}}
		if err := tx.run(ctx, &find); err != nil {
			return err
		}
		if len(find.Rows) == 0 {
			return errStaleKey()
		}
		row := find.Rows[0]
		settings := driver.Queue{Name: name, Policy: policyOf(row.Policy), Paused: row.Paused != 0}
		update(&settings)
		row.Policy, row.Paused, row.Removed = policyRow(settings.Policy), flag(settings.Paused), 0
		tx.add(&mappings.WritePolicy{Queue: row.ID, Policy: row.Policy}, &mappings.WritePaused{Queue: row.ID, Paused: row.Paused})
		tx.touchQueue(row.ID)
		tx.noteRow(row)
		return nil
	})
}

func (d *sqlDriver) Subscribe(ctx context.Context, name, pattern, selector string, fence driver.Fence) error {
	return d.write(ctx, fence, func(tx *transaction) error {
		tx.mustWrite = true
		if err := tx.ensureQueues(ctx, name); err != nil {
			return err
		}
		queue, _ := tx.queue(name)
		changed, err := tx.subscribe(ctx, queue.key, []mappings.Subscription{{Pattern: []byte(pattern), Selector: []byte(selector)}}, true)
		if changed {
			tx.changeVersion()
		}
		return err
	})
}

func (d *sqlDriver) Unsubscribe(ctx context.Context, name, pattern string, fence driver.Fence) error {
	return d.write(ctx, fence, func(tx *transaction) error {
		tx.mustWrite = true
		if err := tx.findQueues(ctx, name); err != nil {
			return err
		}
		queue, exists := tx.queue(name)
		if !exists {
			return nil
		}
		if pattern == "" {
			tx.add(&mappings.DeleteSubscriptions{Queue: queue.key})
		} else {
			tx.add(&mappings.DeleteSubscription{Queue: queue.key, Pattern: []byte(pattern)})
		}
		tx.changeVersion()
		return nil
	})
}

// changeVersion gives the subscriptions a new version, which is random so that a restore cannot repeat one.
// It locks the broker lock's row, so it must come last, and travel with the commit.
func (tx *transaction) changeVersion() {
	tx.add(&mappings.WriteSubscriptionsVersion{Partition: tx.partition, Version: driver.NewVersion()})
	tx.writes = true
}

// subscribe adds the subscriptions whose patterns the queue lacks. replace says whether the others get their selectors.
func (tx *transaction) subscribe(ctx context.Context, queue int64, subscriptions []mappings.Subscription, replace bool) (changed bool, err error) {
	existing := mappings.FindSubscriptions{Keys: []int64{queue}}
	if err := tx.run(ctx, &existing); err != nil {
		return false, err
	}
	for _, s := range subscriptions {
		if i := slices.IndexFunc(existing.Rows, func(row mappings.Subscription) bool { return bytes.Equal(row.Pattern, s.Pattern) }); i >= 0 {
			if !replace || bytes.Equal(existing.Rows[i].Selector, s.Selector) {
				continue
			}
			tx.add(&mappings.DeleteSubscription{Queue: queue, Pattern: s.Pattern})
		}
		// An empty selector may have been read as nil, which would be written as NULL.
		tx.add(&mappings.AddSubscription{Queue: queue, Pattern: s.Pattern, Selector: append([]byte{}, s.Selector...)})
		changed = true
	}
	if changed { // a removal must either see the subscription, or be undone
		tx.add(&mappings.ReviveQueues{Keys: []int64{queue}})
		tx.touchQueue(queue)
	}
	return changed, nil
}
