package database

import (
	"context"
	"slices"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

func (d *sqlDriver) Browse(ctx context.Context, query driver.Query) (driver.Page, error) {
	return resultWithKeys(ctx, d, func(s scope) (driver.Page, error) { return s.browse(ctx, query) })
}

// browse reads the deliveries before their messages, so that it fetches no body beyond the page.
func (s scope) browse(ctx context.Context, query driver.Query) (driver.Page, error) {
	queue, cached := s.cachedQueue(query.Queue)
	if !cached {
		find := mappings.FindQueues{Partition: s.partition, Names: [][]byte{[]byte(query.Queue)}}
		if err := s.read(ctx, &find); err != nil || len(find.Rows) == 0 {
			return driver.Page{}, err
		}
		queue = refOf(find.Rows[0])
	}
	list := mappings.ListLane{
		Partition: s.partition, Queue: queue.key, Lane: int(query.Lane), Place: query.After.Place, Key: query.After.Key, Limit: query.Count,
	}
	var checked []mappings.QueueKey
	if !queue.removed {
		checked = append(checked, queue.toCheck(query.Queue))
	}
	var clock mappings.ReadClock
	if err := s.readQueues(ctx, checked, &list, &clock); err != nil {
		return driver.Page{}, withQueues(err, map[string]queueRef{query.Queue: queue})
	}
	page := driver.Page{Now: timeOf(clock.Rows[0].Now)}
	expired := func(row mappings.Delivery) bool { return deliveryOf(row).Expired(page.Now) }
	rows := upToTotal(list.Rows, query.Bytes, func(row mappings.Delivery) int { return row.Size * flag(!expired(row)) })
	page.More = len(list.Rows) == query.Count || len(rows) < len(list.Rows)
	if len(rows) > 0 {
		page.Next = cursorOf(rows[len(rows)-1])
	}
	var err error
	page.Deliveries, err = s.load(ctx, slices.DeleteFunc(rows, expired))
	return page, err
}

// load returns those of the deliveries that still exist, with their messages.
func (s scope) load(ctx context.Context, rows []mappings.Delivery) (deliveries []driver.LoadedDelivery, _ error) {
	if len(rows) == 0 {
		return nil, nil
	}
	read := mappings.ReadContents{Keys: each(rows, keyOf)}
	err := s.read(ctx, &read)
	contents := index(read.Rows, func(row *mappings.Content) int64 { return row.Delivery })
	for _, row := range rows {
		if content := contents[row.ID]; content != nil && content.Seq == row.Seq { // otherwise it has gone since
			loaded := loadedOf(deliveryOf(row), &row, &content.Message)
			loaded.Reason, loaded.At = string(content.Reason), cursorOf(row).Before()
			deliveries = append(deliveries, loaded)
		}
	}
	return deliveries, err
}
