package storage

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/selector"
	"github.com/restante-mq/restante/internal/topic"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/waker"
)

const (
	// maintainInterval is the time between checks of the version of the subscriptions.
	maintainInterval = 250 * time.Millisecond
	// A policy has no version, so the maintained queues are also read, at most this often, and for one part in catalogShare of the time.
	catalogInterval, catalogShare = time.Second, 50
)

// Maintenance keeps a queue's settings in force: see [Store.Maintain].
type Maintenance struct {
	store *Store
	// The queue's patterns change only under mu.
	queue Queue
	// selectors are the queue's, parsed.
	selectors map[string]*selector.Selector
	before    func(context.Context) error
	// removals is what [Store.recentRemovals] returned when the maintenance began.
	removals map[string]time.Time

	// active ends when the maintenance does. mu is held during a repair, so that Stop can wait for it.
	active context.Context
	end    context.CancelFunc
	mu     sync.Mutex
}

// Maintain stores a queue's patterns with their selectors, and its policy unless that is zero. It stores
// them again if a failover or a restore makes the database forget them, so that a
// consumer that is still running is not left without messages. That takes about a
// quarter of a second, during which only this store's own publishes reach the queue.
//
// before, unless nil, is called ahead of each such repair. ctx bounds only the first
// write. It lasts until Stop, or until any process calls [Store.Unsubscribe] or [Store.DeleteQueue]
// for the queue. A pattern is kept until [Store.RemovePattern], or until it is given another selector.
// It neither pauses nor resumes the queue.
func (s *Store) Maintain(ctx context.Context, queue Queue, before func(context.Context) error) (*Maintenance, error) {
	selectors, err := parseSelectors(queue)
	if err := cmp.Or(checkSettings(queue), err); err != nil {
		return nil, err
	}
	removals, err := s.recentRemovals(ctx, queue.Name)
	if err != nil {
		return nil, err
	}
	stored, _, err := s.storedQueue(ctx, queue.Name)
	if err != nil {
		return nil, err
	}
	m := &Maintenance{store: s, queue: Queue{Name: queue.Name, Policy: queue.Policy}, selectors: selectors, before: before, removals: removals}
	for _, pattern := range slices.Compact(slices.Sorted(slices.Values(queue.Patterns))) {
		driver.AppendSubscription(&m.queue, pattern, selectors[pattern].String())
	}
	if err := m.write(ctx, m.queue, stored); err != nil {
		return nil, err
	}
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.driverUsers.Done()
	m.active, m.end = context.WithCancel(s.running)
	s.maintained.add(m)
	s.maintained.watching.Do(func() { s.driverUsers.Go(s.maintainRegularly) })
	return m, nil
}

// Active reports whether the maintenance has not ended yet.
func (m *Maintenance) Active() bool { return m.active.Err() == nil }

// Stop ends the maintenance, and leaves the settings as they are stored.
func (m *Maintenance) Stop() {
	m.end()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.store.maintained.remove(m)
}

// dropPattern ends the maintenance of one pattern, once any repair has ended.
func (m *Maintenance) dropPattern(pattern string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.store.maintained.removePattern(m, pattern)
}

// repair stores what is missing, unless that was removed on purpose.
func (m *Maintenance) repair(stored Queue) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.store
	if _, lacking := m.missing(stored); !lacking {
		return nil
	}
	ctx, cancel := context.WithTimeout(m.active, s.options.CommitTimeout)
	defer cancel()
	if err := m.followRemovals(ctx); err != nil {
		return err
	}
	missing, lacking := m.missing(stored)
	if !lacking || !m.Active() {
		return nil
	}
	s.log.WarnContext(ctx, "the database has lost the settings of a queue that is in use; storing them again", "queue", missing.Name)
	if m.before != nil {
		if err := m.before(ctx); err != nil {
			return err
		}
	}
	return m.write(ctx, missing, stored)
}

// write stores some of the maintained settings. Where it changes a selector it takes the pattern
// over, so that two maintenances never undo each other for good. It needs mu, once m is in use.
func (m *Maintenance) write(ctx context.Context, settings, stored Queue) error {
	s := m.store
	for _, pattern := range changedSelectors(settings, stored) {
		if err := s.supersede(ctx, settings.Name, pattern, settings.Selectors[pattern]); err != nil {
			return err
		}
		removals, err := s.recentRemovals(ctx, settings.Name)
		if err != nil {
			return err
		}
		m.removals[pattern] = removals[pattern]
	}
	return s.storeSettings(ctx, settings)
}

// missing returns the maintained settings that a stored queue lacks. It needs mu.
func (m *Maintenance) missing(stored Queue) (_ Queue, lacking bool) {
	missing := missingSettings(m.queue, stored)
	missing.Patterns = append(missing.Patterns, changedSelectors(m.queue, stored)...)
	return missing, missing.Policy != Policy{} || len(missing.Patterns) > 0
}

// followRemovals gives up what any process has removed since the maintenance began. It needs mu.
func (m *Maintenance) followRemovals(ctx context.Context) error {
	removals, err := m.store.recentRemovals(ctx, m.queue.Name)
	for pattern, removed := range removals {
		switch {
		case !removed.After(m.removals[pattern]):
		case pattern == "":
			m.end()
			m.store.maintained.remove(m)
		default:
			m.store.maintained.removePattern(m, pattern)
		}
	}
	return err
}

