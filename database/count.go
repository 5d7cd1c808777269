package database

import (
	"bytes"
	"context"
	"math"
	"slices"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/driver/census"
)

// sampleWindows is [census.Deliveries.Windows].
const sampleWindows = 2500

func (d *sqlDriver) Stats(ctx context.Context, p driver.Partition, query driver.StatsQuery) ([]driver.QueueStats, error) {
	partition, err := d.findPartition(ctx, d.read, p)
	if err != nil {
		return nil, err
	}
	if query.Queue != "" {
		return d.countQueue(ctx, partition.ID, query.Queue)
	}
	if !query.Exact {
		if stats, err := d.estimateQueues(ctx, partition.ID); err != nil || stats != nil {
			return stats, err
		}
	}
	count := mappings.CountDeliveries{Partition: partition.ID, Last: math.MaxInt64}
	queues, err := existingQueues(ctx, d.read, partition.ID, &count)
	return statsOf(queues, count.Rows), err
}

func (d *sqlDriver) countQueue(ctx context.Context, partition int64, name string) ([]driver.QueueStats, error) {
	queues, err := existingQueues(ctx, d.read, partition)
	queues = slices.DeleteFunc(queues, func(queue mappings.Queue) bool { return string(queue.Name) != name })
	if len(queues) == 0 {
		return nil, err
	}
	count := mappings.CountDeliveries{Partition: partition, First: queues[0].ID, Last: queues[0].ID}
	if err := d.read(ctx, &count); err != nil {
		return nil, err
	}
	return statsOf(queues, count.Rows), nil
}

func statsOf(queues []mappings.Queue, rows []mappings.Counts) []driver.QueueStats {
	counts := map[int64]mappings.Counts{}
	for _, row := range rows {
		counts[row.Queue] = row
	}
	return each(queues, func(queue mappings.Queue) driver.QueueStats {
		c := counts[queue.ID]
		return driver.QueueStats{
			Name: string(queue.Name), Paused: queue.Paused != 0, Ready: c.Total - c.Leased - c.Delayed - c.Dead - c.Unswept,
			Leased: c.Leased, Delayed: c.Delayed, Dead: c.Dead, Unswept: c.Unswept, Expired: queue.Expired,
			Bytes: c.Bytes, OldestEnvelope: c.OldestEnvelope,
		}
	})
}

// estimateQueues returns nil if the partition is better counted.
func (d *sqlDriver) estimateQueues(ctx context.Context, partition int64) ([]driver.QueueStats, error) {
	middle := mappings.SkipDeliveries{Partition: partition, Count: int(census.LimitOf(d.config))}
	if err := d.read(ctx, &middle); err != nil || len(middle.Rows) == 0 {
		return nil, err
	}
	queues, deliveries, err := d.beginCensus(ctx, partition, middle.Rows[0].ID)
	if err != nil {
		return nil, err
	}
	tallies, err := deliveries.Tallies()
	if tallies == nil {
		return nil, err
	}
	if err := d.readOldest(ctx, partition, tallies); err != nil {
		return nil, err
	}
	stats := statsOf(queues, nil)
	for i, queue := range queues {
		if tally := tallies[queue.ID]; tally != nil {
			driver.AddCounts(&stats[i], &tally.QueueStats)
			stats[i].OldestEnvelope = tally.OldestEnvelope
		}
	}
	return stats, nil
}

// readOldest fills in the envelopes. In a queue that is being drained the oldest has gone by now, and the next in line stands for it.
func (d *sqlDriver) readOldest(ctx context.Context, partition int64, tallies map[int64]*census.Tally) error {
	var oldest mappings.ReadEnvelopes
	for _, tally := range tallies {
		oldest.Seqs = append(oldest.Seqs, tally.Oldest)
	}
	if err := d.read(ctx, &oldest); err != nil {
		return err
	}
	var next []*mappings.ReadNextEnvelope
	envelopes := index(oldest.Rows, func(row *mappings.Envelope) int64 { return row.Seq })
	for queue, tally := range tallies {
		if row := envelopes[tally.Oldest]; row != nil {
			tally.OldestEnvelope = row.Envelope
		} else if tally.Oldest != 0 {
			tally.Estimated.Oldest, next = true, append(next, &mappings.ReadNextEnvelope{Partition: partition, Queue: queue})
		}
	}
	err := readEach(ctx, d.read, next)
	for _, read := range next {
		for _, row := range read.Rows {
			tallies[read.Queue].OldestEnvelope = row.Envelope
		}
	}
	return err
}

