package journal

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// journalSeqOffset is added to the journal's sequences, to sort them after the database's.
const journalSeqOffset = 1 << 60

// chunksPerClaim bounds what a claim moves, so that its commit ends in time and others get
// their turn. It is more than one commit adds, so the claims that follow catch up.
const chunksPerClaim = 8

// splitClaim is a claim on a queue that has deliveries in both tiers. It reads the journal's
// view and then the database's, plans once over both, and has each tier write its part.
type splitClaim struct {
	driver.Claim
	// at is its index among the commit's claims.
	at int
	// served is true if the journal served it alone.
	served bool
	// mayBeHeld is true if it would have, but the database may hold up its keys or its strict queue.
	mayBeHeld bool
	// mustMove is true if everything must move before it is served, because of its order keys.
	mustMove bool
	// err fails it alone.
	err error

	journal driver.View
	// skew is how far the database's clock was ahead when the plan was made.
	skew time.Duration
	// plan is nil until the database has shown its view.
	plan *driver.Plan
}

// applyAndClaim writes to the journal, and serves there the claims for which the database has nothing.
func (d *journalDriver) applyAndClaim(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	// current is true if the head cache can be trusted.
	current := len(commit.Claims) == 0 || d.refreshHeads(ctx) == nil
	commit.Claims = slices.Clone(commit.Claims)
	var splits []*splitClaim
	for i, claim := range commit.Claims {
		d.inUse[claim.Queue] = true
		due, inDatabase := d.headCache.due[claim.Queue]
		mayHold := d.mayHold[claim.Queue]
		if !inDatabase && !mayHold {
			continue
		}
		s := &splitClaim{Claim: claim, at: i, served: !inDatabase}
		commit.Claims[i].Planner = func(view driver.View) driver.Plan {
			s.journal, s.mustMove = view, len(orderKeys(view)) > 0
			alone := !inDatabase || current && !view.Policy.Strict && due.After(time.Now())
			s.mayBeHeld = alone && mayHold && (s.mustMove || view.Policy.Strict && view.Policy.HoldOnDead)
			s.served = alone && !s.mayBeHeld
			if s.served {
				return s.Plan(view)
			}
			return driver.Plan{}
		}
		splits = append(splits, s)
	}
	result, err := d.journal.Apply(ctx, commit)
	splits = slices.DeleteFunc(splits, func(s *splitClaim) bool { return s.served })
	if err != nil || len(splits) == 0 {
		return result, err
	}
	results, err := d.serveSplits(ctx, commit.Fence, splits, current)
	for i, s := range splits {
		if err != nil {
			result.Claims[s.at] = driver.ClaimResult{Err: err}
		} else {
			result.Claims[s.at] = results[i]
		}
	}
	return result, nil
}

// serveSplits serves the claims that the journal has left.
func (d *journalDriver) serveSplits(ctx context.Context, fence driver.Fence, splits []*splitClaim, current bool) ([]driver.ClaimResult, error) {
	// Preparing the database now could move a chunk, and so take away what the journal's views show.
	if !current || d.frozen != nil {
		return nil, cmp.Or(d.outage, ctx.Err(), driver.ErrUnavailable)
	}
	removed, err := d.refreshMayHold(ctx, splits)
	if err != nil {
		return nil, err
	}
	if removed {
		again := driver.Commit{Fence: fence}
		for _, s := range splits {
			again.Claims = append(again.Claims, s.Claim)
		}
		result, err := d.applyAndClaim(ctx, again)
		return result.Claims, err
	}
	if slices.ContainsFunc(splits, (*splitClaim).needsMove) {
		more, err := d.moveUpTo(ctx, chunksPerClaim)
		if err != nil {
			return nil, err
		}
		if more {
			results := make([]driver.ClaimResult, len(splits))
			for i, s := range splits {
				results[i] = s.again()
			}
			return results, nil
		}
		// What the journal has now was sent since these claims began.
		for _, s := range splits {
			s.journal, s.mustMove = driver.View{}, false
		}
	}
	results, err := d.claimInBoth(ctx, fence, splits)
	if err == nil && slices.ContainsFunc(splits, (*splitClaim).needsMove) {
		d.serveAfterMove(ctx, fence, splits, results)
	}
	return results, err
}

// serveAfterMove replaces the results of the claims that met a key in the database which the journal holds.
func (d *journalDriver) serveAfterMove(ctx context.Context, fence driver.Fence, splits []*splitClaim, results []driver.ClaimResult) {
	more, err := d.moveUpTo(ctx, chunksPerClaim)
	for i, s := range splits {
		if !s.mustMove {
			continue
		}
		if more && err == nil {
			results[i] = s.again()
			continue
		}
		s.journal = driver.View{}
		var served []driver.ClaimResult
		if err == nil {
			served, err = d.claimInBoth(ctx, fence, []*splitClaim{s})
		}
		if err == nil {
			results[i] = served[0]
		} else {
			results[i] = driver.ClaimResult{Err: err}
		}
	}
}

func (s *splitClaim) needsMove() bool { return s.mustMove }

// again is the result that leases nothing, and asks for another claim.
func (s *splitClaim) again() driver.ClaimResult {
	return driver.ClaimResult{Deliveries: make([][]driver.LoadedDelivery, len(s.Receivers)), More: true}
}

