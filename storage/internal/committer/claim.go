package committer

import (
	"slices"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

const (
	// LargeClaim is the number of messages from which a claim is worth overlapping with other work.
	LargeClaim = 32
	// scanPerClaim bounds the ready deliveries that one claim looks at.
	scanPerClaim = 1000
	// These keep a commit short when many queues wake together.
	claimsPerCommit = 256
	scanPerCommit   = 4 * commitCount
)

// claim serves the receivers that a wait list had when a commit began. They are off the list meanwhile.
type claim struct {
	request   driver.Claim
	list      *waitList
	receivers []*receiver
	// mayPass says that the next claim may pass expired deliveries.
	mayPass bool

	// The rest describes its last plan, since a driver may plan more than once.
	// size is the bytes leased, postponed says that the commit had no room for any, and piled is [waitList.piled].
	size                              int
	suspect, paused, postponed, piled bool
}

// NewClaim returns a claim with a token of its own, and no receivers.
func (c *Committer) NewClaim(queue string) driver.Claim {
	return driver.Claim{Queue: queue, Token: c.firstToken + c.tokens.Add(1), FirstToken: c.firstToken}
}

// takeClaims makes the claims of the next commit, from the wait lists that are due. It needs mu.
func (c *Committer) takeClaims() (claims []*claim) {
	var n, scan int
	for ; n < len(c.due) && len(claims) < claimsPerCommit && scan < scanPerCommit; n++ {
		l := c.due[n]
		l.due = false
		if len(l.receivers) == 0 {
			c.dropIfIdle(l)
			continue
		}
		request := c.NewClaim(l.queue)
		for _, r := range l.receivers {
			request.Receivers = append(request.Receivers, r.share)
			request.Scan = min(request.Scan+r.share.Count, scanPerClaim)
		}
		if l.scanFar {
			request.Scan = scanPerClaim
		}
		request.PassExpired, l.piled = l.piled, false
		scan += request.Scan
		mayPass := !request.PassExpired && !time.Now().Before(c.passAfter)
		claims = append(claims, &claim{request: request, list: l, receivers: l.receivers, mayPass: mayPass})
		l.receivers, l.claiming = nil, true
	}
	c.due = slices.Delete(c.due, 0, n)
	return claims
}

// boundedClaims returns the driver's claims for one commit. Together they lease about [commitBytes] at most.
func boundedClaims(claims []*claim) []driver.Claim {
	requests, total := make([]driver.Claim, len(claims)), 0
	for i, cl := range claims {
		cl.size = 0
		requests[i] = cl.request
		requests[i].Planner = func(view driver.View) driver.Plan {
			total -= cl.size
			plan := cl.plan(view, total < commitBytes)
			total += cl.size
			return plan
		}
	}
	return requests
}

func (cl *claim) plan(view driver.View, hasRoom bool) driver.Plan {
	plan := driver.Plan{Lease: make([][]driver.Delivery, len(cl.receivers)), More: true}
	cl.piled = hasRoom && cl.mayPass && hasPile(view)
	if cl.piled {
		plan = planBeforePass(cl.request, view)
	} else if hasRoom {
		plan = cl.request.Plan(view)
	}
	cl.size, cl.suspect, cl.paused, cl.postponed = 0, plan.Suspect, view.Paused, !hasRoom
	for _, deliveries := range plan.Lease {
		for i := range deliveries {
			cl.size += deliveries[i].Size
		}
	}
	return plan
}

// answerClaim answers the receivers that got something or will not wait, and puts the others back at the
// front of their wait list. It returns the writes that release what was leased to receivers that have left.
func (c *Committer) answerClaim(cl *claim, result driver.ClaimResult, started time.Time) (releases []*Write) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l, leasedAny := cl.list, false
	var waiting []*receiver
	for i, r := range cl.receivers {
		deliveries := result.Deliveries[i]
		leasedAny = leasedAny || len(deliveries) > 0
		switch {
		case r.abandoned:
			for _, d := range deliveries {
				release := driver.Settlement{Queue: l.queue, Key: d.Key, Token: d.Token, OrderKey: d.OrderKey, Unshared: d.Unshared, Action: driver.Release}
				if d.Lapsed {
					release.Action = driver.Return // so that the next holder learns of the lapse
				}
				releases = append(releases, NewWrite([]driver.Batch{{Settlements: []driver.Settlement{release}}}))
			}
		case len(deliveries) == 0 && cl.suspect && !r.share.Ahead && !r.share.Isolated && !r.share.Forward:
			r.finish(Leased{}, ErrSuspect)
		case len(deliveries) > 0 || !r.waits && !result.More:
			r.finish(Leased{Deliveries: deliveries, Policy: result.Policy, Paused: cl.paused, Now: result.Now, Started: started}, nil)
		default:
			r.sawEmpty = !result.More
			waiting = append(waiting, r)
		}
	}
	if leasedAny && l.polled {
		c.PollSoon.Send()
	}
	if len(waiting) > 0 {
		l.due = l.due || result.More || cl.request.PassExpired // those who wait set the pile aside
		c.Waiting.Send()
	}
	l.receivers = append(waiting, l.receivers...)
	l.polled, l.piled = false, cl.piled
	l.scanFar = result.More && !leasedAny && !cl.postponed
	if c.closed {
		l.fail(ErrStoreClosed)
	}
	return releases
}

// failClaim fails its receivers, and those that have joined the wait list since.
func (c *Committer) failClaim(cl *claim, err error) {
	c.mu.Lock()
	cl.list.receivers = append(cl.receivers, cl.list.receivers...)
	cl.list.fail(err)
	c.mu.Unlock()
	c.endClaims([]*claim{cl}, nil)
}

// endClaims lets their wait lists claim again. It also schedules the
// other wait lists among woken, which their commit wrote to but did not serve.
func (c *Committer) endClaims(claims []*claim, woken []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, queue := range slices.Compact(woken) {
		l := c.lists[queue]
		if l != nil && !slices.ContainsFunc(claims, func(cl *claim) bool { return cl.list == l }) {
			c.schedule(l)
		}
	}
	for _, cl := range claims {
		l, due := cl.list, cl.list.due
		l.claiming, l.due = false, false
		if due {
			c.schedule(l)
		}
		c.dropIfIdle(l)
	}
}
