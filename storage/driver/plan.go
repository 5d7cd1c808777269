package driver

import (
	"cmp"
	"slices"
	"time"
)

// Plan decides what a claim does. It sets aside what has expired or has no attempt
// left, leases the first of the others, and promotes the rest of those that are due.
func (c Claim) Plan(view View) Plan {
	if c.Planner != nil {
		return c.Planner(view)
	}
	policy := view.Policy.WithDefaults()
	plan := Plan{Lease: make([][]Delivery, len(c.Receivers)), DeadLetter: map[string][]Delivery{}}
	live := plan.setAside(slices.Concat(view.Due, view.Ready), policy, view.Now)
	view.HasDead = view.HasDead || len(plan.DeadLetter) > 0
	slices.SortFunc(live, func(a, b Delivery) int {
		// A strict queue's first delivery stays first through its retries.
		if policy.Strict && (a.Lane == InFlight) != (b.Lane == InFlight) {
			return cmp.Compare(b.Lane, a.Lane)
		}
		return compareReady(a, b)
	})

	leased, rest := c.lease(&plan, live, view, policy)
	// A strict queue leaves a due delivery in flight, so that it stays first. But a queue
	// that became strict with more in flight than a view shows would never find its first.
	stayInFlight := policy.Strict && !view.inFlightTruncated()
	for _, d := range rest {
		if d.Lane == Delayed || d.Lane == InFlight && !stayInFlight {
			plan.Promote = append(plan.Promote, d)
		}
	}

	truncated := c.Scan > 0 && len(view.Ready) >= c.Scan || len(view.Due) >= DueLimit
	moved := len(live) < len(view.Due)+len(view.Ready) || len(plan.Promote)+len(plan.Block) > 0
	if policy.Strict {
		plan.More = leased == 0 && (plan.More || truncated && moved || len(plan.Block) > 0)
	} else {
		// What a pass blocks may wait for an expired holder that it has left out.
		plan.More = plan.More || truncated && (moved || leased > 0) || c.PassExpired && len(plan.Block) > 0
	}
	return plan
}

// lease plans the leases and the blocks. It returns how many it leased, and the live deliveries that get neither.
func (c Claim) lease(plan *Plan, live []Delivery, view View, policy Policy) (leased int, rest []Delivery) {
	leasable := c.leasable(live, view)
	keys := newKeyOrder(view, plan)
	if keys == nil {
		leased = c.assign(plan, leasable, policy, view.Now)
		return leased, live[leased:]
	}
	if policy.Strict && plan.More {
		leasable = nil // a hand-over may bring back a delivery that comes before all of these
	}
	first := keys.firstOfEach(leasable)
	leased = c.assign(plan, first, policy, view.Now)
	keys.hold(plan, first[:leased])
	// A strict queue gains nothing by blocking what is not in its way.
	met := len(live)
	if policy.Strict {
		met = len(leasable)
	}
	return leased, append(keys.block(plan, live[:met], first[:leased]), live[met:]...)
}

// compareReady is the order of the ready lane.
func compareReady(a, b Delivery) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Seq, b.Seq))
}

// setAside plans for the deliveries that have expired or have no attempt left, and returns the others.
func (p *Plan) setAside(deliveries []Delivery, policy Policy, now time.Time) []Delivery {
	live := deliveries[:0]
	for _, d := range deliveries {
		d.Attempts = d.CountedAttempts()
		switch {
		case d.Expired(now) && policy.DeadLetterExpired:
			p.DeadLetter[ReasonExpired] = append(p.DeadLetter[ReasonExpired], d)
		case d.Expired(now):
			p.Expire = append(p.Expire, d)
		case policy.Exhausted(d.Attempts):
			p.DeadLetter[ReasonLapsed] = append(p.DeadLetter[ReasonLapsed], d)
		default:
			live = append(live, d)
		}
	}
	return live
}

