package ordered

import (
	"context"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// Heads writes nothing, but runs as an update because views do not use [Extents].
func (d *Driver) Heads(ctx context.Context, queues []string) ([]driver.Head, error) {
	return update(ctx, d, 0, func(t *tx) (heads []driver.Head, _ error) {
		if queues == nil {
			return t.appendHeads(nil, t.laneStart), nil
		}
		for _, name := range queues {
			if q, found := t.queue(name); found {
				heads = t.appendHeads(heads, func(lane driver.Lane) string { return t.lanePrefix(lane, q.number) })
			}
		}
		return heads, nil
	})
}

// appendHeads hops from each queue that has deliveries to the next, among a lane's keys that have a prefix.
func (t *tx) appendHeads(heads []driver.Head, prefix func(driver.Lane) string) []driver.Head {
	for _, lane := range []driver.Lane{driver.Ready, driver.Delayed, driver.InFlight} {
		start := t.laneStart(lane)
		for rest := under(prefix(lane)); rest.From < rest.To; {
			first := t.keys(rest, 1)
			if len(first) == 0 {
				break
			}
			q := t.numberedQueue(firstNumber(first[0][len(start):]))
			head := driver.Head{Queue: q.name, Lane: lane}
			if lane != driver.Ready {
				head.In = time.UnixMicro(firstNumber(first[0][len(start)+numberSize:])).Sub(t.now)
			}
			if !q.paused {
				heads = append(heads, head)
			}
			rest.From = t.lanePrefix(lane, q.number+1)
		}
	}
	return heads
}

func (d *Driver) Browse(ctx context.Context, query driver.Query) (driver.Page, error) {
	return view(ctx, d.engine, d.partition, func(t *tx) driver.Page {
		page := driver.Page{Now: t.now}
		q, found := t.queue(query.Queue)
		if !found {
			return page
		}
		deliveries := t.deliveries(t.laneAfter(query.Lane, q.number, query.After), query.Count)
		page.More = len(deliveries) == query.Count
		size := 0
		for _, row := range deliveries {
			if size >= query.Bytes {
				page.More = true
				break
			}
			page.Next = row.cursor()
			if !row.Expired(t.now) {
				loaded := t.load(row)
				loaded.At = page.Next.Before()
				page.Deliveries = append(page.Deliveries, loaded)
				size += row.Size
			}
		}
		return page
	})
}

func (row deliveryRow) cursor() driver.Cursor {
	return driver.Cursor{Place: place(row.Delivery), Key: row.Key}
}

func (t *tx) laneAfter(lane driver.Lane, queue int64, after driver.Cursor) Range {
	rest := under(t.lanePrefix(lane, queue))
	rest.From += number(after.Place) + number(after.Key+1)
	return rest
}
