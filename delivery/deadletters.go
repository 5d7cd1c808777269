package delivery

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/internal/topic"
	"github.com/restante-mq/restante/storage"
)

// A dead letter stays in its own queue of the store until a consumer acknowledges it, so
// the command and the dashboard can still replay it, and a crash loses nothing. Consumers
// get copies, from a queue in memory for each source. That is how permissions apply:
// a consumer is attached only to the sources that its user may receive from.

const (
	// allDeadLetters is the queue whose consumers get the dead letters of every other.
	allDeadLetters = "ActiveMQ.DLQ"
	// deadPrefix begins the name of each source's queue in memory. No queue of the store has a NUL in its name.
	deadPrefix = "\x00dead/"
	// zeroMQPrefix begins the queues of that protocol's topics.
	zeroMQPrefix = "zeromq/"
)

// deadLetterSource returns the queue or pattern whose dead letters a destination stands for.
func (d Destination) deadLetterSource() (source string, ok bool) {
	switch {
	case d.kind != queueKind:
		return "", false
	case d.name == allDeadLetters:
		return ">", true
	}
	for _, prefix := range []string{"DLQ.", allDeadLetters + ".Queue."} {
		if source, found := strings.CutPrefix(d.name, prefix); found && source != "" {
			return source, true
		}
	}
	return "", false
}

// death is where and why a message became a dead letter.
type death struct{ queue, reason string }

// origin returns the destination at which a dead letter failed.
func (d *death) origin(m *storage.Message) Destination {
	if isPrivate(d.queue) {
		return Topic(m.Topic)
	}
	return Queue(d.queue)
}

// mayTakeDeadLetters reports whether the consumer's destination and its user's permissions cover a queue's dead letters.
func (c *Consumer) mayTakeDeadLetters(ctx context.Context, queue string) bool {
	user := &c.session.options.User
	source, ok := c.from.deadLetterSource()
	switch {
	case !ok || !topic.Matches(source, queue):
		return false
	case !isPrivate(queue):
		return !Queue(queue).IsTemporary() && !strings.HasPrefix(queue, zeroMQPrefix) && user.checkReceive(Queue(queue)) == nil
	case c.from.name != allDeadLetters:
		return false
	case isDurable(queue):
		d, err := c.broker.readDurableFor(ctx, strings.TrimPrefix(queue, durablePrefix), user)
		return err == nil && !d.vacant && !slices.ContainsFunc(d.patterns, func(p string) bool { return user.checkReceive(Topic(p)) != nil })
	default:
		return queue == rejectedQueue && user.checkReceive(Topic(">")) == nil // they may be of any topic
	}
}

// deadLetters is the [listing] of one queue's dead letters. It makes pass after pass, since
// they are in the order of their sends, and one that has just died may stand anywhere.
type deadLetters struct {
	queue *queue
	// source is the store's queue.
	source string

	// The mutex guards the rest. from is where the pass has got to, and empty after its end.
	from storage.Position
	// took is the time that the pass has spent reading. To keep that to a twentieth, the next waits for resumeAt.
	took     time.Duration
	resumeAt time.Time
	// copied has the IDs of those that are in memory. left has those of them that have left since the
	// last read began, which may have met them before they were deleted.
	copied map[string]bool
	left   []string
	// attempts counts how often consumers have returned each of the latest, by ID.
	attempts map[string]int
}

func (b *Broker) deadLetterQueueLocked(source string) *queue {
	q := b.queueLocked(deadPrefix + source)
	if q.dead == nil {
		q.dead = &deadLetters{queue: q, source: source, copied: map[string]bool{}, attempts: map[string]int{}}
		q.listing = &listing{read: q.dead.read, finished: true}
	}
	return q
}

func (d *deadLetters) read(ctx context.Context) (page []*memoryMessage, last bool, _ error) {
	b := d.queue.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range d.left {
		delete(d.copied, id)
	}
	d.left = nil
	from, started := d.from, time.Now()
	var entries []storage.Entry
	var err error
	b.mu.without(func() { entries, from, err = readEntries(ctx, b.store, d.source, from) })
	d.from, d.took = from, d.took+time.Since(started)
	d.resumeAt = time.Now().Add(20 * d.took)
	for i := range entries {
		if !d.copied[entries[i].ID] {
			page = append(page, copyOfEntry(&entries[i]))
		}
	}
	return page, from == "", err
}

// restartLocked begins the next pass, if the last has ended. It also drops the copies
// that nobody has taken for a while, since they may have been replayed or purged.
func (d *deadLetters) restartLocked(now time.Time) {
	q := d.queue
	stale := len(q.ready) > 0 && now.Sub(q.lastProgress) >= readAheadIdle
	if q.listing.running || !stale && (!q.listing.finished || len(q.ready) > 0 || now.Before(d.resumeAt)) {
		return
	}
	q.dropBacklogLocked()
	d.from, d.took, q.listing.finished = storage.FirstDead, 0, false
	q.wakeListingLocked()
}

