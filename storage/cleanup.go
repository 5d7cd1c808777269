package storage

import (
	"context"
	"errors"
	"time"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/waker"
)

// Purge deletes a queue's messages, leased ones too, and returns their number.
// Its dead letters stay. Once it has returned nil, no other message that was sent
// before the call is left, whatever consumers do meanwhile; one sent during the
// call may be. It works in steps: after an error, some may be gone.
func (s *Store) Purge(ctx context.Context, queue string) (int, error) {
	if err := checkQueue(queue); err != nil {
		return 0, err
	}
	return s.purgePending(ctx, queue, stepBounds{})
}

// purgePending purges all but the dead and expired lanes.
func (s *Store) purgePending(ctx context.Context, queue string, bounds stepBounds) (int, error) {
	// One pass over each lane does the bulk, the blocked first so that no key is handed over in vain.
	// The last, over all four, finds what changed lanes meanwhile.
	return s.purge(ctx, queue, bounds,
		driver.Target{Lane: driver.Blocked}, driver.Target{Lane: driver.Delayed}, driver.Target{Lane: driver.Ready},
		driver.Target{Lane: driver.InFlight}, driver.Target{Lane: driver.Ready, Pending: true})
}

// purge makes passes over a queue, which share the bounds.
func (s *Store) purge(ctx context.Context, queue string, bounds stepBounds, passes ...driver.Target) (purged int, _ error) {
	defer s.committer.Wake(queue) // what goes may have held up others
	for i := 0; i < len(passes); i++ {
		pass := passes[i]
		pass.Queue, bounds.once = queue, pass.Pending
		total, err := inSteps(ctx, s, s.driver.Purge, pass, bounds)
		purged += total.count
		if err != nil {
			return purged, err
		}
		bounds.below, bounds.most = total.below, bounds.most-total.count
		// A step over all the pending has no cursor, and steps over all that has been deleted. If one is not enough, begin again.
		if total.more {
			i = -1
		}
	}
	return purged, nil
}

// PurgeDead deletes the dead letters with the given IDs, and returns their number.
func (s *Store) PurgeDead(ctx context.Context, queue string, ids ...string) (int, error) {
	return s.changeDeadByID(ctx, s.driver.Purge, queue, ids)
}

// PurgeAllDead deletes all of a queue's dead letters, and returns their number.
func (s *Store) PurgeAllDead(ctx context.Context, queue string) (int, error) {
	return s.changeDead(ctx, s.driver.Purge, queue, "")
}

// Replay returns the dead letters with the given IDs to their own places in the
// queue, and returns their number. They have all their attempts again, and no longer expire.
func (s *Store) Replay(ctx context.Context, queue string, ids ...string) (int, error) {
	return s.changeDeadByID(ctx, s.driver.Replay, queue, ids)
}

// ReplayAll is [Store.Replay] for all the dead letters that a queue has when it is called.
func (s *Store) ReplayAll(ctx context.Context, queue string) (int, error) {
	return s.changeDead(ctx, s.driver.Replay, queue, "")
}

// Recall ends all of a queue's leases and back-offs, and returns their number. The
// messages go back to their own places as though their leases had lapsed, and their holders
// get [ErrLeaseLost]. It is for a queue's only consumer, which after a crash can
// so go on in order without waiting for its own former leases to end.
func (s *Store) Recall(ctx context.Context, queue string) (int, error) {
	if err := checkQueue(queue); err != nil {
		return 0, err
	}
	defer s.committer.Wake(queue)
	// A holder can move a delivery behind a pass's cursor, so the last pass is one that took a single step.
	for recalled, below := 0, int64(0); ; {
		total, err := inSteps(ctx, s, s.driver.Recall, driver.Target{Queue: queue, Lane: driver.InFlight}, stepBounds{below: below})
		recalled, below = recalled+total.count, total.below
		if err != nil || total.steps == 1 {
			return recalled, err
		}
	}
}

// stepFunc is a method of [driver.Cleanup] that works on a target of type T.
type stepFunc[T any] func(context.Context, T, driver.Step) (driver.StepResult, error)

func (s *Store) changeDeadByID(ctx context.Context, change stepFunc[driver.Target], queue string, ids []string) (changed int, _ error) {
	for _, id := range ids {
		if err := checkName("ID", id); err != nil {
			return 0, err
		}
	}
	for _, id := range ids {
		n, err := s.changeDead(ctx, change, queue, id)
		changed += n
		if err != nil {
			return changed, err
		}
	}
	return changed, nil
}

// changeDead changes one dead letter, or all of the queue's if id is empty.
func (s *Store) changeDead(ctx context.Context, change stepFunc[driver.Target], queue, id string) (int, error) {
	if err := checkQueue(queue); err != nil {
		return 0, err
	}
	defer s.committer.Wake(queue) // even a deletion may end a hold
	total, err := inSteps(ctx, s, change, driver.Target{Queue: queue, Lane: driver.Dead, ID: id}, stepBounds{})
	return total.count, err
}

// stepTotal sums the results of steps. below is their [driver.StepResult.Below].
type stepTotal struct {
	count, steps int
	below        int64
	// more says that [stepBounds.once] has left work undone.
	more bool
}

// stepBounds limits the steps of a change. The zero value covers all that is there at the first.
type stepBounds struct {
	// below is [driver.Step.Below].
	below int64
	// counted ends the steps once they have counted most.
	counted bool
	most    int
	// once ends them after the first.
	once bool
}

