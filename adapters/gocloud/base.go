package gocloud

import (
	"context"
	"errors"
	"fmt"

	"gocloud.dev/gcerrors"

	"github.com/restante-mq/restante/storage"
)

// base has the methods that the drivers of topics and subscriptions share.
type base struct{ store *storage.Store }

func (b base) As(target any) bool { return as(b.store)(target) }

// as returns an As function that offers one value.
func as[T any](value T) func(any) bool {
	return func(target any) bool {
		pointer, ok := target.(*T)
		if !ok || pointer == nil {
			return false
		}
		*pointer = value
		return true
	}
}

func (base) ErrorAs(err error, target any) bool {
	switch target.(type) {
	case **storage.WriteError, **storage.LimitError:
		return errors.As(err, target)
	}
	return false
}

// finalError ends the retries, whatever it wraps.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func (base) IsRetryable(err error) bool {
	_, final := errors.AsType[finalError](err)
	return !final && storage.IsTransient(err)
}

func (base) ErrorCode(err error) gcerrors.ErrorCode {
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	case is(storage.ErrOutcomeUnknown): // first, since the other codes suggest that nothing was written
		return gcerrors.Unknown
	case is(storage.ErrNoSubscribers), is(storage.ErrNotFound):
		return gcerrors.NotFound
	case is(storage.ErrConflict):
		return gcerrors.AlreadyExists
	case is(storage.ErrInvalid), is(storage.ErrTooLarge):
		return gcerrors.InvalidArgument
	case is(storage.ErrReadOnly):
		return gcerrors.PermissionDenied
	case is(storage.ErrClosed), is(storage.ErrLockLost), is(storage.ErrSchemaNew), is(storage.ErrSchemaOld):
		return gcerrors.FailedPrecondition
	case is(context.Canceled):
		return gcerrors.Canceled
	case is(context.DeadlineExceeded):
		return gcerrors.DeadlineExceeded
	}
	return gcerrors.Unknown
}

func checkTarget(store *storage.Store, name string) error {
	switch {
	case store == nil:
		return invalid("the store is nil")
	case name == "":
		return invalid("the name is empty")
	}
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", storage.ErrInvalid, fmt.Sprintf(format, args...))
}
