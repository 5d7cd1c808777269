package delivery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/internal/topic"
	"github.com/restante-mq/restante/storage"
)

const cleanupInterval = 500 * time.Millisecond

// Broker is the state that sessions share. It is safe for concurrent use.
//
// Several brokers may share a store's queues, topics and durable subscriptions.
// What waits in memory belongs to one.
type Broker struct {
	store, temp *storage.Store
	budget      *Budget
	ownsBudget  bool
	limits      Limits
	lease       time.Duration
	log         *slog.Logger
	payloads    payloadFile
	feed        *storage.Feed
	// tempAccess is the semaphore that spill workers take to use the temporary store.
	tempAccess chan struct{}
	// listings is the semaphore for reading a page of a [listing].
	listings async.Semaphore
	// idleWorkers hands a pipeline to a worker that has finished with another.
	idleWorkers chan *pipeline

	// ctx ends when Close has closed the sessions.
	ctx       context.Context
	cancel    context.CancelFunc
	workers   sync.WaitGroup
	closeOnce sync.Once

	mu       *mutex // the budget's; guards the rest
	closed   bool
	sessions map[*Session]struct{}
	// named has the store's queues that are in use. queues has the live subscribers' too.
	named  map[string]*queue
	queues map[*queue]struct{}
	// wildcards are the consumers of every queue that matches a pattern or a prefix.
	wildcards   map[*Consumer]struct{}
	subscribers topic.Tree[*queue]
	// durables has, by queue, the durable subscriptions that are reserved for a consumer
	// or a change. The value is nil until the store maintains the subscription.
	durables    map[string]*storage.Maintenance
	routes      routes
	history     history
	unconfirmed unconfirmedIDs
	temporaries temporaries
	// deadLetterConsumers is nil unless [Broker.pollDeadLetters] runs.
	deadLetterConsumers map[*Consumer]struct{}
	// consumersStarted numbers the consumers. assignedBytes sums their [Consumer.assignedBytes].
	consumersStarted uint64
	assignedBytes    int64

	// readAheadBytes is the size of the large messages that queues have read ahead.
	// The throttled queues wait for it to fall.
	readAheadBytes int64
	throttled      []*queue
	// inMemory counts a message's size once, however many queues have it.
	inMemory int64
	tempUse  usage
	// blocked are the pipelines whose next send waits for room.
	blocked map[*pipeline]struct{}
	// congested is true if backlogs have held up a producer or a spill since the last cleanup.
	congested bool
	// spillSeq numbers the messages that spill, and tempQueues the temporary store's queues.
	spillSeq       uint64
	tempQueues     int
	freeTempQueues []string
}

