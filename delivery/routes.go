package delivery

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/internal/selector"
	"github.com/restante-mq/restante/internal/topic"
	"github.com/restante-mq/restante/storage"
)

const (
	// checkTimeout is how long a silent store holds up the publishes that do not need it.
	checkTimeout = 10 * time.Second
	// checkRetry is the pause between checks during an outage.
	checkRetry = 250 * time.Millisecond
)

// routes is a cache of the store's subscriptions, other brokers' feeds among them. The mutex guards it.
//
// The store routes a persistent publish itself, so for that the cache only estimates the size of
// the write. A non-persistent one goes by the cache, and must reach every subscription made before
// it. So it first has the version of the store's subscriptions checked, and they are read again if
// that has changed. A check holds for a moment, which the store's Subscribe and Unsubscribe wait
// out, so a busy broker need not ask for each message. During an outage the cache is used as it is.
type routes struct {
	byQueue map[string][]route
	tree    topic.Tree[route]
	// clock orders the reads and this broker's own changes, so that a slow read undoes nothing newer. applied
	// is when the newest applied read began, and changed has when the broker last changed each queue.
	clock, applied uint64
	changed        map[string]uint64
	// reads counts those under way, and readFailed is true if the last one failed.
	reads      int
	readFailed bool

	// version is the store's at the last check.
	version    int64
	validUntil time.Time
	// nextCheck is signalled at the end of a check that has yet to begin.
	nextCheck async.Broadcast
	// checking is true while [Broker.checkRoutes] runs, and outage if the last check failed.
	checking, outage bool
}

// route is one of a queue's subscriptions.
type route struct {
	queue, pattern string
	selector       *selector.Selector
}

// match returns each queue that subscribes to a publish, once.
func (r *routes) match(m *send) (queues []string) {
	for _, found := range r.tree.Match(m.to.name) {
		if m.selectedBy(found.selector) {
			queues = append(queues, found.queue)
		}
	}
	slices.Sort(queues)
	return slices.Compact(queues)
}

func (r *routes) set(queue storage.Queue) {
	same := func(known route, pattern string) bool {
		return known.pattern == pattern && known.selector.String() == queue.Selectors[pattern]
	}
	if slices.EqualFunc(r.byQueue[queue.Name], queue.Patterns, same) {
		return
	}
	for _, old := range r.byQueue[queue.Name] {
		r.tree.Remove(old.pattern, old)
	}
	delete(r.byQueue, queue.Name)
	for _, pattern := range queue.Patterns {
		parsed, _ := selector.Parse(queue.Selectors[pattern]) // a damaged one selects all, as in the store, which warns of it
		added := route{queue: queue.Name, pattern: pattern, selector: parsed}
		r.tree.Add(pattern, added)
		r.byQueue[queue.Name] = append(r.byQueue[queue.Name], added)
	}
}

// setRouteLocked caches what a queue is subscribed to. A durable subscription that is gone loses its backlog.
func (b *Broker) setRouteLocked(queue storage.Queue) {
	b.routes.set(queue)
	if q := b.named[queue.Name]; q != nil && q.subscriber && len(queue.Patterns) == 0 {
		q.dropBacklogLocked()
		q.removeIfUnusedLocked()
	}
}

// changeRoute caches a change that the broker itself has made in the store.
func (b *Broker) changeRoute(queue storage.Queue) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r := &b.routes; r.reads > 0 {
		r.clock++
		r.changed[queue.Name] = r.clock
	}
	b.setRouteLocked(queue)
}

// requireRoutesLocked starts a check if the request's publishes need one. It returns
// a channel that is closed when they may go ahead, or nil if they may now.
func (b *Broker) requireRoutesLocked(req *request) <-chan struct{} {
	var publishes, exact bool
	for _, m := range req.sends {
		if m.to.IsTopic() && m.fed == nil {
			publishes, exact = true, exact || !m.persistent
		}
	}
	r := &b.routes
	if !publishes || r.outage || b.ctx.Err() != nil {
		return nil
	}
	overdue := time.Since(r.validUntil)
	if overdue < 0 || !exact && overdue < pollInterval {
		return nil
	}
	checked := b.startRouteCheckLocked()
	if !exact && overdue < 2*pollInterval { // still good enough for an estimate
		return nil
	}
	return checked
}

