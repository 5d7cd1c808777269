package delivery

import (
	"slices"
	"time"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// This file decides which of a queue's consumers gets a message.
//
// Ordinarily that is whoever asks, so a slow handler leaves the rest to the others. But the adapter of
// an eager [Peer] asks again within microseconds, however slow its client, and whichever goroutine ran
// first would get a whole burst. So such consumers take turns: a queue that has several assigns each
// message to the next one with room in its prefetch, where it waits for that consumer's Receive.

// maxAssigned is the footprint of assigned messages at which a consumer misses its turns.
const maxAssigned = 1 << 20

// takesTurnsLocked reports whether the queue may assign the consumer a message now.
// All consumers together may have a quarter of the room for messages on their way out.
// One with [ConsumerOptions.AckTimeout] takes no turns, since that would run for messages that it has not seen.
func (c *Consumer) takesTurnsLocked(q *queue) bool {
	s, b := c.session, c.broker
	return len(q.consumers) > 1 && q.exclusive == nil && s.options.Peer != nil && s.options.Peer.Eager && s.isolated == nil &&
		c.options.AckTimeout == 0 && c.held.Len() < c.options.Prefetch && c.assignedBytes < maxAssigned && b.assignedBytes < b.limits.inTransit()/4
}

// joinTurnsLocked puts the consumer back in line at its next queues, once it has room again.
func (c *Consumer) joinTurnsLocked() {
	for n := len(c.candidates); n > 0 && len(c.candidates) > 0 && c.takesTurnsLocked(c.candidates[0]); n-- {
		q := c.candidates[0]
		c.candidates, q.waitList = c.candidates[1:], append(q.waitList, c)
		q.dispatchLocked()
	}
}

// assignLocked gives the consumer the queue's next message, if there is one.
func (c *Consumer) assignLocked(q *queue) {
	r := c.takeFromLocked(q)
	if r == nil {
		return
	}
	c.assigned = append(c.assigned, r)
	c.countAssignedLocked(r.footprint())
	for len(c.receivers) > 0 {
		if !c.answerLocked(c.nextAssignedLocked()) {
			return
		}
	}
}

func (c *Consumer) countAssignedLocked(bytes int64) {
	c.assignedBytes += bytes
	c.broker.assignedBytes += bytes
}

// nextAssignedLocked returns the oldest assigned message, or nil if there is none or the client is behind.
func (c *Consumer) nextAssignedLocked() *Received {
	for len(c.assigned) > 0 && c.session.maySendLocked() {
		r := c.assigned[0]
		c.assigned[0], c.assigned = nil, c.assigned[1:]
		c.countAssignedLocked(-r.footprint())
		if !r.expired() {
			c.session.sendingLocked(r)
			return r
		}
		c.broker.spawnLocked(r.giveBack)
	}
	return nil
}

// dropAssignedLocked is for a consumer that has ended. It holds those messages until it is closed.
func (c *Consumer) dropAssignedLocked() {
	c.assigned = nil
	c.countAssignedLocked(-c.assignedBytes)
}

func (r *Received) expired() bool {
	if r.stored != nil {
		return storage.Internal(private.Key{}).Expired(r.stored)
	}
	return r.inMemory.expired(time.Now())
}

// giveBack returns an expired message that no client has seen to its queue, which disposes of it.
func (r *Received) giveBack() {
	b, held := r.queue.broker, false
	b.mu.with(func() { held = r.unholdLocked() })
	switch {
	case !held:
	case r.stored != nil:
		defer r.endSettling(func() {})
		r.queue.warnUnreturned(ignoreLeaseLost(r.stored.Release(b.ctx)))
	default:
		r.endSettling(func() { r.queue.freeLocked(r.inMemory) })
	}
}

// standsByLocked reports whether another consumer has the queue to itself. If so, it notes this one for [queue.electLocked].
func (q *queue) standsByLocked(c *Consumer) bool {
	standsBy := q.exclusive != nil && q.exclusive != c
	if standsBy {
		q.standby = append(q.standby, c)
	}
	return standsBy
}

// electLocked gives the queue to its oldest exclusive consumer or, if it has none, to all.
func (q *queue) electLocked() {
	q.exclusive = nil
	for c := range q.consumers {
		if c.options.Exclusive && (q.exclusive == nil || c.number < q.exclusive.number) {
			q.exclusive = c
		}
	}
	standby := slices.DeleteFunc(q.standby, func(c *Consumer) bool { return !q.hasLocked(c) })
	q.waitList, q.standby = append(q.waitList, standby...), nil
	q.dispatchLocked()
}

// handOverLocked passes on the queues that an exclusive consumer had. It comes after
// what that one held is back in them, so that the next gets everything in order.
func (c *Consumer) handOverLocked() {
	for _, q := range c.handsOver {
		q.electLocked()
	}
	c.handsOver = nil
}
