package watermill

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

const (
	// maxSettling bounds the Acks and Nacks that are being stored.
	maxSettling = 256
	// closeGrace is how long the end of a subscription waits for them.
	closeGrace = 5 * time.Second
	// retryInterval is the wait between tries at storing one during an outage.
	retryInterval = 500 * time.Millisecond

	nackReason = "nacked by a Watermill handler"
)

// subscription feeds one channel from one queue. The next message goes out as
// soon as one has its Ack or Nack, while that is being stored, so that a single
// handler's acknowledgements share commits.
type subscription struct {
	consumer *storage.Consumer
	log      *slog.Logger
	out      chan *message.Message
	// These are semaphores: for the messages that are with a handler, and the settlements being stored.
	inFlight, settling async.Semaphore
	settlers           sync.WaitGroup
}

// run delivers until ctx ends or the store fails for good. Its error is that of the final release.
func (s *subscription) run(ctx context.Context) error {
	storing, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	ctx, end := context.WithCancel(ctx)
	if err := s.deliver(ctx, storing); ctx.Err() == nil && !errors.Is(err, storage.ErrClosed) {
		s.log.ErrorContext(ctx, "ending a subscription, since the store cannot deliver", "error", err)
	}
	end()
	defer time.AfterFunc(closeGrace, giveUp).Stop()
	s.settlers.Wait()
	return s.consumer.Close()
}

// deliver hands out messages until ctx ends. storing lasts longer, and bounds their settlements.
func (s *subscription) deliver(ctx, storing context.Context) error {
	for {
		if err := s.inFlight.Lock(ctx); err != nil {
			return err
		}
		d, err := s.consumer.Next(ctx)
		if err != nil {
			return err
		}
		m := decode(&d.Message)
		handling, cancel := context.WithCancel(ctx)
		handling, endSpan := d.Trace(handling)
		m.SetContext(handling)
		select {
		case s.out <- m:
		case <-ctx.Done():
			endSpan(ctx.Err())
			cancel()
			return ctx.Err()
		}
		s.settlers.Go(func() {
			settle, failure := awaitHandler(ctx, m, d)
			endSpan(failure)
			cancel()
			if settle != nil {
				s.store(ctx, storing, d, settle)
			}
		})
	}
}

// awaitHandler returns the write that settles the delivery, or nil if it is to be released, and why the handling failed.
func awaitHandler(ctx context.Context, m *message.Message, d *storage.Delivery) (settle func(context.Context) error, failure error) {
	select {
	case <-m.Acked():
	case <-m.Nacked():
	case <-ctx.Done():
	}
	if async.IsClosed(m.Acked()) {
		return d.Ack, nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err() // a handler that nacks now was cancelled, which is not the message's fault
	}
	return func(ctx context.Context) error { return d.Nack(ctx, nackReason) }, nackError{}
}

// nackError is a Nack, as a span shows it.
type nackError struct{}

func (nackError) Error() string     { return nackReason }
func (nackError) ErrorType() string { return "nacked" }

// store retries a settlement through an outage, since the handler cannot learn that it failed.
func (s *subscription) store(ctx, storing context.Context, d *storage.Delivery, settle func(context.Context) error) {
	s.settling <- struct{}{}
	defer func() { <-s.settling }()
	s.inFlight.Unlock()

	err := settle(storing)
	for storage.IsTransient(err) && ctx.Err() == nil {
		async.Sleep(ctx, retryInterval)
		unknown := errors.Is(err, storage.ErrOutcomeUnknown)
		err = settle(storing)
		if unknown && errors.Is(err, storage.ErrLeaseLost) {
			return // the earlier try worked
		}
	}
	if err != nil {
		s.log.WarnContext(ctx, "cannot store a handler's answer, so the message may come again", "id", d.ID, "error", err)
	}
}
