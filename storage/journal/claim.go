package journal

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// newer is added to the journal's sequences, to put them behind the database's.
const newer = 1 << 60

// span is a claim on a queue that has entries in both tiers. It looks at the
// journal, then at the database, plans once over both views, and has each tier
// write its part.
type span struct {
	driver.Claim
	// at is its position in the batch.
	at int
	// settled says that the journal could serve it alone after all.
	settled bool

	front driver.View
	// skew is how far the database's clock was ahead when the plan was made.
	skew time.Duration
	// plan is nil until the database has shown its view.
	plan *driver.Plan
}

// applyAndClaim writes to the journal, and serves there the claims for which the database has nothing.
func (t *tiers) applyAndClaim(ctx context.Context, batch driver.Batch) (driver.Outcome, error) {
	current := len(batch.Claims) == 0 || t.refresh(ctx) == nil
	batch.Claims = slices.Clone(batch.Claims)
	var spans []*span
	for i, claim := range batch.Claims {
		due, inBack := t.backlog.due[claim.Queue]
		if !inBack {
			continue
		}
		s := &span{Claim: claim, at: i}
		batch.Claims[i].Planner = func(view driver.View) driver.Plan {
			if s.front, s.settled = view, current && !view.Policy.Strict && due.After(time.Now()); s.settled {
				return s.Plan(view)
			}
			return driver.Plan{}
		}
		spans = append(spans, s)
	}
	outcome, err := t.front.Apply(ctx, batch)
	if spans = slices.DeleteFunc(spans, func(s *span) bool { return s.settled }); err != nil || len(spans) == 0 {
		return outcome, err
	}
	grants, err := t.claimInBoth(ctx, batch.Fence, spans, current)
	for i, s := range spans {
		if err != nil {
			outcome.Grants[s.at] = driver.Grant{Err: err}
		} else {
			outcome.Grants[s.at] = grants[i]
		}
	}
	return outcome, nil
}

func (t *tiers) claimInBoth(ctx context.Context, fence driver.Fence, spans []*span, current bool) ([]driver.Grant, error) {
	// A shipment now would take away what the journal's views show.
	if !current || t.doubtful != nil {
		return nil, cmp.Or(t.outage, ctx.Err(), driver.ErrUnavailable)
	}
	claims, asked := make([]driver.Claim, len(spans)), time.Now()
	for i, s := range spans {
		claims[i] = s.Claim
		claims[i].Planner = func(back driver.View) driver.Plan {
			t.noteClock(asked, back.Now)
			s.skew = t.skew
			return s.planOverBoth(back)
		}
	}
	inBack, err := t.applyInBack(ctx, driver.Batch{Claims: claims}, true)
	if t.backlog.stale = true; err != nil {
		return nil, err
	}
	for i, s := range spans {
		claims[i].Planner = func(driver.View) driver.Plan { return s.part(true) }
	}
	inFront, err := t.front.Apply(ctx, driver.Batch{Fence: fence, Claims: claims})
	if err != nil {
		return nil, err
	}
	grants := make([]driver.Grant, len(spans))
	for i, s := range spans {
		grants[i] = s.grant(inFront.Grants[i], inBack.Grants[i])
	}
	return grants, nil
}

func shifted(e driver.Entry, by time.Duration) driver.Entry {
	if !e.Due.IsZero() {
		e.Due = e.Due.Add(by)
	}
	if !e.Expires.IsZero() {
		e.Expires = e.Expires.Add(by)
	}
	return e
}

// planOverBoth returns the database's part of the plan.
func (s *span) planOverBoth(back driver.View) driver.Plan {
	both := func(inBack, inFront []driver.Entry) (entries []driver.Entry) {
		for _, e := range inBack {
			e.Key = -e.Key
			entries = append(entries, e)
		}
		for _, e := range inFront {
			e.Seq += newer
			entries = append(entries, shifted(e, s.skew))
		}
		return entries
	}
	view := back
	view.Ready, view.Due, view.Taken = both(back.Ready, s.front.Ready), both(back.Due, s.front.Due), both(back.Taken, s.front.Taken)
	slices.SortStableFunc(view.Ready, func(a, b driver.Entry) int { return cmp.Compare(b.Priority, a.Priority) })
	view.Ready = view.Ready[:min(len(view.Ready), s.Scan)]
	plan := s.Plan(view)
	s.plan = &plan
	return s.part(false)
}

// part returns one tier's part of the plan, in its own terms.
func (s *span) part(front bool) driver.Plan {
	if s.plan == nil {
		return driver.Plan{}
	}
	own := func(entries []driver.Entry) (kept []driver.Entry) {
		for _, e := range entries {
			if front && e.Key > 0 {
				e.Seq -= newer
				kept = append(kept, shifted(e, -s.skew))
			} else if !front && e.Key < 0 {
				e.Key = -e.Key
				kept = append(kept, e)
			}
		}
		return kept
	}
	part := driver.Plan{Promote: own(s.plan.Promote), Retire: own(s.plan.Retire), Bury: map[string][]driver.Entry{}}
	for _, entries := range s.plan.Take {
		part.Take = append(part.Take, own(entries))
	}
	for reason, entries := range s.plan.Bury {
		if entries = own(entries); len(entries) > 0 {
			part.Bury[reason] = entries
		}
	}
	return part
}

// grant puts the tiers' items in the plan's order, on the database's clock.
func (s *span) grant(front, back driver.Grant) driver.Grant {
	grant := driver.Grant{Now: back.Now, Policy: back.Policy, Items: make([][]driver.Item, len(s.Takers)), More: true}
	// The database asks for no plan if it lacks the queue, or must begin again.
	if s.plan == nil || back.More {
		return grant
	}
	grant.More = s.plan.More
	for i, entries := range s.plan.Take {
		for _, entry := range entries {
			tier := back.Items
			if entry.Key > 0 {
				tier = front.Items
			}
			item := tier[i][0]
			item.Entry, tier[i] = entry, tier[i][1:]
			grant.Items[i] = append(grant.Items[i], item)
		}
	}
	return grant
}
