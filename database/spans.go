package database

import (
	"slices"

	"github.com/restante-mq/restante/database/internal/span"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// While any transaction keeps an old snapshot, PostgreSQL and InnoDB keep the index entries of deleted rows, and
// each look at a lane steps over them all. So a queue whose looks have become slow is surveyed, and then one rule holds:
//
//	Each committed delivery in a lane that claims read lies in one of the queue's spans.
//
// A transaction that puts a delivery in a place adds a span for it, and the two commit together. So neither a send that
// commits late nor a delivery that returns to its old place is missed, and a failover takes both back or neither. That is
// this file. survey.go replaces the spans by narrower ones, look.go reads within them, and surveyor.go decides when.

// anyQueue is for deliveries whose queues are not known.
const anyQueue = 0

// wholeLanes covers the lanes that have spans.
func wholeLanes() span.Set {
	return span.Whole(driver.Ready, driver.Delayed, driver.InFlight, laneOwed)
}

// canSurvey is false on Galera, whose locks hold on one node only, and on Citus, whose snapshots are a worker's.
func (s scope) canSurvey() bool { return s.spec.SlowLook != 0 && !s.onGalera() && !s.onCitus() }

// needsSpans is false if the transaction knows that the queue is not surveyed. A survey cannot start while a
// transaction that has checked the tables is open. It does not wait for a caller's, which therefore always adds spans.
func (tx *transaction) needsSpans(queue int64) bool {
	if !tx.canSurvey() {
		return false
	}
	for _, known := range []map[string]queueRef{tx.foundQueues, tx.cachedQueues} {
		for _, ref := range known {
			if ref.key == queue {
				return ref.surveyed || tx.outbox != nil
			}
		}
	}
	return true
}

// arrive follows a write of the store's own that may have put the deliveries in new places.
func (tx *transaction) arrive(queue int64, keys ...int64) {
	if tx.needsSpans(queue) {
		tx.moved = append(tx.moved, keys...)
	}
}

// addMoved queues the spans of the deliveries that have arrived.
func (tx *transaction) addMoved() {
	if len(tx.moved) > 0 {
		tx.add(&mappings.AddSpansOf{Keys: distinct(tx.moved)})
		tx.moved = nil
	}
}

// arriveIn is arrive for a number of deliveries whose places are known.
func (tx *transaction) arriveIn(queue int64, total int, spans ...mappings.Span) {
	if tx.needsSpans(queue) {
		tx.addSpans(each(spans, func(s mappings.Span) mappings.SpanRow {
			return mappings.SpanRow{Span: s, Queue: queue, Band: mappings.MovedBand + int(max(s.First, 0)/priorityStep), Total: total}
		}))
	}
}

// arriveOwed follows a caller's removal of deliveries with order keys. A lease does not tell its priority.
func (tx *transaction) arriveOwed(leases []mappings.Lease) {
	seqs := map[int64][]int64{}
	for _, lease := range leases {
		if lease.OrderKey != 0 {
			seqs[lease.Queue] = append(seqs[lease.Queue], lease.Seq)
		}
	}
	for queue, seqs := range seqs {
		spans := make([]mappings.Span, 10)
		for priority := range spans {
			offset := readyOffset(priority)
			spans[priority] = mappings.Span{Lane: int(laneOwed), First: offset + slices.Min(seqs), Last: offset + slices.Max(seqs)}
		}
		tx.arriveIn(queue, 1, spans...)
	}
}

// surveyedOf returns the keys of those of the inserts' queues that need spans.
func (tx *transaction) surveyedOf(inserts []*driver.Insert) (keys []int64) {
	if !tx.canSurvey() {
		return nil
	}
	for _, name := range queuesOf(inserts) {
		if queue, _ := tx.queue(name); queue.surveyed || tx.outbox != nil {
			keys = append(keys, queue.key)
		}
	}
	return distinct(keys)
}

// addSent queues the spans of new deliveries, for a dialect whose InsertMessages does not.
func (tx *transaction) addSent(surveyed []int64, sent *mappings.InsertDeliveries) {
	if len(surveyed) == 0 {
		return
	}
	var rows []mappings.SpanRow
	at := map[mappings.SpanRow]int{}
	for _, d := range slices.Concat(sent.Plain, sent.Others) {
		if _, needed := slices.BinarySearch(surveyed, d.Queue); !needed {
			continue
		}
		row := mappings.SpanRow{Span: mappings.Span{Lane: d.Lane}, Queue: d.Queue, Band: int(d.Place / priorityStep)}
		i, met := at[row]
		if !met {
			i, at[row] = len(rows), len(rows)
			row.First = d.Place
			rows = append(rows, row)
		}
		rows[i].First, rows[i].Last, rows[i].Total = min(rows[i].First, d.Place), max(rows[i].Last, d.Place), rows[i].Total+1
	}
	tx.addSpans(rows)
}

func (tx *transaction) addSpans(rows []mappings.SpanRow) {
	if tx.addsPastSnapshot() {
		tx.add(&mappings.AddSpansPastSnapshot{Spans: rows})
	} else {
		tx.add(&mappings.AddSpans{Spans: rows})
	}
}

// addsPastSnapshot is true if writing a span that a survey has lately taken could end a caller's transaction.
func (tx *transaction) addsPastSnapshot() bool {
	return tx.outbox != nil && tx.pool.Traits().SnapshotIsolation
}

// spanOf returns a stored span. That of a send is opened to the end of its priority, where the next sends will be.
func spanOf(row mappings.SpanRow) mappings.Span {
	if driver.Lane(row.Lane) == driver.Ready && row.Band >= 0 && row.Band < mappings.MovedBand {
		row.Last |= priorityStep - 1
	}
	return row.Span
}
