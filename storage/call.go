package storage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/committer"
)

// apply is the committer's way to [driver.Driver.Apply]. It adds the fence and the time limit, and counts the activity.
func (s *Store) apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	limited, cancel := context.WithTimeout(ctx, s.options.CommitTimeout)
	defer cancel()
	var deadLetters []int
	commit.Claims, deadLetters = countDeadLetters(commit.Claims)
	started := time.Now()
	result, err := fenced(limited, s, func(ctx context.Context, fence driver.Fence) (driver.CommitResult, error) {
		commit.Fence = fence
		return s.driver.Apply(ctx, commit)
	})
	timedOut := limited.Err() != nil && ctx.Err() == nil
	switch {
	case err == nil:
		s.meter.countCommit(commit, result, deadLetters, time.Since(started))
		if timedOut {
			s.explainTimeouts(result)
		}
	case s.alive.Err() != nil:
		err = fmt.Errorf("%w: %w", committer.ErrStoreClosed, err)
	case timedOut:
		err = s.explainTimeout(err)
	}
	return result, err
}

func (s *Store) explainTimeout(err error) error {
	if errors.Is(err, ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: no commit within %v: %w", ErrUnavailable, s.options.CommitTimeout, err)
}

// explainTimeouts is for a driver that wrote part of a commit before its time ran out.
func (s *Store) explainTimeouts(result driver.CommitResult) {
	explain := func(err *error) {
		if errors.Is(*err, context.DeadlineExceeded) {
			*err = s.explainTimeout(*err)
		}
	}
	for i := range result.Batches {
		explain(&result.Batches[i].Err)
	}
	for i := range result.Claims {
		explain(&result.Claims[i].Err)
	}
}

func (s *Store) applyRetrying(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	return call(ctx, s, func(ctx context.Context) (driver.CommitResult, error) { return s.apply(ctx, commit) })
}

// enter keeps the driver open until the caller has called s.driverUsers.Done.
func (s *Store) enter() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return committer.ErrStoreClosed
	}
	s.driverUsers.Add(1)
	return nil
}

// do uses the driver outside the committer, and tries again while that meets another transaction's lock.
func (s *Store) do(ctx context.Context, use func(context.Context) error) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.driverUsers.Done()
	ctx, cancel := async.Until(ctx, s.alive)
	defer cancel()
	return retryBusy(ctx, s.running.Done(), use)
}

// call is [Store.do] with a result.
func call[T any](ctx context.Context, s *Store, use func(context.Context) (T, error)) (result T, err error) {
	err = s.do(ctx, func(ctx context.Context) (err error) {
		result, err = use(ctx)
		return err
	})
	return result, err
}

// callFenced is [call] for a write.
func callFenced[T any](ctx context.Context, s *Store, write func(context.Context, driver.Fence) (T, error)) (T, error) {
	return call(ctx, s, func(ctx context.Context) (T, error) { return fenced(ctx, s, write) })
}

// fenced makes a write under the broker lock, if the store has ever taken that.
// All writes of a partition's data pass here, so it is also what makes a store read-only.
func fenced[T any](ctx context.Context, s *Store, write func(context.Context, driver.Fence) (T, error)) (result T, err error) {
	lock := s.lock.Load()
	switch {
	case s.options.ReadOnly:
		return result, ErrReadOnly
	case lock == nil:
		return write(ctx, 0)
	case lock.held.Err() != nil && s.running.Err() == nil:
		return result, ErrLockLost
	}
	result, err = write(ctx, lock.token)
	if errors.Is(err, ErrLockLost) {
		lock.lose()
	}
	return result, err
}

// retryBusy repeats try for as long as it meets another transaction's lock. closing is as for [sleepUnlessClosing].
func retryBusy(ctx context.Context, closing <-chan struct{}, try func(context.Context) error) error {
	var delay backoff
	for ctx.Err() == nil {
		err := try(ctx)
		if !committer.IsBusy(err) {
			return err
		}
		if ended := sleepUnlessClosing(ctx, delay.next(), closing); ended != nil {
			return fmt.Errorf("%w: %w", ended, err)
		}
	}
	return ctx.Err()
}

// backoff is the growing wait between tries.
type backoff struct{ last time.Duration }

func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, 2*time.Millisecond), 500*time.Millisecond)
	return b.last
}

// sleep fails if ctx ends or the store closes first.
func (s *Store) sleep(ctx context.Context, d time.Duration) error {
	return sleepUnlessClosing(ctx, d, s.running.Done())
}

// sleepUnlessClosing takes a nil channel where no store is running.
func sleepUnlessClosing(ctx context.Context, d time.Duration, closing <-chan struct{}) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-closing:
		return committer.ErrStoreClosed
	}
}
