package delivery

import (
	"container/list"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage"
)

// Received is a message that a consumer holds until it is settled. Settling it
// after that, or after its consumer has closed, fails with [storage.ErrLeaseLost].
type Received struct {
	Message
	// From is the one queue or topic that it came from.
	From Destination
	// Origin is where a dead letter failed, or the topic through which a queue got the message. Otherwise it is zero.
	Origin Destination
	// Cause says why a dead letter died.
	Cause string
	// Attempt counts from 1, and leaves out those that were refunded.
	Attempt int
	// Redelivered says that a consumer may have had it before.
	Redelivered bool
	// Expires is zero for never.
	Expires time.Time

	consumer *Consumer
	queue    *queue
	// id is a copy of ID, which the application may change.
	id string
	// seq is its number among its consumer's messages, and sessionSeq among its session's.
	seq, sessionSeq uint64
	size            int64
	// unsent is its footprint until [Received.Sent], and zero in a session without a peer.
	unsent int64
	// isolate is as in [decision].
	isolate bool
	// One of these is set.
	stored   *storage.Delivery
	inMemory *memoryDelivery
	// element is its place in [Consumer.held], and nil unless it is held.
	element *list.Element
	// handedOut is true once the application has seen it, and inTx while an open transaction acknowledges it.
	handedOut, inTx bool
	ackTimer        *time.Timer
}

func (q *queue) newReceived(m *storage.Message) *Received {
	r := &Received{Message: messageOf(m), From: Queue(q.name), queue: q, id: m.ID, size: sizeOf(m)}
	switch {
	case q.from != Destination{}:
		r.From = q.from
	case q.subscriber:
		r.From = Topic(m.Topic)
	}
	if m.Topic != "" && !r.From.IsTopic() {
		r.Origin = Topic(m.Topic)
	}
	return r
}

func (r *Received) footprint() int64 { return r.size + messageOverhead }

func (q *queue) receivedFromStore(d *storage.Delivery) *Received {
	r := q.newReceived(&d.Message)
	r.stored, r.Attempt, r.Expires = d, d.Attempt, d.Expires
	r.Redelivered, r.isolate = d.Attempt > 1 || d.Lapsed || len(d.Note) > 0, string(d.Note) == isolateNote
	d.Body, d.Headers, d.Tags = nil, nil, nil // so that whoever holds r can let go of them
	return r
}

func (q *queue) receivedFromMemoryLocked(d *memoryDelivery) *Received {
	r := q.newReceived(&d.Message)
	d.attempts++
	r.inMemory, r.Attempt, r.Expires = d, d.attempts, d.expires
	r.Redelivered, r.isolate, r.NonPersistent = d.seen, d.isolate, !d.persistent
	if d.death != nil {
		r.Origin, r.Cause = d.death.origin(&d.Message), d.death.reason
	}
	return r
}

func receivedAt(e *list.Element) *Received { return e.Value.(*Received) }

// holdLocked adds it to its consumer's held messages, in the order of seq.
func (r *Received) holdLocked() {
	c := r.consumer
	if r.seq == c.taken || c.held.Len() == 0 {
		r.element = c.held.PushBack(r)
	} else { // it returns from an aborted transaction
		r.element = c.held.PushFront(r)
		for next := r.element.Next(); next != nil && receivedAt(next).seq < r.seq; next = r.element.Next() {
			c.held.MoveAfter(r.element, next)
		}
	}
	c.byID[r.id] = append(c.byID[r.id], r)
	c.session.held++
	if timeout := c.options.AckTimeout; timeout > 0 {
		r.ackTimer = time.AfterFunc(timeout, r.timeOut)
	}
}

// unholdLocked takes it from its consumer, and reports whether that held it. It
// stays in flight, so the caller then owes a [queue.settledLocked].
func (r *Received) unholdLocked() bool {
	if r.element == nil {
		return false
	}
	c := r.consumer
	c.held.Remove(r.element)
	r.element = nil
	if r.ackTimer != nil {
		r.ackTimer.Stop()
	}
	if same := c.byID[r.id]; len(same) == 1 {
		delete(c.byID, r.id)
	} else {
		c.byID[r.id] = slices.DeleteFunc(same, func(other *Received) bool { return other == r })
	}
	c.session.held--
	c.session.endIsolationLocked(r)
	c.serveLocked()
	return true
}

// checkHeldLocked returns why it cannot be settled, or nil.
func (r *Received) checkHeldLocked() error {
	switch {
	case r.inTx:
		return invalid("message %q is part of a transaction", r.id)
	case r.element == nil:
		return fmt.Errorf("message %q: %w", r.id, storage.ErrLeaseLost)
	}
	return nil
}

// Through returns the messages that its consumer holds, up to this one.
// Acknowledging them is a cumulative acknowledgement.
func (r *Received) Through() []*Received {
	r.consumer.broker.mu.Lock()
	defer r.consumer.broker.mu.Unlock()
	return append(r.consumer.appendHandedOutLocked(nil, r.seq), r)
}

// Ack acknowledges this message alone, and returns once that is durable.
func (r *Received) Ack(ctx context.Context) error {
	return r.consumer.session.ack(ctx, func() []*Received { return []*Received{r} })
}

// Nack reports a failed attempt. The message returns after its queue's back-off.
// After the last attempt it is rejected.
func (r *Received) Nack(ctx context.Context, reason string) error {
	if err := r.beginSettling(ctx); err != nil {
		return err
	}
	return r.retry(ctx, reason)
}

// Reject makes the message a dead letter, for which one that is not persistent is
// stored. A live subscriber's goes to the queue "delivery/rejected". One that is dead
// already stays so, and comes again after a back-off.
func (r *Received) Reject(ctx context.Context, reason string) error {
	if err := r.beginSettling(ctx); err != nil {
		return err
	}
	if r.inMemory != nil {
		return r.deadLetter(ctx, reason)
	}
	defer r.endSettling(func() {})
	return r.consumer.session.unlessGone(ctx, r.stored.Reject(ctx, reason), r)
}

// beginSettling takes the message from its consumer, or returns why it cannot.
func (r *Received) beginSettling(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	r.consumer.broker.mu.Lock()
	defer r.consumer.broker.mu.Unlock()
	err := r.checkHeldLocked()
	r.unholdLocked()
	return err
}

// endSettling calls effect under the mutex, and counts the message as no longer in flight.
func (r *Received) endSettling(effect func()) {
	r.queue.broker.mu.Lock()
	defer r.queue.broker.mu.Unlock()
	effect()
	r.queue.settledLocked(1)
}
