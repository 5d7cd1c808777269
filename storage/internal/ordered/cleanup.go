package ordered

import (
	"cmp"
	"context"

	"github.com/restante-mq/restante/storage/driver"
)

func (d *Driver) Sweep(ctx context.Context, step driver.SweepStep) (driver.SweepResult, error) {
	return update(ctx, d, step.Fence, func(t *tx) (driver.SweepResult, error) { return t.sweep(step.Limit), nil })
}

func (d *Driver) Mark(ctx context.Context) (driver.Mark, error) {
	return view(ctx, d.engine, d.partition, func(t *tx) driver.Mark { return driver.Mark{Below: t.below(driver.Step{}), Now: t.now} })
}

func (d *Driver) Purge(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	return d.changeLane(ctx, target, step, (*tx).removeDelivery)
}

func (d *Driver) Replay(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	return d.changeLane(ctx, target, step, func(t *tx, row deliveryRow) {
		replayed := row.movedTo(driver.Ready)
		replayed.Attempts, replayed.reason = 0, ""
		t.replaceDelivery(row, replayed)
	})
}

func (d *Driver) Recall(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	return d.changeLane(ctx, target, step, func(t *tx, row deliveryRow) {
		recalled := row.movedTo(driver.Ready)
		recalled.Token = int64(cmp.Compare(row.Token, 0))
		t.replaceDelivery(row, recalled)
	})
}

func (d *Driver) Clear(ctx context.Context, selection driver.Selection, step driver.Step) (driver.StepResult, error) {
	return update(ctx, d, step.Fence, func(t *tx) (driver.StepResult, error) {
		records := t.selectRecords(selection, step.After, step.Limit)
		result := driver.StepResult{Below: t.below(step), More: len(records) == step.Limit}
		for _, r := range records {
			t.removeRecord(r)
			result.Next.Key = r.seq
			if !r.expired(t.now) {
				result.Count++
			}
		}
		return result, nil
	})
}

func (d *Driver) Drop(ctx context.Context, limit int) (bool, error) {
	return update(ctx, d, 0, func(t *tx) (bool, error) { return t.drop(limit), nil })
}

// below returns [driver.StepResult.Below].
func (t *tx) below(step driver.Step) int64 {
	if step.Below != 0 {
		return step.Below
	}
	counter := t.mustGet(counterKey)
	return counter.number() + 1
}

func (t *tx) sweep(limit int) driver.SweepResult {
	var result driver.SweepResult
	deliveries := t.deliveries(upTo(t.prefix+deliveryExpiryTable, t.now), limit)
	queues := map[int64]queueRow{}
	for _, row := range deliveries {
		q, known := queues[row.queue]
		if !known {
			q = t.numberedQueue(row.queue)
		}
		if q.policy.DeadLetterExpired {
			t.replaceDelivery(row, row.deadLettered(driver.ReasonExpired, t.now))
			result.DeadLettered++
		} else {
			t.removeDelivery(row)
			q.expired++
			result.Removed++
		}
		queues[row.queue] = q
	}
	for _, q := range queues {
		t.saveQueue(q)
	}

	records, rememberedIDs := t.expiredNames(recordExpiryTable, limit), t.expiredNames(rememberedExpiryTable, limit)
	for _, name := range records {
		t.removeRecord(t.record(parseRecordName(name)))
	}
	for _, id := range rememberedIDs {
		t.forget(id)
	}
	result.Records, result.More = len(records), max(len(deliveries), len(records), len(rememberedIDs)) == limit
	return result
}

// expiredNames reads an index of names by time, up to now.
func (t *tx) expiredNames(table string, limit int) []string {
	prefix := t.prefix + table
	names := t.keys(upTo(prefix, t.now), limit)
	for i := range names {
		names[i] = names[i][len(prefix)+numberSize:]
	}
	return names
}

// changeLane calls change for each delivery of one step.
func (d *Driver) changeLane(ctx context.Context, target driver.Target, step driver.Step, change func(*tx, deliveryRow)) (driver.StepResult, error) {
	return update(ctx, d, step.Fence, func(t *tx) (driver.StepResult, error) {
		step.Below = t.below(step)
		deliveries := t.deliveriesOf(target, step)
		result := driver.StepResult{Below: step.Below, More: len(deliveries) == step.Limit}
		for _, row := range deliveries {
			change(t, row)
			result.Next = row.cursor()
			if !row.Expired(t.now) {
				result.Count++
			}
		}
		return result, nil
	})
}

// deliveriesOf returns the deliveries of one step.
func (t *tx) deliveriesOf(target driver.Target, step driver.Step) []deliveryRow {
	q, found := t.queue(target.Queue)
	if !found {
		return nil
	}
	indexes := []Range{t.laneAfter(target.Lane, q.number, step.After)}
	switch {
	case target.ID != "":
		m, stored := t.findMessage(target.ID)
		if !stored {
			return nil
		}
		indexes = []Range{under(t.lanePrefix(driver.Dead, q.number) + number(m.seq))}
	case target.Pending:
		indexes = nil
		for _, lane := range []driver.Lane{driver.Ready, driver.Delayed, driver.InFlight, driver.Blocked} {
			indexes = append(indexes, under(t.lanePrefix(lane, q.number)))
		}
	}
	var deliveries []deliveryRow
	for _, index := range indexes {
		t.scan(index, func(key string, _ decoder) bool {
			if len(deliveries) < step.Limit && lastNumber(key) < step.Below {
				if row := t.delivery(lastNumber(key)); target.DiedBy.IsZero() || !row.Died.After(target.DiedBy) {
					deliveries = append(deliveries, row)
				}
			}
			return len(deliveries) < step.Limit
		})
	}
	return deliveries
}

// drop removes a part of the partition, and reports whether more is left. What is left
// is consistent, in case no other call follows.
func (t *tx) drop(limit int) bool {
	for _, row := range t.deliveries(under(t.prefix+deliveryTable), limit) {
		t.removeDelivery(row)
	}
	t.handOver()
	for _, name := range t.rowKeys(recordTable, limit) {
		t.removeRecord(t.record(parseRecordName(name)))
	}
	for _, id := range t.rowKeys(rememberedTable, limit) {
		t.forget(id)
	}
	if !t.hasRows(deliveryTable) {
		for _, q := range t.queues(limit) {
			t.removeQueue(q)
		}
	}
	if len(t.keys(under(t.prefix), 1)) > 0 {
		return true
	}
	t.delete(partitionKey(t.name))
	t.bytesAdded = 0 // or update would save the partition's row again
	return false
}
