package redis

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/restante-mq/restante/storage/driver"
)

func (d *redisDriver) readCatalog(ctx context.Context, queue string) (driver.Catalog, error) {
	answer := d.run(ctx, d.scripts.catalog, 0, queue)
	catalog := driver.Catalog{Version: answer.number()}
	queues, subscriptions := answer.list(), answer.list()
	byQueue := map[string][]string{}
	for subscriptions.more() {
		name, subscription, _ := strings.Cut(subscriptions.text(), "\x00")
		byQueue[name] = append(byQueue[name], subscription)
	}
	for queues.more() {
		name := queues.text()
		settings := queues.row().queue()
		settings.Name = name
		for _, subscription := range byQueue[name] {
			pattern, selector, _ := strings.Cut(subscription, "\x00")
			driver.AppendSubscription(&settings, pattern, selector)
		}
		catalog.Queues = append(catalog.Queues, settings)
	}
	slices.SortFunc(catalog.Queues, func(a, b driver.Queue) int { return cmp.Compare(a.Name, b.Name) })
	return catalog, answer.err()
}

// UpdateQueue tries again only when another update has succeeded.
func (d *redisDriver) UpdateQueue(ctx context.Context, queue string, update func(*driver.Queue), fence driver.Fence) error {
	for {
		catalog, err := d.readCatalog(ctx, queue)
		if err != nil {
			return err
		}
		seen := driver.Queue{Name: queue}
		if len(catalog.Queues) > 0 {
			seen.Policy, seen.Paused = catalog.Queues[0].Policy, catalog.Queues[0].Paused
		}
		next := seen
		update(&next)
		answer := d.run(ctx, d.scripts.updateQueue, fence, queue, packPolicy(seen.Policy), seen.Paused, packPolicy(next.Policy), next.Paused)
		if answer.flag() || answer.err() != nil {
			return answer.err()
		}
	}
}

func (d *redisDriver) Subscribe(ctx context.Context, queue, pattern, selector string, fence driver.Fence) error {
	return d.run(ctx, d.scripts.subscribe, fence, true, queue, pattern, selector, driver.NewVersion()).err()
}

func (d *redisDriver) Unsubscribe(ctx context.Context, queue, pattern string, fence driver.Fence) error {
	return d.run(ctx, d.scripts.subscribe, fence, false, queue, pattern, "", driver.NewVersion()).err()
}

func (d *redisDriver) RemoveQueues(ctx context.Context, queues []driver.Queue, fence driver.Fence) (int, error) {
	args := arguments{len(queues)}
	for _, queue := range queues {
		args.add(queue.Name, packPolicy(queue.Policy))
	}
	answer := d.run(ctx, d.scripts.removeQueues, fence, args...)
	removed := answer.count()
	return removed, answer.err()
}

func (d *redisDriver) Stats(ctx context.Context, partition driver.Partition, query driver.StatsQuery) ([]driver.QueueStats, error) {
	if partition != d.partition {
		d = d.readerOf(partition)
	}
	answer := d.run(ctx, d.scripts.stats, 0)
	stats := []driver.QueueStats{}
	for q := range answer.lists() {
		stats = append(stats, driver.QueueStats{
			Name: q.text(), Ready: q.count(), Leased: q.count(), Delayed: q.count(), Dead: q.count(), Unswept: q.count(), Expired: q.count(),
			Bytes: q.number(), Paused: q.flag(), OldestEnvelope: []byte(q.text()),
		})
	}
	stats = slices.DeleteFunc(stats, func(q driver.QueueStats) bool { return query.Queue != "" && q.Name != query.Queue })
	slices.SortFunc(stats, func(a, b driver.QueueStats) int { return cmp.Compare(a.Name, b.Name) })
	return stats, answer.err()
}
