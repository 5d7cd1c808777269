package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
)

// Feed is how one of Restante's own brokers hears what others publish. It is a queue, subscribed to
// what the broker's subscribers want, which the broker alone consumes and fans out. The broker serves
// its own publishes directly, and keeps them out with [Feed.Skip].
//
// A feed may take more than anybody wants, so it counts neither in [Receipt.Queues] nor for [Mandatory].
// It is safe for concurrent use.
type Feed struct {
	store    *Store
	queue    string
	skip     SendOption
	patterns feedPatterns
	marks    feedMarks
	// announced is when a temporary feed last renewed its record, and nil while the store has nothing of it.
	announced atomic.Pointer[time.Time]
	// handled has the IDs of the last batch that may not have been acknowledged. Only the consuming goroutine uses it.
	handled map[string]bool

	// open ends at Close, and used with the first call of Add.
	open, used    context.Context
	end, beginUse context.CancelFunc
	workers       sync.WaitGroup
	closeOnce     sync.Once
	started       bool
}

// TemporaryFeed returns a feed that ends with Close or, after a crash, with a sweep. It is left out of
// [Store.Queues], [Store.Stats], [Store.Activity] and exports, and writes nothing until it has a pattern.
func (internalAPI) TemporaryFeed(s *Store) *Feed {
	return s.newFeed(driver.TemporaryFeedPrefix + rand.Text()[:driver.FeedIDLength])
}

// LastingFeed returns the feed of that name, which keeps its patterns and
// fills while its broker is down. One process at a time may use it, and [driver.IsFeed] must know the name.
func (internalAPI) LastingFeed(s *Store, name string) *Feed {
	f := s.newFeed(driver.FeedPrefix + name)
	f.beginUse()
	return f
}

// IsFeed reports whether a queue is a feed's.
func (internalAPI) IsFeed(queue string) bool { return driver.IsFeed(queue) }

func (s *Store) newFeed(queue string) *Feed {
	f := &Feed{
		store: s, queue: queue, skip: func(o *outgoing) { o.skipped = queue },
		patterns: feedPatterns{changing: async.NewMutex(), added: async.NewSignal(), wanted: map[string]int{}, stored: map[string]*Maintenance{}},
		marks:    feedMarks{marking: async.NewMutex()},
	}
	f.open, f.end = context.WithCancel(s.running)
	f.used, f.beginUse = context.WithCancel(f.open)
	return f
}

// Skip keeps a publish out of this feed.
func (f *Feed) Skip() SendOption { return f.skip }

// OtherQueues is [Store.Queues] with every feed but this one, for the queues that are named
// or have one of the prefixes. It may give others too, and some twice. The empty prefix gives all.
func (f *Feed) OtherQueues(ctx context.Context, names, prefixes []string) ([]Queue, error) {
	const mostPrefixes = 16
	if len(prefixes) > mostPrefixes || slices.Contains(prefixes, "") {
		names, prefixes = nil, []string{""}
	}
	var queues []Queue
	if len(names) > 0 {
		catalog, err := f.store.catalogOf(ctx, names)
		if err != nil {
			return nil, err
		}
		queues = catalog.Queues
	}
	for _, prefix := range prefixes {
		catalog, err := f.store.catalog(ctx, driver.QueueFilter{Prefix: prefix})
		if err != nil {
			return nil, err
		}
		queues = append(queues, catalog.Queues...)
	}
	return listed(queues, func(name string) bool { return name == f.queue }), nil
}

// WantedElsewhere reports whether a queue other than this feed's subscribes to a topic. It covers each subscription
// made before the call, in any process, but seldom asks the database. During an outage it goes by what it last read.
func (f *Feed) WantedElsewhere(ctx context.Context, topic string) bool {
	table := f.store.currentRoutes(ctx)
	return table == nil || slices.ContainsFunc(f.store.subscribedTo(table, topic, nil), func(queue string) bool { return queue != f.queue })
}

// Start gives handle the feed's messages, a batch at a time and in the queue's order, until Close. It must
// acknowledge them all, in a [Batch] of its own or with [Feed.Ack]. If it fails, the rest come again.
//
// Call it once, when a lasting feed has been given its patterns: others that the store has for it are then removed.
func (f *Feed) Start(handle func(context.Context, []*Delivery) error) {
	f.started = true
	f.workers.Go(f.tendRegularly)
	f.workers.Go(func() { f.serve(handle) })
}

func (f *Feed) serve(handle func(context.Context, []*Delivery) error) {
	<-f.used.Done()
	var delay backoff
	// As the only consumer it need not wait for the leases that a crash or a failure has left.
	for recall := !f.temporary(); f.open.Err() == nil; {
		var err error
		if recall {
			_, err = f.store.Recall(f.open, f.queue)
		}
		if err == nil {
			err = f.serveBatch(f.open, handle)
		}
		recall = err != nil
		if err == nil {
			delay = backoff{}
			continue
		}
		if delay == (backoff{}) && f.open.Err() == nil && f.store.worthLogging(err) {
			f.store.log.Warn("cannot pass on what others have published; will keep trying", "error", err)
		}
		async.Sleep(f.open, delay.next())
	}
}

func (f *Feed) serveBatch(ctx context.Context, handle func(context.Context, []*Delivery) error) error {
	pin := f.marks.pin.Load()
	deliveries, err := f.store.receive(ctx, receiving{
		queue: f.queue, count: defaultPrefetch, lease: DefaultLease, forward: true, forever: pin == nil, deadline: time.Now(),
	})
	if err != nil {
		return err
	}
	if len(deliveries) == 0 {
		return f.unpin(ctx, pin)
	}
	defer internalAPI{}.Renew(f.store, deliveries, DefaultLease)()
	if err := f.checkPin(ctx, deliveries); err != nil {
		return err
	}
	var published, needless []*Delivery
	for _, d := range deliveries {
		if d.Topic == "" || d.Lapsed && f.handled[d.id] {
			needless = append(needless, d)
		} else {
			published = append(published, d)
		}
	}
	if len(needless) > 0 {
		err = f.store.Ack(ctx, needless...)
	}
	if err != nil || len(published) == 0 {
		return err
	}
	return handle(ctx, published)
}

// Ack is for a handler that has passed its messages on in memory. It waits out
// an outage, and even if it fails they are not handled a second time.
func (f *Feed) Ack(ctx context.Context, deliveries []*Delivery) error {
	var delay backoff
	err := f.store.Ack(ctx, deliveries...)
	for IsTransient(err) && async.Sleep(ctx, delay.next()) {
		err = f.store.Ack(ctx, deliveries...)
	}
	if err != nil {
		f.handled = make(map[string]bool, len(deliveries))
		for _, d := range deliveries {
			f.handled[d.id] = true
		}
	}
	return unlessLeaseLost(err)
}

func (f *Feed) temporary() bool { return driver.IsTemporaryFeed(f.queue) }

// Close waits for the handler, whose context it ends. It deletes a
// temporary feed, and leaves a lasting one the patterns that are still wanted.
func (f *Feed) Close() (err error) {
	f.closeOnce.Do(func() {
		f.end()
		f.workers.Wait()
		ctx, cancel := context.WithTimeout(f.store.running, closeGrace)
		defer cancel()
		f.patterns.forgetRemoved(f.temporary())
		if f.started || f.temporary() {
			err = errors.Join(f.unpin(ctx, f.marks.pin.Load()), f.tidy(ctx))
		}
		for _, maintenance := range f.store.maintained.of(f.queue) {
			maintenance.Stop()
		}
		if !f.store.worthLogging(err) {
			err = nil
		}
	})
	return err
}
