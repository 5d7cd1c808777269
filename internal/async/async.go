// Package async has the tools with which goroutines wait, and stop waiting.
package async

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// Signal wakes the goroutine that receives from it. Several sends may wake it only once.
type Signal chan struct{}

func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Broadcast wakes all who wait for some change. Its user's mutex must guard it.
type Broadcast struct{ channel chan struct{} }

// Next returns a channel that the next Send closes.
func (b *Broadcast) Next() <-chan struct{} {
	if b.channel == nil {
		b.channel = make(chan struct{})
	}
	return b.channel
}

// Awaited reports whether Next has been called since the last Send.
func (b *Broadcast) Awaited() bool { return b.channel != nil }

func (b *Broadcast) Send() {
	if b.channel != nil {
		close(b.channel)
		b.channel = nil
	}
}

// Semaphore is a lock that admits as many holders as its capacity, and whose waiters can give up.
type Semaphore chan struct{}

// NewMutex returns a semaphore for one holder.
func NewMutex() Semaphore { return make(Semaphore, 1) }

// Lock fails if ctx ends first.
func (s Semaphore) Lock(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s Semaphore) TryLock() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s Semaphore) Unlock() { <-s }

// Wait receives from c, and reports false if ctx ends first.
func Wait[T any](ctx context.Context, c <-chan T) bool {
	select {
	case <-c:
		return true
	case <-ctx.Done():
		return false
	}
}

// IsClosed is for a channel on which nothing is sent. A nil one is not closed.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Sleep ends early with ctx, and reports whether that is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	return Wait(ctx, time.After(d)) && ctx.Err() == nil
}

// Every calls do at each interval, until ctx ends.
func Every(ctx context.Context, interval time.Duration, do func(now time.Time)) {
	for ticks := time.Tick(interval); Wait(ctx, ticks); {
		do(time.Now())
	}
}

// Await returns the result of a call that cannot be cancelled. If ctx ends
// first, the call goes on in the background and its result is dropped.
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

// Background runs work in a goroutine, with the values of ctx but not its end.
// stop ends the context of work, and waits for it to return.
func Background(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// CloseWhenDone closes a socket if ctx ends before stop is called, which interrupts
// whatever is blocked on it. stop reports false if it is too late.
func CloseWhenDone(ctx context.Context, socket io.Closer) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = socket.Close() })
}

// UnlessSocket drops the error of closing a connection that is broken or closed already, since that loses nothing.
func UnlessSocket(err error) error {
	if _, is := errors.AsType[*net.OpError](err); is {
		return nil
	}
	return err
}

// Until returns a child of ctx that also ends when other does.
func Until(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// WithGrace returns a context that ends a grace period later than ctx, and with its error.
// If ctx has ended already, the period runs from this call.
func WithGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	if ctx.Done() == nil {
		return ctx, func() {}
	}
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		Sleep(longer, grace)
		cancel()
	})
	return graceContext{Context: longer, parent: ctx}, func() {
		stop()
		cancel()
	}
}

type graceContext struct {
	context.Context
	parent context.Context
}

func (g graceContext) Err() error {
	if err := g.Context.Err(); err != nil {
		return cmp.Or(g.parent.Err(), err)
	}
	return nil
}
