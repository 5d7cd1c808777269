package main

import (
	"context"
	"errors"
	"time"

	"github.com/restante-mq/restante/storage"
)

// countedBody is small, so that ten million messages are quick to store.
const countedBody = 64

// counting is one call of Stats.
type counting struct {
	elapsed time.Duration
	// messages is what it reported, which may be an estimate.
	messages int
}

// measureCounts times Stats on a queue, and again once that has grown.
func (b *bench) measureCounts(ctx context.Context, s site) error {
	const mostCost = 2
	sizes := []int{min(100_000, b.counted/10), b.counted}
	rows := [][]string{{"Messages", "Reported", "Stats, ms", "Slowest, ms", "To the row above", "Target", "Met"}}
	err := s.withSettledDatabase(ctx, func(dsn string) error {
		var stored int
		var smallCost float64
		for i, size := range sizes {
			b.progress("%s counts: filling to %s", s.name, number(float64(size)))
			if err := addCounted(ctx, s, dsn, size-stored); err != nil {
				return err
			}
			stored = size
			var calls []counting
			var slowest time.Duration
			for range b.rounds {
				call, err := timeStats(ctx, s, dsn)
				if err != nil {
					return err
				}
				calls, slowest = append(calls, call), max(slowest, call.elapsed)
			}
			cost := medianOf(calls, func(c counting) float64 { return milliseconds(c.elapsed) })
			reported := medianOf(calls, func(c counting) float64 { return float64(c.messages) })
			row := []string{number(float64(size)), number(reported), number(cost), number(milliseconds(slowest))}
			if i == 0 {
				smallCost, row = cost, append(row, "", "", "")
			} else {
				row = append(append(row, times(cost/smallCost)), atMost(cost/smallCost, mostCost, "x")...)
			}
			rows = append(rows, row)
		}
		return nil
	})
	if err != nil {
		return err
	}
	b.print("\n## Counts on %s\n\nOne queue of %d-byte messages, a tenth of them delayed. ", s.title, countedBody)
	b.print("Medians of %d calls, each the first of a newly opened store.\n", b.rounds)
	b.printTable(0, rows)
	return nil
}

func addCounted(ctx context.Context, s site, dsn string, count int) error {
	store, err := openStore(ctx, s.engine, dsn, storage.Options{})
	if err != nil {
		return err
	}
	err = fillTogether(ctx, store, storage.Message{Delay: 24 * time.Hour}, count/10, countedBody)
	if err == nil {
		err = fillTogether(ctx, store, storage.Message{}, count-count/10, countedBody)
	}
	return errors.Join(err, store.Close())
}

// timeStats opens a store of its own, as the stats command does, so that nothing remembered can answer.
func timeStats(ctx context.Context, s site, dsn string) (counting, error) {
	store, err := openStore(ctx, s.engine, dsn, storage.Options{ReadOnly: true})
	if err != nil {
		return counting{}, err
	}
	started := time.Now()
	queues, err := store.Stats(ctx)
	call := counting{elapsed: time.Since(started)}
	for _, q := range queues {
		call.messages += q.Ready + q.Delayed
	}
	return call, errors.Join(err, store.Close())
}
