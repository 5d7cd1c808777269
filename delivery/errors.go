package delivery

import (
	"errors"
	"fmt"
	"slices"

	"github.com/restante-mq/restante/storage"
)

// Errors to test for with [errors.Is], beside those of package storage.
var (
	// ErrFull refuses a send that a limit has no room for, with a [FullError].
	ErrFull = errors.New("no room")
	// ErrNoConsumer refuses a send under [WhileConsumed].
	ErrNoConsumer = errors.New("no matching consumer is online")
	// ErrForbidden refuses what a session's [User] may not do.
	ErrForbidden = errors.New("forbidden")
	// ErrEndOfQueue ends a consumer with [ConsumerOptions.Browse] that has had every message.
	ErrEndOfQueue = errors.New("the browser has reached the end of the queue")
	// ErrStalled ends a live subscriber that has stopped receiving while its
	// backlog keeps producers out.
	ErrStalled = errors.New("the subscriber has stalled, and its backlog was dropped")
)

// Resource is what one of the [Limits] bounds.
type Resource string

// The resources.
const (
	Memory Resource = "memory"
	Store  Resource = "store"
	Temp   Resource = "temp"
)

// FullError says which limit refused a send. It is [ErrFull].
type FullError struct {
	Resource Resource
	// Limit is in bytes.
	Limit int64
}

func (e *FullError) Error() string {
	return fmt.Sprintf("%v: the %s limit of %d bytes is reached", ErrFull, e.Resource, e.Limit)
}

// Unwrap returns [ErrFull].
func (e *FullError) Unwrap() error { return ErrFull }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", storage.ErrInvalid, fmt.Sprintf(format, args...))
}

func errClosed(what string) error { return fmt.Errorf("the %s is %w", what, storage.ErrClosed) }

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// ignoreLeaseLost is for a settlement whose message has returned to its queue anyway.
func ignoreLeaseLost(err error) error {
	if errors.Is(err, storage.ErrLeaseLost) {
		return nil
	}
	return err
}
