package driver

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// OrderKey stands for a message's key. Of a queue's deliveries with one order key,
// one at a time is out. Zero is no key.
//
// A send only stores the order key on each delivery. For each queue and order key in
// use, an engine also keeps a [Holder]. Two rules maintain it:
//
//   - A claim makes each delivery that it leases the holder of its key, and moves the
//     key's other deliveries that it meets to the blocked lane. [Claim.Plan] decides that.
//   - When a holder is removed, or enters the delayed, expired or dead lane, the driver
//     hands its key over in the same transaction, whatever the call. The key's first blocked
//     delivery that has not expired goes to the ready lane, and becomes a holder that has
//     not started. If there is none, the key has no holder. The one exception is
//     [Policy.HoldOnDead]: a holder that has started then keeps its key in the dead lane.
//
// So a key with unexpired blocked deliveries always has a holder, and a stuck key costs
// a claim nothing. A queue's hand-overs, and its claims that meet an order key, must
// take effect one at a time. A caller's transaction may not make others wait, so it
// may leave its hand-over to the queue's next claim, which [Driver.Heads] must bring on.
type OrderKey int64

// OrderKeyBits is the width of an order key, which leaves an int64 room for a priority.
const OrderKeyBits = 59

// OrderKeyOf hashes a message's key. The result is stored, so it may never change.
// Two keys with one hash would only share their order.
func OrderKeyOf(key string) OrderKey {
	if key == "" {
		return 0
	}
	sum := sha256.Sum256([]byte(key))
	return OrderKey(max(binary.BigEndian.Uint64(sum[:])>>(64-OrderKeyBits), 1))
}

// Holder is the delivery that an order key waits for.
type Holder struct {
	// Delivery is its [Delivery.Key].
	Delivery int64
	// Started says that it has been leased. Until then it only marks the first of its
	// key's blocked deliveries, and an earlier delivery can take its place.
	Started bool
}

// Ordering is the calls that are only about order keys.
type Ordering interface {
	// HeldKeys reads a page of a queue's holders that have started and are dead or have
	// blocked deliveries, by order key. It looks at no more than Count holders.
	HeldKeys(ctx context.Context, queue string, bounds Bounds) (HeldKeyPage, error)

	// FreeKeys hands over those of a queue's keys whose holder no longer exists, or is
	// dead although the policy does not say [Policy.HoldOnDead]. It ignores Below.
	FreeKeys(ctx context.Context, queue string, step Step) (StepResult, error)
}

// HeldKeyPage is a page of holders.
type HeldKeyPage struct {
	Page
	// Blocked counts the blocked deliveries of each of the page's holders, up to [DueLimit].
	Blocked []int
}

// keyOrder applies the first rule of [OrderKey] to one claim.
type keyOrder struct {
	view View
	// leaving has the deliveries that the plan sets aside.
	leaving map[int64]bool
	// leased has the delivery that the plan leases for each order key.
	leased map[OrderKey]int64
}

func hasOrderKey(d Delivery) bool { return d.OrderKey != 0 }

// newKeyOrder returns nil if the view has no order keys.
func newKeyOrder(view View, plan *Plan) *keyOrder {
	if !slices.ContainsFunc(view.Ready, hasOrderKey) && !slices.ContainsFunc(view.Due, hasOrderKey) {
		return nil
	}
	k := &keyOrder{view: view, leaving: map[int64]bool{}, leased: map[OrderKey]int64{}}
	for _, d := range slices.Concat(plan.Expire, plan.DeadLetter[ReasonExpired], plan.DeadLetter[ReasonLapsed]) {
		k.leaving[d.Key] = true
		// The hand-over may make another delivery ready.
		plan.More = plan.More || hasOrderKey(d) && view.Holders[d.OrderKey].Delivery == d.Key
	}
	return k
}

// mustWait reports whether another delivery has d's key, or a locked one is to have it. A holder
// that is leaving counts, since its hand-over must choose among all of the key's deliveries.
func (k *keyOrder) mustWait(d Delivery) bool {
	if leased, found := k.leased[d.OrderKey]; found {
		return leased != d.Key
	}
	holder, held := k.view.Holders[d.OrderKey]
	if holder.Started {
		return holder.Delivery != d.Key
	}
	return k.view.Locked[d.OrderKey] || held && holder.Delivery != d.Key && k.leaving[holder.Delivery]
}

// firstOfEach returns the deliveries that have no order key, and for each key the one that may be leased.
func (k *keyOrder) firstOfEach(deliveries []Delivery) []Delivery {
	first := make([]Delivery, 0, len(deliveries))
	seen := map[OrderKey]bool{}
	for _, d := range deliveries {
		if hasOrderKey(d) {
			resumes := k.view.Holders[d.OrderKey] == Holder{Delivery: d.Key, Started: true}
			if !resumes && (seen[d.OrderKey] || k.mustWait(d)) {
				continue
			}
			seen[d.OrderKey] = true
		}
		first = append(first, d)
	}
	return first
}

// hold plans for the leased deliveries to hold their keys.
func (k *keyOrder) hold(plan *Plan, leased []Delivery) {
	for _, d := range leased {
		if !hasOrderKey(d) {
			continue
		}
		k.leased[d.OrderKey] = d.Key
		if k.view.Holders[d.OrderKey] != (Holder{Delivery: d.Key, Started: true}) {
			plan.Hold = append(plan.Hold, d)
		}
	}
}

// block plans to block those of the live deliveries that must wait, and returns the ones
// that are neither leased nor blocked.
func (k *keyOrder) block(plan *Plan, live, leased []Delivery) (rest []Delivery) {
	for _, d := range live {
		switch {
		case len(leased) > 0 && leased[0].Key == d.Key:
			leased = leased[1:]
		case hasOrderKey(d) && k.mustWait(d):
			plan.Block = append(plan.Block, d)
		default:
			rest = append(rest, d)
		}
	}
	return rest
}
