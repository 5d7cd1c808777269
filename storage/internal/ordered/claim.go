package ordered

import (
	"slices"

	"github.com/restante-mq/restante/storage/driver"
)

func (t *tx) claim(claim driver.Claim) driver.ClaimResult {
	result := driver.ClaimResult{Now: t.now, Deliveries: make([][]driver.LoadedDelivery, len(claim.Receivers))}
	q, found := t.queue(claim.Queue)
	if !found {
		return result
	}
	view, rows := t.claimView(q, claim.Scan, claim.PassExpired)
	plan := claim.Plan(view)
	// Blocking a long backlog could fill the disk, so a claim then looks past what must wait.
	if len(plan.Block) > 0 && t.writer.Cramped() {
		view, rows = t.claimView(q, max(claim.Scan, driver.DueLimit), claim.PassExpired)
		plan = withoutBlocks(claim.Plan(view))
	}
	result.Policy, result.More = q.policy, plan.More
	row := func(delivery driver.Delivery) deliveryRow {
		if known, seen := rows[delivery.Key]; seen {
			return *known
		}
		return t.delivery(delivery.Key) // a Planner may have planned on an earlier view
	}

	for i, deliveries := range plan.Lease {
		result.Deliveries[i] = slices.Grow(result.Deliveries[i], len(deliveries))
		for _, delivery := range deliveries {
			old := row(delivery)
			leased := old
			leased.Delivery = delivery
			t.replaceDelivery(old, leased)
			result.Deliveries[i] = append(result.Deliveries[i], t.load(leased))
		}
	}
	for _, delivery := range plan.Hold {
		t.hold(row(delivery))
	}
	for _, delivery := range plan.Block {
		t.block(row(delivery))
	}
	for _, delivery := range plan.Promote {
		t.replaceDelivery(row(delivery), row(delivery).waitingIn(driver.Ready))
	}
	for _, delivery := range plan.Expire {
		t.replaceDelivery(row(delivery), row(delivery).movedTo(driver.Expired))
	}
	for reason, deliveries := range plan.DeadLetter {
		for _, delivery := range deliveries {
			t.replaceDelivery(row(delivery), row(delivery).deadLettered(reason, t.now))
		}
	}
	return result
}

// withoutBlocks leaves those deliveries where they are. They still wait for their holders.
func withoutBlocks(plan driver.Plan) driver.Plan {
	changes := len(slices.Concat(plan.Lease...)) + len(plan.Promote) + len(plan.Expire) + len(plan.DeadLetter)
	plan.Block, plan.More = nil, plan.More && changes > 0
	return plan
}

// claimView also returns the rows behind the view, by key.
func (t *tx) claimView(q queueRow, scan int, pass bool) (driver.View, map[int64]*deliveryRow) {
	var rows map[int64]*deliveryRow
	add := func(deliveries []driver.Delivery, found []deliveryRow) []driver.Delivery {
		if rows == nil {
			rows = make(map[int64]*deliveryRow, len(found))
		}
		deliveries = slices.Grow(deliveries, len(found))
		for i := range found {
			rows[found[i].Key] = &found[i]
			deliveries = append(deliveries, found[i].Delivery)
		}
		return deliveries
	}
	view := driver.View{Now: t.now, Policy: q.policy, Paused: q.paused}
	var holders []deliveryRow
	read, readInFlight := t.deliveries, t.deliveries
	if pass {
		holders = t.expiredHolders(q)
	}
	if pass && len(holders) == 0 {
		read = t.unexpired
	}
	if !q.policy.Strict {
		readInFlight = read
	}
	view.Ready = add(nil, read(under(t.lanePrefix(driver.Ready, q.number)), scan))
	view.Due = add(nil, read(upTo(t.lanePrefix(driver.Delayed, q.number), t.now), driver.DueLimit))
	view.Due = add(view.Due, readInFlight(upTo(t.lanePrefix(driver.InFlight, q.number), t.now), driver.DueLimit))
	view.Due = add(view.Due, slices.DeleteFunc(holders, func(row deliveryRow) bool { return rows[row.Key] != nil }))
	view.Holders = t.holdersOf(q, view.Ready, view.Due)
	if q.policy.Strict {
		inFlight := under(t.lanePrefix(driver.InFlight, q.number))
		inFlight.Reverse = true
		view.InFlight = add(nil, t.deliveries(inFlight, driver.DueLimit))
		view.HasDead = q.policy.HoldOnDead && t.hasDeliveries(q, driver.Dead)
	}
	return view, rows
}

// holdersOf returns the holders of some deliveries' order keys, or nil if there are none.
func (t *tx) holdersOf(q queueRow, lanes ...[]driver.Delivery) (holders map[driver.OrderKey]driver.Holder) {
	for _, deliveries := range lanes {
		for _, delivery := range deliveries {
			if delivery.OrderKey == 0 {
				continue
			}
			if h := t.holder(queueKey{q.number, delivery.OrderKey}); h.Delivery != 0 {
				if holders == nil {
					holders = map[driver.OrderKey]driver.Holder{}
				}
				holders[h.key] = h.Holder
			}
		}
	}
	return holders
}