// readEach runs commands of one type, if there are any.
func readEach[C mappings.Command](ctx context.Context, read runner, commands []C) error {
	if len(commands) == 0 {
		return nil
	}
	return read(ctx, each(commands, func(command C) mappings.Command { return command })...)
}

// beginCensus reads the queues, and what a census of them starts from.
func (d *sqlDriver) beginCensus(ctx context.Context, partition, middleKey int64) ([]mappings.Queue, *census.Deliveries, error) {
	var clock mappings.ReadClock
	var last mappings.FindLastDelivery
	heads, expired := mappings.ListHeads{Partition: partition}, mappings.FindAnyExpired{Partition: partition}
	queues, err := existingQueues(ctx, d.read, partition, append(d.refreshStatistics(), &heads, &clock, &expired, &last)...)
	if err != nil {
		return nil, nil, err
	}
	deliveries := &census.Deliveries{
		Limit: census.LimitOf(d.config), Now: timeOf(clock.Rows[0].Now), AnyExpired: len(expired.Rows) > 0, Windows: sampleWindows,
		MiddleKey: middleKey, LastKey: max(keyAbove(last.Rows)-1, middleKey),
		ReadKeys: func(keys []census.Range, limit int, visit func(*census.Row)) error {
			read := mappings.SampleDeliveries{Limit: limit, Windows: each(keys, func(r census.Range) mappings.Window {
				return mappings.Window{First: r.From, Beyond: r.To}
			})}
			return d.visitCounted(ctx, &read, &read.Query, visit)
		},
		ReadSections: func(sections []census.Section, limit int, visit func(*census.Row)) error {
			read := mappings.ReadSections{Partition: partition, Limit: limit, Sections: each(sections, func(s census.Section) mappings.Section {
				return mappings.Section{Queue: s.Queue, Lane: int(s.Lane), First: s.Places.From, Beyond: s.Places.To}
			})}
			return d.visitCounted(ctx, &read, &read.Query, visit)
		},
	}
	byName := make(map[string]int64, len(queues))
	for _, queue := range queues {
		byName[string(queue.Name)] = queue.ID
	}
	for _, head := range heads.Rows {
		if queue, lane := byName[string(head.Name)], driver.Lane(head.Lane); queue != 0 && lane <= driver.Blocked {
			deliveries.Heads = append(deliveries.Heads, census.Head{Queue: queue, Lane: lane, Place: head.Place})
		}
	}
	return queues, deliveries, nil
}

// visitCounted runs a command, and visits its result.
func (d *sqlDriver) visitCounted(ctx context.Context, command mappings.Command, result *mappings.Query[mappings.Counted], visit func(*census.Row)) error {
	if err := d.read(ctx, command); err != nil {
		return err
	}
	var row census.Row
	for _, c := range result.Rows {
		row = census.Row{Queue: c.Queue, Place: c.Place, Delivery: deliveryOf(mappings.Delivery{
			ID: c.ID, Seq: c.Seq, Lane: c.Lane, Place: c.Place, Token: c.Token, Expires: c.Expires, Size: c.Size,
		})}
		visit(&row)
	}
	return nil
}

func (d *sqlDriver) Collections(ctx context.Context, p driver.Partition) ([]driver.CollectionStats, error) {
	partition, err := d.findPartition(ctx, d.read, p)
	if err != nil {
		return nil, err
	}
	return census.Records{
		Limit: census.LimitOf(d.config),
		Count: func(from string, limit int) ([]census.Collection, error) {
			count := mappings.CountCollections{Partition: partition.ID, First: []byte(from), Limit: limit}
			err := d.read(ctx, &count)
			slices.SortFunc(count.Rows, func(a, b mappings.Collection) int { return bytes.Compare(a.Name, b.Name) })
			return each(count.Rows, func(row mappings.Collection) census.Collection {
				return census.Collection{Name: string(row.Name), Records: row.Total, Stored: row.Visited, Bytes: row.Bytes}
			}), err
		},
		LastSeq: func() (int64, error) {
			var last mappings.FindLastRecord
			err := d.read(ctx, &last)
			return keyAbove(last.Rows) - 1, err
		},
		ReadSeqs: func(collection string, seqs []census.Range, limit int, visit func(*census.Record)) error {
			reads := each(seqs, func(r census.Range) *mappings.SampleRecords {
				return &mappings.SampleRecords{Partition: partition.ID, Collection: []byte(collection), First: r.From, Beyond: r.To, Limit: limit}
			})
			err := readEach(ctx, d.read, reads)
			for _, read := range reads {
				for _, row := range read.Rows {
					visit(&census.Record{Seq: row.Seq, Size: row.Size, Expired: row.Live == 0})
				}
			}
			return err
		},
	}.Collections()
}
