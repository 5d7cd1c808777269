package storage

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// hungAfter is how long a handler may outlast its context before that is logged.
const hungAfter = 10 * time.Second

var errGoexit = errors.New("the handler ended its goroutine")

// attempt runs the handler on a message, and settles it.
func (p *pool) attempt(d *Delivery) {
	defer p.busy.done()
	ctx, lose := context.WithCancelCause(p.handling)
	cancel := func() {}
	if p.Timeout != Unlimited {
		ctx, cancel = context.WithTimeoutCause(ctx, p.Timeout, p.timedOut)
	}
	d.lease.onLoss(func() {
		if p.consumer.open.Err() != nil {
			lose(errConsumerClosed)
		} else {
			lose(ErrLeaseLost)
		}
	})
	var ended atomic.Bool
	stopWatching := context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), ErrClosed) { // closing the consumer refunds only what it still renews
			return
		}
		d.stopRenewing()
		if p.store.sleep(p.handling, hungAfter) == nil && !ended.Load() {
			p.warn(d, "a handler goes on though it was told to stop, and its message may go to another", context.Cause(ctx))
		}
	})

	var err error
	returned := false
	defer func() {
		if !returned { // runtime.Goexit, which t.FailNow calls, takes the worker with it
			err = errGoexit
			defer p.workers.Go(p.work)
		}
		stopWatching()
		ended.Store(true)
		interruption := context.Cause(ctx)
		// This comes first, to roll back a transaction that the handler has left open on the message.
		cancel()
		lose(nil)
		p.conclude(d, err, interruption)
	}()
	err = p.handler(ctx, d)
	returned = true
}

// conclude settles a message by what its handler returned. interruption is why the handler's context had ended, or nil.
func (p *pool) conclude(d *Delivery, failure, interruption error) {
	untouched := d.lease.beginSettling()
	if failure == nil && !untouched {
		d.untrack()
		return
	}
	settle := d.Ack
	switch {
	case failure == nil:
	case errors.Is(interruption, ErrClosed):
		if p.consumer.open.Err() != nil { // which has put the message back
			return
		}
		settle = d.Release
	default:
		if interruption != nil && !errors.Is(failure, p.timedOut) && !errors.Is(failure, ErrLeaseLost) {
			failure = fmt.Errorf("%w: %w", interruption, failure)
		}
		reason := fmt.Sprint(failure) // which bears an Error method that panics, as on a nil pointer
		p.warn(d, "a handler failed", failure)
		settle = func(ctx context.Context) error { return d.Nack(ctx, reason) }
	}

	ctx := p.handling
	if !untouched {
		// The handler may have left a transaction open on the message, which must not keep the worker for ever.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.consumer.settings.lease)
		defer cancel()
	}
	err := settle(ctx)
	if IsTransient(err) && ctx.Err() == nil {
		p.warn(d, "cannot settle a message; will keep trying", err)
	}
	// After another try at settling, a lost lease most likely means that the try succeeded.
	for delay := (backoff{}); IsTransient(err) && p.store.sleep(ctx, delay.next()) == nil; untouched = false {
		err = settle(ctx)
	}
	if err != nil && (untouched || !errors.Is(err, ErrLeaseLost)) {
		p.warn(d, "cannot settle a message, which may be handled again", err)
	}
}

func (p *pool) warn(d *Delivery, what string, err error) {
	p.store.log.WarnContext(p.handling, what, "queue", d.queue, "id", d.id, "attempt", d.attempt, "error", err)
}
