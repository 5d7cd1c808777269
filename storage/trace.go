package storage

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/restante-mq/restante/storage/driver"
)

// Tracer makes spans for a store, and carries their context in messages' headers.
// Package adapters/otel has one for OpenTelemetry. Its methods are called concurrently.
type Tracer interface {
	// StartSend is called once for all the sends and publishes of a call, before they are checked.
	// It may give each a new map of Headers, and must change nothing else. A message for
	// which those are too large goes with its own. end gets the call's receipts or its error.
	StartSend(ctx context.Context, sends []TracedSend) (end func([]Receipt, error))
	// StartHandling returns the context in which to handle a delivery. end gets why that failed, or nil.
	StartHandling(ctx context.Context, d *Delivery) (_ context.Context, end func(error))
}

// TracedSend is a send or a publish, as a [Tracer] sees it.
type TracedSend struct {
	Message
	// Publish says that it goes to the subscribers of its Topic, and otherwise it goes to Queues.
	Publish bool
	Queues  []string
}

// Trace starts the span of a delivery's handling, which continues its sender's trace. [Store.Work] does
// so by itself. Call end once, with the handling's error or nil; a nack or a rejection
// made by then counts as an error too. Without an [Options.Tracer] it does nothing.
func (d *Delivery) Trace(ctx context.Context) (_ context.Context, end func(error)) {
	if d.store == nil || d.store.options.Tracer == nil {
		return ctx, func(error) {}
	}
	ctx, endSpan := d.store.options.Tracer.StartHandling(ctx, d)
	return ctx, func(err error) {
		if v := d.lease.verdict.Load(); err == nil && v != nil {
			err = v.failure()
		}
		endSpan(err)
	}
}

// tracing runs a handler in a span.
func (s *Store) tracing(handle Handler) Handler {
	if s.options.Tracer == nil {
		return handle
	}
	return func(ctx context.Context, d *Delivery) (err error) {
		ctx, end := d.Trace(ctx)
		defer func() { end(err) }()
		err = errGoexit // which stands if handle never returns
		return handle(ctx, d)
	}
}

// attemptError is a failed attempt for which the handler returned no error.
type attemptError struct{ kind, reason string }

func (e *attemptError) Error() string { return cmp.Or(e.reason, e.kind) }

// ErrorType is what OpenTelemetry asks an error for.
func (e *attemptError) ErrorType() string { return e.kind }

// failure is nil unless the verdict is a nack or a rejection.
func (v *verdict) failure() error {
	switch v.how.Action {
	case driver.Retry:
		return &attemptError{"nacked", v.how.Reason}
	case driver.DeadLetter:
		return &attemptError{"rejected", v.how.Reason}
	default:
		return nil
	}
}

func (s *Store) traces(b *Batch) bool {
	return s.options.Tracer != nil && slices.ContainsFunc(b.sends, func(o outgoing) bool { return !o.untraced })
}

// applyTraced applies a copy of the batch that has the tracer's headers, in a span.
func (s *Store) applyTraced(ctx context.Context, b *Batch, apply func(Batch) (Result, error)) (Result, error) {
	sends := make([]TracedSend, len(b.sends))
	for i, o := range b.sends {
		sends[i] = TracedSend{Message: o.Message, Publish: o.publish, Queues: o.queues}
	}
	end := s.options.Tracer.StartSend(ctx, sends)

	traced := *b
	traced.sends = slices.Clone(b.sends)
	for i := range traced.sends {
		o := &traced.sends[i]
		o.Headers = sends[i].Headers
		if o.check(s.options.MaxBody) != nil {
			o.Headers = b.sends[i].Headers
		}
	}
	result, err := apply(traced)
	if limit, ok := errors.AsType[*LimitError](err); ok && limit.What == batchBytes { // the headers may be all that is too much
		result, err = apply(*b)
	}
	end(result.Receipts, err)
	return result, err
}
