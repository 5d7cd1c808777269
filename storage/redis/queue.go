package redis

import (
	"context"
	"slices"

	"github.com/restante-mq/restante/storage/driver"
)

// UpdateQueue tries again only when another update has succeeded.
func (d *redisDriver) UpdateQueue(ctx context.Context, queue string, update func(*driver.Queue), fence driver.Fence) error {
	for {
		catalog, err := d.readCatalog(ctx, catalogQuery{names: []string{queue}})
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

func (d *redisDriver) RemoveQueues(ctx context.Context, queues []driver.Queue, fence driver.Fence) (removed int, _ error) {
	for part := range slices.Chunk(queues, stepSize) {
		args := arguments{len(part)}
		for _, queue := range part {
			args.add(queue.Name, packPolicy(queue.Policy))
		}
		answer := d.run(ctx, d.scripts.removeQueues, fence, args...)
		if removed += answer.count(); answer.err() != nil {
			return removed, answer.err()
		}
	}
	return removed, nil
}
