package database

import (
	"context"

	"github.com/restante-mq/restante/internal/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// laneAcked holds the shared entries acknowledged in a caller's transaction.
const laneAcked driver.Lane = 5

func entryOf(row mappings.Entry) driver.Entry {
	entry := driver.Entry{
		Key: row.ID, Seq: row.Seq, Lane: driver.Lane(row.Lane), Priority: row.Priority,
		Expires: timeOf(row.Expires), Attempts: row.Attempts, Token: row.Token, Size: row.Size,
	}
	if entry.Lane == driver.Delayed || entry.Lane == driver.Taken {
		entry.Due = timeOf(row.Place)
	}
	return entry
}

func leaseOf(row mappings.Entry) mappings.Lease {
	return mappings.Lease{ID: row.ID, Seq: row.Seq, Token: row.Token, Shared: row.Shared}
}

func keysOf(entries []driver.Entry) []int64 {
	return each(entries, func(e driver.Entry) int64 { return e.Key })
}

func keyOf(row mappings.Entry) int64 { return row.ID }

// contents are by the key of their entry.
type contents map[int64]*mappings.Content

func indexContents(rows []mappings.Content) contents {
	index := make(contents, len(rows))
	for i := range rows {
		index[rows[i].Entry] = &rows[i]
	}
	return index
}

// items leaves out the entries that have gone since they were read without a lock.
func (c contents) items(entries []driver.Entry) []driver.Item {
	items := make([]driver.Item, 0, len(entries))
	for _, entry := range entries {
		row := c[entry.Key]
		if row == nil || row.Seq != entry.Seq {
			continue
		}
		item := driver.Item{
			Entry: entry, Content: driver.Content{ID: string(row.ID), Envelope: row.Envelope, Body: row.Body}, Reason: string(row.Reason),
		}
		if len(row.Note) > 0 {
			item.Note = row.Note
		}
		items = append(items, item)
	}
	return items
}

func (d *sqlDriver) Heads(ctx context.Context) ([]driver.Head, error) {
	list := mappings.ListHeads{Partition: d.partition}
	err := d.read(ctx, &list)
	return each(list.Rows, func(row mappings.Head) driver.Head {
		head := driver.Head{Queue: string(row.Name), Lane: driver.Lane(row.Lane)}
		if head.Lane != driver.Ready {
			head.In = durationOf(row.Place - row.Now)
		}
		return head
	}), err
}

func (d *sqlDriver) listLane(queue queueRef, lane driver.Lane, after driver.Cursor, limit int) *mappings.ListLane {
	return &mappings.ListLane{
		Partition: d.partition, Queue: queue.key, Lane: int(lane), Place: after.Place, Key: after.Key, Limit: limit,
	}
}

func cursorOf(row mappings.Entry) driver.Cursor { return driver.Cursor{Place: row.Place, Key: row.ID} }

// Browse reads the entries first, so that it fetches no body beyond the page.
func (d *sqlDriver) Browse(ctx context.Context, query driver.Query) (driver.Page, error) {
	queue, exists, err := d.lookUpQueue(ctx, query.Queue)
	if err != nil || !exists {
		return driver.Page{}, err
	}
	list, clock := d.listLane(queue, query.Lane, query.After, query.Count), &mappings.ReadClock{}
	if err := d.read(ctx, list, clock); err != nil {
		return driver.Page{}, err
	}
	page := driver.Page{Now: timeOf(clock.Rows[0].Now), More: len(list.Rows) == query.Count}
	var entries []driver.Entry
	size := 0
	for _, row := range list.Rows {
		if size >= query.Bytes {
			page.More = true
			break
		}
		page.Next = cursorOf(row)
		if entry := entryOf(row); !entry.Expired(page.Now) {
			entries, size = append(entries, entry), size+entry.Size
		}
	}
	if len(entries) == 0 {
		return page, nil
	}
	read := mappings.ReadContents{Keys: keysOf(entries)}
	err = d.read(ctx, &read)
	page.Items = indexContents(read.Rows).items(entries)
	return page, err
}