// maintained are the queues whose settings a store keeps in force.
type maintained struct {
	watching sync.Once
	// additions counts the calls of add.
	additions atomic.Int64
	// added wakes the checks, and removed the sweep.
	added, removed async.Signal

	mu      sync.RWMutex
	byQueue map[string][]*Maintenance
	tree    topic.Tree[maintainedPattern]
}

type maintainedPattern struct {
	of       *Maintenance
	selector *selector.Selector
}

func (all *maintained) add(m *Maintenance) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.byQueue[m.queue.Name] = append(all.byQueue[m.queue.Name], m)
	for _, pattern := range m.queue.Patterns {
		all.tree.Add(pattern, maintainedPattern{m, m.selectors[pattern]})
	}
	all.additions.Add(1)
	all.added.Send()
}

func (all *maintained) remove(m *Maintenance) {
	all.mu.Lock()
	defer all.mu.Unlock()
	name := m.queue.Name
	all.byQueue[name] = slices.DeleteFunc(all.byQueue[name], func(other *Maintenance) bool { return other == m })
	if len(all.byQueue[name]) == 0 {
		delete(all.byQueue, name)
	}
	for _, pattern := range m.queue.Patterns {
		all.tree.Remove(pattern, maintainedPattern{m, m.selectors[pattern]})
	}
	all.removed.Send()
}

func (all *maintained) removePattern(m *Maintenance, pattern string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	m.queue.Patterns = slices.DeleteFunc(m.queue.Patterns, func(other string) bool { return other == pattern })
	all.tree.Remove(pattern, maintainedPattern{m, m.selectors[pattern]})
}

func (all *maintained) of(queue string) []*Maintenance {
	all.mu.RLock()
	defer all.mu.RUnlock()
	return slices.Clone(all.byQueue[queue])
}

func (all *maintained) list() []*Maintenance {
	all.mu.RLock()
	defer all.mu.RUnlock()
	return slices.Concat(slices.Collect(maps.Values(all.byQueue))...)
}

func (all *maintained) empty() bool {
	all.mu.RLock()
	defer all.mu.RUnlock()
	return len(all.byQueue) == 0
}

// appendMatches is [Store.subscribedTo] for the maintained subscriptions, which the database may have forgotten.
func (all *maintained) appendMatches(queues []string, name string, m *selector.Message) []string {
	if all.additions.Load() == 0 {
		return queues
	}
	all.mu.RLock()
	defer all.mu.RUnlock()
	for _, p := range all.tree.Match(name) {
		if m == nil || p.selector.Match(m) {
			queues = append(queues, p.of.queue.Name)
		}
	}
	return queues
}

// catalogCheck describes the last check of the catalog that left no setting missing.
type catalogCheck struct {
	version, additions int64
	// The next check comes no sooner than earliest after a change, and at due without one.
	earliest, due time.Time
}

func (s *Store) maintainRegularly() {
	var last catalogCheck
	failing := false
	for s.sleep(s.running, maintainInterval) == nil {
		if s.maintained.empty() {
			async.Wait(s.running, s.maintained.added)
			continue
		}
		if time.Now().Before(last.earliest) {
			continue
		}
		lull, before := waker.BeginLull(s.running, s.driver), last
		err := s.checkMaintained(&last)
		if !failing && s.worthLogging(err) {
			s.log.Warn("cannot check the settings of the queues that are in use; will keep trying", "error", err)
		}
		failing = err != nil
		if last != before { // the settings were read, and nothing is missing
			waker.AwaitLull(s.running, lull, s.maintained.added)
		}
	}
}

func (s *Store) checkMaintained(last *catalogCheck) error {
	ctx, cancel := context.WithTimeout(s.running, s.options.CommitTimeout)
	defer cancel()
	// A subscription that is added and then forgotten leaves the version as it was.
	additions := s.maintained.additions.Load()
	if additions == last.additions && time.Now().Before(last.due) {
		if version, _, err := s.subscriptionsVersion(ctx); err != nil || version == last.version {
			return err
		}
	}
	all, started := s.maintained.list(), time.Now()
	names := make([]string, len(all))
	for i, m := range all {
		names[i] = m.queue.Name
	}
	catalog, err := s.catalogOf(ctx, names)
	if err != nil {
		return err
	}
	took := time.Since(started)
	if err := repairAll(all, catalog); err != nil {
		return err
	}
	*last = catalogCheck{
		version: catalog.Version, additions: additions,
		earliest: started.Add(min(5*took, catalogInterval)), due: started.Add(max(catalogInterval, catalogShare*took)),
	}
	return nil
}

// repairAll goes on after a failure that may be one queue's own.
func repairAll(all []*Maintenance, catalog driver.Catalog) (failure error) {
	stored := make(map[string]Queue, len(catalog.Queues))
	for _, queue := range catalog.Queues {
		stored[queue.Name] = queue
	}
	for _, m := range all {
		if err := m.repair(stored[m.queue.Name]); errors.Is(err, ErrUnavailable) || errors.Is(err, ErrLockLost) {
			return err
		} else if err != nil && m.Active() {
			failure = err
		}
	}
	return failure
}
