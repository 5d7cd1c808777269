package delivery

import (
	"maps"
	"slices"
)

// Recheck asks [User.MayReceive] about every consumer again, as after a change of permissions. One that
// is refused gets no more messages, and fails with [ErrForbidden]. What it holds stays until it is closed.
func (b *Broker) Recheck() {
	consumers := map[*Consumer]struct{}{}
	b.mu.with(func() {
		for s := range b.sessions {
			maps.Copy(consumers, s.consumers)
		}
	})
	for c := range consumers {
		if err := c.recheck(); err != nil {
			b.mu.with(func() { c.endLocked(err) })
		}
	}
	b.mu.with(func() { b.permitVirtualLocked(nil) })
	for c := range consumers { // these come last, since they may wait for the database
		if _, ok := c.from.deadLetterSource(); ok {
			c.recheckDeadLetters()
		}
	}
}

func (c *Consumer) recheck() error { return c.session.options.User.checkReceive(c.from) }

// recheckDeadLetters leaves the sources that are now refused, without waiting for the next poll.
func (c *Consumer) recheckDeadLetters() {
	b := c.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, q := range slices.Clone(c.queues) {
		if q.dead == nil {
			continue
		}
		source, allowed := q.dead.source, false
		b.mu.without(func() { allowed = c.mayTakeDeadLetters(b.ctx, source) })
		if !allowed && q.hasLocked(c) {
			c.detachLocked(q)
		}
	}
}