// inSteps repeats a change in bounded transactions, between which other writes go on.
func inSteps[T any](ctx context.Context, s *Store, change stepFunc[T], target T, bounds stepBounds) (stepTotal, error) {
	step, total := driver.Step{Limit: pageCount, Below: bounds.below}, stepTotal{below: bounds.below}
	for {
		if bounds.counted {
			step.Limit = min(pageCount, bounds.most-total.count)
		}
		if step.Limit <= 0 {
			return total, nil
		}
		result, err := callFenced(ctx, s, func(ctx context.Context, fence driver.Fence) (driver.StepResult, error) {
			step.Fence = fence
			return change(ctx, target, step)
		})
		if err != nil {
			return total, err
		}
		total = stepTotal{count: total.count + result.Count, steps: total.steps + 1, below: result.Below}
		if !result.More || bounds.once {
			total.more = result.More
			return total, nil
		}
		step.After, step.Below = result.Next, result.Below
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
// waits for the next receive, and removes the unused queues of [ReplyPrefix] and what
// crashed brokers kept for their live subscribers. The store sweeps by itself unless told not to.
func (s *Store) Sweep(ctx context.Context) (Swept, error) {
	return s.sweep(ctx, driver.SweepCursor{}, &sweepProgress{})
}

// sweepProgress has where a sweep has got to, and how long its slowest step took.
type sweepProgress struct {
	next    driver.SweepCursor
	slowest time.Duration
}

func (s *Store) sweep(ctx context.Context, from driver.SweepCursor, progress *sweepProgress) (Swept, error) {
	total, err := s.sweepExpired(ctx, from, progress)
	if err == nil {
		err = s.returnLapsed(ctx)
	}
	if err == nil {
		_, err = s.removeUnusedQueues(ctx, ReplyPrefix, nil)
	}
	if err == nil {
		err = s.removeDeadFeeds(ctx)
	}
	if err == nil {
		err = s.forgetRemovedQueues(ctx)
	}
	return total, err
}

func (s *Store) sweepExpired(ctx context.Context, from driver.SweepCursor, progress *sweepProgress) (total Swept, _ error) {
	defer func() { s.meter.countSweep(total.DeadLettered) }()
	for more := true; more; {
		result, err := callFenced(ctx, s, func(ctx context.Context, fence driver.Fence) (driver.SweepResult, error) {
			defer func(started time.Time) { progress.slowest = max(progress.slowest, time.Since(started)) }(time.Now())
			return s.driver.Sweep(ctx, driver.SweepStep{Fence: fence, Limit: pageCount, From: from})
		})
		if err != nil {
			return total, err
		}
		total = Swept{total.Messages + result.Removed, total.DeadLettered + result.DeadLettered, total.Records + result.Records}
		from, progress.next, more = result.Next, result.Next, result.More
		if result.Removed+result.DeadLettered > 0 { // which may have held keys
			s.committer.PollSoon.Send()
			s.committer.Changed.Send()
		}
	}
	return total, nil
}

// returnLapsed makes a claim without receivers on each queue that has a lapsed lease.
// After the last attempt, that makes its message a dead letter.
func (s *Store) returnLapsed(ctx context.Context) error {
	heads, err := call(ctx, s, func(ctx context.Context) ([]driver.Head, error) { return s.driver.Heads(ctx, nil) })
	if err != nil {
		return err
	}
	for _, head := range heads {
		for more := head.Lane == driver.InFlight && head.In <= 0; more; {
			result, err := s.applyRetrying(ctx, driver.Commit{Claims: []driver.Claim{s.committer.NewClaim(head.Queue)}})
			if err != nil {
				return err
			}
			if err := result.Claims[0].Err; err != nil {
				return err
			}
			more = result.Claims[0].More
		}
	}
	return nil
}

// The rest after a sweep from the beginning is fullSweepRest times its slowest step, and longestSweepRest at most.
const (
	fullSweepRest    = 50
	longestSweepRest = 5 * time.Minute
)

// sweepRegularly goes on from where it was during that rest. Under an old snapshot an index keeps all that was deleted,
// and a sweep from the beginning steps over it. Only such a sweep finds what was leased, locked or uncommitted
// when the last one came by, or what has come back since the database went back in time.
func (s *Store) sweepRegularly() {
	var progress sweepProgress
	var restEnds time.Time
	for s.sleep(s.running, s.options.SweepInterval) == nil {
		lull := waker.BeginLull(s.running, s.driver)
		var from driver.SweepCursor
		if time.Now().Before(restEnds) {
			from = progress.next
		}
		progress.slowest = 0
		_, err := s.sweep(s.running, from, &progress)
		if from == (driver.SweepCursor{}) {
			restEnds = time.Now().Add(min(fullSweepRest*progress.slowest, longestSweepRest))
		}
		if err == nil {
			waker.AwaitLull(s.running, lull, s.maintained.removed) // a queue that is no longer maintained may be unused
		} else if s.worthLogging(err) {
			s.log.Warn("the sweep failed", "error", err)
		}
	}
}

// worthLogging reports whether background work failed for a reason other than a close or a lost broker lock.
func (s *Store) worthLogging(err error) bool {
	return err != nil && s.running.Err() == nil && !errors.Is(err, ErrClosed) && !errors.Is(err, ErrLockLost)
}
