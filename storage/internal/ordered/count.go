package ordered

import (
	"context"
	"math"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/driver/census"
)

// A sample has leastWindows, and one more for each lane up to mostWindows. In a file, each costs the read of a block.
const leastWindows, mostWindows = 750, 2000

// tallies has those of the queues, by their numbers.
type tallies = map[int64]*census.Tally

func (d *Driver) Stats(ctx context.Context, partition driver.Partition, query driver.StatsQuery) ([]driver.QueueStats, error) {
	return view(ctx, d.engine, partition, func(t *tx) []driver.QueueStats {
		var queues []queueRow
		var counted tallies
		// In format 1 the index of lanes lacks the expired one.
		if query.Queue == "" {
			queues = t.queues(math.MaxInt)
			if !query.Exact && !t.partition.formatOne {
				counted = t.estimate(d.exact)
			}
		} else if q, found := t.queue(query.Queue); !found {
			return nil
		} else if queues = append(queues, q); !t.partition.formatOne {
			counted = t.countByLanes(q.number)
		}
		if counted == nil {
			counted = t.countAll()
		}
		stats := make([]driver.QueueStats, len(queues))
		for i, q := range queues {
			stats[i] = driver.QueueStats{Name: q.name, Paused: q.paused, Expired: q.expired}
			if tally := counted[q.number]; tally != nil {
				driver.AddCounts(&stats[i], &tally.QueueStats)
				if tally.Oldest != 0 {
					stats[i].OldestEnvelope = t.envelope(tally.Oldest)
				}
			}
		}
		return stats
	})
}

func (t *tx) countAll() tallies {
	counted := tallies{}
	t.scan(under(t.prefix+deliveryTable), func(_ string, value decoder) bool {
		row := decodeDelivery(value)
		tally := counted[row.queue]
		if tally == nil {
			t.queueName(row.queue) // which reports a missing one as damage
			tally = &census.Tally{}
			counted[row.queue] = tally
		}
		tally.Add(&row.Delivery, t.now, 1)
		return true
	})
	return counted
}

// countByLanes counts one queue. It returns nil for a large one, since a look-up costs many steps of a scan.
func (t *tx) countByLanes(queue int64) tallies {
	var keys []string
	for lane := driver.Ready; lane <= driver.Blocked; lane++ {
		keys = append(keys, t.keys(under(t.lanePrefix(lane, queue)), driver.MaxExact-len(keys))...)
	}
	if len(keys) == driver.MaxExact {
		return nil
	}
	var tally census.Tally
	for _, key := range keys {
		row := t.delivery(lastNumber(key))
		tally.Add(&row.Delivery, t.now, 1)
	}
	return tallies{queue: &tally}
}

// estimate returns nil if the partition is better counted.
func (t *tx) estimate(limit census.Limit) tallies {
	var middle int64
	skipped := 0
	t.scan(under(t.prefix+laneTable), func(key string, _ decoder) bool {
		if skipped++; skipped > int(limit) {
			middle = lastNumber(key)
		}
		return middle == 0
	})
	if middle == 0 {
		return nil
	}
	heads := t.laneHeads()
	deliveries := census.Deliveries{
		Limit: limit, Now: t.now, Heads: heads, AnyExpired: len(t.keys(upTo(t.prefix+deliveryExpiryTable, t.now), 1)) > 0,
		MiddleKey: middle, LastKey: t.below(driver.Step{}), Windows: min(leastWindows+len(heads), mostWindows),
		ReadKeys: t.sampleDeliveries, ReadSections: t.readSections,
	}
	counted, err := deliveries.Tallies()
	t.fail(err)
	return counted
}

// laneHeads hops from each lane that has deliveries to the next.
func (t *tx) laneHeads() (heads []census.Head) {
	rest := under(t.prefix + laneTable)
	for first := t.keys(rest, 1); len(first) > 0; first = t.keys(rest, 1) {
		lane, numbers := driver.Lane(first[0][tableSize]), first[0][tableSize+1:]
		heads = append(heads, census.Head{Lane: lane, Queue: firstNumber(numbers), Place: firstNumber(numbers[numberSize:])})
		rest.From = t.lanePrefix(lane, firstNumber(numbers)+1)
	}
	return heads
}

// between is the keys in which prefix is followed by a number of a range.
func between(prefix string, numbers census.Range) Range {
	return Range{From: prefix + number(numbers.From), To: prefix + number(numbers.To)}
}

// scanFirst visits at most limit keys from the start of a range.
func (s *session) scanFirst(keys Range, limit int, visit func(key string, value decoder)) {
	s.scan(keys, func(key string, value decoder) bool {
		visit(key, value)
		limit--
		return limit > 0
	})
}

func (row *deliveryRow) counted() census.Row {
	return census.Row{Delivery: row.Delivery, Queue: row.queue, Place: place(row.Delivery)}
}

func (t *tx) sampleDeliveries(keys []census.Range, limit int, visit func(*census.Row)) error {
	var counted census.Row
	for _, window := range keys {
		t.scanFirst(between(t.prefix+deliveryTable, window), limit, func(_ string, value decoder) {
			row := decodeDelivery(value)
			counted = row.counted()
			visit(&counted)
		})
	}
	return t.err
}

func (t *tx) readSections(sections []census.Section, limit int, visit func(*census.Row)) error {
	var counted census.Row
	for _, s := range sections {
		t.scanFirst(between(t.lanePrefix(s.Lane, s.Queue), s.Places), limit, func(key string, _ decoder) {
			row := t.delivery(lastNumber(key))
			counted = row.counted()
			visit(&counted)
		})
	}
	return t.err
}

func (d *Driver) Collections(ctx context.Context, partition driver.Partition) ([]driver.CollectionStats, error) {
	return view(ctx, d.engine, partition, func(t *tx) []driver.CollectionStats {
		lastSeq := func() (int64, error) { return t.below(driver.Step{}), t.err }
		collections, err := census.Records{Limit: d.exact, Count: t.countCollections, LastSeq: lastSeq, ReadSeqs: t.sampleRecords}.Collections()
		t.fail(err)
		return collections
	})
}

func (t *tx) countedRecord(r recordRow) census.Record {
	if r.size == 0 {
		r.size = t.content(r.seq).Size()
	}
	return census.Record{Seq: r.seq, Size: r.size, Expired: r.expired(t.now)}
}

func (t *tx) countCollections(from string, limit int) (collections []census.Collection, _ error) {
	rest := under(t.prefix + recordTable)
	rest.From += from
	t.scanFirst(rest, limit, func(key string, value decoder) {
		r := decodeRecord(parseRecordName(key[tableSize:]), value)
		if len(collections) == 0 || collections[len(collections)-1].Name != r.Collection {
			collections = append(collections, census.Collection{Name: r.Collection})
		}
		last := &collections[len(collections)-1]
		last.Stored++
		if record := t.countedRecord(r); !record.Expired {
			last.Records, last.Bytes = last.Records+1, last.Bytes+int64(record.Size)
		}
	})
	return collections, t.err
}

func (t *tx) sampleRecords(collection string, seqs []census.Range, limit int, visit func(*census.Record)) error {
	for _, window := range seqs {
		t.scanFirst(between(t.recordIndex(collection, nil), window), limit, func(_ string, id decoder) {
			record := t.countedRecord(t.record(driver.RecordKey{Collection: collection, ID: id.text()}))
			visit(&record)
		})
	}
	return t.err
}
