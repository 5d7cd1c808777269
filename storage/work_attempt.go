package storage

import (
	"context"
	"errors"
	"fmt"
	"strings"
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
	stopped := errors.Is(interruption, ErrClosed)
	var reason string
	if failure != nil {
		reason = fmt.Sprint(failure) // which bears a nil pointer, as errors.Is does not
		if interruption != nil && !strings.Contains(reason, interruption.Error()) {
			failure = fmt.Errorf("%w: %w", interruption, failure)
			reason = failure.Error()
		}
		p.warn(d, "a handler failed", failure)
	}
	switch own := d.lease.verdict.Load(); {
	case own != nil && unlessLeaseLost(own.err) == nil: // nothing is left to settle
	case stopped && failure != nil && p.consumer.open.Err() != nil: // closing puts the message back
	case own != nil:
		p.settle(d, false, func(ctx context.Context) error { return d.settle(ctx, own.how) })
	case stopped && failure != nil:
		p.settle(d, untouched, d.Release)
	case failure != nil:
		p.settle(d, untouched, func(ctx context.Context) error { return d.Nack(ctx, reason) })
	case untouched:
		p.settle(d, true, d.Ack)
	default: // an ack that failed is not repeated, since the handler may have left its work undone for that
		d.untrack()
	}
}

// settle repeats a settlement through an outage. untouched says that the handler has tried none itself.
func (p *pool) settle(d *Delivery, untouched bool, try func(context.Context) error) {
	ctx := p.handling
	if !untouched {
		// The handler may have left a transaction open on the message, which must not keep the worker for ever.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.consumer.settings.lease)
		defer cancel()
	}
	err := try(ctx)
	if IsTransient(err) && ctx.Err() == nil {
		p.warn(d, "cannot settle a message; will keep trying", err)
	}
	// After another try at settling, a lost lease most likely means that the try succeeded.
	for delay := (backoff{}); IsTransient(err) && p.store.sleep(ctx, delay.next()) == nil; untouched = false {
		err = try(ctx)
	}
	lost := errors.Is(err, ErrLeaseLost)
	if err == nil || lost && !untouched {
		return
	}
	p.warn(d, "cannot settle a message, which may be handled again", err)
	// To go on past a lasting failure would handle each message again and again, and then make it a dead letter.
	if lasting := !IsTransient(err) && ctx.Err() == nil; !lost && (lasting || p.taking.Err() != nil) {
		p.fail(fmt.Errorf("cannot settle a message of queue %q, which may be handled again: %w", d.queue, err))
	}
}

func (p *pool) warn(d *Delivery, what string, err error) {
	p.store.log.WarnContext(p.handling, what, "queue", d.queue, "id", d.id, "attempt", d.attempt, "error", err)
}
