package redis

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

func (d *redisDriver) Heads(ctx context.Context, queues []string) ([]driver.Head, error) {
	if queues == nil {
		return d.allHeads(ctx)
	}
	var heads []driver.Head
	for part := range slices.Chunk(queues, driver.ChunkCount) {
		answer := d.run(ctx, d.scripts.headsOf, 0, withNames(nil, part)...)
		for head := range answer.lists() {
			heads = append(heads, driver.Head{Lane: driver.Lane(head.number()), Queue: head.text(), In: time.Duration(head.number()) * time.Microsecond})
		}
		if err := answer.err(); err != nil {
			return nil, err
		}
	}
	return heads, nil
}

func (d *redisDriver) Catalog(ctx context.Context, filter driver.QueueFilter) (driver.Catalog, error) {
	if filter.Names == nil && filter.Prefix == "" {
		return d.readCatalog(ctx, "")
	}
	answer := d.run(ctx, d.scripts.catalogOf, 0, withNames(arguments{filter.Prefix}, filter.Names)...)
	catalog := driver.Catalog{Version: answer.number()}
	for fields := range answer.list().lists() {
		name := fields.text()
		settings := fields.row().queue()
		settings.Name = name
		for members := fields.list(); members.more(); {
			pattern, selector, _ := strings.Cut(strings.TrimPrefix(members.text(), name+"\x00"), "\x00")
			driver.AppendSubscription(&settings, pattern, selector)
		}
		catalog.Queues = append(catalog.Queues, settings)
	}
	slices.SortFunc(catalog.Queues, func(a, b driver.Queue) int { return cmp.Compare(a.Name, b.Name) })
	return catalog, answer.err()
}

// withNames adds their number, and the names.
func withNames(args arguments, names []string) arguments {
	args.add(len(names))
	for _, name := range names {
		args.add(name)
	}
	return args
}
