package main

import (
	"context"

	"github.com/restante-mq/restante/cmd/restante/workload"
	"github.com/restante-mq/restante/storage"
)

// variant is one way to use a store.
type variant struct {
	system workload.System
	store  *storage.Store
}

// medianThrough returns each variant's rate. Their rounds are interleaved, and each begins with another.
func (b *bench) medianThrough(ctx context.Context, name string, variants ...variant) ([]float64, error) {
	count := len(variants)
	results := make([][]workload.Result, count)
	for turn := range count * b.rounds {
		i := (turn + turn/count) % count
		result, err := workload.Through.Run(ctx, variants[i].system, b.settings)
		if err == nil {
			err = drain(ctx, variants[i].store)
		}
		if err != nil {
			return nil, err
		}
		results[i] = append(results[i], result)
		b.progress("%s %d %s", name, i, describe(result))
	}
	medians := make([]float64, count)
	for i := range results {
		medians[i] = medianOf(results[i], workload.Result.Rate)
	}
	return medians, nil
}
