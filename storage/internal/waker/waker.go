// Package waker wakes receivers for the work that their own process's commits do not
// announce: what other processes send, and what comes due.
//
// It polls [driver.Driver.Heads], one query for all the queues that have a receiver, and only while one waits.
// The interval is short once a poll has found work, and then doubles up to PollInterval.
// A notification from another process only brings the next poll forward, so it may be lost.
// On an engine that no other process can write, a poll also waits until something has happened.
package waker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/committer"
)

const (
	shortestInterval = 2 * time.Millisecond
	// notifyGap is the least time between notifications.
	notifyGap = 10 * time.Millisecond
)

// Waker needs both Poll and Notify to be running.
type Waker struct {
	Driver                    driver.Driver
	Committer                 *committer.Committer
	PollInterval, PollTimeout time.Duration
	Log                       *slog.Logger
}

// Poll runs until ctx ends. It listens for notifications from its first poll on.
func (w Waker) Poll(ctx context.Context) {
	var listener sync.WaitGroup
	defer listener.Wait()
	startListening := sync.OnceFunc(func() { listener.Go(func() { w.listen(ctx) }) })
	interval, nextDue := shortestInterval, committer.Forever
	var lull driver.Lull
	var all census
	var rested time.Time
	for ctx.Err() == nil {
		if !w.Committer.HasReceivers() {
			async.Wait(ctx, w.Committer.Waiting)
		}
		select {
		case <-time.After(min(interval, nextDue, w.PollInterval)):
			interval = min(2*interval, w.PollInterval)
			AwaitLull(ctx, lull, nil)
		case <-w.Committer.PollSoon:
			interval = shortestInterval
		case <-ctx.Done():
			return
		}
		if rest := time.Until(rested); rest > 0 {
			async.Sleep(ctx, rest)
		}
		nextDue = committer.Forever
		if ctx.Err() == nil && w.Committer.HasReceivers() {
			startListening()
			started := time.Now()
			nextDue, lull = w.pollOnce(ctx, &all)
			rested = time.Now().Add(min(4*time.Since(started), w.PollInterval)) // so polling takes a fifth of the time at most
		}
	}
}

// pollOnce returns the time until more is due, and the lull in which another poll would find the same.
func (w Waker) pollOnce(ctx context.Context, all *census) (time.Duration, driver.Lull) {
	ctx, cancel := context.WithTimeout(ctx, w.PollTimeout)
	defer cancel()
	lull := BeginLull(ctx, w.Driver)
	// The lull has begun first, so whatever a later receiver's own claim misses will end it.
	heads, err := all.heads(ctx, w.Driver, w.Committer.Awaited())
	if err != nil {
		w.Committer.WakeAll() // a claim will meet the same failure, and has callers to report it to
		return committer.Forever, driver.Lull{}
	}
	return w.Committer.WakeDue(heads), lull
}

func (w Waker) listen(ctx context.Context) {
	for {
		err := w.Driver.Listen(ctx, w.Committer.PollSoon.Send)
		if errors.Is(err, errors.ErrUnsupported) || !async.Sleep(ctx, time.Second) {
			return
		}
		w.Log.DebugContext(ctx, "listening for notifications again", "error", err)
	}
}

// Notify sends other processes one notification for all the commits since the last. It returns when
// the committer has stopped, after a final one, so that a short-lived producer is heard too.
func (w Waker) Notify(ctx context.Context) {
	for {
		select {
		case <-w.Committer.Changed:
		case <-w.Committer.Stopped:
			select {
			case <-w.Committer.Changed:
			default:
				return
			}
		}
		limited, cancel := context.WithTimeout(ctx, time.Second)
		err := w.Driver.Notify(limited)
		cancel()
		if errors.Is(err, errors.ErrUnsupported) {
			return
		}
		select {
		case <-time.After(notifyGap):
		case <-w.Committer.Stopped:
		}
	}
}
