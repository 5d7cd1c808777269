package dashboard

import (
	"context"
	"errors"

	"github.com/restante-mq/restante/adapters/internal/statscache"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// partitionCount is what a partition holds.
type partitionCount struct {
	storage.QueueStats
	Records     storage.CollectionStats
	Collections []storage.CollectionStats
}

type partitionRow struct {
	storage.PartitionInfo
	Counts partitionCount
	// Own marks the dashboard's partition. Stranded marks another of its broker's that has messages, but no lock or consumer.
	Own, Stranded bool
	// Adopt is the command that takes over a stranded one. It says where the database is, so not everyone gets it.
	Adopt string
}

type partitionsView struct {
	frame
	listing[partitionRow]
}

func (d *dashboard) partitionsPage(ctx context.Context, q query) (view, error) {
	v := &partitionsView{frame: frame{Title: "Partitions", Section: "partitions"}}
	partitions, err := d.store.Partitions(ctx)
	counts, waiting := latestCount(ctx, d.partitionCounts, &v.frame), latestCount(ctx, d.strandedCounts, &v.frame)
	rows := make([]partitionRow, len(partitions))
	for i, p := range partitions {
		rows[i] = partitionRow{PartitionInfo: p, Counts: counts[p.Partition], Own: p.Partition == d.store.Partition()}
		rows[i].Stranded = waiting[p.Partition].Messages > 0 && d.mayBeStranded(p)
		if rows[i].Stranded && q.mayInStore(Change) {
			rows[i].Adopt = storage.Internal(private.Key{}).Command(d.store, "partitions adopt", p.Identity)
		}
	}
	name := func(row *partitionRow) string { return row.String() }
	v.listing = list(q, rows, name, append(
		countColumns(func(row *partitionRow) *storage.QueueStats { return &row.Counts.QueueStats }),
		textColumn("Broker and identity", name), numberColumn("Records", func(row *partitionRow) int { return row.Counts.Records.Records }))...)
	return v, err
}

func (d *dashboard) countPartitions(ctx context.Context) (map[storage.Partition]partitionCount, error) {
	partitions, err := d.store.Partitions(ctx)
	counts := map[storage.Partition]partitionCount{}
	for _, p := range partitions {
		if !p.Occupied {
			continue
		}
		stats, err := d.store.StatsOf(ctx, p.Partition)
		if err != nil && !errors.Is(err, storage.ErrNotFound) {
			return nil, err
		}
		collections, err := d.store.CollectionsOf(ctx, p.Partition)
		if err != nil && !errors.Is(err, storage.ErrNotFound) {
			return nil, err
		}
		counts[p.Partition] = partitionCount{statscache.Sum(stats...), statscache.SumRecords(collections...), collections}
	}
	return counts, err
}

func (d *dashboard) mayBeStranded(p storage.PartitionInfo) bool {
	own := d.store.Partition()
	return p.Occupied && !p.HasConsumer && p.LockOwner == "" && p.Broker == own.Broker && p.Partition != own
}

// stranded counts the messages that nobody is at work on.
type stranded struct {
	Messages  int
	Estimated bool
}

// countStranded counts the messages of each partition of this broker that nobody is at work on.
// Every page asks for it, so it counts no other partition.
func (d *dashboard) countStranded(ctx context.Context) (map[storage.Partition]stranded, error) {
	partitions, err := d.store.Partitions(ctx)
	counts := map[storage.Partition]stranded{}
	for _, p := range partitions {
		if !d.mayBeStranded(p) {
			continue
		}
		n, err := d.strandedIn(ctx, p.Partition)
		if err != nil && !errors.Is(err, storage.ErrNotFound) {
			return nil, err
		}
		counts[p.Partition] = n
	}
	return counts, err
}

func (d *dashboard) strandedIn(ctx context.Context, partition storage.Partition) (stranded, error) {
	stats, err := d.store.StatsOf(ctx, partition)
	if sum := statscache.Sum(stats...); sum.Leased == 0 || sum.Estimated.Leased { // which may be none
		return stranded{storedIn(sum), sum.Estimated != storage.Estimated{}}, err
	}
	return stranded{}, err
}

// strandedMessages is the latest count of them. Only the partitions page reports a failure to count.
func (d *dashboard) strandedMessages(ctx context.Context) (total stranded) {
	for _, n := range latestCount(ctx, d.strandedCounts, &frame{}) {
		total = stranded{total.Messages + n.Messages, total.Estimated || n.Estimated}
	}
	return total
}
