package ordered

import (
	"context"
	"math"
	"slices"

	"github.com/restante-mq/restante/storage/driver"
)

type queueRow struct {
	name   string
	number int64
	policy driver.Policy
	paused bool
	// expired counts what the sweep has removed.
	expired int
}

func decodeQueue(name string, d decoder) queueRow {
	q := queueRow{name: name, number: d.number(), expired: d.count(), policy: driver.Policy{
		MaxAttempts: d.count(), Backoff: d.duration(), MaxBackoff: d.duration(), DeadLetterExpired: d.flag(), Strict: d.flag(),
	}}
	if d.more() {
		q.policy.HoldOnDead, q.paused = d.flag(), d.flag()
	}
	return q
}

func (t *tx) saveQueue(q queueRow) {
	p := q.policy
	t.set(t.prefix+queueTable+q.name, newEncoder().number(q.number).count(q.expired).
		count(p.MaxAttempts).duration(p.Backoff).duration(p.MaxBackoff).flag(p.DeadLetterExpired).flag(p.Strict).
		flag(p.HoldOnDead).flag(q.paused))
}

func (t *tx) queue(name string) (queueRow, bool) {
	d, found := t.get(t.prefix + queueTable + name)
	if !found {
		return queueRow{}, false
	}
	return decodeQueue(name, d), true
}

func (t *tx) queueName(queue int64) string {
	d := t.mustGet(t.prefix + queueNameTable + number(queue))
	return d.text()
}

func (t *tx) numberedQueue(queue int64) queueRow {
	name := t.queueName(queue)
	return decodeQueue(name, t.mustGet(t.prefix+queueTable+name))
}

func (t *tx) ensureQueue(name string) queueRow {
	q, found := t.queue(name)
	if !found {
		q = queueRow{name: name, number: t.nextNumber()}
		t.saveQueue(q)
		t.set(t.prefix+queueNameTable+number(q.number), newEncoder().text(name))
	}
	return q
}

func (t *tx) queueNumber(name string) int64 {
	if t.queueNumbers == nil {
		t.queueNumbers = map[string]int64{}
	}
	if t.queueNumbers[name] == 0 {
		t.queueNumbers[name] = t.ensureQueue(name).number
	}
	return t.queueNumbers[name]
}

// removeQueue is for a queue without deliveries.
func (t *tx) removeQueue(q queueRow) {
	t.unsubscribe(q.name, "")
	t.delete(t.prefix + queueTable + q.name)
	t.delete(t.prefix + queueNameTable + number(q.number))
	// Its tombstones slow each listing of queues, so they count for more than their size.
	const weight = 1 << 10
	t.writer.Freed(weight)
}

func (t *tx) hasDeliveries(q queueRow, lanes ...driver.Lane) bool {
	return slices.ContainsFunc(lanes, func(lane driver.Lane) bool { return len(t.keys(under(t.lanePrefix(lane, q.number)), 1)) > 0 })
}

// isRemovable applies the conditions of [driver.QueueSettings.RemoveQueues]. Its scans
// also make [Extents] forget the lanes that it finds empty.
func (t *tx) isRemovable(q queueRow, policy driver.Policy) bool {
	return !q.paused && q.policy == policy && len(t.patterns(q.name)) == 0 &&
		!t.hasDeliveries(q, driver.Ready, driver.Delayed, driver.InFlight, driver.Dead, driver.Expired, driver.Blocked)
}

func (t *tx) queues(limit int) []queueRow { return t.queuesWithPrefix("", limit) }

func (t *tx) queuesWithPrefix(start string, limit int) []queueRow {
	var queues []queueRow
	prefix := t.prefix + queueTable
	t.scan(under(prefix+start), func(key string, value decoder) bool {
		queues = append(queues, decodeQueue(key[len(prefix):], value))
		return len(queues) < limit
	})
	return queues
}

func (t *tx) subscriptionPrefix(queue string) string {
	return t.prefix + subscriptionTable + queue + nameEnd
}

func (t *tx) patterns(queue string) []string {
	return t.rowKeys(subscriptionTable+queue+nameEnd, math.MaxInt)
}

// settings returns a queue with its subscriptions.
func (t *tx) settings(q queueRow) driver.Queue {
	settings, prefix := driver.Queue{Name: q.name, Policy: q.policy, Paused: q.paused}, t.subscriptionPrefix(q.name)
	t.scan(under(prefix), func(key string, value decoder) bool {
		driver.AppendSubscription(&settings, key[len(prefix):], decodeSelector(value))
		return true
	})
	return settings
}

func decodeSelector(d decoder) string {
	if !d.more() {
		return ""
	}
	return d.text()
}

// subscribe adds a pattern. If the queue has it already, replace says whether it gets the selector.
func (t *tx) subscribe(queue, pattern, selector string, replace bool) {
	key := t.subscriptionPrefix(queue) + pattern
	if stored, found := t.get(key); found && (!replace || decodeSelector(stored) == selector) {
		return
	}
	var value encoder
	if selector != "" {
		value = newEncoder().text(selector)
	}
	t.set(key, value)
	t.raiseVersion()
}

// unsubscribe removes one pattern, or all if only is empty.
func (t *tx) unsubscribe(queue, only string) {
	for _, pattern := range t.patterns(queue) {
		if only == "" || pattern == only {
			t.delete(t.subscriptionPrefix(queue) + pattern)
			t.raiseVersion()
		}
	}
}

func (d *Driver) UpdateQueue(ctx context.Context, queue string, update func(*driver.Queue), fence driver.Fence) error {
	return d.change(ctx, fence, func(t *tx) {
		q := t.ensureQueue(queue)
		settings := driver.Queue{Name: q.name, Policy: q.policy, Paused: q.paused}
		update(&settings)
		q.policy, q.paused = settings.Policy, settings.Paused
		t.saveQueue(q)
	})
}

func (d *Driver) RemoveQueues(ctx context.Context, queues []driver.Queue, fence driver.Fence) (int, error) {
	return update(ctx, d, fence, func(t *tx) (removed int, _ error) {
		for _, queue := range queues {
			if q, found := t.queue(queue.Name); found && t.isRemovable(q, queue.Policy) {
				t.removeQueue(q)
				removed++
			}
		}
		return removed, nil
	})
}

func (d *Driver) Subscribe(ctx context.Context, queue, pattern, selector string, fence driver.Fence) error {
	return d.change(ctx, fence, func(t *tx) {
		t.ensureQueue(queue)
		t.subscribe(queue, pattern, selector, true)
	})
}

func (d *Driver) Unsubscribe(ctx context.Context, queue, pattern string, fence driver.Fence) error {
	return d.change(ctx, fence, func(t *tx) { t.unsubscribe(queue, pattern) })
}

func (d *Driver) Catalog(ctx context.Context, filter driver.QueueFilter) (driver.Catalog, error) {
	return view(ctx, d.engine, d.partition, func(t *tx) driver.Catalog {
		var queues []queueRow
		if filter.Names == nil {
			queues = t.queuesWithPrefix(filter.Prefix, math.MaxInt)
		}
		for _, name := range slices.Sorted(slices.Values(filter.Names)) {
			if q, found := t.queue(name); found {
				queues = append(queues, q)
			}
		}
		catalog := driver.Catalog{Version: t.partition.version}
		for _, q := range queues {
			catalog.Queues = append(catalog.Queues, t.settings(q))
		}
		return catalog
	})
}
