package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/restante-mq/restante/cmd/restante/workload"
	"github.com/restante-mq/restante/integration/peers/internal/rounds"
	"github.com/restante-mq/restante/storage"
)

// measurePurge compares the time to purge a pile with that for a tenth of it.
func (b *bench) measurePurge(ctx context.Context, s site) error {
	const mostTime = 11
	sizes := []int{b.pile / 10, b.pile}
	seconds := make([][]float64, len(sizes))
	for round := range b.rounds {
		for _, i := range rounds.Order(round, len(sizes)) {
			elapsed, err := b.timePurge(ctx, s, sizes[i])
			if err != nil {
				return err
			}
			seconds[i] = append(seconds[i], elapsed.Seconds())
			b.progress("%s purge %d/%d: %s in %s s", s.name, round+1, b.rounds, number(float64(sizes[i])), number(elapsed.Seconds()))
		}
	}
	small, large := rounds.Median(seconds[0]), rounds.Median(seconds[1])
	b.print("\n## Purge on %s\n\nMedians of %d rounds, each on a new database.\n", s.title, b.rounds)
	b.printTable(0, [][]string{
		{"Messages", "Seconds", "To the row above", "Range over rounds", "Target", "Met"},
		{number(float64(sizes[0])), number(small), "", "", "", ""},
		append([]string{number(float64(sizes[1])), number(large), times(large / small), rounds.RatioRange(seconds[1], seconds[0])},
			atMost(large/small, mostTime, "x")...),
	})
	return nil
}

func (b *bench) timePurge(ctx context.Context, s site, count int) (elapsed time.Duration, err error) {
	err = s.withSettledDatabase(ctx, func(dsn string) (err error) {
		store, err := openStore(ctx, s.engine, dsn, storage.Options{})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, store.Close()) }()
		if err := fillTogether(ctx, store, storage.Message{}, count, workload.DefaultBodySize); err != nil {
			return err
		}
		defer b.profiler.start()()
		started := time.Now()
		purged, err := store.Purge(ctx, workload.Queue)
		elapsed = time.Since(started)
		if err == nil && purged != count {
			err = fmt.Errorf("%d of %d messages were purged", purged, count)
		}
		return err
	})
	return elapsed, err
}