func (d *journalDriver) claimInBoth(ctx context.Context, fence driver.Fence, splits []*splitClaim) ([]driver.ClaimResult, error) {
	claims, asked := make([]driver.Claim, len(splits)), time.Now()
	for i, s := range splits {
		claims[i], d.mayHold[s.Queue] = s.Claim, true
		claims[i].Planner = func(database driver.View) driver.Plan {
			d.noteClock(asked, database.Now)
			s.skew, s.plan = d.skew, nil
			s.mustMove, s.err = d.journalHolds(ctx, s.Queue, database)
			if s.mustMove || s.err != nil {
				return driver.Plan{Lease: make([][]driver.Delivery, len(s.Receivers))}
			}
			return s.planOverBoth(database)
		}
	}
	inDatabase, err := d.applyInDatabase(ctx, driver.Commit{Claims: claims}, true)
	d.headCache.stale = true
	if err != nil {
		return nil, err
	}
	for i, s := range splits {
		claims[i].Planner = func(driver.View) driver.Plan { return s.part(true) }
	}
	inJournal, err := d.journal.Apply(ctx, driver.Commit{Fence: fence, Claims: claims})
	if err != nil {
		return nil, err
	}
	results := make([]driver.ClaimResult, len(splits))
	for i, s := range splits {
		results[i] = s.merge(inJournal.Claims[i], inDatabase.Claims[i])
	}
	return results, nil
}

func shifted(delivery driver.Delivery, by time.Duration) driver.Delivery {
	if !delivery.Due.IsZero() {
		delivery.Due = delivery.Due.Add(by)
	}
	if !delivery.Expires.IsZero() {
		delivery.Expires = delivery.Expires.Add(by)
	}
	return delivery
}

// planOverBoth returns the database's part of the plan.
func (s *splitClaim) planOverBoth(database driver.View) driver.Plan {
	both := func(inDatabase, inJournal []driver.Delivery) (deliveries []driver.Delivery) {
		for _, delivery := range inDatabase {
			delivery.Key = -delivery.Key
			deliveries = append(deliveries, delivery)
		}
		for _, delivery := range inJournal {
			delivery.Seq += journalSeqOffset
			deliveries = append(deliveries, shifted(delivery, s.skew))
		}
		return deliveries
	}
	view := database
	view.HasDead = database.HasDead || s.journal.HasDead
	// Only the database's view has order keys, or everything would have moved.
	view.Holders = maps.Clone(database.Holders)
	for key, holder := range view.Holders {
		view.Holders[key] = driver.Holder{Delivery: -holder.Delivery, Started: holder.Started}
	}
	view.Ready, view.Due, view.InFlight = both(database.Ready, s.journal.Ready), both(database.Due, s.journal.Due), both(database.InFlight, s.journal.InFlight)
	slices.SortStableFunc(view.Ready, func(a, b driver.Delivery) int { return cmp.Compare(b.Priority, a.Priority) })
	view.Ready = view.Ready[:min(len(view.Ready), s.Scan)]
	plan := s.Plan(view)
	s.plan = &plan
	return s.part(false)
}

// part returns one tier's part of the plan, with that tier's keys, sequences and clock.
func (s *splitClaim) part(ofJournal bool) driver.Plan {
	if s.plan == nil {
		return driver.Plan{}
	}
	own := func(deliveries []driver.Delivery) (kept []driver.Delivery) {
		for _, delivery := range deliveries {
			if ofJournal && delivery.Key > 0 {
				delivery.Seq -= journalSeqOffset
				kept = append(kept, shifted(delivery, -s.skew))
			} else if !ofJournal && delivery.Key < 0 {
				delivery.Key = -delivery.Key
				kept = append(kept, delivery)
			}
		}
		return kept
	}
	part := driver.Plan{
		Promote: own(s.plan.Promote), Block: own(s.plan.Block), Hold: own(s.plan.Hold), Expire: own(s.plan.Expire),
		DeadLetter: map[string][]driver.Delivery{},
	}
	for _, deliveries := range s.plan.Lease {
		part.Lease = append(part.Lease, own(deliveries))
	}
	for reason, deliveries := range s.plan.DeadLetter {
		if kept := own(deliveries); len(kept) > 0 {
			part.DeadLetter[reason] = kept
		}
	}
	return part
}

// merge puts both tiers' deliveries in the plan's order, on the database's clock.
func (s *splitClaim) merge(journal, database driver.ClaimResult) driver.ClaimResult {
	result := driver.ClaimResult{Now: database.Now, Policy: database.Policy, Deliveries: make([][]driver.LoadedDelivery, len(s.Receivers)), More: true, Err: s.err}
	// The database asks for no plan if it lacks the queue, or must begin again.
	if s.plan == nil || database.More {
		return result
	}
	result.More = s.plan.More
	for i, deliveries := range s.plan.Lease {
		for _, delivery := range deliveries {
			tier := database.Deliveries
			if delivery.Key > 0 {
				tier = journal.Deliveries
			}
			loaded := tier[i][0]
			loaded.Delivery, tier[i] = delivery, tier[i][1:]
			result.Deliveries[i] = append(result.Deliveries[i], loaded)
		}
	}
	return result
}
