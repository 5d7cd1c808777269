package journal

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/driver/census"
	"github.com/restante-mq/restante/storage/internal/tier"
)

// view is the read-only driver of a partition. It takes no lock in the database
// and moves nothing there, so it reads both tiers as a crash may have left them.
type view struct {
	tier.Sink
	// parts has the two tiers. It is never started.
	parts *journalDriver
	// inBoth has, by ID, the messages that a crash left in both tiers.
	inBoth map[string]driver.ExportedMessage
}

func newView(ctx context.Context, d *journalDriver) (*view, error) {
	v := &view{Sink: d.database, parts: d, inBoth: map[string]driver.ExportedMessage{}}
	first, err := d.journal.ReadOldest(ctx, math.MaxInt64)
	if errors.Is(err, driver.ErrNotFound) || err == nil && len(first.Messages) == 0 {
		return v, nil
	} else if err != nil {
		return nil, err
	}
	var ids []string
	for _, message := range first.Messages {
		ids = append(ids, message.ID)
	}
	known, err := d.database.LookUp(ctx, ids)
	for _, message := range first.Messages {
		if knownID := known[message.ID]; knownID.Stored && knownID.Digest == message.Digest {
			v.inBoth[message.ID] = message
		}
	}
	return v, err
}

func (v *view) isInBoth(id string) bool {
	_, found := v.inBoth[id]
	return found
}

func (v *view) Close() error { return v.parts.closeTiers() }

func (v *view) TryWrite(ctx context.Context) error { return v.parts.TryWrite(ctx) }

func (v *view) Replication(ctx context.Context) (driver.Replication, error) {
	return v.parts.Replication(ctx)
}

func (v *view) Partitions(ctx context.Context) ([]driver.PartitionInfo, error) {
	return v.parts.Partitions(ctx)
}

func (v *view) Stats(ctx context.Context, partition driver.Partition, query driver.StatsQuery) ([]driver.QueueStats, error) {
	countedTwice := partition == v.parts.name.partition && len(v.inBoth) > 0
	query.Exact = query.Exact || countedTwice // taking them from an estimate might leave nothing
	stats, err := v.parts.count(ctx, partition, query)
	if err != nil || !countedTwice {
		return stats, err
	}
	now, err := v.Now(ctx)
	byName := map[string]*driver.QueueStats{}
	for i := range stats {
		byName[stats[i].Name] = &stats[i]
	}
	for _, message := range v.inBoth {
		for _, delivery := range message.Deliveries {
			if queue := byName[delivery.Queue]; queue != nil {
				census.Count(queue, &delivery.Delivery, now, -1)
			}
		}
	}
	return stats, err
}

func (v *view) Find(ctx context.Context, queue, id string) (driver.Found, error) {
	if v.isInBoth(id) {
		return v.Sink.Find(ctx, queue, id)
	}
	return v.parts.Find(ctx, queue, id)
}

// Catalog adds the queues that only the journal has had messages for.
func (v *view) Catalog(ctx context.Context, filter driver.QueueFilter) (driver.Catalog, error) {
	catalog, err := v.Sink.Catalog(ctx, filter)
	if err != nil {
		return catalog, err
	}
	inJournal, err := v.parts.journal.Catalog(ctx, filter)
	for _, q := range inJournal.Queues {
		if i, found := slices.BinarySearchFunc(catalog.Queues, q.Name, func(q driver.Queue, name string) int { return cmp.Compare(q.Name, name) }); !found {
			catalog.Queues = slices.Insert(catalog.Queues, i, driver.Queue{Name: q.Name})
		}
	}
	return catalog, unlessAbsent(err)
}

// Export gives the database's messages, which are the older, and then the journal's.
func (v *view) Export() (messages, rememberedIDs, records driver.ChunkReader) {
	messages, rememberedIDs, records = v.Sink.Export()
	journalMessages, journalIDs, _ := v.parts.journal.Export()
	return chain(messages, v.skipMovedMessages(journalMessages)), chain(rememberedIDs, v.skipMovedIDs(journalIDs)), records
}

func (v *view) skipMovedMessages(read driver.ChunkReader) driver.ChunkReader {
	return func(ctx context.Context) (driver.Chunk, error) {
		chunk, err := read(ctx)
		chunk.Messages = slices.DeleteFunc(chunk.Messages, func(m driver.ExportedMessage) bool { return v.isInBoth(m.ID) })
		return chunk, unlessAbsent(err)
	}
}

func (v *view) skipMovedIDs(read driver.ChunkReader) driver.ChunkReader {
	return func(ctx context.Context) (driver.Chunk, error) {
		chunk, err := read(ctx)
		if err != nil || len(chunk.RememberedIDs) == 0 {
			return chunk, unlessAbsent(err)
		}
		var ids []string
		for _, remembered := range chunk.RememberedIDs {
			ids = append(ids, remembered.ID)
		}
		known, err := v.LookUp(ctx, ids)
		chunk.RememberedIDs = slices.DeleteFunc(chunk.RememberedIDs, func(m driver.RememberedID) bool { return !known[m.ID].Until.IsZero() })
		return chunk, err
	}
}

// chain reads first to its end, and then second.
func chain(first, second driver.ChunkReader) driver.ChunkReader {
	return func(ctx context.Context) (driver.Chunk, error) {
		if first == nil {
			return second(ctx)
		}
		chunk, err := first(ctx)
		if err == nil && !chunk.More {
			first, chunk.More = nil, true
		}
		return chunk, err
	}
}

// unlessAbsent drops the journal's ErrNotFound, since it need not have every partition of the database.
func unlessAbsent(err error) error {
	if errors.Is(err, driver.ErrNotFound) {
		return nil
	}
	return err
}
