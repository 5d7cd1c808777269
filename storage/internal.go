package storage

import (
	"bytes"
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/committer"
)

// Internal gives Restante's own broker, adapters and command the calls that only
// they need. Other programs cannot name its argument.
func Internal(private.Key) internalAPI { return internalAPI{} }

type internalAPI struct{}

// Check returns the error with which the store would refuse a message for its content.
func (internalAPI) Check(s *Store, m Message) error { return m.check(s.options.MaxBody) }

// Command returns a shell command that runs restante, with a subcommand such as
// "partitions adopt", on this store. It never holds a password: where the
// settings file cannot supply one, it names an environment variable.
func (internalAPI) Command(s *Store, name string, args ...string) string {
	return s.target().Command(name, args...)
}

// TryWrite fails wherever every send would, and leaves nothing behind. It works in a read-only
// store too. It returns [errors.ErrUnsupported] if the engine cannot try.
func (internalAPI) TryWrite(ctx context.Context, s *Store) error { return s.do(ctx, s.driver.TryWrite) }

// DeadLetter stores a message as a dead letter of a queue, for one that has failed without
// ever being in the store. Its delay and TTL are dropped. As with a send, an ID that
// is stored already makes it do nothing, or fail with [ErrConflict].
func (internalAPI) DeadLetter(ctx context.Context, s *Store, queue string, m Message, reason string) error {
	chunk, err := s.newEncoder().deadLetter(queue, m, reason)
	if err == nil {
		_, err = s.importChunk(ctx, chunk)
	}
	return err
}

// KeepRefused is DeadLetter for a message that has nowhere else to stay. Its body may
// be as large as [MaxBody], and its ID is remembered as by [Remember].
func (i internalAPI) KeepRefused(ctx context.Context, s *Store, queue string, m Message, reason string, window time.Duration) (duplicate bool, _ error) {
	chunk, err := (&encoder{maxBody: MaxBody, now: time.Now()}).deadLetter(queue, m, reason)
	if err != nil {
		return false, err
	}
	// An import does not look at remembered IDs.
	receipt, err := s.Send(ctx, queue, Message{ID: m.ID}, i.Fingerprint(m.Body), i.DryRun(), i.Untraced())
	if err != nil || receipt.Duplicate {
		return receipt.Duplicate, err
	}
	until := time.Now().Add(window).Truncate(time.Microsecond)
	chunk.RememberedIDs = []driver.RememberedID{{ID: m.ID, Digest: chunk.Messages[0].Digest, Until: until}}
	_, err = s.importChunk(ctx, chunk)
	return false, err
}

func (e *encoder) deadLetter(queue string, m Message, reason string) (driver.Chunk, error) {
	m.Delay, m.At, m.TTL = 0, time.Time{}, 0
	content, err := e.content(m)
	if err := cmp.Or(checkQueue(queue), err); err != nil {
		return driver.Chunk{}, err
	}
	dead := driver.ExportedDelivery{
		Delivery: driver.Delivery{
			Lane: driver.Dead, Priority: m.Priority.Level(), OrderKey: driver.OrderKeyOf(m.Key), Died: time.Now().Truncate(time.Microsecond),
		},
		Queue: queue, Reason: cutReason(reason),
	}
	message := driver.ExportedMessage{Content: content, Digest: digest([]string{queue}, "", m.Body), Deliveries: []driver.ExportedDelivery{dead}}
	return driver.Chunk{Messages: []driver.ExportedMessage{message}}, nil
}

// Fingerprint is compared in place of the body, to tell a resend of the ID from a conflict.
func (internalAPI) Fingerprint(fingerprint []byte) SendOption {
	return func(o *outgoing) { o.fingerprint = fingerprint }
}

// RememberSends does what [Remember] asks for a batch of sends that have been confirmed as duplicates. It stores no message.
func (internalAPI) RememberSends(ctx context.Context, s *Store, b *Batch) error {
	if len(b.sends) == 0 {
		return nil
	}
	var chunk driver.Chunk
	for i := range b.sends {
		o := &b.sends[i]
		chunk.RememberedIDs = append(chunk.RememberedIDs, driver.RememberedID{
			ID: o.ID, Digest: digest(o.queues, o.Topic, o.Body), Until: time.Now().Add(o.remember).Truncate(time.Microsecond),
		})
	}
	_, err := s.importChunk(ctx, chunk)
	return err
}

// PurgeDeadIn adds the deletion of a dead letter to a batch. If there is none, the whole batch fails with [ErrNotFound].
func (internalAPI) PurgeDeadIn(b *Batch, queue, id string) {
	b.changes = append(b.changes, driver.Change{Queue: queue, ID: id, Cancel: true, Dead: true})
}

// DryRun stores nothing, as though the message reached no queue. The receipt or
// the error still says whether its ID is a duplicate or a conflict.
func (internalAPI) DryRun() SendOption {
	return func(o *outgoing) { o.dry = true }
}

// Untraced keeps a broker's write from the [Tracer]. It joins unrelated clients' messages, which keep the context that they came with.
func (internalAPI) Untraced() SendOption {
	return func(o *outgoing) { o.untraced = true }
}