// Open starts a broker on a store, which must outlive it. ctx bounds only the opening.
func Open(ctx context.Context, store *storage.Store, options Options) (*Broker, error) {
	options, err := options.resolve()
	if err != nil {
		return nil, err
	}
	if store == nil || store == options.Temp {
		return nil, invalid("the store is nil, or is the temporary store too")
	}
	if options.Temp != nil {
		if err := emptyTemp(ctx, options.Temp); err != nil {
			return nil, fmt.Errorf("emptying the temporary store: %w", err)
		}
	}
	budget := options.Budget
	if budget == nil {
		budget = newBudget(store, options.Limits, options.Logger)
	}
	limits := budget.limits
	b := &Broker{
		store: store, temp: options.Temp, limits: limits, lease: options.Lease, log: options.Logger,
		budget: budget, ownsBudget: options.Budget == nil, mu: &budget.mu,
		feed:     storage.Internal(private.Key{}).TemporaryFeed(store),
		listings: make(async.Semaphore, listingsAtOnce), temporaries: newTemporaries(), idleWorkers: make(chan *pipeline),
		payloads: payloadFile{folder: options.TempFolder, limit: limits.Temp},
		tempUse:  usage{limit: limits.Temp}, tempAccess: make(chan struct{}, spillsAtOnce),
		sessions: map[*Session]struct{}{}, named: map[string]*queue{}, queues: map[*queue]struct{}{},
		wildcards: map[*Consumer]struct{}{}, durables: map[string]*storage.Maintenance{}, blocked: map[*pipeline]struct{}{},
		routes:  routes{byQueue: map[string][]route{}, changed: map[string]uint64{}, validUntil: time.Now()},
		history: history{policies: slices.Clone(options.Recovery), limit: limits.Recovery, buffers: map[bufferKey]*buffer{}},
	}
	b.mu.with(func() { budget.brokers[b] = struct{}{} })
	b.ctx, b.cancel = context.WithCancel(context.WithoutCancel(ctx))
	err = b.readQueues(ctx)
	if err == nil {
		err = b.startFeed(ctx)
	}
	if err == nil {
		err = b.startScheduler(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	b.workers.Go(func() {
		for async.Sleep(b.ctx, cleanupInterval) {
			b.mu.with(b.cleanUpLocked)
			b.endIdleWorkers()
		}
	})
	b.workers.Go(b.discoverQueues)
	b.workers.Go(b.removeLeftoversRegularly)
	if b.temp != nil {
		b.workers.Go(func() { budget.measure(b.ctx, &b.tempUse, b.temp) })
	}
	return b, nil
}

// Store returns the store that the broker was opened on.
func (b *Broker) Store() *storage.Store { return b.store }

// Budget returns what holds the broker to its limits.
func (b *Broker) Budget() *Budget { return b.budget }

// Close closes every session, and drops the non-persistent messages. The stores stay open.
func (b *Broker) Close() (err error) {
	b.closeOnce.Do(func() {
		b.warn("cannot end the subscription to what others publish; a sweep will", b.feed.Close())
		b.mu.Lock()
		b.closed = true
		sessions := slices.Collect(maps.Keys(b.sessions))
		b.mu.without(func() { err = concurrently(sessions, (*Session).Close) })
		backlogs := 0
		for q := range b.queues {
			q.closeReaderLocked()
			if q.hasBacklogLocked() {
				backlogs++
			}
		}
		if backlogs > 0 {
			b.log.Warn("dropped the non-persistent messages, since the broker is closing", "queues", backlogs)
		}
		b.cancel()
		delete(b.budget.brokers, b)
		b.mu.Unlock()
		b.workers.Wait()
		if b.ownsBudget {
			b.budget.Close()
		}
	})
	return err
}

// cleanUpLocked drops what has expired, ends stalled subscribers, and lets all that waits for room try again.
func (b *Broker) cleanUpLocked() {
	now, congested := time.Now(), b.congested
	b.congested = false
	b.history.trimByAge(now)
	for q := range b.queues {
		if q.mayExpire {
			q.dropReadyLocked(func(d *memoryDelivery) bool { return d.expired(now) })
		}
		q.wakeSourcesLocked()
		if congested && q.isLive() && !q.fitsInMemoryLocked(nil) && now.Sub(q.lastProgress) >= b.limits.Stall {
			for c := range q.consumers {
				b.log.Warn("dropped a stalled subscriber's backlog, which kept producers out", "topic", c.from.name)
				c.endLocked(ErrStalled)
			}
		}
		q.rewindIfIdleLocked(now)
		q.removeIfUnusedLocked()
	}
	b.unthrottleLocked(unthrottledPerCleanup)
	b.roomChangedLocked()
}

// spawnLocked starts a goroutine that Close waits for, unless Close is waiting already.
func (b *Broker) spawnLocked(work func()) {
	if b.ctx.Err() == nil {
		b.workers.Go(work)
	}
}

// warn logs a failure that no caller can be told of, unless the broker's end explains it.
func (b *Broker) warn(message string, err error, args ...any) {
	if err != nil && !isAny(err, context.Canceled, storage.ErrLockLost, storage.ErrClosed) {
		b.log.Warn(message, append(args, "error", err)...)
	}
}
