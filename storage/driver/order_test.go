package driver_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage/driver"
)

func TestAnOrderKeyNeverChanges(t *testing.T) {
	require.Zero(t, driver.OrderKeyOf(""))
	require.Equal(t, driver.OrderKey(0xba7816bf8f01cfea>>5), driver.OrderKeyOf("abc"))
}

// keyedQueue follows the two rules of [driver.OrderKey], as an engine would.
type keyedQueue struct {
	policy     driver.Policy
	deliveries map[int64]driver.Delivery
	holders    map[driver.OrderKey]driver.Holder
	// out is what a user knows: the delivery of each key that has been leased and is not finished.
	out map[driver.OrderKey]int64
}

func (q *keyedQueue) in(lanes ...driver.Lane) (found []driver.Delivery) {
	for _, d := range q.deliveries {
		if slices.Contains(lanes, d.Lane) {
			found = append(found, d)
		}
	}
	slices.SortFunc(found, func(a, b driver.Delivery) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Seq, b.Seq))
	})
	return found
}

func (q *keyedQueue) move(lane driver.Lane, deliveries ...driver.Delivery) {
	for _, d := range deliveries {
		d = q.deliveries[d.Key]
		d.Lane, d.Due = lane, time.Time{}
		q.deliveries[d.Key] = d
	}
}

func (q *keyedQueue) remove(d driver.Delivery) {
	delete(q.deliveries, d.Key)
	if q.out[d.OrderKey] == d.Key {
		delete(q.out, d.OrderKey)
	}
	if q.holders[d.OrderKey].Delivery != d.Key {
		return
	}
	delete(q.holders, d.OrderKey)
	for _, next := range q.in(driver.Blocked) {
		if next.OrderKey == d.OrderKey && !next.Expired(now) {
			q.move(driver.Ready, next)
			q.holders[d.OrderKey] = driver.Holder{Delivery: next.Key}
			return
		}
	}
}

// next is the delivery that the promise of order by key asks for, if any.
func (q *keyedQueue) next() (driver.Delivery, bool) {
	for _, d := range q.in(driver.Ready, driver.Blocked) {
		if holder, held := q.out[d.OrderKey]; !d.Expired(now) && (!held || holder == d.Key || q.deliveries[holder].Expired(now)) {
			return d, true
		}
	}
	return driver.Delivery{}, false
}

// claim leases up to count deliveries, and checks each against the promise.
func (q *keyedQueue) claim(t *testing.T, count, scan int) (leased int, more bool) {
	ready := q.in(driver.Ready)
	view := driver.View{Now: now, Policy: q.policy, Ready: ready[:min(scan, len(ready))], Holders: q.holders}
	claim := driver.Claim{Token: 9, Scan: scan, Receivers: []driver.Receiver{{Count: count, Bytes: 1 << 20, Lease: time.Hour}}}
	plan := claim.Plan(view)
	for _, d := range plan.Lease[0] {
		for _, earlier := range q.in(driver.Ready, driver.Blocked) {
			if earlier.Key == d.Key {
				break
			}
			overtakes := earlier.OrderKey == d.OrderKey && !earlier.Expired(now) && q.out[d.OrderKey] != d.Key
			require.False(t, overtakes, "%d overtakes %d", d.Key, earlier.Key)
		}
		if d.OrderKey != 0 {
			require.Contains(t, []int64{0, d.Key}, q.out[d.OrderKey], "two of a key are out")
			q.out[d.OrderKey] = d.Key
		}
		q.deliveries[d.Key] = d
	}
	for _, d := range plan.Hold {
		q.holders[d.OrderKey] = driver.Holder{Delivery: d.Key, Started: true}
	}
	q.move(driver.Blocked, plan.Block...)
	for _, d := range plan.Expire {
		q.remove(d)
	}
	return len(plan.Lease[0]), plan.More
}