// keptLocked is told of a copy that has entered the queue.
func (d *deadLetters) keptLocked(m *memoryDelivery) {
	d.copied[m.ID] = true
	m.attempts, m.seen = d.attempts[m.ID]
	delete(d.attempts, m.ID)
}

// freedLocked is told of a copy that has gone. Unless it was deleted, a later pass reads it again.
func (d *deadLetters) freedLocked(m *memoryDelivery) {
	d.left = append(d.left, m.ID)
	if len(d.attempts) == storage.MaxBatch {
		clear(d.attempts)
	}
	if m.seen {
		d.attempts[m.ID] = m.attempts
	}
}

// watchDeadLetters attaches a new consumer to the dead letters that its destination stands for, now and later.
func (c *Consumer) watchDeadLetters(ctx context.Context) error {
	b := c.broker
	if _, ok := c.from.deadLetterSource(); !ok {
		return nil
	}
	b.mu.with(func() {
		if c.err != nil {
			return
		}
		if b.deadLetterConsumers == nil {
			b.deadLetterConsumers = map[*Consumer]struct{}{}
			b.spawnLocked(b.pollDeadLetters)
		}
		b.deadLetterConsumers[c] = struct{}{}
	})
	return b.offerDeadLetters(ctx, []*Consumer{c})
}

// pollDeadLetters runs while they have a consumer.
func (b *Broker) pollDeadLetters() {
	for pause, failing := pollInterval, false; async.Sleep(b.ctx, pause); {
		var consumers []*Consumer
		b.mu.with(func() {
			if consumers = slices.Collect(maps.Keys(b.deadLetterConsumers)); len(consumers) == 0 {
				b.deadLetterConsumers = nil
			}
		})
		if len(consumers) == 0 {
			return
		}
		started := time.Now()
		err := b.offerDeadLetters(b.ctx, consumers)
		if !failing {
			b.warn("cannot look for dead letters; will keep trying", err)
		}
		pause, failing = pauseAfterPoll(started, err), err != nil
	}
}

// offerDeadLetters attaches each consumer to the sources that it may take from, and to no others.
func (b *Broker) offerDeadLetters(ctx context.Context, consumers []*Consumer) error {
	var withDead []storage.QueueStats
	counted := false
	for _, c := range consumers {
		source, _ := c.from.deadLetterSource()
		sources := map[string]bool{}
		switch {
		case !topic.HasWildcard(source): // which spares counting the whole store
			sources[source] = c.mayTakeDeadLetters(ctx, source)
		case !counted:
			queues, err := b.store.Stats(ctx)
			if err != nil {
				return err
			}
			withDead, counted = slices.DeleteFunc(queues, func(q storage.QueueStats) bool { return q.Dead == 0 }), true
			fallthrough
		default:
			for i := range withDead {
				sources[withDead[i].Name] = c.mayTakeDeadLetters(ctx, withDead[i].Name)
			}
		}
		b.mu.with(func() { c.setDeadLetterSourcesLocked(sources) })
	}
	return nil
}

func (c *Consumer) setDeadLetterSourcesLocked(sources map[string]bool) {
	for _, q := range slices.Clone(c.queues) {
		if q.dead != nil && !sources[q.dead.source] {
			c.detachLocked(q)
		}
	}
	now := time.Now()
	for _, source := range slices.Sorted(maps.Keys(sources)) {
		if !sources[source] || c.err != nil {
			continue
		}
		q := c.broker.deadLetterQueueLocked(source)
		if !q.hasLocked(c) {
			c.attachLocked(q)
		}
		q.dead.restartLocked(now)
	}
}

// deadLetterName returns the queue from which a consumer gets a source's dead letters.
func (c *Consumer) deadLetterName(source string) Destination {
	if pattern, _ := c.from.deadLetterSource(); c.from.manyQueues() {
		return Queue(strings.TrimSuffix(c.from.name, pattern) + source)
	}
	return c.from
}

// isDeadLetter reports whether acknowledging it deletes a dead letter.
func (r *Received) isDeadLetter() bool { return r.queue.dead != nil }

// addDeadLetters has the batch delete those among the messages. It then fails if one has gone.
func addDeadLetters(batch *storage.Batch, received []*Received) {
	for _, r := range received {
		if r.isDeadLetter() {
			storage.Internal(private.Key{}).PurgeDeadIn(batch, r.queue.dead.source, r.id)
		}
	}
}

// deleteDeadLetters deletes those among the messages. One that has been replayed or purged meanwhile is no error.
func (b *Broker) deleteDeadLetters(received []*Received) error {
	var batch storage.Batch
	if addDeadLetters(&batch, received); batch.Len() == 0 {
		return nil
	}
	_, err := b.store.Apply(b.ctx, &batch)
	switch {
	case len(received) > 1 && isAny(err, storage.ErrNotFound, storage.ErrTooLarge):
		half := len(received) / 2
		return errors.Join(b.deleteDeadLetters(received[:half]), b.deleteDeadLetters(received[half:]))
	case errors.Is(err, storage.ErrNotFound):
		return nil
	}
	return err
}
