package storage

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

const (
	// removalCollection has a record for each removal within removalTTL. Its topic is the queue, and its producer the pattern.
	removalCollection = driver.OwnCollections + "unsubscribed"
	removalTTL        = time.Minute
)

// removal is that of one of a queue's patterns or, with no pattern, of all that is maintained of it. It is
// recorded for every process's [Maintenance], which could not otherwise tell it from a database that has forgotten.
type removal struct{ queue, pattern string }

// removeOnPurpose calls remove, perhaps twice, and sums its counts. If there are
// settings that a process may be maintaining, it records the removal first.
func (s *Store) removeOnPurpose(ctx context.Context, r removal, maintainable bool, remove func() (int, error)) (int, error) {
	if !maintainable {
		return remove()
	}
	err := s.recordRemoval(ctx, r)
	if err != nil && (!errors.Is(err, ErrUnavailable) || errors.Is(err, ErrOutcomeUnknown)) {
		return 0, err
	}
	recorded := err == nil
	removed, err := remove()
	if recorded || err != nil {
		return removed, err
	}
	// A full database refuses the record, and the removal may have made room for it.
	if err := s.recordRemoval(ctx, r); err != nil {
		s.log.WarnContext(ctx, "a process that maintains the queue may subscribe it again", "queue", r.queue, "error", err)
		return removed, nil
	}
	more, err := remove()
	return removed + more, err
}

func (s *Store) recordRemoval(ctx context.Context, r removal) error {
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(r.queue+nameSeparator+r.pattern)))
	return s.setOwn(ctx, removalCollection, Message{ID: id, Topic: r.queue, Producer: r.pattern, TTL: removalTTL})
}

// recentRemovals has, by [removal.pattern], a time that is later for each recent removal from a queue.
func (s *Store) recentRemovals(ctx context.Context, queue string) (map[string]time.Time, error) {
	removals := map[string]time.Time{}
	for record, err := range s.Get(ctx, removalCollection, WithTopic(queue)) {
		if err != nil {
			return nil, err
		}
		removals[record.Producer] = record.Expires
	}
	return removals, nil
}
