package storage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
)

// Handler does the work that a message asks for, under [Store.Work]. Returning nil acknowledges the
// message. An error or a panic is a failed attempt, whose text is kept as the reason.
//
// A handler may instead settle the message itself: with [Delivery.Reject], [Delivery.Snooze], a [Batch]
// or an [Outbox], for instance. Once it has tried to, nil acknowledges nothing. An error is still
// a failed attempt if the message has stayed, as it does after a rollback.
type Handler = func(context.Context, *Delivery) error

// Middleware wraps a handler, for [WorkOptions].
type Middleware = func(next Handler) Handler

// JSON returns a handler that decodes each body as a T. A body that does not decode never
// will, so its message becomes a dead letter at once.
func JSON[T any](handle func(context.Context, *Delivery, T) error) Handler {
	return func(ctx context.Context, d *Delivery) error {
		var value T
		if err := json.Unmarshal(bytes.TrimPrefix(d.Body, []byte("\uFEFF")), &value); err != nil {
			err = fmt.Errorf("the body is not JSON for a %T: %w", value, err)
			return errors.Join(err, d.Reject(ctx, err.Error()))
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
