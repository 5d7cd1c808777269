package committer

import (
	"slices"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// A claim sets aside the expired deliveries that it meets, which is a write for each. Reading past one costs a hundredth
// of that, so a claim that meets a pile of them is followed by one with [driver.Claim.PassExpired]. But each such pass
// may read the whole pile again. So for as long again as it took, claims only set aside: the pile goes at half of
// the full speed or more, and the committer's other work keeps half of its time.

// pileSize is how many expired deliveries in one lane of a view make a pile.
const pileSize = scanPerClaim / 2

// hasPile is false for a paused queue, which has nothing to hand out behind one.
func hasPile(view driver.View) bool {
	if view.Paused || len(view.Ready)+len(view.Due) < scanPerClaim {
		return false
	}
	expired := map[driver.Lane]int{}
	for _, lane := range [][]driver.Delivery{view.Ready, view.Due} {
		for i := range lane {
			if lane[i].Expired(view.Now) {
				expired[lane[i].Lane]++
			}
		}
	}
	return max(expired[driver.Ready], expired[driver.Delayed], expired[driver.InFlight]) >= pileSize
}

// planBeforePass leases nothing, since the pile may hide a due delivery that comes first.
func planBeforePass(request driver.Claim, view driver.View) driver.Plan {
	view.Paused = true
	plan := request.Plan(view)
	plan.More = true
	return plan
}

// restAfterPass follows each commit, even one that failed. It needs mu.
func (c *Committer) restAfterPass(claims []driver.Claim, started time.Time) {
	if slices.ContainsFunc(claims, func(claim driver.Claim) bool { return claim.PassExpired }) {
		c.passAfter = time.Now().Add(time.Since(started))
	}
}
