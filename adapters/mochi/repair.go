package mochi

import (
	"bytes"
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage"
)

// After a failover or a restore, the database may have older records than the sessions that the
// hook goes on routing to. Their messages are still stored, but a restart would lose the
// subscriptions. So the hook compares the records with its memory, and writes back what differs.
const (
	// A comparison starts at most once in repairInterval, and takes 1/repairShare of the time.
	repairInterval, repairShare = time.Second, 100
	// finalRepairTimeout is how long Stop waits for the last one.
	finalRepairTimeout = 5 * time.Second
)

// pacedRepair returns the periodic job. Until it is due again, that repeats its last
// result. It does not report the loss of the broker lock.
func (h *hook) pacedRepair() func(context.Context) error {
	var due time.Time
	var err error
	return func(ctx context.Context) error {
		if started := time.Now(); !started.Before(due) {
			var differing []string
			differing, err = h.differingSessions(ctx)
			if err == nil {
				due = started.Add(min(repairShare*time.Since(started), time.Minute))
				err = h.repairSessions(ctx, differing)
			}
		}
		if errors.Is(err, storage.ErrLockLost) {
			return nil
		}
		return err
	}
}

// finalRepair is the last chance, at Stop, to write back what the database has lost.
func (h *hook) finalRepair() {
	ctx, cancel := context.WithTimeout(h.ctx, finalRepairTimeout)
	defer cancel()
	repair := h.pacedRepair() // a new job is due at once
	if err := repair(ctx); err != nil && !errors.Is(err, storage.ErrClosed) {
		h.Log.Warn("cannot check the stored sessions before stopping", "error", err)
	}
}

// differingSessions returns the client IDs whose stored records differ from memory. It may include some that are just being changed.
func (h *hook) differingSessions(ctx context.Context) (clientIDs []string, _ error) {
	h.mu.RLock()
	sessions := slices.Collect(maps.Values(h.sessions))
	h.mu.RUnlock()
	if len(sessions) == 0 {
		return nil, nil
	}
	sums := make(map[string]uint64, len(sessions))
	for _, collection := range []string{sessionRecords, subscriptionRecords} {
		for stored, err := range h.store.Get(ctx, collection) {
			if err != nil {
				return nil, err
			}
			sums[stored.Topic] += maphash.Bytes(h.seed, stored.Body)
		}
	}
	for _, s := range sessions {
		s.mu.Lock()
		if s.live.Load() && sums[s.name] != h.recordsHash(s) {
			clientIDs = append(clientIDs, s.clientID)
		}
		s.mu.Unlock()
	}
	return clientIDs, nil
}

// recordsHash adds up the hashes of the records that a session should have, so their order does not matter.
func (h *hook) recordsHash(s *session) uint64 {
	sum := maphash.Bytes(h.seed, s.encode(s.record).Body)
	for _, sub := range s.subscriptions {
		sum += maphash.Bytes(h.seed, s.encodeSubscription(sub).Body)
	}
	return sum
}

func (h *hook) repairSessions(ctx context.Context, clientIDs []string) (err error) {
	for _, clientID := range clientIDs {
		s := h.lockSession(clientID)
		if s.live.Load() {
			err = h.repair(ctx, s)
		}
		h.unlockSession(s)
		if err != nil {
			return err
		}
	}
	return nil
}

// repair makes the store agree with memory on a live session, whose lock must be held.
func (h *hook) repair(ctx context.Context, s *session) error {
	changed, err := h.repairSubscriptions(ctx, s)
	if err != nil {
		return err
	}
	stored, err := h.store.GetOne(ctx, sessionRecords, s.name)
	if errors.Is(err, storage.ErrNotFound) {
		err = h.allowUnlimitedAttempts(ctx, s)
	}
	if err == nil && !bytes.Equal(stored.Body, s.encode(s.record).Body) {
		changed, err = true, h.save(ctx, s, s.record)
	}
	if err == nil && changed {
		h.Log.Warn("the database had lost a change to a session, which is stored again", "client", s.clientID)
	}
	return err
}

func (h *hook) repairSubscriptions(ctx context.Context, s *session) (changed bool, _ error) {
	changes := make(map[string]storage.Message, len(s.subscriptions))
	for _, sub := range s.subscriptions {
		record := s.encodeSubscription(sub)
		changes[record.ID] = record
	}
	for stored, err := range h.store.Get(ctx, subscriptionRecords, storage.WithTopic(s.name)) {
		if err != nil {
			return false, err
		}
		if wanted, known := changes[stored.ID]; !known {
			changes[stored.ID] = storage.Message{ID: stored.ID} // removes it
		} else if bytes.Equal(wanted.Body, stored.Body) {
			delete(changes, stored.ID)
		}
	}
	return len(changes) > 0, h.writeRecords(ctx, subscriptionRecords, slices.Collect(maps.Values(changes)), pageSize)
}

// writeRecords sets records, in batches of the given size. It removes those that have no topic.
func (h *hook) writeRecords(ctx context.Context, collection string, records []storage.Message, batchSize int) error {
	for part := range slices.Chunk(records, batchSize) {
		var batch storage.Batch
		for _, record := range part {
			if record.Topic == "" {
				batch.Remove(collection, record.ID)
			} else {
				batch.Set(collection, record)
			}
		}
		if _, err := h.store.Apply(ctx, &batch); err != nil {
			return err
		}
	}
	return nil
}
