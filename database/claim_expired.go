package database

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// pass serves [driver.Claim.PassExpired], once the claim has read its head. It reads past the expired
// deliveries without locking them. It holds the queue's lock, so no key is handed over behind its scan,
// and one process at a time scans.
type pass struct {
	*claim
	holders mappings.FindExpiredHolders
	tooMany mappings.FindExpiredBeyond
	// These find what has not expired in each lane, and locked has those of unexpired that it could lock.
	unexpired, delayed, lapsed mappings.FindUnexpired
	locked                     mappings.TryLockDeliveries
	// scanned is true if it has read past the expired deliveries, and found has the keys in the ready lane.
	scanned bool
	found   []int64
}

func (tx *transaction) passExpired(ctx context.Context, claims []*claim) error {
	var passes []*pass
	for _, c := range claims {
		if c.PassExpired {
			c.pass = &pass{claim: c}
			passes = append(passes, c.pass)
		}
	}
	return runSteps(ctx, tx, passes, (*pass).check, (*pass).scan, (*pass).lock, (*pass).replaceHead)
}

func (p *pass) now() int64 { return p.state.Rows[0].Now }

// check looks for a reason not to scan.
func (p *pass) check(tx *transaction) {
	p.holders = mappings.FindExpiredHolders{Queue: p.queue.key, Now: p.now(), Limit: driver.DueLimit}
	p.tooMany = mappings.FindExpiredBeyond{Partition: tx.partition, Now: p.now(), Count: driver.PassLimit}
	tx.add(&p.holders, &p.tooMany)
}

func (p *pass) scan(tx *transaction) {
	p.scanned = len(p.holders.Rows)+len(p.tooMany.Rows) == 0
	if !p.scanned {
		return
	}
	due := mappings.FindUnexpired{Partition: tx.partition, Queue: p.queue.key, Last: p.now(), Now: p.now(), Limit: driver.DueLimit}
	p.unexpired, p.delayed, p.lapsed = due, due, due
	p.unexpired.Last, p.unexpired.Limit = math.MaxInt64, p.Scan
	p.delayed.Lane, p.lapsed.Lane = int(driver.Delayed), int(driver.InFlight)
	if p.queue.strict {
		p.lapsed.Now = 0
	}
	tx.add(&p.unexpired, &p.delayed, &p.lapsed)
}

func (p *pass) lock(tx *transaction) {
	p.found = slices.DeleteFunc(each(p.unexpired.Rows, turnKey), func(key int64) bool { return key == 0 })
	if p.locked.Keys = p.found; len(p.found) > 0 {
		tx.add(&p.locked)
	}
}

func turnKey(turn mappings.Turn) int64 { return turn.ID }

// replaceHead gives the claim what the scan has found, in place of the expired deliveries of its head.
func (p *pass) replaceHead(*transaction) {
	if !p.scanned {
		return
	}
	rows := slices.DeleteFunc(slices.Concat(p.ready.Rows, p.locked.Rows), func(row mappings.Delivery) bool {
		return row.Queue != p.queue.key || driver.Lane(row.Lane) != driver.Ready // it has moved since it was found
	})
	slices.SortFunc(rows, func(a, b mappings.Delivery) int {
		return cmp.Or(cmp.Compare(a.Place, b.Place), cmp.Compare(a.ID, b.ID))
	})
	rows = slices.CompactFunc(rows, func(a, b mappings.Delivery) bool { return a.ID == b.ID })
	// A short view would say that the lane has no more. So expired ones stand in for those that others have locked.
	spare := len(rows)
	if len(p.found) == p.Scan {
		spare -= p.Scan
	}
	rows = slices.DeleteFunc(rows, func(row mappings.Delivery) bool {
		drop := spare > 0 && deliveryOf(row).Expired(timeOf(p.now()))
		spare -= flag(drop)
		return drop
	})
	p.ready.Rows = rows[:min(len(rows), p.Scan)]

	// ListInFlight gave the first ready delivery, since one that another has locked holds up a strict queue.
	if p.queue.strict {
		p.inFlight.Rows = slices.DeleteFunc(p.inFlight.Rows, func(row mappings.Delivery) bool { return driver.Lane(row.Lane) == driver.Ready })
		if len(p.found) > 0 {
			p.inFlight.Rows = append(p.inFlight.Rows, mappings.Delivery{ID: p.found[0]})
		}
	}
}

// passed reports whether the claim has read past expired deliveries, and so needs neither FindDue nor ListTurns.
func (c *claim) passed() bool { return c.pass != nil && c.pass.scanned }

// withDue adds to the keys that FindDue gave those that the pass has found, and that the claim has not locked yet.
func (p *pass) withDue(keys []int64) []int64 {
	keys = slices.Concat(keys, each(p.holders.Rows, idOf), each(p.delayed.Rows, turnKey), each(p.lapsed.Rows, turnKey))
	head := index(p.ready.Rows, func(row *mappings.Delivery) int64 { return row.ID })
	return slices.DeleteFunc(distinct(keys), func(key int64) bool { return head[key] != nil })
}
