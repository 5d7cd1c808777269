package database

import (
	"cmp"
	"context"
	"slices"

	"github.com/restante-mq/restante/database/internal/span"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// claim is a [driver.Claim] on its way through a transaction.
type claim struct {
	driver.Claim
	queue queueRef
	// spans has the places to look at, and survey is read to check them.
	spans  span.Set
	survey mappings.ReadSpans
	// before is when a strict queue's look began.
	before mappings.ReadClock

	// These are the commands that read the queue, with their rows. Only a strict queue needs inFlight.
	inFlight mappings.ListInFlight
	ready    mappings.LockReady
	state    mappings.ReadQueue
	dueKeys  mappings.FindDue
	peeked   mappings.PeekDeliveries
	due      mappings.TryLockDeliveries
	// keys is nil unless it has met an order key.
	keys *claimKeys
	// pass is nil unless it is to pass expired deliveries.
	pass *pass
	// owesMore is true if it has left some of the hand-overs that were owed.
	owesMore bool

	plan driver.Plan
	// rows has the ready and due deliveries by key.
	rows     map[int64]*mappings.Delivery
	messages mappings.ReadMessages
}

// claim locks the heads of the queues, lets [driver.Claim.Plan] decide who gets what, and
// queues the leases. Each result is complete once the transaction has committed.
func (tx *transaction) claim(ctx context.Context, requests []driver.Claim) ([]*claim, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	if err := tx.findQueues(ctx, each(requests, func(c driver.Claim) string { return c.Queue })...); err != nil {
		return nil, err
	}
	claims := each(requests, func(c driver.Claim) *claim { return &claim{Claim: c} })
	var existing []*claim
	for _, c := range claims {
		if ref, exists := tx.queue(c.Queue); exists {
			c.queue = ref
			existing = append(existing, c)
		}
	}
	// Every transaction locks queues in the same order, so that none deadlocks.
	slices.SortFunc(existing, func(a, b *claim) int { return int(a.queue.key - b.queue.key) })
	if err := tx.handOverKeys(ctx); err != nil {
		return nil, err
	}
	if err := tx.readHeads(ctx, existing); err != nil {
		return nil, err
	}
	if err := tx.finishOwed(ctx, existing); err != nil {
		return nil, err
	}
	if err := tx.passExpired(ctx, existing); err != nil {
		return nil, err
	}
	if err := runSteps(ctx, tx, existing, (*claim).findDue, (*claim).peekDue, (*claim).lockDue,
		(*claim).readKeys, (*claim).readSkippedLate); err != nil {
		return nil, err
	}
	for _, c := range existing {
		c.decide(tx)
	}
	return claims, nil
}

func (tx *transaction) readHeads(ctx context.Context, claims []*claim) error {
	if err := tx.lookInSpans(ctx, claims, (*claim).readHead); err != nil {
		return err
	}
	if slices.ContainsFunc(claims, func(c *claim) bool { return len(c.state.Rows) == 0 }) {
		return errStaleKey()
	}
	return nil
}

func (c *claim) readHead(tx *transaction) {
	partition, queue := tx.partition, c.queue.key
	if c.queue.claimsLock() || c.PassExpired {
		tx.lockQueues(queue)
	}
	if c.queue.strict {
		c.inFlight = mappings.ListInFlight{Partition: partition, Queue: queue, Spans: c.spans.In(driver.Ready, driver.InFlight), Limit: driver.DueLimit}
		tx.addLook(c.queue, inFlightStops(c.spans), &c.inFlight)
	}
	var looks []mappings.Command
	if c.Scan > 0 {
		c.ready = mappings.LockReady{Partition: partition, Queue: queue, Spans: c.spans.In(driver.Ready), Limit: c.Scan}
		c.ready.Rows = make([]mappings.Delivery, 0, c.Scan)
		looks = append(looks, &c.ready)
	}
	c.state = readQueue(partition, queue, c.spans)
	tx.addLook(c.queue, headStops(c.spans), append(looks, &c.state)...)
}

// findDue looks for delays, back-offs and leases that have ended, if readHead saw that there are any.
func (c *claim) findDue(tx *transaction) {
	if state := c.state.Rows[0]; state.Due != 0 && !c.passed() {
		spans := c.spans.In(driver.Delayed, driver.InFlight).Between(span.Start, state.Now)
		c.dueKeys = mappings.FindDue{Partition: tx.partition, Queue: c.queue.key, Spans: spans, Now: state.Now, Limit: driver.DueLimit}
		tx.addLook(c.queue, stopsAfter(spans), &c.dueKeys)
	}
}

// peekDue is for a sweep's claim on a server. It leases nothing, so whatever it locked a receiver would pass over.
func (c *claim) peekDue(tx *transaction) {
	if c.Scan == 0 && len(c.Receivers) == 0 && !tx.spec.Embedded && len(c.dueKeys.Rows) > 0 {
		c.peeked.Keys = each(c.dueKeys.Rows, idOf)
		tx.add(&c.peeked)
	}
}

func (c *claim) lockDue(tx *transaction) {
	if len(c.peeked.Keys) > 0 {
		c.due.Keys = c.dueForSweep()
	} else {
		c.due.Keys = each(c.dueKeys.Rows, idOf)
	}
	if c.pass != nil {
		c.due.Keys = c.pass.withDue(c.due.Keys)
	}
	if len(c.due.Keys) > 0 {
		tx.add(&c.due)
	}
}

// dueForSweep returns the keys of the peeked deliveries that no receiver may have. If the
// in-flight lane has more that are due than a claim reads, those must make way as well.
func (c *claim) dueForSweep() []int64 {
	var spent, inFlight []int64
	now, policy := timeOf(c.state.Rows[0].Now), policyOf(c.state.Rows[0].Policy)
	for _, row := range c.peeked.Rows {
		if !c.isDue(row) {
			continue
		}
		delivery := deliveryOf(row)
		if delivery.Expired(now) || policy.Exhausted(delivery.CountedAttempts()) {
			spent = append(spent, row.ID)
		}
		if delivery.Lane == driver.InFlight {
			inFlight = append(inFlight, row.ID)
		}
	}
	if len(inFlight) >= driver.DueLimit {
		return distinct(append(spent, inFlight...))
	}
	return spent
}

// isDue is for a delivery that was found without a lock, and may have been renewed, settled or adopted since.
func (c *claim) isDue(row mappings.Delivery) bool {
	return row.Queue == c.queue.key && !deliveryOf(row).Due.IsZero() && row.Place <= c.state.Rows[0].Now
}

// isUp is isDue that also takes a delivery which another claim has promoted since. This one's
// reading of the ready lane was too early to show it, and a later one of its key must not overtake it.
func (c *claim) isUp(row mappings.Delivery) bool {
	return c.isDue(row) || row.Queue == c.queue.key && driver.Lane(row.Lane) == driver.Ready
}

func (c *claim) view() driver.View {
	state := c.state.Rows[0]
	view := driver.View{
		Now: timeOf(state.Now), Policy: policyOf(state.Policy), Paused: state.Paused != 0, HasDead: state.HasDead != 0,
		Ready: each(c.ready.Rows, deliveryOf),
	}
	for _, row := range c.due.Rows {
		if c.isUp(row) {
			view.Due = append(view.Due, deliveryOf(row))
		}
	}
	if c.keys != nil {
		c.viewKeys(&view)
	}
	for _, row := range c.inFlight.Rows {
		// A ready head that another transaction has locked counts as in flight.
		if !slices.ContainsFunc(view.Ready, func(d driver.Delivery) bool { return d.Key == row.ID }) {
			view.InFlight = append(view.InFlight, deliveryOf(row))
		}
	}
	return view
}

// decide makes the plan, and queues its writes.
func (c *claim) decide(tx *transaction) {
	c.rows = index(slices.Concat(c.ready.Rows, c.due.Rows), func(row *mappings.Delivery) int64 { return row.ID })
	view := c.view()
	seen := queueRef{key: c.queue.key, strict: view.Policy.Strict, keyed: c.keys != nil || c.queue.keyed && len(c.rows) == 0}
	seen.surveyed = c.queue.surveyed
	if seen != c.queue {
		tx.noteQueue(c.Queue, seen)
	}
	if seen.strict && !c.queue.strict {
		c.plan.More = true // it has become strict, so the claim must begin with the queue's lock
		return
	}
	c.plan = c.Plan(view)
	c.plan.More = c.plan.More || c.owesMore
	c.writeKeys(tx)
	if len(c.plan.Promote) > 0 {
		tx.add(&mappings.PromoteDeliveries{Keys: keysOf(c.plan.Promote)})
		tx.arrive(c.queue.key, keysOf(c.plan.Promote)...)
	}
	if len(c.plan.Expire) > 0 {
		c.setAside(tx, driver.Expired, c.plan.Expire)
		tx.add(&mappings.ExpireDeliveries{Keys: keysOf(c.plan.Expire)})
	}
	for reason, deliveries := range c.plan.DeadLetter {
		c.setAside(tx, driver.Dead, deliveries)
		tx.add(&mappings.DeadLetterDeliveries{Keys: keysOf(deliveries), Reason: []byte(reason)})
	}
	c.lease(tx)
}

// setAside comes before the write that moves deliveries to the expired or the dead lane.
func (c *claim) setAside(tx *transaction, to driver.Lane, deliveries []driver.Delivery) {
	tx.deadRows += len(deliveries)
	for _, delivery := range deliveries {
		tx.leave(to, leaseOf(*c.rows[delivery.Key]))
	}
}

// lease queues one statement for all the leases that are alike, and the reading of their messages.
func (c *claim) lease(tx *transaction) {
	type kind struct {
		token, until int64
		counted      int
	}
	leases := map[kind]*mappings.LeaseDeliveries{}
	for _, deliveries := range c.plan.Lease {
		for _, delivery := range deliveries {
			k := kind{token: delivery.Token, until: delivery.Due.UnixMicro(), counted: delivery.Attempts - c.rows[delivery.Key].Attempts}
			if leases[k] == nil {
				leases[k] = &mappings.LeaseDeliveries{Token: k.token, Until: k.until, Counted: k.counted}
				tx.add(leases[k])
			}
			leases[k].Keys = append(leases[k].Keys, delivery.Key)
			c.messages.Seqs = append(c.messages.Seqs, delivery.Seq)
		}
	}
	if tx.isSurveyed(c.queue) {
		for k, lease := range leases {
			tx.arriveIn(c.queue.key, len(lease.Keys), mappings.Span{Lane: int(driver.InFlight), First: k.until, Last: k.until})
		}
	}
	if len(c.messages.Seqs) > 0 {
		if c.queue.strict {
			tx.touchQueue(c.queue.key)
		}
		c.messages.Rows = make([]mappings.Message, 0, len(c.messages.Seqs))
		tx.add(&c.messages)
	}
}

func (c *claim) result() driver.ClaimResult {
	result := driver.ClaimResult{Deliveries: make([][]driver.LoadedDelivery, len(c.Receivers)), More: c.plan.More}
	if len(c.state.Rows) > 0 {
		result.Now, result.Policy = timeOf(c.state.Rows[0].Now), policyOf(c.state.Rows[0].Policy)
	}
	var none mappings.Message
	messages := index(c.messages.Rows, func(row *mappings.Message) int64 { return row.Seq })
	for i, deliveries := range c.plan.Lease {
		result.Deliveries[i] = each(deliveries, func(delivery driver.Delivery) driver.LoadedDelivery {
			// A delivery whose message was deleted by hand comes without content, and the store dead-letters it.
			return loadedOf(delivery, c.rows[delivery.Key], cmp.Or(messages[delivery.Seq], &none))
		})
	}
	return result
}
