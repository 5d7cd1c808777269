package storage

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// Snapshot is what a queue held at one moment. Restante's dashboard shows
// it in a confirmation, and then deletes no more than it showed.
type Snapshot struct {
	Queue string
	// Messages are ready, leased or delayed.
	Messages, Dead int
	// Below and Time tell what was counted from what has come or died since.
	Below int64
	Time  time.Time
}

func (c Snapshot) check() error {
	if c.Messages < 0 || c.Dead < 0 || c.Below <= 0 || c.Time.IsZero() {
		return invalid("the count of the queue %.80q is not one that the store has made", c.Queue)
	}
	return checkQueue(c.Queue)
}

// Snapshot counts a queue exactly, which may visit each of its messages. An unknown one is [ErrNotFound].
func (internalAPI) Snapshot(ctx context.Context, s *Store, queue string) (Snapshot, error) {
	// The mark comes first, so that all that is within it and still there is counted.
	mark, err := call(ctx, s, s.driver.Mark)
	if err := cmp.Or(checkQueue(queue), err); err != nil {
		return Snapshot{}, err
	}
	queues, err := s.count(ctx, s.partition, driver.StatsQuery{Queue: queue, Exact: true})
	if len(queues) == 0 {
		return Snapshot{}, cmp.Or(err, fmt.Errorf("the queue %q is %w", queue, ErrNotFound))
	}
	q := queues[0]
	return Snapshot{Queue: queue, Messages: q.Ready + q.Leased + q.Delayed, Dead: q.Dead, Below: mark.Below, Time: mark.Now}, nil
}

// PurgeCounted is [Store.Purge] for no more messages than were counted, and none that was sent since.
func (internalAPI) PurgeCounted(ctx context.Context, s *Store, counted Snapshot) (int, error) {
	if err := counted.check(); err != nil {
		return 0, err
	}
	return s.purgePending(ctx, counted.Queue, stepBounds{below: counted.Below, counted: true, most: counted.Messages})
}

// PurgeDeadCounted is [Store.PurgeAllDead] for no more dead letters than were counted, and none that has died since.
func (internalAPI) PurgeDeadCounted(ctx context.Context, s *Store, counted Snapshot) (int, error) {
	if err := counted.check(); err != nil {
		return 0, err
	}
	bounds := stepBounds{below: counted.Below, counted: true, most: counted.Dead}
	return s.purge(ctx, counted.Queue, bounds, driver.Target{Lane: driver.Dead, DiedBy: counted.Time})
}

// DeleteCounted is [Store.DeleteQueue] within the bounds of PurgeCounted and PurgeDeadCounted.
// What those leave stays in the queue, which then has the default settings.
func (in internalAPI) DeleteCounted(ctx context.Context, s *Store, counted Snapshot) (int, error) {
	if err := counted.check(); err != nil {
		return 0, err
	}
	return s.deleteQueue(ctx, counted.Queue, func() (int, error) {
		messages, err := in.PurgeCounted(ctx, s, counted)
		if err != nil {
			return messages, err
		}
		dead, err := in.PurgeDeadCounted(ctx, s, counted)
		if err == nil {
			_, err = s.sweepExpired(ctx, driver.SweepCursor{}, &sweepProgress{}) // a counted purge may end before it meets what has expired
		}
		return messages + dead, err
	})
}
