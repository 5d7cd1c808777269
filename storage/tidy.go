package storage

import (
	"context"
	"errors"

	"github.com/restante-mq/restante/storage/driver"
)

// Purge deletes a queue's messages, leased ones too, and returns their number.
// Its dead letters stay. It works in steps: after an error some may be gone, and
// one that is taken, released and taken again while it runs may be left.
func (s *Store) Purge(ctx context.Context, queue string) (int, error) {
	purged := 0
	// In this order, a message that comes due, is taken or is released meanwhile is still met.
	for _, lane := range []driver.Lane{driver.Delayed, driver.Ready, driver.Taken, driver.Ready} {
		n, err := s.tidyLane(ctx, driver.Chore{Task: driver.Purge, Queue: queue, Lane: lane})
		if purged += n; err != nil {
			return purged, err
		}
	}
	return purged, nil
}

// PurgeDead deletes the dead letters with the given IDs, and returns their number.
func (s *Store) PurgeDead(ctx context.Context, queue string, ids ...string) (int, error) {
	return s.tidyDead(ctx, driver.Purge, queue, ids)
}

// PurgeAllDead deletes all of a queue's dead letters, and returns their number.
func (s *Store) PurgeAllDead(ctx context.Context, queue string) (int, error) {
	return s.tidyLane(ctx, driver.Chore{Task: driver.Purge, Queue: queue, Lane: driver.Dead})
}

// Replay returns the dead letters with the given IDs to their own places in the
// queue, and returns their number. They have all their attempts again, and no longer expire.
func (s *Store) Replay(ctx context.Context, queue string, ids ...string) (int, error) {
	defer s.wake(queue)
	return s.tidyDead(ctx, driver.Replay, queue, ids)
}

// ReplayAll is [Store.Replay] for all of a queue's dead letters.
func (s *Store) ReplayAll(ctx context.Context, queue string) (int, error) {
	defer s.wake(queue)
	return s.tidyLane(ctx, driver.Chore{Task: driver.Replay, Queue: queue, Lane: driver.Dead})
}

// Recall returns a queue's leased and nacked messages to their own places at
// once, and returns their number. Their attempts stay counted, and their holders
// get [ErrLeaseLost]. It is for a queue's only consumer, which after a crash can
// so go on in order without waiting for its own former leases to end.
func (s *Store) Recall(ctx context.Context, queue string) (int, error) {
	defer s.wake(queue)
	return s.tidyLane(ctx, driver.Chore{Task: driver.Recall, Queue: queue, Lane: driver.Taken})
}

func (s *Store) tidyDead(ctx context.Context, task driver.Task, queue string, ids []string) (int, error) {
	for _, id := range ids {
		if err := checkName("ID", id); err != nil {
			return 0, err
		}
	}
	entries := 0
	for _, id := range ids {
		n, err := s.tidyLane(ctx, driver.Chore{Task: task, Queue: queue, Lane: driver.Dead, ID: id})
		if entries += n; err != nil {
			return entries, err
		}
	}
	return entries, nil
}

func (s *Store) tidyLane(ctx context.Context, chore driver.Chore) (int, error) {
	if err := checkQueue(chore.Queue); err != nil {
		return 0, err
	}
	total, err := s.tidy(ctx, chore)
	return total.Entries, err
}

// tidy does a chore in bounded transactions, between which other writes go on.
func (s *Store) tidy(ctx context.Context, chore driver.Chore) (driver.Tally, error) {
	chore.Limit = pageCount
	var total driver.Tally
	for {
		tally, err := callFenced(ctx, s, func(ctx context.Context, fence driver.Fence) (driver.Tally, error) {
			chore.Fence = fence
			return s.driver.Tidy(ctx, chore)
		})
		if err != nil {
			return total, err
		}
		total.Entries += tally.Entries
		total.Buried += tally.Buried
		total.Records += tally.Records
		if chore.After = tally.Next; !tally.More {
			return total, nil
		}
	}
}

// Swept counts what a sweep found expired.
type Swept struct {
	// Messages were deleted from their queues.
	Messages int
	// DeadLettered were kept, as their queue's policy asks.
	DeadLettered int
	Records      int
}

// Sweep reclaims the partition's expired messages and records, in bounded steps.
// It also dead-letters the messages whose last lease has lapsed, which otherwise
// waits for the next receive. The store sweeps by itself unless told not to.
func (s *Store) Sweep(ctx context.Context) (Swept, error) {
	total, err := s.tidy(ctx, driver.Chore{Task: driver.Sweep})
	if s.meter.noteSweep(total.Buried); err == nil {
		err = s.returnLapsed(ctx)
	}
	return Swept{Messages: total.Entries, DeadLettered: total.Buried, Records: total.Records}, err
}

func (s *Store) returnLapsed(ctx context.Context) error {
	heads, err := call(ctx, s, s.driver.Heads)
	if err != nil {
		return err
	}
	for _, head := range heads {
		for more := head.Lane == driver.Taken && head.In <= 0; more; {
			outcome, err := call(ctx, s, func(ctx context.Context) (driver.Outcome, error) {
				return s.apply(ctx, driver.Batch{Claims: []driver.Claim{newClaim(head.Queue)}})
			})
			if err == nil {
				err = outcome.Grants[0].Err
			}
			if err != nil {
				return err
			}
			more = outcome.Grants[0].More
		}
	}
	return nil
}

func (s *Store) sweepRegularly() {
	for s.sleep(s.running, s.options.SweepInterval) == nil {
		_, err := s.Sweep(s.running)
		if err != nil && s.running.Err() == nil && !errors.Is(err, ErrClosed) && !errors.Is(err, ErrLockLost) {
			s.log.Warn("the sweep failed", "error", err)
		}
	}
}