// startRouteCheckLocked returns a channel that is closed at the end of a check that has yet to begin.
func (b *Broker) startRouteCheckLocked() <-chan struct{} {
	r := &b.routes
	if !r.checking {
		r.checking = true
		b.spawnLocked(b.checkRoutes)
	}
	return r.nextCheck.Next()
}

// checkRoutes runs while checks are wanted, and through an outage to its end.
func (b *Broker) checkRoutes() {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := &b.routes
	for r.nextCheck.Awaited() || r.outage && b.ctx.Err() == nil {
		thisCheck, version := r.nextCheck, r.version
		r.nextCheck = async.Broadcast{}
		var validUntil time.Time
		var err error
		b.mu.without(func() {
			version, validUntil, err = b.readIfChanged(version)
			b.logRead(err)
		})
		r.version, r.validUntil, r.outage = version, validUntil, err != nil
		thisCheck.Send()
		if r.outage {
			r.nextCheck.Send()
			b.mu.without(func() { async.Sleep(b.ctx, checkRetry) })
		}
	}
	r.checking = false
}

// readIfChanged brings the routes up to the version of the store's subscriptions that it returns.
func (b *Broker) readIfChanged(known int64) (version int64, validUntil time.Time, err error) {
	ctx, cancel := context.WithTimeout(b.ctx, checkTimeout)
	defer cancel()
	version, validUntil, err = storage.Internal(private.Key{}).SubscriptionsVersion(ctx, b.store)
	if err == nil && version != known {
		err = b.readQueues(ctx)
	}
	if err != nil {
		return 0, time.Time{}, err
	}
	return version, validUntil, nil
}

// logRead logs the first of a run of failures.
func (b *Broker) logRead(err error) {
	var failedBefore bool
	b.mu.with(func() { failedBefore, b.routes.readFailed = b.routes.readFailed, err != nil })
	if !failedBefore {
		b.warn("cannot list the queues; will keep trying", err)
	}
}

// readQueues refreshes the routes, the pauses, and the queues of the wildcard consumers.
func (b *Broker) readQueues(ctx context.Context) error {
	return b.readWatched(ctx, func() watched { return watched{prefixes: []string{""}} })
}

// readWatched is readQueues for some of them. It calls watch under the mutex.
func (b *Broker) readWatched(ctx context.Context, watch func() watched) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := &b.routes
	r.clock++
	r.reads++
	began, w := r.clock, watch()
	var queues []storage.Queue
	b.mu.without(func() { queues, err = b.feed.OtherQueues(ctx, w.names, w.prefixes) })
	// A read of only some gives way to any other, and to that which a new wildcard consumer is about to make.
	useful := err == nil && (w.all() || r.reads == 1 && began > r.applied && slices.Equal(w.prefixes, watch().prefixes))
	if useful && began > r.applied {
		b.applyReadLocked(queues, w, began)
		b.applyPausesLocked(queues, w)
		b.forgetRemovedLocked(began)
	}
	r.reads--
	if r.reads == 0 {
		clear(r.changed)
	}
	if useful {
		b.permitVirtualLocked(queues)
	}
	return err
}

// applyReadLocked leaves alone what the broker has changed since the read began,
// and the subscriptions that the store will put back if the database has lost them.
func (b *Broker) applyReadLocked(queues []storage.Queue, w watched, began uint64) {
	r := &b.routes
	r.applied = began
	read := make(map[string]storage.Queue, len(queues))
	for name := range r.byQueue {
		if w.has(name) {
			read[name] = storage.Queue{Name: name}
		}
	}
	for i := range queues {
		b.offerToWildcardsLocked(queues[i].Name)
		read[queues[i].Name] = queues[i]
	}
	maps.DeleteFunc(r.changed, func(_ string, when uint64) bool { return when < began })
	for name := range read {
		if maintenance := b.durables[name]; r.changed[name] == 0 && (maintenance == nil || !maintenance.Active()) {
			b.setRouteLocked(read[name])
		}
	}
}
