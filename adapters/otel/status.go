package otel

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/restante-mq/restante/storage"
)

func end(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, text(fmt.Sprint(err))) // which bears an Error method that panics
		span.SetAttributes(errorType(err))
	}
	span.End()
}

// errorType names the store's errors, which share a few Go types, and leaves the rest to the conventions.
func errorType(err error) (kind attribute.KeyValue) {
	defer func() {
		if recover() != nil { // a handler has returned a nil pointer as its error
			kind = semconv.ErrorTypeOther
		}
	}()
	for _, known := range []struct {
		err  error
		name string
	}{
		{storage.ErrOutcomeUnknown, "outcome_unknown"},
		{storage.ErrUnavailable, "unavailable"},
		{storage.ErrClosed, "closed"},
		{storage.ErrInvalid, "invalid"},
		{storage.ErrTooLarge, "too_large"},
		{storage.ErrConflict, "conflict"},
		{storage.ErrNoSubscribers, "no_subscribers"},
		{storage.ErrReadOnly, "read_only"},
		{storage.ErrLeaseLost, "lease_lost"},
		{storage.ErrLockLost, "lock_lost"},
		{storage.ErrChanged, "changed"},
		{storage.ErrNotFound, "not_found"},
		{storage.ErrLeased, "leased"},
		{storage.ErrDead, "dead"},
		{context.DeadlineExceeded, "timeout"},
		{context.Canceled, "canceled"},
	} {
		if errors.Is(err, known.err) {
			return semconv.ErrorTypeKey.String(known.name)
		}
	}
	return semconv.ErrorType(err)
}

// text bounds a user's text and makes it UTF-8, since OTLP cannot encode a batch of spans that holds any other.
func text(s string) string {
	return strings.ToValidUTF8(s[:min(len(s), storage.MaxReason)], "\uFFFD")
}
