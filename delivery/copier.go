package delivery

import (
	"context"
	"errors"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// copier consumes a temporary topic's queue while that has subscribers, and gives each a copy of every
// message. It goes at the pace of the slowest, so a backlog stays in the queue, under the broker's limits.
// The mutex guards it.
type copier struct {
	topic       Destination
	subscribers map[*queue]struct{}
	// room is signalled when a subscriber takes a message or leaves.
	room async.Broadcast
	stop context.CancelFunc
	// consumer is nil until it has started.
	consumer *Consumer
}

// subscribeTemporaryLocked gives the consumer a queue of its own, which the topic's copier fills.
func (c *Consumer) subscribeTemporaryLocked() {
	b := c.broker
	p := b.temporaries.copiers[c.from.name]
	if p == nil {
		ctx, stop := context.WithCancel(b.ctx)
		p = &copier{topic: c.from, subscribers: map[*queue]struct{}{}, stop: stop}
		b.temporaries.copiers[c.from.name] = p
		b.spawnLocked(func() { p.run(ctx, b) })
	}
	q := b.newQueueLocked("")
	q.copier, q.from, q.filter, p.subscribers[q] = p, c.from, c.filter, struct{}{}
	c.attachLocked(q)
}

// leaveLocked stops the copier with its last subscriber, and drops the topic's backlog in memory.
// Its consumer ends at once, or it might take a message that is meant for the next copier.
func (p *copier) leaveLocked(q *queue) {
	b := q.broker
	delete(p.subscribers, q)
	p.room.Send()
	if len(p.subscribers) > 0 {
		return
	}
	p.stop()
	delete(b.temporaries.copiers, p.topic.name)
	if p.consumer != nil {
		p.consumer.endLocked(errClosed("consumer"))
	}
	if source := b.named[p.topic.name]; source != nil {
		source.dropBacklogLocked()
		source.removeIfUnusedLocked()
	}
}

// run passes a failure on to the subscribers.
func (p *copier) run(ctx context.Context, b *Broker) {
	session, err := b.Session(SessionOptions{Mode: Client})
	if err == nil {
		session.forwards = true
		err = errors.Join(p.copyAll(ctx, session), session.Close())
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for q := range p.subscribers {
		for c := range q.consumers {
			c.endLocked(err)
		}
	}
}

func (p *copier) copyAll(ctx context.Context, s *Session) error {
	b := s.broker
	consumer := &Consumer{session: s, broker: b, from: p.topic, options: ConsumerOptions{Prefetch: pageCount}, byID: map[string][]*Received{}}
	b.mu.with(func() {
		if s.closed || ctx.Err() != nil {
			consumer.err = errClosed("session")
			return
		}
		p.consumer, s.consumers[consumer] = consumer, struct{}{}
		consumer.attachLocked(b.queueLocked(p.topic.name))
	})
	for {
		r, err := consumer.Receive(ctx)
		if err != nil {
			return err
		}
		b.mu.with(func() { p.copyLocked(ctx, b, r.inMemoryCopy()) })
		s.AckAsync(nil, r)
	}
}

// copyLocked unlocks while a subscriber has no room.
func (p *copier) copyLocked(ctx context.Context, b *Broker, m *memoryMessage) {
	for !p.hasRoomLocked(m) {
		room := p.room.Next()
		b.mu.without(func() { await(ctx, room, time.After(cleanupInterval)) })
		if ctx.Err() != nil {
			return
		}
	}
	for q := range p.subscribers {
		if m.selectedBy(q.filter.selector) {
			q.keepInMemoryLocked(m)
			q.dispatchLocked()
		}
	}
}

func (p *copier) hasRoomLocked(m *memoryMessage) bool {
	for q := range p.subscribers {
		if q.readyBytes >= smallBacklog || !q.fitsInMemoryLocked(m) {
			return false
		}
	}
	return true
}

// inMemoryCopy returns the message as one for other queues.
func (r *Received) inMemoryCopy() *memoryMessage {
	if r.inMemory != nil {
		return r.inMemory.memoryMessage
	}
	return &memoryMessage{Message: r.Message.stored(), expires: expiryOnThisClock(r.stored), persistent: true, size: r.size}
}

// expiryOnThisClock is zero for never.
func expiryOnThisClock(d *storage.Delivery) time.Time {
	if ttl := storage.Internal(private.Key{}).RemainingTTL(d); ttl > 0 {
		return time.Now().Add(ttl)
	}
	return time.Time{}
}
