package storagetest

import (
	"cmp"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage"
)

// modelQueue is the promises about one queue, put as plainly as possible. It
// knows no lanes and no clock: a duration is either over or endless.
type modelQueue struct {
	name   string
	policy storage.Policy
	// deliveries are in the order of sending.
	deliveries []*modelDelivery
	subscribed bool
	paused     bool
	swept      int
}

type modelDelivery struct {
	id, key  string
	priority int
	attempts int
	// holder is the last to receive it, until it settles.
	holder *storage.Delivery
	// store is the number of the holder's store.
	store int
	// hidden is true during a delay, back-off or lease that never ends.
	hidden bool
	// inFlight is true from a receive, or the reschedule of a key's holder, until it is released or dead-lettered.
	inFlight bool
	// holdsKey is true from its first lease until it dies and is not held.
	holdsKey bool
	// expires says that it has a TTL, and expired that this is over.
	expires, expired, dead bool
}

func (e *modelDelivery) available() bool { return !e.hidden && !e.expired && !e.dead }

func (e *modelDelivery) state() storage.State {
	switch {
	case e.dead:
		return storage.Dead
	case !e.hidden:
		return storage.Ready
	case e.holder != nil:
		return storage.Leased
	}
	return storage.Delayed
}

func (e *modelDelivery) leaseFor(lease time.Duration) { e.hidden, e.inFlight = lease == never, true }

func (q *modelQueue) where(keep func(*modelDelivery) bool) []*modelDelivery {
	return slices.DeleteFunc(slices.Clone(q.deliveries), func(e *modelDelivery) bool { return !keep(e) })
}

// remove returns how many it removed.
func (q *modelQueue) remove(doomed func(*modelDelivery) bool) int {
	before := len(q.deliveries)
	q.deliveries = slices.DeleteFunc(q.deliveries, doomed)
	return before - len(q.deliveries)
}

func (q *modelQueue) kill(e *modelDelivery) {
	*e = modelDelivery{id: e.id, key: e.key, priority: e.priority, attempts: e.attempts, dead: true, holdsKey: e.holdsKey && q.policy.HoldOnDead}
}

// exhausted returns those whose last lease has lapsed.
func (q *modelQueue) exhausted() []*modelDelivery {
	return q.where(func(e *modelDelivery) bool { return e.available() && e.attempts >= q.policy.MaxAttempts })
}

func (q *modelQueue) deadLetterExhausted() {
	for _, e := range q.exhausted() {
		q.kill(e)
	}
}

// inTurn returns, in order, the available deliveries that wait for no other of their key.
func (q *modelQueue) inTurn() []*modelDelivery {
	ready := q.where((*modelDelivery).available)
	slices.SortStableFunc(ready, func(a, b *modelDelivery) int { return cmp.Compare(b.priority, a.priority) })
	first := map[string]*modelDelivery{}
	for _, e := range append(q.where(holdsKey), ready...) {
		first[e.key] = cmp.Or(first[e.key], e)
	}
	return slices.DeleteFunc(ready, func(e *modelDelivery) bool { return e.key != "" && first[e.key] != e })
}

// hasObstacles reports whether messages that cannot be received may use up a part of a claim.
func (q *modelQueue) hasObstacles() bool {
	return len(q.where(isExpired)) > 0 || len(q.inTurn()) < len(q.where((*modelDelivery).available))
}

// suspects reports whether the delivery's lease has lapsed in another store, with half of its attempts used.
func (q *modelQueue) suspects(e *modelDelivery, store int) bool {
	return e.holder != nil && e.store != store && 2*e.attempts >= q.policy.MaxAttempts
}

// next returns what a receive of so many should get.
func (q *modelQueue) next(count int) []*modelDelivery {
	q.deadLetterExhausted()
	if q.paused || q.policy.Strict && q.policy.HoldOnDead && len(q.where(isDead)) > 0 {
		return nil
	}
	ready := q.inTurn()
	if q.policy.Strict {
		if heads := q.where(func(e *modelDelivery) bool { return e.inFlight }); len(heads) > 0 {
			if slices.ContainsFunc(heads, func(e *modelDelivery) bool { return e.hidden }) {
				return nil
			}
			ready = slices.DeleteFunc(ready, func(e *modelDelivery) bool { return !e.inFlight })
		}
		count = 1
	}
	alone := slices.IndexFunc(ready, func(e *modelDelivery) bool { return e.holder != nil || e.attempts+1 == q.policy.MaxAttempts })
	if alone >= 0 {
		count = min(count, max(1, alone))
	}
	return ready[:min(count, len(ready))]
}

func (q *modelQueue) counts() counts {
	in := func(state storage.State) int {
		return len(q.where(func(e *modelDelivery) bool { return !e.expired && e.state() == state }))
	}
	return counts{
		Name: q.name, Paused: q.paused, Expired: q.swept, Unswept: len(q.where(isExpired)),
		Ready: in(storage.Ready), Leased: in(storage.Leased), Delayed: in(storage.Delayed), Dead: in(storage.Dead),
	}
}

func isDead(e *modelDelivery) bool       { return e.dead }
func isExpired(e *modelDelivery) bool    { return e.expired }
func deliveryID(e *modelDelivery) string { return e.id }
func holdsKey(e *modelDelivery) bool     { return e.holdsKey }
