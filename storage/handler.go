package storage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
)

// Handler does the work that a message asks for, under [Store.Work]. Returning nil acknowledges the
// message. An error or a panic is a failed attempt, whose text is kept as the reason.
//
// A handler may instead settle the message itself: with [Delivery.Reject], [Delivery.Snooze], a [Batch]
// or an [Outbox], for instance. Once it has tried to, nil acknowledges nothing. An error is still
// a failed attempt if the message has stayed, as it does after a rollback. A nack, snooze,
// release or rejection that meets an outage is tried again, for up to one lease.
type Handler = func(context.Context, *Delivery) error

// Middleware wraps a handler, for [WorkOptions].
type Middleware = func(next Handler) Handler

// JSON returns a handler that decodes each body as a T. A body that does not decode never
// will, so its message becomes a dead letter at once.
func JSON[T any](handle func(context.Context, *Delivery, T) error) Handler {
	return func(ctx context.Context, d *Delivery) error {
		var value T
		if err := json.Unmarshal(bytes.TrimPrefix(d.Body, []byte("\uFEFF")), &value); err != nil {
			// The decoder's error may quote the body, so it stays with the message, and out of logs and spans.
			summary := fmt.Sprintf("the body is not JSON for the type %v", reflect.TypeFor[T]())
			return errors.Join(&attemptError{"rejected", summary}, d.Reject(ctx, fmt.Sprintf("%s: %v", summary, err)))
		}
		return handle(ctx, d, value)
	}
}

// recovering turns a handler's panic into an error with the stack.
func recovering(handle Handler) Handler {
	return func(ctx context.Context, d *Delivery) (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				// The stack is cut at MaxReason, so a long value must leave it room.
				err = &attemptError{"panic", fmt.Sprintf("panic: %.1000v\n\n%s", fmt.Sprint(cause), debug.Stack())}
			}
		}()
		return handle(ctx, d)
	}
}
