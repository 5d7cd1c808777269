package otel

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/restante-mq/restante/storage"
)

// StartSend gives the span's context to each message that has none, and to a copy of the one being
// handled, whose own would skip that step of the trace. It links to those that the others keep.
func (t *tracer) StartSend(ctx context.Context, sends []storage.TracedSend) func([]storage.Receipt, error) {
	handled, _ := ctx.Value(handledKey{}).(trace.SpanContext)
	var fresh, copies []*storage.TracedSend
	var kept []trace.Link
	for i := range sends {
		switch _, carried := t.extract(ctx, sends[i].Headers); {
		case !carried.IsValid():
			fresh = append(fresh, &sends[i])
		case carried.Equal(handled):
			copies = append(copies, &sends[i])
		default:
			kept = append(kept, trace.Link{SpanContext: carried})
		}
	}

	kind := trace.SpanKindProducer
	if len(kept) == len(sends) {
		kind = trace.SpanKindClient
	}
	size := semconv.MessagingBatchMessageCount(len(sends))
	single := len(sends) == 1
	if single {
		size = semconv.MessagingMessageBodySize(len(sends[0].Body))
		if len(kept) == 1 && !trace.SpanContextFromContext(ctx).IsValid() {
			ctx = trace.ContextWithRemoteSpanContext(ctx, kept[0].SpanContext)
		}
	}
	operation, destination := describe(sends)
	ctx, span := t.start(ctx, operation, destination,
		trace.WithSpanKind(kind), trace.WithLinks(kept...), trace.WithAttributes(semconv.MessagingOperationTypeSend, size))

	fields := propagation.MapCarrier{}
	t.propagator.Inject(ctx, fields)
	for _, send := range fresh {
		send.Headers = headers(send.Headers).adding(fields)
	}
	for _, send := range copies {
		send.Headers = headers(send.Headers).without(fields.Keys()...).adding(fields)
	}
	return func(receipts []storage.Receipt, err error) {
		if single {
			span.SetAttributes(identify(receipts, err)...)
		}
		end(span, err)
	}
}

// describe returns what all of the sends have in common.
func describe(sends []storage.TracedSend) (operation, destination string) {
	operation, destination = "publish", destinationOf(&sends[0])
	for i := range sends {
		if !sends[i].Publish {
			operation = "send"
		}
		if destinationOf(&sends[i]) != destination {
			destination = ""
		}
	}
	return operation, destination
}

func destinationOf(send *storage.TracedSend) string {
	switch {
	case send.Publish:
		return send.Topic
	case len(send.Queues) == 1:
		return send.Queues[0]
	}
	return ""
}

// identify returns what is known of a single message only after its send, since the store may choose its ID.
func identify(receipts []storage.Receipt, err error) []attribute.KeyValue {
	if err == nil {
		return []attribute.KeyValue{semconv.MessagingMessageID(receipts[0].ID), duplicateKey.Bool(receipts[0].Duplicate)}
	}
	if failure, ok := errors.AsType[*storage.WriteError](err); ok && len(failure.IDs) > 0 {
		return []attribute.KeyValue{semconv.MessagingMessageID(text(failure.IDs[0]))}
	}
	return nil
}
