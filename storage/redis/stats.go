package redis

import (
	"cmp"
	"context"

	"github.com/restante-mq/restante/storage/driver"
)

// Stats counts each queue at one moment, and some queues at a time. Only the oldest message can be an estimate.
func (d *redisDriver) Stats(ctx context.Context, partition driver.Partition, query driver.StatsQuery) ([]driver.QueueStats, error) {
	if partition != d.partition {
		d = d.readerOf(partition)
	}
	queues := catalogQuery{cursor: "0"}
	if query.Queue != "" {
		queues = catalogQuery{names: []string{query.Queue}}
	}
	catalog, err := d.readCatalog(ctx, queues)
	if err != nil {
		return nil, err
	}
	// It has room for all, so that untallied can point into it.
	stats := make([]driver.QueueStats, 0, len(catalog.Queues))
	untallied := map[string]*driver.QueueStats{}
	var began int64
	names := make([]string, len(catalog.Queues))
	for i, queue := range catalog.Queues {
		names[i] = queue.Name
	}
	for len(names) > 0 {
		args := arguments{stepSize}
		args.addNames(names)
		answer := d.run(ctx, d.scripts.stats, 0, args...)
		began = cmp.Or(began, answer.number())
		tallied := answer.flag()
		for q := range answer.list().lists() {
			name := names[0]
			names = names[1:]
			if !q.more() {
				continue
			}
			stats = append(stats, driver.QueueStats{
				Name: name, Ready: max(q.count(), 0), Leased: max(q.count(), 0), Delayed: max(q.count(), 0), Dead: q.count(),
				Unswept: q.count(), Expired: q.count(), Bytes: q.number(), Paused: q.flag(), OldestEnvelope: []byte(q.text()),
				Estimated: driver.Estimated{Oldest: q.flag()},
			})
			if !tallied {
				untallied[name] = &stats[len(stats)-1]
			}
		}
		if answer.err() != nil {
			return nil, answer.err()
		}
	}
	if len(untallied) > 0 {
		err = d.recount(ctx, untallied, began)
	}
	return stats, err
}

// recount corrects counts that were made from the lanes alone, at a time in microseconds.
func (d *redisDriver) recount(ctx context.Context, queues map[string]*driver.QueueStats, at int64) error {
	for after := ""; ; {
		answer := d.run(ctx, d.scripts.recount, 0, after, stepSize, at)
		after = answer.text()
		for wrong := range answer.list().lists() {
			if q := queues[wrong.text()]; q != nil {
				states := [...]*int{new(int), &q.Ready, &q.Leased, &q.Delayed, &q.Unswept} // as in recount.lua
				given, actual := states[wrong.count()], states[wrong.count()]
				*given, *actual = max(*given-1, 0), *actual+1
			}
		}
		if after == "" || answer.err() != nil {
			return answer.err()
		}
	}
}
