package journal

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/restante-mq/restante/storage/driver"
)

func (d *journalDriver) Records(ctx context.Context, query driver.RecordQuery) (driver.RecordPage, error) {
	return d.database.Records(ctx, query)
}

func (d *journalDriver) CountRecords(ctx context.Context, records driver.Selection) (int, error) {
	return d.database.CountRecords(ctx, records)
}

func (d *journalDriver) Collections(ctx context.Context, partition driver.Partition) ([]driver.CollectionStats, error) {
	return d.database.Collections(ctx, partition)
}

// Find reads the journal first, so that a message on the move is seen in one of the tiers.
func (d *journalDriver) Find(ctx context.Context, queue, id string) (driver.Found, error) {
	found, err := d.journal.Find(ctx, queue, id)
	if !errors.Is(err, driver.ErrNotFound) {
		return found, err
	}
	found, err = d.database.Find(ctx, queue, id)
	for i := range found.Deliveries {
		found.Deliveries[i].Key = -found.Deliveries[i].Key
	}
	return found, err
}

// Browse begins by moving everything if the lane has deliveries in the journal. A
// cursor over both tiers would lose its place at each checkpoint.
func (d *journalDriver) Browse(ctx context.Context, query driver.Query) (driver.Page, error) {
	if query.After == (driver.Cursor{}) {
		err := d.withMutex(ctx, func() error {
			found, err := hasLane(ctx, d.journal, query.Queue, query.Lane)
			if err == nil && !found && query.Lane == driver.Ready { // where a move may put the blocked
				found, err = hasLane(ctx, d.journal, query.Queue, driver.Blocked)
			}
			if err != nil || !found {
				return err
			}
			return d.moveAll(ctx)
		})
		if err != nil {
			return driver.Page{}, err
		}
	}
	page, err := d.database.Browse(ctx, query)
	negateKeys(page)
	return page, err
}

// hasLane reports whether a lane has any delivery.
func hasLane(ctx context.Context, tier driver.Driver, queue string, lane driver.Lane) (bool, error) {
	first, err := tier.Browse(ctx, driver.Query{Queue: queue, Lane: lane, Bounds: driver.Bounds{Count: 1, Bytes: 1}})
	return first.More || len(first.Deliveries) > 0, err
}

// negateKeys gives a page of the database the keys that callers know.
func negateKeys(page driver.Page) {
	for i := range page.Deliveries {
		page.Deliveries[i].Key = -page.Deliveries[i].Key
	}
}

// Stats counts without the mutex, so that it holds up no consumer. If a chunk moved
// meanwhile, it counts again under the mutex.
func (d *journalDriver) Stats(ctx context.Context, partition driver.Partition, query driver.StatsQuery) (stats []driver.QueueStats, err error) {
	var chunksMoved int
	if err := d.withMutex(ctx, func() error { chunksMoved = d.chunksMoved; return nil }); err != nil {
		return nil, err
	}
	stats, err = d.count(ctx, partition, query)
	if err != nil {
		return nil, err
	}
	err = d.withMutex(ctx, func() (err error) {
		if d.chunksMoved != chunksMoved {
			stats, err = d.count(ctx, partition, query)
		}
		return err
	})
	return stats, err
}

func (d *journalDriver) count(ctx context.Context, partition driver.Partition, query driver.StatsQuery) ([]driver.QueueStats, error) {
	inJournal, err := d.journal.Stats(ctx, partition, query)
	if unlessAbsent(err) != nil {
		return nil, err
	}
	stats, err := d.database.Stats(ctx, partition, query)
	if err != nil {
		return nil, err
	}
	byName := func(a, b driver.QueueStats) int { return cmp.Compare(a.Name, b.Name) }
	inDatabase := len(stats)
	for _, q := range inJournal {
		i, found := slices.BinarySearchFunc(stats[:inDatabase], q, byName)
		if !found {
			stats = append(stats, q)
			continue
		}
		sum := &stats[i]
		driver.AddCounts(sum, &q)
		if len(sum.OldestEnvelope) == 0 { // all in the database are older
			sum.OldestEnvelope = q.OldestEnvelope
		}
	}
	slices.SortFunc(stats, byName)
	return stats, nil
}
