package storage

import (
	"context"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// Cancel removes a message from one queue, where it may be ready, delayed or in its back-off.
// It fails with [ErrLeased] if a consumer has the message, with [ErrDead] if it is
// a dead letter, and with [ErrNotFound] if it is not there or has expired.
func (s *Store) Cancel(ctx context.Context, queue, id string) error {
	var b Batch
	b.Cancel(queue, id)
	_, err := s.Apply(ctx, &b)
	return err
}

// Reschedule makes a message of one queue due after a delay, which may be zero. Its attempts
// and its expiry stay. If it holds its key, or a strict queue waits for its retry, that
// goes on as after [Delivery.Snooze]. Any other is overtaken until it is due.
// It fails as [Store.Cancel] does, and with [ErrInvalid] if the message would expire first.
func (s *Store) Reschedule(ctx context.Context, queue, id string, delay time.Duration) error {
	return s.reschedule(ctx, queue, id, delay, time.Time{})
}

// RescheduleAt is [Store.Reschedule] to a time on the database's clock. One that has passed means now.
func (s *Store) RescheduleAt(ctx context.Context, queue, id string, at time.Time) error {
	return s.reschedule(ctx, queue, id, 0, at)
}

func (s *Store) reschedule(ctx context.Context, queue, id string, delay time.Duration, at time.Time) error {
	if err := checkSchedule(delay, at, 0); err != nil {
		return &WriteError{IDs: []string{id}, Err: err}
	}
	_, err := s.Apply(ctx, &Batch{changes: []driver.Change{{Queue: queue, ID: id, Schedule: newSchedule(delay, at)}}})
	return err
}
