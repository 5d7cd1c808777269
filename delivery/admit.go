package delivery

import (
	"fmt"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage"
)

// obstacle is why a request cannot be written now. The zero value is none.
type obstacle struct {
	// refusal is final.
	refusal error
	// full lasts until consumers make room.
	full *FullError
	// busy ends by itself: the store is being measured, or the temporary store is behind.
	busy bool
}

// checkLimitsLocked routes a request's sends, and holds them to the admission policy and the broker's limits.
func (b *Broker) checkLimitsLocked(req *request, admission Admission) (found obstacle) {
	var growth int64
	for _, m := range req.sends {
		if !m.to.IsTopic() {
			b.offerToWildcardsLocked(m.to.name)
		}
		b.routeLocked(m)
		m.resendOnly = admission == WhileConsumed && !b.hasConsumerLocked(m)
		switch {
		case m.resendOnly && m.persistent && m.hasOwnID:
			continue
		case m.resendOnly:
			return obstacle{refusal: errNoConsumer(m.to)}
		}
		growth += m.size * int64(m.fanOut)
		for _, q := range b.memoryQueuesLocked(m) {
			switch {
			case found.full != nil || q.fitsInMemoryLocked(&m.memoryMessage):
			case b.temp == nil || m.unspillable:
				found.full, b.congested = &FullError{Memory, b.limits.Memory}, true
			case b.tempUse.full():
				found.full, b.congested = &FullError{Temp, b.limits.Temp}, true
			case b.tempUse.pending >= maxUnwritten:
				found.busy = true
			}
			q.removeIfUnusedLocked()
		}
	}
	req.storeBytes = growth
	// A transaction that frees as much as it stores must pass, since that is how a full store drains.
	for _, r := range req.acks {
		if r.stored != nil {
			growth -= r.size
		}
	}
	found.busy = found.busy || growth > 0 && b.budget.storeUse.unmeasured
	if growth > 0 && b.budget.storeUse.full() {
		found.full = &FullError{Store, b.limits.Store}
	}
	return found
}

// hasConsumerLocked reports whether a message would reach a consumer that is online.
func (b *Broker) hasConsumerLocked(m *send) bool {
	if m.to.IsTopic() {
		return slices.ContainsFunc(b.subscribers.Match(m.to.name), func(q *queue) bool { return q.takesLocked(m) })
	}
	q := b.named[m.to.name]
	return q != nil && len(q.consumers) > 0
}

func errNoConsumer(to Destination) error { return fmt.Errorf("%.80q: %w", to, ErrNoConsumer) }

// roomChangedLocked lets the sends that wait for room try again.
func (b *Broker) roomChangedLocked() {
	if len(b.blocked) == 0 {
		return
	}
	for p := range b.blocked {
		p.wakeLocked()
	}
	clear(b.blocked)
}

// routeLocked finds the queues that a message will go to in the store. Even a non-persistent publish is
// stored for the plain queues and feeds that subscribe to its topic, since their consumers may be in any process.
func (b *Broker) routeLocked(m *send) {
	switch {
	case m.fed != nil:
	case m.persistent && (m.scheduled() || !m.to.IsTopic()):
		m.fanOut = 1
	case m.persistent:
		m.fanOut = len(b.routes.match(m))
	case m.to.IsTopic():
		m.storedIn = slices.DeleteFunc(b.routes.match(m), isDurable)
		m.fanOut = len(m.storedIn)
	}
}

// memoryQueuesLocked returns the queues that get the message in memory. It may
// create them, as [Broker.queueLocked] does.
func (b *Broker) memoryQueuesLocked(m *send) []*queue {
	switch {
	case m.scheduled() || m.persistent && !m.to.IsTopic():
		return nil
	case !m.to.IsTopic():
		return []*queue{b.queueLocked(m.to.name)}
	}
	queues := slices.DeleteFunc(b.subscribers.Match(m.to.name), func(q *queue) bool { return !q.isLive() || !q.takesLocked(m) })
	if m.persistent { // a durable subscription gets it from the store
		return queues
	}
	for _, name := range b.routes.match(m) {
		if isDurable(name) {
			queues = append(queues, b.queueLocked(name))
		}
	}
	return queues
}

// acceptLocked gives a message to its queues in memory, once the store has it if it must.
func (b *Broker) acceptLocked(m *send) {
	b.budget.storeUse.add(m.size * int64(m.receipt.Queues))
	if !m.to.IsTopic() {
		b.offerToWildcardsLocked(m.to.name) // they may have forgotten it during the write
	}
	unconfirmed := b.unconfirmed.remove(m.ID)
	if m.receipt.Duplicate && !unconfirmed || m.scheduled() {
		return
	}
	for _, q := range b.memoryQueuesLocked(m) {
		q.putLocked(&m.memoryMessage)
	}
	if m.to.IsTopic() {
		b.history.add(&m.memoryMessage, time.Now())
	}
}

// unconfirmedIDs are those of the latest publishes whose outcome was unknown. If one was stored
// after all, its resend is a duplicate that no live subscriber has seen. The mutex guards them.
type unconfirmedIDs struct{ recent, older map[string]bool }

func (u *unconfirmedIDs) add(id string) {
	if u.recent == nil || len(u.recent) == storage.MaxBatch {
		u.older, u.recent = u.recent, map[string]bool{}
	}
	u.recent[id] = true
}

// remove reports whether the ID was there.
func (u *unconfirmedIDs) remove(id string) bool {
	found := u.recent[id] || u.older[id]
	delete(u.recent, id)
	delete(u.older, id)
	return found
}
