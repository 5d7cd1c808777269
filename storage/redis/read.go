package redis

import (
	"context"
	"fmt"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

func (d *redisDriver) Heads(ctx context.Context, queues []string) ([]driver.Head, error) {
	var heads []driver.Head
	hops := 0
	if queues == nil {
		hops = stepSize
	}
	for after := ""; ; {
		args := arguments{after, hops}
		queues = queues[args.addNames(queues):]
		answer := d.run(ctx, d.scripts.heads, 0, args...)
		after = answer.text()
		for head := range answer.list().lists() {
			heads = append(heads, driver.Head{Lane: driver.Lane(head.number()), Queue: head.text(), In: time.Duration(head.number()) * time.Microsecond})
		}
		if after == "" && len(queues) == 0 || answer.err() != nil {
			return heads, answer.err()
		}
	}
}

func (d *redisDriver) Browse(ctx context.Context, query driver.Query) (driver.Page, error) {
	answer := d.run(ctx, d.scripts.browse, 0,
		int(query.Lane), query.Queue, packNumbers(query.After.Place, query.After.Key), query.Count, query.Bytes)
	page := driver.Page{Now: answer.time(), More: answer.flag(), Next: answer.row().cursor()}
	for fields := range answer.list().lists() {
		loaded, _ := fields.row().delivery()
		loaded.Content = fields.row().message(loaded.ID)
		loaded.At = fields.row().cursor().Before()
		page.Deliveries = append(page.Deliveries, loaded)
	}
	return page, answer.err()
}

func (d *redisDriver) Find(ctx context.Context, queue, id string) (driver.Found, error) {
	answer := d.run(ctx, d.scripts.find, 0, id, queue)
	found := driver.Found{Now: answer.time()}
	for fields := range answer.list().lists() {
		delivery, _ := fields.exported()
		found.Deliveries = append(found.Deliveries, delivery)
	}
	content := answer.row()
	found.Digest, found.Content = content.digest(), content.content(id)
	if answer.err() == nil && len(found.Deliveries) == 0 {
		return driver.Found{}, fmt.Errorf("message %q is %w", id, driver.ErrNotFound)
	}
	return found, answer.err()
}
