package delivery

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

const (
	exhaustedReason = "attempt limit reached: "
	// policySpan is how long a queue's policy is used before it is read again.
	policySpan = time.Second
)

// policyCache is a queue's policy as it was last read.
type policyCache struct {
	mu     sync.Mutex // held while the store is read, so that callers share one read
	policy storage.Policy
	readAt time.Time
	known  bool
}

// policy may read the store. While that fails, known is false and the attempts have no limit.
func (q *queue) policy(ctx context.Context) (policy storage.Policy, known bool) {
	if q.listing != nil {
		return storage.Policy{MaxAttempts: storage.Unlimited}, true
	}
	if q.isLive() {
		return storage.Policy{}, true
	}
	c := &q.policies
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) < policySpan {
		return c.policy, c.known
	}
	settings, err := q.broker.store.Queue(ctx, q.name)
	c.readAt, c.known = time.Now(), err == nil
	if err != nil {
		q.broker.warn("cannot read a queue's policy, so no attempt is its last for now", err, "queue", q.name)
		c.policy.MaxAttempts = storage.Unlimited
	} else {
		c.policy = settings.Policy
	}
	return c.policy, c.known
}

// retry applies the queue's policy to a message that has failed, and is no longer held.
func (r *Received) retry(ctx context.Context, reason string) error {
	if r.stored != nil {
		defer r.endSettling(func() {})
		return r.stored.Nack(ctx, reason)
	}
	policy, _ := r.queue.policy(ctx)
	if policy.Exhausted(r.Attempt) {
		return r.deadLetter(ctx, exhaustedReason+reason)
	}
	r.putBackAfter(driver.Jitter(policy.Delay(r.Attempt)))
	return nil
}

func retryAll(ctx context.Context, received []*Received, reason string) error {
	return concurrently(received, func(r *Received) error { return ignoreLeaseLost(r.retry(ctx, reason)) })
}

func (r *Received) putBackAfter(delay time.Duration) {
	time.AfterFunc(delay, func() { r.endSettling(func() { r.queue.putBackLocked(r.inMemory) }) })
}

// deadLetter stores a message from memory as a dead letter. Failing that, it is delivered again.
func (r *Received) deadLetter(ctx context.Context, reason string) error {
	q, b, m := r.queue, r.queue.broker, r.inMemory.Message
	if q.listing != nil { // the copy of a message that is dead already, or that a browser may not change
		return r.retry(ctx, reason)
	}
	queue := cmp.Or(q.name, q.from.name, rejectedQueue)
	if q.subscriber {
		m.ID = "" // other subscribers' copies have it too
	}
	var err error = &FullError{Store, b.limits.Store}
	if !b.budget.StoreFull() {
		err = storage.Internal(private.Key{}).DeadLetter(ctx, b.store, queue, m, reason)
	}
	if errors.Is(err, storage.ErrConflict) { // nothing checked the ID when it was sent
		m.ID = ""
		err = storage.Internal(private.Key{}).DeadLetter(ctx, b.store, queue, m, reason)
	}
	if err != nil {
		r.putBackAfter(time.Second)
		return err
	}
	r.endSettling(func() {
		b.budget.storeUse.add(r.size)
		q.freeLocked(r.inMemory)
	})
	return nil
}

// redeliver returns the messages that a failed request would have acknowledged. Their
// attempts count only if the fault is in what the request sent, and so would come again.
func (b *Broker) redeliver(acks []*Received, cause error) {
	if isAny(cause, storage.ErrInvalid, storage.ErrTooLarge, storage.ErrConflict) {
		b.warn(cannotReturn, retryAll(b.ctx, acks, cause.Error()))
		return
	}
	rq := requeue{}
	b.mu.Lock()
	for _, r := range acks {
		rq.addLocked(r, blame{})
	}
	b.mu.Unlock()
	b.warn(cannotReturn, rq.run(b.ctx))
}
