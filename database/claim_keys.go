package database

import (
	"maps"
	"slices"

	"github.com/restante-mq/restante/database/internal/span"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// claimKeys is what a claim reads once it has met an order key.
type claimKeys struct {
	holders mappings.ReadHolders
	// first has, for each order key, the place in the ready lane of the first delivery that the claim might lease.
	first map[int64]int64
	// turns and skipped have the ready and the due deliveries that it may have passed over, since they were locked.
	turns   mappings.ListTurns
	skipped mappings.PeekDeliveries
	// ahead has, for an order key, the first of those if it comes before all that the claim has.
	ahead map[int64]int64
	// awaitsSpans is true if they must be read again before turns.
	awaitsSpans bool
}

// readKeys queues nothing unless the claim has met an order key.
func (c *claim) readKeys(tx *transaction) {
	hasKey := func(row mappings.Delivery) bool { return row.OrderKey != 0 }
	if !slices.ContainsFunc(c.ready.Rows, hasKey) && !slices.ContainsFunc(c.due.Rows, hasKey) {
		return
	}
	state := c.state.Rows[0]
	now, policy := timeOf(state.Now), policyOf(state.Policy)
	k := &claimKeys{holders: mappings.ReadHolders{Queue: c.queue.key}, first: map[int64]int64{}}
	for _, row := range slices.Concat(c.ready.Rows, c.due.Rows) {
		if !hasKey(row) {
			continue
		}
		k.holders.OrderKeys = append(k.holders.OrderKeys, row.OrderKey)
		delivery := deliveryOf(row)
		first, met := k.first[row.OrderKey]
		live := c.isUp(row) && !delivery.Expired(now) && !policy.Exhausted(delivery.CountedAttempts())
		if live && (!met || readyPlace(row) < first) {
			k.first[row.OrderKey] = readyPlace(row)
		}
	}
	k.holders.OrderKeys = distinct(k.holders.OrderKeys)
	c.keys = k
	tx.lockQueues(c.queue.key)
	tx.add(&k.holders)
	switch {
	case tx.spec.Embedded || c.Scan == 0 || len(k.first) == 0:
	case tx.isSurveyed(c.queue) && !c.queue.claimsLock(): // until now another claim could make a delivery ready
		k.awaitsSpans = true
		c.readSpans(tx)
	default:
		c.readSkipped(tx)
	}
}

func (c *claim) readSkippedLate(tx *transaction) {
	if c.keys != nil && c.keys.awaitsSpans {
		c.spans = spansOf(c.survey.Rows)
		c.readSkipped(tx)
	}
}

func (c *claim) readSkipped(tx *transaction) {
	k := c.keys
	k.turns = mappings.ListTurns{Partition: tx.partition, Queue: c.queue.key, Before: slices.Max(slices.Collect(maps.Values(k.first)))}
	if len(c.ready.Rows) >= c.Scan { // nothing beyond these is leased
		k.turns.Before = min(k.turns.Before, c.ready.Rows[len(c.ready.Rows)-1].Place)
	}
	if c.passed() {
		k.turns.Rows = c.pass.unexpired.Rows
	} else {
		k.turns.Spans = c.spans.In(driver.Ready).Between(span.Start, k.turns.Before-1)
		tx.addLook(c.queue, stopsAfter(k.turns.Spans), &k.turns)
	}
	locked := index(c.due.Rows, func(row *mappings.Delivery) int64 { return row.ID })
	k.skipped.Keys = slices.DeleteFunc(slices.Clone(c.due.Keys), func(key int64) bool { return locked[key] != nil })
	if len(k.skipped.Keys) > 0 {
		tx.add(&k.skipped)
	}
}

// findAhead fills in ahead.
func (c *claim) findAhead() {
	k := c.keys
	turns := k.turns.Rows
	for _, row := range k.skipped.Rows {
		if row.Queue == c.queue.key && (c.isDue(row) || driver.Lane(row.Lane) == laneOwed) {
			turns = append(turns, mappings.Turn{ID: row.ID, OrderKey: row.OrderKey, Place: readyPlace(row)})
		}
	}
	k.ahead = map[int64]int64{}
	for _, turn := range turns {
		if c.rows[turn.ID] == nil && turn.Place < k.first[turn.OrderKey] {
			k.ahead[turn.OrderKey], k.first[turn.OrderKey] = turn.ID, turn.Place
		}
	}
}

// viewKeys fills in the view's order keys.
func (c *claim) viewKeys(view *driver.View) {
	c.findAhead()
	view.Holders, view.Locked = make(map[driver.OrderKey]driver.Holder, len(c.keys.holders.Rows)), map[driver.OrderKey]bool{}
	for _, row := range c.keys.holders.Rows {
		key := driver.OrderKey(row.OrderKey)
		if row.Delivery == free {
			continue
		}
		if row.Delivery == vacant {
			view.Locked[key] = true
		} else {
			view.Holders[key] = driver.Holder{Delivery: row.Delivery, Started: row.Started != 0}
		}
		if row.Delivery == vacant || row.Started != 0 {
			delete(c.keys.ahead, row.OrderKey) // it cannot take such a holder's place
		}
	}
	for key := range c.keys.ahead {
		view.Locked[driver.OrderKey(key)] = true
	}
}

// writeKeys queues the plan's blocks and holders.
func (c *claim) writeKeys(tx *transaction) {
	if len(c.plan.Hold)+len(c.plan.Block) == 0 {
		return
	}
	stored, changed := holdersOf(c.keys.holders.Rows), holdersOf(c.keys.holders.Rows)
	for _, d := range c.plan.Hold {
		key := int64(d.OrderKey)
		holder := stored[key]
		holder.OrderKey, holder.Delivery, holder.Started = key, d.Key, 1
		changed[key] = holder
	}
	for _, d := range c.plan.Block {
		key := int64(d.OrderKey)
		holder := changed[key]
		if at := blockedAt(d.Priority, d.Key); at < holder.BlockedFrom || holder.HasBlocked == 0 && tx.isSurveyed(c.queue) {
			holder.BlockedFrom = at
		}
		holder.OrderKey, holder.Delivery, holder.HasBlocked = key, max(holder.Delivery, vacant), 1
		// Whoever has locked it must hand the key over if it leaves, and can do so only after this claim.
		// One that a rollback may take away has no key here, so the next claim must try again.
		if ahead, locked := c.keys.ahead[key]; locked {
			delete(c.keys.ahead, key)
			holder.Delivery = ahead
			if ahead == vacant {
				tx.putOff(tx.partition, c.queue.key, key)
			}
		}
		changed[key] = holder
	}
	if len(c.plan.Block) > 0 {
		tx.deadRows += len(c.plan.Block)
		tx.add(&mappings.BlockDeliveries{Keys: keysOf(c.plan.Block)})
	}
	tx.writeHolders(c.queue.key, stored, changed)
	tx.touchQueue(c.queue.key)
}
