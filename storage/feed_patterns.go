package storage

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/topic"
)

const (
	// Each change of a feed's patterns makes every publisher read the subscriptions again. So a feed that has
	// feedPatternLimit of them takes a wider one, which stands for feedFamily of those at least.
	// It goes back to exact ones when no more than half the limit are wanted.
	feedPatternLimit, feedFamily = 64, 8
	// feedTidyInterval is the least time for which a pattern outlasts its last subscriber.
	feedTidyInterval = 10 * time.Second
	// feedTick is the time between tries of what has failed.
	feedTick = time.Second
)

var errFeedClosed = fmt.Errorf("the feed is %w", ErrClosed)

// feedPatterns is what a feed's subscribers want, and what the store has for that.
type feedPatterns struct {
	// changing is held while the store's patterns change.
	changing async.Semaphore
	added    async.Signal

	mu sync.Mutex // guards the rest
	// wanted counts each pattern's subscribers. One that has none stays until the next tidying.
	wanted map[string]int
	stored map[string]*Maintenance
	// lacking is true if a wanted pattern may not be covered.
	lacking bool
}

// Add counts a subscriber to a pattern, and returns once every later publish that
// matches it, from any process, reaches the feed. The feed may get others too.
//
// If the store fails, the subscriber counts all the same, and the feed keeps trying.
func (f *Feed) Add(ctx context.Context, pattern string) (err error) {
	if err := checkPattern(pattern); err != nil {
		return err
	}
	if f.open.Err() != nil {
		return errFeedClosed
	}
	f.beginUse()
	p := &f.patterns
	p.mu.Lock()
	p.wanted[pattern]++
	covered := p.widestCoverLocked(pattern) != ""
	p.mu.Unlock()
	p.added.Send()
	if covered {
		return nil
	}
	if err = p.changing.Lock(ctx); err == nil {
		err = f.cover(ctx, pattern, false)
		p.changing.Unlock()
	}
	if err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.lacking = true
	}
	return err
}

// Remove undoes [Feed.Add]. It never waits for the store.
func (f *Feed) Remove(pattern string) {
	p := &f.patterns
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.wanted[pattern] > 0 {
		p.wanted[pattern]--
	}
}

// cover stores what [feedPatterns.missing] returns. It needs changing.
func (f *Feed) cover(ctx context.Context, pattern string, exact bool) error {
	p := &f.patterns
	pattern = p.missing(pattern, exact)
	if pattern == "" {
		return nil
	}
	if err := f.announceIfDue(ctx); err != nil { // first, or a sweep might take the feed for dead
		return err
	}
	maintenance, err := f.store.Maintain(ctx, Queue{Name: f.queue, Patterns: []string{pattern}}, f.announce)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stored[pattern] = maintenance
	return nil
}

// missing returns the pattern to store for a wanted one, or "" if there is no need. With exact, a wider one will not do.
func (p *feedPatterns) missing(pattern string, exact bool) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.stored, func(_ string, m *Maintenance) bool { return !m.Active() })
	switch {
	case p.wanted[pattern] == 0 || p.stored[pattern] != nil || !exact && p.widestCoverLocked(pattern) != "":
		return ""
	case exact || len(p.stored) < feedPatternLimit:
		return pattern
	}
	for family := 0; family < feedFamily; {
		wider := topic.Widen(pattern)
		if wider == pattern || !topic.Covers(wider, pattern) {
			break
		}
		pattern, family = wider, 0
		for stored := range p.stored {
			if topic.Covers(pattern, stored) {
				family++
			}
		}
	}
	return pattern
}

// widestCoverLocked returns a stored pattern that covers the one given and that no other covers, or "".
func (p *feedPatterns) widestCoverLocked(pattern string) (widest string) {
	for stored, maintenance := range p.stored {
		if topic.Covers(stored, pattern) && maintenance.Active() {
			pattern, widest = stored, stored
		}
	}
	return widest
}

// forgetRemoved ends the wait of the patterns that have no subscriber or, with all, of every one.
func (p *feedPatterns) forgetRemoved(all bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.wanted, func(_ string, subscribers int) bool { return all || subscribers == 0 })
}

// dropNeedless stops maintaining the stored patterns that no wanted one relies on, and returns the others.
func (p *feedPatterns) dropNeedless(exact bool) (needed map[string]bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	needed = map[string]bool{}
	for pattern := range p.wanted {
		if !exact || p.stored[pattern] == nil {
			pattern = p.widestCoverLocked(pattern)
		}
		needed[pattern] = true
	}
	delete(needed, "")
	for pattern, maintenance := range p.stored {
		if !needed[pattern] {
			maintenance.end() // which does not wait for a repair, as Stop would
			delete(p.stored, pattern)
		}
	}
	return needed
}

// tidy makes the store's patterns those that are needed. It stores before it removes, so nothing wanted is missed.
func (f *Feed) tidy(ctx context.Context) error {
	s, p := f.store, &f.patterns
	if err := p.changing.Lock(ctx); err != nil {
		return err
	}
	defer p.changing.Unlock()
	p.mu.Lock()
	wanted := slices.Collect(maps.Keys(p.wanted))
	p.lacking = false
	p.mu.Unlock()
	exact := len(wanted) <= feedPatternLimit/2
	for _, pattern := range wanted {
		if err := f.cover(ctx, pattern, exact); err != nil {
			return err
		}
	}
	needed := p.dropNeedless(exact)
	for _, maintenance := range s.maintained.of(f.queue) {
		if !maintenance.Active() {
			maintenance.Stop()
		}
	}
	if len(needed) == 0 && f.temporary() {
		return f.withdraw(ctx)
	}
	stored, exists, err := s.storedQueue(ctx, f.queue)
	for _, pattern := range stored.Patterns {
		if err == nil && !needed[pattern] {
			err = s.removePatterns(ctx, removal{queue: f.queue, pattern: pattern})
		}
	}
	if err == nil && exists && len(needed) == 0 {
		_, err = s.removeQueues(ctx, []Queue{{Name: f.queue}})
	}
	return err
}

// tendRegularly tidies, and keeps a temporary feed's record, for as long as any pattern is wanted or stored.
func (f *Feed) tendRegularly() {
	p := &f.patterns
	<-f.used.Done()
	for tidied, failed := time.Now(), false; async.Sleep(f.open, feedTick); {
		p.mu.Lock()
		inUse, lacking := len(p.stored) > 0, p.lacking
		idle := len(p.wanted) == 0
		p.mu.Unlock()
		due := time.Since(tidied) >= feedTidyInterval
		ctx, cancel := context.WithTimeout(f.open, feedTidyInterval)
		var err error
		if inUse {
			err = f.announceIfDue(ctx)
		}
		if err == nil && (due || lacking || failed) {
			err = f.tidy(ctx)
		}
		cancel()
		if !failed && f.open.Err() == nil && f.store.worthLogging(err) {
			f.store.log.Warn("cannot keep up the subscription to what others publish; will keep trying", "error", err)
		}
		failed = err != nil
		if due {
			p.forgetRemoved(false)
			if idle && !failed {
				async.Wait(f.open, p.added)
			}
			tidied = time.Now()
		}
	}
}
