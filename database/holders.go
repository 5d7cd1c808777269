package database

import (
	"context"
	"slices"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

const (
	// vacant stands for the holder of a key whose hand-over has been put off. See handOver.
	vacant = 0
	// free stands for no holder. Under an old snapshot, PostgreSQL steps over all of a key's former holders
	// before it finds that there is none. So a surveyed queue leaves such a row in place of the last.
	free = -1
	// blockedStep is the distance between order keys in the blocked lane.
	blockedStep = 16
)

// holders is some of a queue's holders, by order key.
type holders map[int64]mappings.Holder

func holdersOf(rows []mappings.Holder) holders {
	byKey := make(holders, len(rows))
	for _, row := range rows {
		byKey[row.OrderKey] = row
	}
	return byKey
}

// writeHolders queues the replacement of a locked queue's stored holders by changed ones, which need not all differ.
func (tx *transaction) writeHolders(queue int64, stored, changed holders) {
	remove, insert := &mappings.DeleteHolders{Queue: queue}, &mappings.InsertHolders{Queue: queue}
	for key, holder := range changed {
		old, exists := stored[key]
		if old == holder {
			continue
		}
		if exists {
			remove.OrderKeys = append(remove.OrderKeys, key)
		}
		insert.Holders = append(insert.Holders, holder)
	}
	if len(remove.OrderKeys) > 0 {
		tx.add(remove)
	}
	if len(insert.Holders) > 0 {
		tx.add(insert)
	}
}

// mergeHolders gives a queue the holders that come with adopted or imported deliveries, unless its own have as good a right.
func (tx *transaction) mergeHolders(ctx context.Context, queue int64, arrivals []mappings.Holder) error {
	tx.lockQueues(queue)
	read := mappings.ReadHolders{Queue: queue, OrderKeys: each(arrivals, orderKeyOf)}
	if err := tx.run(ctx, &read); err != nil {
		return err
	}
	// A vacant key has blocked deliveries that nothing may overtake.
	right := func(h mappings.Holder) int { return 2*h.Started + flag(h.Delivery == vacant) }
	merged := holdersOf(read.Rows)
	for _, arrival := range arrivals {
		own, exists := merged[arrival.OrderKey]
		winner := arrival
		if exists && own.Delivery != free && right(own) >= right(arrival) {
			winner = own
		}
		winner.HasBlocked, winner.BlockedFrom = max(own.HasBlocked, arrival.HasBlocked), 0
		merged[arrival.OrderKey] = winner
	}
	tx.writeHolders(queue, holdersOf(read.Rows), merged)
	tx.touchQueue(queue)
	return nil
}

// blockedAt returns the [mappings.Holder.BlockedFrom] of a delivery.
func blockedAt(priority int, key int64) int64 { return readyOffset(priority) + key }

func blockedFrom(holder mappings.Holder) mappings.BlockedFrom {
	return mappings.BlockedFrom{
		OrderKey: holder.OrderKey, Place: holder.OrderKey*blockedStep + holder.BlockedFrom/priorityStep, Key: holder.BlockedFrom % priorityStep,
	}
}

func orderKeyOf(holder mappings.Holder) int64 { return holder.OrderKey }

// holderPage is some of a queue's holders in order, with those of their deliveries that exist.
type holderPage struct {
	holders    []mappings.Holder
	deliveries map[int64]*mappings.Delivery
}

func readHolderPage(ctx context.Context, run runner, queue, after int64, limit int) (holderPage, error) {
	list := mappings.ListHolders{Queue: queue, After: after, Limit: limit}
	if err := run(ctx, &list); err != nil || len(list.Rows) == 0 {
		return holderPage{}, err
	}
	peek := mappings.PeekDeliveries{Keys: each(list.Rows, func(h mappings.Holder) int64 { return h.Delivery })}
	err := run(ctx, &peek)
	rows := slices.DeleteFunc(peek.Rows, func(row mappings.Delivery) bool { return row.Queue != queue })
	return holderPage{holders: list.Rows, deliveries: index(rows, func(row *mappings.Delivery) int64 { return row.ID })}, err
}

// deliveryOf returns nil if the holder's delivery is gone, though another may have got its key.
func (p holderPage) deliveryOf(holder mappings.Holder) *mappings.Delivery {
	if row := p.deliveries[holder.Delivery]; row != nil && row.OrderKey == holder.OrderKey {
		return row
	}
	return nil
}

func (p holderPage) next() driver.Cursor {
	if len(p.holders) == 0 {
		return driver.Cursor{}
	}
	return driver.Cursor{Place: p.holders[len(p.holders)-1].OrderKey}
}

func (d *sqlDriver) FreeKeys(ctx context.Context, name string, step driver.Step) (result driver.StepResult, err error) {
	err = d.write(ctx, step.Fence, func(tx *transaction) error {
		result = driver.StepResult{}
		if err := tx.findQueues(ctx, name); err != nil {
			return err
		}
		queue, exists := tx.queue(name)
		if !exists {
			return nil
		}
		tx.lockQueues(queue.key)
		state := readQueue(tx.partition, queue.key, nil)
		tx.add(&state)
		page, err := readHolderPage(ctx, tx.run, queue.key, step.After.Place, step.Limit)
		if err != nil || len(state.Rows) == 0 {
			return err
		}
		result.Next, result.More = page.next(), len(page.holders) == step.Limit
		for _, holder := range page.holders {
			row := page.deliveryOf(holder)
			if row == nil || driver.Lane(row.Lane) == driver.Dead && state.Rows[0].HoldOnDead == 0 {
				tx.leave(gone, mappings.Lease{ID: holder.Delivery, Queue: queue.key, OrderKey: holder.OrderKey})
				result.Count++
			}
		}
		return nil
	})
	return result, err
}

func (d *sqlDriver) HeldKeys(ctx context.Context, name string, bounds driver.Bounds) (driver.HeldKeyPage, error) {
	return resultWithKeys(ctx, d, func(s scope) (driver.HeldKeyPage, error) { return s.heldKeys(ctx, name, bounds) })
}

func (s scope) heldKeys(ctx context.Context, name string, bounds driver.Bounds) (driver.HeldKeyPage, error) {
	find, clock := mappings.FindQueues{Partition: s.partition, Names: [][]byte{[]byte(name)}}, mappings.ReadClock{}
	if err := s.read(ctx, &find, &clock); err != nil || len(find.Rows) == 0 {
		return driver.HeldKeyPage{}, err
	}
	listed, err := readHolderPage(ctx, s.read, find.Rows[0].ID, bounds.After.Place, bounds.Count)
	if err != nil {
		return driver.HeldKeyPage{}, err
	}
	held, blocked, err := s.countBlocked(ctx, listed)
	if err != nil {
		return driver.HeldKeyPage{}, err
	}
	page := driver.HeldKeyPage{Page: driver.Page{Now: timeOf(clock.Rows[0].Now), Next: listed.next(), More: len(listed.holders) == bounds.Count}}
	rows := upToTotal(held, bounds.Bytes, func(row mappings.Delivery) int { return row.Size })
	if len(rows) < len(held) {
		page.Next, page.More = driver.Cursor{Place: rows[len(rows)-1].OrderKey}, true
	}
	page.Deliveries, err = s.load(ctx, rows)
	page.Blocked = each(page.Deliveries, func(d driver.LoadedDelivery) int { return blocked[d.Key] })
	return page, err
}

// countBlocked returns the started holders that are dead or have blocked deliveries, and the number of those by each holder's key.
func (s scope) countBlocked(ctx context.Context, page holderPage) (held []mappings.Delivery, blocked map[int64]int, _ error) {
	var commands []mappings.Command
	counts := map[int64]*mappings.CountBlocked{}
	for _, holder := range page.holders {
		row := page.deliveryOf(holder)
		if row == nil || holder.Started == 0 || driver.Lane(row.Lane) >= laneAcked {
			continue
		}
		held = append(held, *row)
		if holder.HasBlocked != 0 {
			first := holder.OrderKey * blockedStep
			counts[row.ID] = &mappings.CountBlocked{
				Partition: s.partition, Queue: row.Queue, First: first, Last: first + (blockedStep - 1), Limit: driver.DueLimit,
			}
			commands = append(commands, counts[row.ID])
		}
	}
	if err := s.read(ctx, commands...); err != nil {
		return nil, nil, err
	}
	blocked = make(map[int64]int, len(counts))
	for key, count := range counts {
		blocked[key] = count.Rows[0].Total
	}
	return slices.DeleteFunc(held, func(row mappings.Delivery) bool { return blocked[row.ID] == 0 && driver.Lane(row.Lane) != driver.Dead }), blocked, nil
}
