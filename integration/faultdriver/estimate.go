package faultdriver

import (
	"context"

	"github.com/restante-mq/restante/storage/driver"
)

// Underestimating returns an opener whose drivers halve the ready, the dead and the records wherever they may estimate.
func Underestimating(open driver.Opener) driver.Opener {
	return Wrap(open, func(d driver.Driver) driver.Driver { return underestimating{d} })
}

type underestimating struct{ driver.Driver }

func (d underestimating) Stats(ctx context.Context, partition driver.Partition, query driver.StatsQuery) ([]driver.QueueStats, error) {
	stats, err := d.Driver.Stats(ctx, partition, query)
	for i := 0; i < len(stats) && !query.Exact; i++ {
		q := &stats[i]
		q.Estimated = driver.Estimated{Ready: q.Ready > 0, Dead: q.Dead > 0, Bytes: q.Bytes > 0}
		q.Ready, q.Dead, q.Bytes = (q.Ready+1)/2, (q.Dead+1)/2, (q.Bytes+1)/2
	}
	return stats, err
}

func (d underestimating) Collections(ctx context.Context, partition driver.Partition) ([]driver.CollectionStats, error) {
	collections, err := d.Driver.Collections(ctx, partition)
	for i := range collections {
		collections[i].Records, collections[i].Estimated = (collections[i].Records+1)/2, true
	}
	return collections, err
}