// MayBeOneCallersFault reports whether a joint write may have failed over just one
// of its parts, so that it is worth splitting.
func (internalAPI) MayBeOneCallersFault(err error) bool { return committer.MayBeOneCallersFault(err) }

// SubscriptionsVersion returns a number that changes whenever a subscription comes, changes or goes,
// which is a cheap way to learn whether to read [Store.Queues] again. It covers each
// [Store.Subscribe] and [Store.Unsubscribe] that returns, in any process, before until.
// Compare it only for equality: it does not rise.
func (internalAPI) SubscriptionsVersion(ctx context.Context, s *Store) (version int64, until time.Time, err error) {
	return s.subscriptionsVersion(ctx)
}

// RemoveUnusedQueues removes the queues whose names begin with a prefix, and returns their number. It leaves
// those that hold anything, have a subscription, are paused or are maintained by this store. It also leaves
// those for which keep, unless nil, returns true. That gets the defaults of the policy filled in.
func (internalAPI) RemoveUnusedQueues(ctx context.Context, s *Store, prefix string, keep func(Queue) bool) (int, error) {
	if err := checkName("prefix", prefix); err != nil {
		return 0, err
	}
	return s.removeUnusedQueues(ctx, prefix, keep)
}

// RemoveUnusedQueue is RemoveUnusedQueues for one name, at a cost that does not grow with the others.
func (internalAPI) RemoveUnusedQueue(ctx context.Context, s *Store, name string, keep func(Queue) bool) (bool, error) {
	stored, exists, err := s.storedQueue(ctx, name)
	if !exists || !s.mayBeUnused(stored, keep) {
		return false, err
	}
	removed, err := s.removeQueues(ctx, []Queue{stored})
	return removed > 0, err
}

// ExactStats is [Store.Stats] without estimates, which may visit every message.
func (internalAPI) ExactStats(ctx context.Context, s *Store) ([]QueueStats, error) {
	return s.count(ctx, s.partition, driver.StatsQuery{Exact: true})
}

// StoredBytes is the exact sum of [QueueStats.Bytes], with the temporary feeds that [Store.Stats] leaves out.
func (internalAPI) StoredBytes(ctx context.Context, s *Store) (total int64, _ error) {
	queues, err := call(ctx, s, func(ctx context.Context) ([]driver.QueueStats, error) {
		return s.driver.Stats(ctx, s.partition, driver.StatsQuery{Exact: true})
	})
	for i := range queues {
		total += queues[i].Bytes
	}
	return total, err
}

// TryNext returns a consumer's next message if it has been prefetched, and otherwise nil. It never waits.
func (internalAPI) TryNext(c *Consumer) *Delivery {
	if !c.nextMu.TryLock() {
		return nil
	}
	defer c.nextMu.Unlock()
	if c.haltedBy() != nil {
		return nil
	}
	deliveries := c.buffer.pop(1, c.fresh)
	if len(deliveries) == 0 {
		return nil
	}
	c.buffer.ask(1)
	c.readAhead()
	return deliveries[0]
}

// ReleasePrefetched releases what a consumer has not handed out yet, so that other
// consumers can have it, or so that it does not overtake a message being released.
// It waits for a call of Next that is under way.
func (internalAPI) ReleasePrefetched(ctx context.Context, c *Consumer) error {
	return c.releasePrefetched(ctx)
}

// Expired reports whether the message may have expired since it was received. Unlike
// a comparison with [Delivery.Expires], it does not depend on this host's time of day.
func (internalAPI) Expired(d *Delivery) bool { return d.expired() }

// Arrived is a time, on this host's clock, just after the message was leased.
func (internalAPI) Arrived(d *Delivery) time.Time { return d.claimed.Add(d.claimTook) }

// RemainingTTL is the TTL to give a copy that is sent on: zero if the message never
// expires, and otherwise positive. Like Expired, it does not depend on the time of day.
func (internalAPI) RemainingTTL(d *Delivery) time.Duration {
	if d.ttl == 0 {
		return 0
	}
	return max(d.ttl-time.Since(d.claimed), 1)
}

// Policy is that of the queue when the message was received, with its defaults filled in.
func (internalAPI) Policy(d *Delivery) Policy { return d.policy }

// SetNote stores up to [MaxNote] bytes, such as a protocol's packet ID, that later
// deliveries of the message from this queue carry in [Delivery.Note].
func (internalAPI) SetNote(ctx context.Context, d *Delivery, note []byte) error {
	if err := checkSize("note bytes", len(note), MaxNote); err != nil {
		return d.failure(err)
	}
	return d.settle(ctx, driver.Settlement{Action: driver.SetNote, Note: bytes.Clone(note)})
}

// Renew renews the leases of the deliveries from one [Store.Receive], as a consumer
// would, until each is settled or stop is called. Call it before settling any of them.
func (internalAPI) Renew(s *Store, deliveries []*Delivery, lease time.Duration) (stop func()) {
	if len(deliveries) == 0 {
		return func() {}
	}
	l := newLeases(s, deliveries[0].queue, lease)
	l.add(deliveries)
	ctx, cancel := context.WithCancel(s.running)
	var renewing sync.WaitGroup
	renewing.Go(func() { l.renewRegularly(ctx) })
	return func() {
		cancel()
		renewing.Wait()
	}
}
