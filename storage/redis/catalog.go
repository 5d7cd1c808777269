package redis

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/restante-mq/restante/storage/driver"
)

func (d *redisDriver) Catalog(ctx context.Context, filter driver.QueueFilter) (driver.Catalog, error) {
	if prefix := filter.Prefix; filter.Names == nil {
		// No UTF-8 name has the byte that ends this range.
		return d.readCatalog(ctx, catalogQuery{cursor: "0", prefix: prefix, ranges: []memberRange{{prefix, prefix + "\xff"}}})
	}
	query := catalogQuery{names: filter.Names}
	for _, name := range filter.Names {
		query.ranges = append(query.ranges, memberRange{name + "\x00", name + "\x01"})
	}
	return d.readCatalog(ctx, query)
}

// catalogQuery is what is still to be read of a catalog.
type catalogQuery struct {
	// cursor is that of a scan for the queues with the prefix. It is "0" at first, and empty for no scan.
	cursor, prefix string
	names          []string
	// ranges are of the index of subscriptions.
	ranges []memberRange
}

// memberRange includes from but not to.
type memberRange struct{ from, to string }

// arguments returns those of the next step, and leaves out of the query the names that it reads.
func (q *catalogQuery) arguments() arguments {
	pattern := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(q.prefix) + "*"
	args := arguments{q.cursor, pattern, driver.ChunkCount}
	q.names = q.names[args.addNames(q.names):]
	var ranges section
	for _, r := range q.ranges[:min(len(q.ranges), stepSize)] {
		ranges.add(r.from, r.to)
	}
	args.addSection(ranges)
	return args
}

// addNames adds a section of as many names as one step takes, and returns their number.
func (a *arguments) addNames(names []string) int {
	var first section
	for _, name := range names[:min(len(names), stepSize)] {
		first.add(name)
	}
	a.addSection(first)
	return first.count
}

func (d *redisDriver) readCatalog(ctx context.Context, query catalogQuery) (driver.Catalog, error) {
	var version int64
	var server string
	queues, subscriptions := map[string]driver.Queue{}, map[string][]string{}
	rest := query
	rest.ranges = slices.Clone(query.ranges)
	for more := true; more; more = rest.cursor != "" || len(rest.names)+len(rest.ranges) > 0 {
		answer := d.run(ctx, d.scripts.catalog, 0, rest.arguments()...)
		switch replicationID, current := answer.text(), answer.number(); {
		case answer.err() != nil:
			return driver.Catalog{}, answer.err()
		case version == 0:
			server, version = replicationID, current
		case replicationID != server:
			// Another server, or the same one after a restart, scans in another order.
			return d.readCatalog(ctx, query)
		case current != version:
			// The parts are of different versions, so no write may rely on them, even if the server goes back in time.
			version = driver.NewVersion()
		}
		rest.cursor = answer.text()
		for rows := answer.list(); rows.more(); {
			name := rows.text()
			queues[name] = rows.row().queue()
		}
		for members := answer.list(); members.more(); {
			name, subscription, _ := strings.Cut(members.text(), "\x00")
			subscriptions[name] = append(subscriptions[name], subscription)
		}
		if rest.ranges = rest.ranges[answer.count():]; len(rest.ranges) > 0 {
			rest.ranges[0].from = cmp.Or(answer.text(), rest.ranges[0].from)
		}
		if answer.err() != nil {
			return driver.Catalog{}, answer.err()
		}
	}
	// A scan can miss a queue that is new, or any if the server restarts unnoticed. No subscription may be lost by that.
	var missed []string
	for name := range subscriptions {
		if _, met := queues[name]; !met {
			missed = append(missed, name)
		}
	}
	if len(missed) > 0 {
		late, err := d.readCatalog(ctx, catalogQuery{names: missed})
		if err != nil {
			return driver.Catalog{}, err
		}
		for _, queue := range late.Queues {
			queues[queue.Name] = queue
		}
	}
	return driver.Catalog{Version: version, Queues: withSubscriptions(queues, subscriptions)}, nil
}

// withSubscriptions returns the queues in the order of their names.
func withSubscriptions(queues map[string]driver.Queue, subscriptions map[string][]string) (sorted []driver.Queue) {
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		queue := queues[name]
		queue.Name = name
		for _, subscription := range subscriptions[name] {
			pattern, selector, _ := strings.Cut(subscription, "\x00")
			driver.AppendSubscription(&queue, pattern, selector)
		}
		sorted = append(sorted, queue)
	}
	return sorted
}
