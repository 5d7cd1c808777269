package delivery

import "maps"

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
}

func (c *Consumer) recheck() error { return c.session.options.User.checkReceive(c.from) }
