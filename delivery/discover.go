package delivery

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

// discoverQueues polls for the queues that other processes create, pause or delete, and the subscriptions that they remove.
// It reads all queues only when a subscription has changed.
func (b *Broker) discoverQueues() {
	var version int64
	for pause := pollInterval; async.Sleep(b.ctx, pause); {
		pause = pollInterval
		if b.needsDiscovery() {
			started := time.Now()
			var err error
			if version, _, err = b.readIfChanged(version); err == nil {
				err = b.readWatched(b.ctx, b.watchedLocked)
			}
			b.logRead(err)
			pause = pauseAfterPoll(started, err)
		}
	}
}

// watched is the queues that have one of the names or prefixes. Both are sorted.
type watched struct{ names, prefixes []string }

func (w watched) all() bool { return slices.Contains(w.prefixes, "") }

func (w watched) has(queue string) bool {
	_, named := slices.BinarySearch(w.names, queue)
	return named || slices.ContainsFunc(w.prefixes, func(prefix string) bool { return strings.HasPrefix(queue, prefix) })
}

// watchedLocked returns the queues that the broker has in use, and those that a wildcard consumer may cover.
func (b *Broker) watchedLocked() watched {
	prefixes := map[string]bool{}
	for c := range b.wildcards {
		prefixes[c.from.coveredPrefix()] = true
	}
	w := watched{prefixes: slices.Sorted(maps.Keys(prefixes))}
	w.names = slices.DeleteFunc(slices.Sorted(maps.Keys(b.named)), w.has)
	return w
}

// needsDiscovery reports whether a client consumes any of the store's queues, or a durable subscription has a backlog to drop.
func (b *Broker) needsDiscovery() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.wildcards) > 0 {
		return true
	}
	for _, q := range b.named {
		if len(q.consumers) > 0 && q.name != scheduledQueue || q.subscriber && q.hasBacklogLocked() {
			return true
		}
	}
	return false
}

// readPause learns whether a new consumer's queue is paused. It leaves a failure to the
// next poll, since non-persistent messages go on through an outage.
func (b *Broker) readPause(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, pollInterval)
	defer cancel()
	settings, err := b.store.Queue(ctx, name)
	b.mu.Lock()
	defer b.mu.Unlock()
	if q := b.named[name]; q != nil && err == nil {
		q.setPausedLocked(settings.Paused)
	}
}

func (b *Broker) applyPausesLocked(queues []storage.Queue, w watched) {
	paused := map[string]bool{}
	for i := range queues {
		if queues[i].Paused {
			paused[queues[i].Name] = true
		}
	}
	for name, q := range b.named {
		if w.has(name) {
			q.setPausedLocked(paused[name])
		}
	}
}

func (q *queue) setPausedLocked(paused bool) {
	resumed := q.paused && !paused
	q.paused = paused
	if resumed {
		q.dispatchLocked()
	}
}

// forgetRemovedLocked takes from the wildcard consumers each idle queue that has not been
// offered since a read began. The store no longer has it, and nobody has sent to it since.
func (b *Broker) forgetRemovedLocked(began uint64) {
	removed := map[*queue]bool{}
	for _, q := range b.named {
		if q.offered < began && q.inFlight == 0 && !q.hasBacklogLocked() && q.hasOnlyWildcardsLocked() {
			removed[q] = true
		}
	}
	if len(removed) == 0 {
		return
	}
	for c := range b.wildcards {
		for _, queues := range []*[]*queue{&c.queues, &c.candidates} {
			*queues = slices.Clone(slices.DeleteFunc(*queues, func(q *queue) bool { return removed[q] }))
		}
	}
	for q := range removed {
		clear(q.consumers)
		q.waitList, q.standby, q.exclusive, q.localConsumers = nil, nil, nil, 0
		q.removeIfUnusedLocked()
	}
}

func (q *queue) hasOnlyWildcardsLocked() bool {
	for c := range q.consumers {
		if !c.from.manyQueues() {
			return false
		}
	}
	return len(q.consumers) > 0 && q.dead == nil
}
