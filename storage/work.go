package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/internal/async"
)

// WorkOptions configures [Store.Work]. The zero value is the default.
type WorkOptions struct {
	// Concurrency is how many handlers run at once: 1 by default, and at most [MaxConcurrency].
	Concurrency int
	// Timeout is when a handler's context ends, and its lease is no longer renewed.
	// It is 5 minutes by default, and may be [Unlimited].
	Timeout time.Duration
	// Grace is how long running handlers may go on once the work is to stop, 20 seconds by default.
	Grace time.Duration
	// Middleware wraps the handler, the first outermost.
	Middleware []Middleware
	// Limiter, unless nil, is waited for before each handler starts. The wait is no part of the Timeout.
	Limiter Limiter
	// Receive is as for [Store.Consumer]. With a [Limit], the work ends after that many attempts. With a [Wait], it ends
	// once no handler is running and the Wait has then passed: with an error, if that is in an outage.
	Receive []ReceiveOption
}

// Limiter sets a pace, as the Limiter of golang.org/x/time/rate does.
type Limiter interface {
	// Wait blocks until one more message may be handled, or ctx ends.
	Wait(ctx context.Context) error
}

// MaxConcurrency is the most that [WorkOptions.Concurrency] may be.
const MaxConcurrency = 10_000

func (o WorkOptions) resolve() (WorkOptions, error) {
	o.Concurrency, o.Timeout, o.Grace = cmp.Or(o.Concurrency, 1), cmp.Or(o.Timeout, 5*time.Minute), cmp.Or(o.Grace, 20*time.Second)
	if o.Concurrency < 0 || o.Concurrency > MaxConcurrency {
		return o, invalid("the concurrency %d is not between 1 and %d", o.Concurrency, MaxConcurrency)
	}
	if o.Timeout == Unlimited {
		return o, checkDuration("grace", o.Grace)
	}
	return o, cmp.Or(checkDuration("timeout", o.Timeout), checkDuration("grace", o.Grace))
}

// Work runs a [Handler] for each of a queue's messages until ctx ends, and waits out database outages.
//
// A handler's context has the values of ctx, but does not end with it. It ends, with one of these as its [context.Cause]:
//
//   - at the Timeout, [context.DeadlineExceeded];
//   - when the lease is lost, [ErrLeaseLost];
//   - when the Grace has passed, [ErrClosed]. A failure then refunds its attempt.
//
// A handler that ignores that keeps its place among the Concurrency, but not its message.
//
// When ctx ends, Work takes no more, releases what it has prefetched, and returns nil once the handlers have
// finished and their messages are settled. It returns an error if they are not, by 5 seconds after the Grace.
// It also stops with an error if it cannot receive or settle for a reason that will not pass, such as [ErrClosed].
func (s *Store) Work(ctx context.Context, queue string, handler Handler, options WorkOptions) error {
	options, err := options.resolve()
	if err != nil {
		return err
	}
	if handler == nil {
		return invalid("the handler is nil")
	}
	for _, wrap := range slices.Backward(options.Middleware) {
		if wrap == nil {
			return invalid("a middleware is nil")
		}
		if handler = wrap(handler); handler == nil {
			return invalid("a middleware returned a nil handler")
		}
	}
	consumer, err := s.Consumer(queue, options.Receive...)
	if err != nil {
		return err
	}
	defer consumer.closeAndLog()
	p := &pool{
		WorkOptions: options, store: s, consumer: consumer, handler: s.tracing(recovering(handler)), turn: async.NewMutex(),
		timedOut: fmt.Errorf("the handler's timeout of %v has passed: %w", options.Timeout, context.DeadlineExceeded),
	}
	if settings := consumer.settings; !settings.forever || settings.limit < math.MaxInt {
		p.busy = &busyWorkers{}
	}
	return p.run(ctx)
}

// pool is one call of [Store.Work]: workers that share a consumer. work_take.go has how
// each gets a message, and work_attempt.go what it does with that.
type pool struct {
	WorkOptions
	store    *Store
	consumer *Consumer
	handler  Handler
	timedOut error

	// taking ends when the workers are to take no more, and handling a Grace later.
	taking, handling context.Context
	stopTaking       context.CancelFunc
	failure          atomic.Pointer[error]
	// turn lets one worker take at a time, where there is a Limiter or busy.
	turn async.Semaphore
	// busy is nil unless the work may run out of messages.
	busy *busyWorkers

	workers sync.WaitGroup
}

func (p *pool) run(ctx context.Context) error {
	p.taking, p.stopTaking = context.WithCancel(ctx)
	defer p.stopTaking()
	handling, stopHandling := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stopHandling(nil)
	p.handling = handling
	for range p.Concurrency {
		p.workers.Go(p.work)
	}
	finished := make(chan struct{})
	go func() {
		p.workers.Wait()
		close(finished)
	}()

	select {
	case <-p.taking.Done():
	case <-p.consumer.open.Done():
		if p.taking.Err() == nil {
			p.fail(errConsumerClosed)
		}
	}
	graceOver := fmt.Errorf("the work is %w, and its grace of %v has passed", ErrClosed, p.Grace)
	defer time.AfterFunc(p.Grace, func() { stopHandling(graceOver) }).Stop()
	patience, cancel := async.WithGrace(handling, settleGrace)
	defer cancel()
	releasing, stopReleasing := context.WithTimeout(patience, closeGrace)
	defer stopReleasing()
	p.consumer.warnUnreleased(unlessLeaseLost(p.consumer.releasePrefetched(releasing)))

	var unfinished error
	if !async.IsClosed(finished) && !async.Wait(patience, finished) {
		unfinished = fmt.Errorf("the work on queue %q had not finished after the grace of %v, since a handler or the database hangs; "+
			"its messages may be handled again", p.consumer.settings.queue, p.Grace)
	}
	if failure := p.failure.Load(); failure != nil {
		return errors.Join(*failure, unfinished)
	}
	return unfinished
}

// fail stops the work, which returns the first such error.
func (p *pool) fail(err error) {
	p.failure.CompareAndSwap(nil, &err)
	p.stopTaking()
}

func (p *pool) work() {
	for p.taking.Err() == nil {
		switch d, err := p.take(); {
		case d != nil:
			p.attempt(d)
		case err != nil && p.taking.Err() == nil: // which has ended after ErrEmpty too
			p.fail(err)
		}
	}
}
