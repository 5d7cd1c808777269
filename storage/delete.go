package storage

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// ReplyPrefix begins the names of queues that go by themselves. The sweep removes each,
// with its policy, when it is empty, has no subscription and is not paused.
const ReplyPrefix = "reply/"

// DeleteQueue removes a queue with its subscriptions, messages, dead letters, policy and pause,
// and returns the number of messages and dead letters. An unknown queue is no error.
//
// Other processes may go on using the name. Their consumers wait as on any empty queue, and what
// is sent during the call or after it may begin a new queue, with the default settings.
// It works in steps: after an error, call it again.
func (s *Store) DeleteQueue(ctx context.Context, queue string) (int, error) {
	return s.deleteQueue(ctx, queue, func() (int, error) {
		pending, err := s.purgePending(ctx, queue, stepBounds{})
		if err != nil {
			return pending, err
		}
		// These share no bound with that purge: a journal's would leave out what is still in its folder.
		dead, err := s.PurgeAllDead(ctx, queue)
		if err == nil {
			_, err = s.purge(ctx, queue, stepBounds{}, driver.Target{Lane: driver.Expired})
		}
		return pending + dead, err
	})
}

// deleteQueue calls purge only if the queue cannot be removed as it is.
func (s *Store) deleteQueue(ctx context.Context, name string, purge func() (int, error)) (int, error) {
	stored, _, err := s.storedQueue(ctx, name)
	if err != nil {
		return 0, err
	}
	maintainable := len(stored.Patterns) > 0 || stored.Policy != Policy{}
	return s.removeOnPurpose(ctx, removal{queue: name}, maintainable, func() (int, error) {
		if err := s.removePatterns(ctx, removal{queue: name}); err != nil {
			return 0, err
		}
		if gone, err := s.removeQueues(ctx, []Queue{{Name: name, Policy: stored.Policy}}); err != nil || gone > 0 {
			return 0, err
		}
		started := time.Now()
		purged, err := purge()
		s.discardPrefetched(name)
		if err == nil && maintainable && time.Since(started) > removalTTL/2 { // the record must outlast the policy
			err = s.recordRemoval(ctx, removal{queue: name})
		}
		if err == nil {
			err = s.resetQueue(ctx, name)
		}
		if err == nil {
			_, err = s.removeQueues(ctx, []Queue{{Name: name}})
		}
		return purged, err
	})
}

// resetQueue gives a queue the default policy, and ends its pause.
func (s *Store) resetQueue(ctx context.Context, name string) error {
	stored, _, err := s.storedQueue(ctx, name)
	if err != nil || stored.Policy == (Policy{}) && !stored.Paused {
		return err
	}
	defer s.committer.Wake(name)
	if err := s.updateQueue(ctx, name, func(q *Queue) { q.Policy, q.Paused = Policy{}, false }); err != nil {
		return err
	}
	return s.freeKeys(ctx, name)
}

// removeUnusedQueues is [internalAPI.RemoveUnusedQueues].
func (s *Store) removeUnusedQueues(ctx context.Context, prefix string, keep func(Queue) bool) (int, error) {
	catalog, err := s.catalog(ctx, driver.QueueFilter{Prefix: prefix})
	if err != nil {
		return 0, err
	}
	return s.removeQueues(ctx, slices.DeleteFunc(catalog.Queues, func(q Queue) bool { return !s.mayBeUnused(q, keep) }))
}

// forgetRemovedQueues drops the activity of the queues that others have removed.
func (s *Store) forgetRemovedQueues(ctx context.Context) error {
	counted := s.meter.names() // first, so that a queue that is new is not taken for one that has gone
	catalog, err := s.catalogOf(ctx, slices.Collect(maps.Keys(counted)))
	if err != nil {
		return err
	}
	for i := range catalog.Queues {
		delete(counted, catalog.Queues[i].Name)
	}
	for name := range counted {
		s.meter.forget(name)
	}
	return nil
}

// mayBeUnused goes by a queue's settings. Only the driver can tell whether it is empty.
func (s *Store) mayBeUnused(q Queue, keep func(Queue) bool) bool {
	q.Policy = q.Policy.WithDefaults()
	return len(q.Patterns) == 0 && !q.Paused && len(s.maintained.of(q.Name)) == 0 && (keep == nil || !keep(q))
}

// removeQueues is [driver.QueueSettings.RemoveQueues] in bounded transactions.
func (s *Store) removeQueues(ctx context.Context, queues []Queue) (removed int, _ error) {
	for part := range slices.Chunk(queues, pageCount) {
		n, err := callFenced(ctx, s, func(ctx context.Context, fence driver.Fence) (int, error) {
			return s.driver.RemoveQueues(ctx, part, fence)
		})
		if err != nil {
			return removed, err
		}
		removed += n
		if n == len(part) { // otherwise the next sweep finds out which have gone
			for _, q := range part {
				s.meter.forget(q.Name)
			}
		}
	}
	return removed, nil
}