func TestPlanKeepsEachKeysOrderAndHoldsUpNoOther(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			q := &keyedQueue{
				policy: driver.Policy{MaxAttempts: driver.Unlimited}, deliveries: map[int64]driver.Delivery{},
				holders: map[driver.OrderKey]driver.Holder{}, out: map[driver.OrderKey]int64{},
			}
			pick := func(use func(driver.Delivery), lanes ...driver.Lane) {
				if found := q.in(lanes...); len(found) > 0 {
					use(found[random.IntN(len(found))])
				}
			}
			for step := int64(1); step <= 150; step++ {
				switch random.IntN(12) {
				case 0, 1, 2, 3, 4:
					d := ready(step)
					d.OrderKey, d.Priority = driver.OrderKey(random.IntN(4)), random.IntN(4)/3
					q.deliveries[step] = d
				case 5, 6:
					pick(q.remove, driver.InFlight)
				case 7:
					pick(func(d driver.Delivery) {
						d.Token, d.Lane, d.Due = 0, driver.Ready, time.Time{}
						q.deliveries[d.Key] = d
					}, driver.InFlight)
				case 8:
					pick([]func(driver.Delivery){q.remove, func(d driver.Delivery) { q.deliveries[d.Key] = expired(d) }}[random.IntN(2)],
						driver.Ready, driver.Blocked)
				default:
					count, scan := 1+random.IntN(3), 1+random.IntN(5)
					leased, more := q.claim(t, count, scan)
					for leased == 0 && more {
						leased, more = q.claim(t, count, scan)
					}
					if d, found := q.next(); leased == 0 && found {
						t.Fatalf("nothing was leased at step %d, though %d could be", step, d.Key)
					}
				}
			}
		})
	}
}

func TestPlanLetsNothingOvertakeALockedDeliveryOfItsKey(t *testing.T) {
	behind, other := ready(2), ready(3)
	behind.OrderKey, other.OrderKey = 1, 2
	view := driver.View{Now: now, Ready: []driver.Delivery{behind, other}, Locked: map[driver.OrderKey]bool{1: true}}
	plan := driver.Claim{Token: 9, Scan: 5, Receivers: []driver.Receiver{{Count: 5, Bytes: 100}}}.Plan(view)
	require.Len(t, plan.Lease[0], 1)
	require.Equal(t, other.Key, plan.Lease[0][0].Key)
	require.Equal(t, []driver.Delivery{behind}, plan.Block)

	view.Ready, view.Holders = view.Ready[:1], map[driver.OrderKey]driver.Holder{1: {Delivery: behind.Key}}
	claim := driver.Claim{Token: 9, Scan: 1, Receivers: []driver.Receiver{{Count: 1, Bytes: 100}}}
	plan = claim.Plan(view)
	require.Equal(t, []driver.Delivery{behind}, plan.Block, "a holder that has not started gives way")
	require.True(t, plan.More, "it may hide other keys")

	view.Holders[1] = driver.Holder{Delivery: behind.Key, Started: true}
	require.Len(t, claim.Plan(view).Lease[0], 1, "a holder that has started keeps its key")
}

func TestPlanLeasesNothingWhilePausedOrHeldByADeadLetter(t *testing.T) {
	held := driver.Policy{Strict: true, HoldOnDead: true, MaxAttempts: 1}
	for name, view := range map[string]driver.View{
		"paused": {Paused: true},
		"dead":   {Policy: held, HasDead: true},
		"dying":  {Policy: held, Due: []driver.Delivery{lapsed(1)}, InFlight: []driver.Delivery{lapsed(1)}},
	} {
		view.Now, view.Ready = now, []driver.Delivery{ready(2)}
		plan := driver.Claim{Token: 9, Scan: 1, Receivers: []driver.Receiver{{Count: 1, Bytes: 100}}}.Plan(view)
		require.Empty(t, plan.Lease[0], name)
	}
}

func TestAStrictPlanWaitsForTheHandOverThatItCauses(t *testing.T) {
	holder := expired(ready(1))
	holder.OrderKey = 1
	view := driver.View{
		Now: now, Policy: driver.Policy{Strict: true}, Ready: []driver.Delivery{holder, ready(3)},
		Holders: map[driver.OrderKey]driver.Holder{1: {Delivery: holder.Key, Started: true}},
	}
	plan := driver.Claim{Token: 9, Scan: 5, Receivers: []driver.Receiver{{Count: 1, Bytes: 100}}}.Plan(view)
	require.Empty(t, plan.Lease[0])
	require.True(t, plan.More)
}
