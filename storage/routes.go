package storage

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/selector"
	"github.com/restante-mq/restante/internal/topic"
	"github.com/restante-mq/restante/storage/driver"
)

func checkPattern(pattern string) error {
	if err := checkName("pattern", pattern); err != nil {
		return err
	}
	if err := topic.CheckPattern(pattern); err != nil {
		return invalid("%v", err)
	}
	return nil
}

func checkPublishTopic(name string) error {
	if err := checkName("topic", name); err != nil {
		return err
	}
	if topic.HasWildcard(name) {
		return invalid("topic %q holds a wildcard, which only a subscription may", name)
	}
	return nil
}

// routes caches the subscriptions. Each publish has their version checked in
// its own transaction, so a stale cache costs a retry and never a message.
type routes struct {
	table atomic.Pointer[routeTable]
	// loading is held by the caller that reloads.
	loading async.Semaphore
	check   routeCheck
}

type routeTable struct {
	version int64
	// tree has the queues of the subscriptions without a selector.
	tree      topic.Tree[string]
	selective topic.Tree[selectiveRoute]
}

type selectiveRoute struct {
	queue    string
	selector *selector.Selector
}

// reloader returns a fresh table in place of that with the stale version.
type reloader func(ctx context.Context, stale int64) (*routeTable, error)

// route gives each publish its queues. A batch that has been routed before was
// refused as stale, and gets newer subscriptions. encoded is the timestamp of the messages that came without one.
func (s *Store) route(ctx context.Context, b *Batch, batch *driver.Batch, encoded time.Time, reload reloader) (err error) {
	if !slices.ContainsFunc(b.sends, func(o outgoing) bool { return o.publish }) {
		return nil
	}
	table := s.routes.table.Load()
	if table == nil || table.version == batch.Version {
		table, err = reload(ctx, batch.Version)
		if err != nil {
			return err
		}
	}
	batch.Version = table.version
	deliveries := 0
	for i := range b.sends {
		if o := &b.sends[i]; o.publish && !o.dry {
			m := selector.Message{ID: batch.Inserts[i].ID, Topic: o.Topic, Key: o.Key, Priority: o.Priority.Level(), Timestamp: o.Timestamp, Headers: o.Headers}
			if m.Timestamp.IsZero() {
				m.Timestamp = encoded
			}
			queues := slices.DeleteFunc(s.subscribedTo(table, o.Topic, &m), func(queue string) bool { return queue == o.skipped })
			if o.mandatory && countUsersQueues(queues) == 0 {
				queues = nil
			}
			slices.Sort(queues)
			batch.Inserts[i].Queues = slices.Compact(queues)
		}
		deliveries += len(batch.Inserts[i].Queues)
		if err := b.checkDeliveries(deliveries); err != nil {
			return err
		}
	}
	return nil
}

// subscribedTo returns the queues that have a pattern matching a topic, some perhaps more than once.
// The pattern's selector must be true of m, unless that is nil.
func (s *Store) subscribedTo(table *routeTable, name string, m *selector.Message) []string {
	queues := table.tree.Match(name)
	for _, route := range table.selective.Match(name) {
		if m == nil || route.selector.Match(m) {
			queues = append(queues, route.queue)
		}
	}
	return s.maintained.appendMatches(queues, name, m)
}

// reloadRoutes lets one caller read the catalog for all that wait.
func (s *Store) reloadRoutes(ctx context.Context, stale int64) (*routeTable, error) {
	if err := s.routes.loading.Lock(ctx); err != nil {
		return nil, err
	}
	defer s.routes.loading.Unlock()
	if table := s.routes.table.Load(); table != nil && table.version != stale {
		return table, nil
	}
	catalog, err := s.catalog(ctx, driver.QueueFilter{})
	if err != nil {
		return nil, err
	}
	// A process that only publishes and exits never sweeps, and would fill a crashed broker's feed for good.
	if s.routes.table.Load() == nil && !s.options.ReadOnly {
		if err := s.forDeadFeeds(ctx, catalog.Queues, s.unsubscribeFeed); s.worthLogging(err) {
			s.log.DebugContext(ctx, "cannot end the subscriptions of a broker that has gone", "error", err)
		}
	}
	return s.replaceRoutes(catalog), nil
}

func (s *Store) replaceRoutes(catalog driver.Catalog) *routeTable {
	table := &routeTable{version: catalog.Version}
	for _, queue := range catalog.Queues {
		for _, pattern := range queue.Patterns {
			parsed, err := selector.Parse(queue.Selectors[pattern])
			if err != nil {
				s.log.Warn("a stored selector is damaged, so its subscription gets every message", "queue", queue.Name, "pattern", pattern, "error", err)
			}
			if parsed == nil {
				table.tree.Add(pattern, queue.Name)
			} else {
				table.selective.Add(pattern, selectiveRoute{queue.Name, parsed})
			}
		}
	}
	s.routes.table.Store(table)
	return table
}
