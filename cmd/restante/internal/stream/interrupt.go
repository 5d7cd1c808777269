// Package stream moves messages through standard input and output, where a read
// or a write may block for ever, fail half-way or be interrupted.
package stream

import (
	"context"
	"time"
)

// Await returns the result of a call that cannot be cancelled, such as a read of
// standard input. If ctx ends first, the call is left behind.
func Await[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var result, zero T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// WithGrace returns a context that ends some time after ctx does, so that work
// in hand can finish.
func WithGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	graceful, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return graceful, func() {
		stop()
		cancel()
	}
}
