package storage

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

const (
	// presenceTick is the time between looks for receivers. A store that receives for less writes nothing.
	presenceTick = 2 * time.Second
	// An announcement lasts for presenceTTL, and is renewed after presenceRenewal.
	presenceTTL, presenceRenewal = 30 * time.Second, 10 * time.Second
)

// presence tells other processes that a partition has a consumer, though that may hold no lease.
// Its stores share one record in [driver.PresenceCollection], which expires unless one of them renews it.
type presence struct {
	// received says that a receive has begun since the last look.
	received atomic.Bool
}

func (p *presence) note() {
	if !p.received.Load() { // which spares busy receivers a shared write
		p.received.Store(true)
	}
}

// isReceiving reports whether the store has a consumer, or a receive under way.
func (s *Store) isReceiving() bool {
	s.mu.Lock()
	consumers := len(s.consumers)
	s.mu.Unlock()
	return consumers > 0 || s.committer.HasReceivers()
}

func (s *Store) announceRegularly() {
	var announced time.Time
	for seenBefore := false; s.sleep(s.running, presenceTick) == nil; {
		if !s.presence.received.Swap(false) && !s.isReceiving() {
			continue
		}
		if seenBefore && time.Since(announced) >= presenceRenewal {
			announced = time.Now()
			if err := s.announce(); s.worthLogging(err) {
				s.log.Debug("cannot tell other processes of this store's consumers", "error", err)
			}
		}
		seenBefore = true
	}
}

// announce writes nothing if another store has just done so.
func (s *Store) announce() error {
	ctx, cancel := context.WithTimeout(s.running, s.options.CommitTimeout)
	defer cancel()
	seen, err := s.GetOne(ctx, driver.PresenceCollection, s.partition.Identity)
	if err != nil && !errors.Is(err, ErrNotFound) || seen.TTL > presenceTTL-presenceRenewal/2 {
		return err
	}
	return s.setOwn(ctx, driver.PresenceCollection, Message{ID: s.partition.Identity, TTL: presenceTTL})
}
