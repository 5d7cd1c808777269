package redis

import (
	"context"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// pendingClaim is a claim between the script that read its view and the one that writes its plan.
type pendingClaim struct {
	result *driver.ClaimResult
	// queue is the queue's row. It, hasDead, and what the plan uses of seen and holders must be unchanged when that is written.
	queue   string
	hasDead bool
	seen    map[int64]seenDelivery
	holders map[driver.OrderKey]driver.Holder
	plan    driver.Plan
	// damaged has the members of the lane index whose rows are missing, unreadable or disagree with them.
	damaged []any
}

type seenDelivery struct {
	row      string
	delivery driver.LoadedDelivery
}

// addClaims adds the arguments of view.lua.
func (a *arguments) addClaims(claims []driver.Claim) {
	a.add(driver.DueLimit, partCount, len(claims))
	for _, claim := range claims {
		a.add(claim.Queue, claim.Scan)
	}
}

func (d *redisDriver) view(ctx context.Context, fence driver.Fence, claims []driver.Claim) *reply {
	var args arguments
	args.addClaims(claims)
	views := d.run(ctx, d.scripts.view, fence, args...)
	views.flag()
	return views
}

// claim serves the claims whose views came with the commit, and then the others, some at a time.
func (d *redisDriver) claim(ctx context.Context, commit driver.Commit, views *reply) []driver.ClaimResult {
	var results []driver.ClaimResult
	for rest := commit.Claims; len(rest) > 0; rest = commit.Claims[len(results):] {
		if len(results) > 0 {
			views = d.view(ctx, commit.Fence, rest)
		}
		now := views.time()
		if views.more() { // otherwise the script has failed, and so do all the rest
			rest = rest[:min(len(rest), len(views.rest))]
		}
		results = append(results, d.claimViewed(ctx, commit.Fence, rest, now, views)...)
	}
	return results
}

// claimViewed plans on the views, and has a second script write the plans. A claim that another
// process has overtaken gets nothing, and says that there is more. So does one that finds
// damaged deliveries, which it repairs. Go parses each row anyway, so noticing them is free.
func (d *redisDriver) claimViewed(ctx context.Context, fence driver.Fence, claims []driver.Claim, now time.Time, views *reply) []driver.ClaimResult {
	results := make([]driver.ClaimResult, len(claims))
	var plans section
	var pending []*pendingClaim
	var damaged []any
	for i, claim := range claims {
		c := &pendingClaim{result: &results[i]}
		if steps := c.decide(claim, now, views.list()); steps.count > 0 {
			plans.add(claim.Queue, c.queue, c.hasDead)
			plans.args.addSection(steps)
			plans.args.addSection(plannedHolders(c.plan, c.holders))
			pending = append(pending, c)
		}
		damaged = append(damaged, c.damaged...)
	}
	err := views.err()
	if err == nil && len(damaged) > 0 {
		err = d.run(ctx, d.scripts.repair, fence, append(arguments{len(damaged)}, damaged...)...).err()
	}
	if err == nil && len(pending) > 0 {
		err = d.writePlans(ctx, fence, plans, pending)
	}
	if err != nil {
		for i := range results {
			results[i] = driver.ClaimResult{Err: err}
		}
	}
	return results
}

func (d *redisDriver) writePlans(ctx context.Context, fence driver.Fence, plans section, pending []*pendingClaim) error {
	var args arguments
	args.addSection(plans)
	answer := d.run(ctx, d.scripts.claim, fence, args...)
	for _, c := range pending {
		if outcome := answer.list(); outcome.flag() {
			c.fill(outcome.list())
		} else {
			c.result.More = true
		}
	}
	return answer.err()
}

// decide plans the claim on its view, and returns what the script must do to each delivery.
func (c *pendingClaim) decide(claim driver.Claim, now time.Time, stored *reply) (steps section) {
	*c.result = driver.ClaimResult{Now: now, Deliveries: make([][]driver.LoadedDelivery, len(claim.Receivers))}
	queue := stored.row()
	c.queue = queue.rest
	if c.queue == "" {
		return steps
	}
	c.seen = make(map[int64]seenDelivery, claim.Scan)
	settings := queue.queue()
	view := driver.View{
		Now: now, Policy: settings.Policy, Paused: settings.Paused,
		Ready: c.readLane(stored.list()), Due: c.readLane(stored.list()), InFlight: c.readLane(stored.list()),
		HasDead: stored.flag(), Holders: readHolders(stored.list()),
	}
	c.hasDead, c.holders = view.HasDead, view.Holders
	if len(c.damaged) > 0 {
		c.result.Policy, c.result.More = view.Policy, true
		return steps
	}
	c.plan = claim.Plan(view)
	c.result.Policy, c.result.More = view.Policy, c.plan.More

	for _, deliveries := range c.plan.Lease {
		for _, delivery := range deliveries {
			steps.add(c.seen[delivery.Key].row, "lease", packNumbers(delivery.Due.UnixMicro(), int64(delivery.Attempts), delivery.Token))
		}
	}
	for _, delivery := range c.plan.Promote {
		steps.add(c.seen[delivery.Key].row, "promote", "")
	}
	for _, delivery := range c.plan.Block {
		steps.add(c.seen[delivery.Key].row, "block", "")
	}
	for _, delivery := range c.plan.Expire {
		steps.add(c.seen[delivery.Key].row, "expire", "")
	}
	for reason, deliveries := range c.plan.DeadLetter {
		for _, delivery := range deliveries {
			steps.add(c.seen[delivery.Key].row, "deadLetter", reason)
		}
	}
	return steps
}

// readLane parses a part of the view, and sets aside what is damaged.
func (c *pendingClaim) readLane(rows *reply) []driver.Delivery {
	deliveries := make([]driver.Delivery, 0, len(rows.rest)/2)
	// A damaged row must not fail the whole reply, so it is read with an error of its own.
	var damage error
	stored := row{reply: &reply{failure: &damage}}
	var expected []byte
	for rows.more() {
		place := rows.text()
		seen := seenDelivery{row: place[max(0, len(place)-keySize):] + rows.text()}
		stored.rest, damage = seen.row, nil
		var queue string
		seen.delivery, queue = stored.delivery()
		expected = appendPlace(expected[:0], queue, seen.delivery.Delivery)
		if damage != nil || stored.rest != "" || string(expected) != place {
			c.damaged = append(c.damaged, place)
			continue
		}
		c.seen[seen.delivery.Key], deliveries = seen, append(deliveries, seen.delivery.Delivery)
	}
	return deliveries
}

// fill gives the leased deliveries their contents.
func (c *pendingClaim) fill(contents *reply) {
	for i, deliveries := range c.plan.Lease {
		for _, delivery := range deliveries {
			loaded := c.seen[delivery.Key].delivery
			loaded.Delivery, loaded.Content = delivery, contents.row().message(loaded.ID)
			c.result.Deliveries[i] = append(c.result.Deliveries[i], loaded)
		}
	}
}