// leasable returns the prefix of live that can be leased without overtaking
// a delivery that the view does not show.
func (c Claim) leasable(live []Delivery, view View) []Delivery {
	if view.Paused {
		return nil
	}
	if view.Policy.Strict {
		if len(live) == 0 || view.inFlightTruncated() || view.blocksStrict() || view.Policy.HoldOnDead && view.HasDead {
			return nil
		}
		live = live[:1]
		if live[0].Lane == InFlight {
			return live
		}
	} else if view.hidesLapsed() {
		return nil
	}
	if c.Scan == 0 || len(view.Ready) < c.Scan {
		return live
	}
	last := slices.MaxFunc(view.Ready, compareReady)
	if end := slices.IndexFunc(live, func(d Delivery) bool { return compareReady(d, last) > 0 }); end >= 0 {
		return live[:end]
	}
	return live
}

// blocksStrict reports whether a strict queue must wait for a lease or a back-off to end.
func (v View) blocksStrict() bool {
	return slices.ContainsFunc(v.InFlight, func(d Delivery) bool {
		isDue := slices.ContainsFunc(v.Due, func(due Delivery) bool { return due.Key == d.Key })
		return !isDue && (d.Token != 0 || !d.Expired(v.Now))
	})
}

// hidesLapsed reports whether more leases may have lapsed than the view shows.
// They must all return to the ready lane before anything is leased, to keep the order.
func (v View) hidesLapsed() bool {
	return v.inFlightTruncated() && slices.ContainsFunc(v.Due, func(d Delivery) bool { return d.Token != 0 })
}

// inFlightTruncated reports whether more of the in-flight lane may be due than the view shows.
func (v View) inFlightTruncated() bool {
	count := 0
	for _, d := range v.Due {
		if d.Lane == InFlight {
			count++
		}
	}
	return count >= DueLimit
}

// isSuspect is false for a lease that lapsed in the claim's own store, since that has not crashed.
func (c Claim) isSuspect(d Delivery, policy Policy) bool {
	own := c.FirstToken != 0 && c.FirstToken <= d.Token && d.Token <= c.Token
	return d.Token > 0 && !own && policy.Exhausted(2*d.Attempts)
}

// assign leases deliveries to the receivers in rotation, and returns how many it leased.
//
// A delivery whose lease lapsed, or that is on its last attempt, is its receiver's
// only one. Otherwise a message that crashes its consumer would use up the
// attempts of those that were received with it.
func (c Claim) assign(plan *Plan, deliveries []Delivery, policy Policy, now time.Time) int {
	hasRoom := make([]int, len(c.Receivers)) // indexes of receivers, the next one first
	for i := range hasRoom {
		hasRoom[i] = i
	}
	sizes := make([]int, len(c.Receivers))
	for n, d := range deliveries {
		alone := d.Token > 0 || policy.Exhausted(d.Attempts+1)
		for alone && len(hasRoom) > 0 && (c.Receivers[hasRoom[0]].Ahead || len(plan.Lease[hasRoom[0]]) > 0) {
			hasRoom = hasRoom[1:]
		}
		if c.isSuspect(d, policy) {
			hasRoom = slices.DeleteFunc(hasRoom, func(i int) bool { return !c.Receivers[i].Isolated && !c.Receivers[i].Forward })
			plan.Suspect = len(hasRoom) == 0
		}
		if len(hasRoom) == 0 {
			return n
		}
		i := hasRoom[0]
		hasRoom = hasRoom[1:]
		receiver := c.Receivers[i]
		d.Lapsed = d.Token != 0
		d.Lane, d.Due, d.Token = InFlight, now.Add(receiver.Lease), c.Token
		if receiver.Forward {
			d.Token = -c.Token
		}
		d.Attempts++
		if plan.Lease[i] == nil {
			plan.Lease[i] = make([]Delivery, 0, min(receiver.Count, len(deliveries)/len(c.Receivers)+1))
		}
		plan.Lease[i] = append(plan.Lease[i], d)
		sizes[i] += d.Size
		if !alone && len(plan.Lease[i]) < receiver.Count && sizes[i] < receiver.Bytes {
			hasRoom = append(hasRoom, i)
		}
	}
	return len(deliveries)
}
