// Package otel traces a store with OpenTelemetry, by the semantic conventions for messaging.
// Give [NewTracer]'s result as [storage.Options.Tracer].
//
// A call that sends has one span, however many messages it has, and puts that span's context in
// their headers. A message that has a context already keeps it. Each attempt at
// handling is a child of the message's context, and links to it.
//
// The tests need the SDK, so they are in integration/extra/otel.
package otel

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/restante-mq/restante/storage"
)

const (
	scope = "github.com/restante-mq/restante/adapters/otel"

	attemptKey   = attribute.Key("restante.delivery.attempt")
	duplicateKey = attribute.Key("restante.message.duplicate")
)

// Options configures a tracer. The zero value is the default.
type Options struct {
	// TracerProvider is the global one by default.
	TracerProvider trace.TracerProvider
	// Propagator writes and reads the headers. By default it is W3C Trace Context
	// together with the global propagator, which does nothing until it is set.
	Propagator propagation.TextMapPropagator
	// NewTraces makes each handling the root of a trace, which only links to the sender's.
	// That suits messages that wait for hours, and senders who should not decide what is sampled.
	NewTraces bool
}

type tracer struct {
	spans      trace.Tracer
	propagator propagation.TextMapPropagator
	newTraces  bool
}

// NewTracer returns a tracer, which any number of stores may share.
func NewTracer(options Options) storage.Tracer {
	if options.TracerProvider == nil {
		options.TracerProvider = otel.GetTracerProvider()
	}
	if options.Propagator == nil {
		options.Propagator = propagation.NewCompositeTextMapPropagator(otel.GetTextMapPropagator(), propagation.TraceContext{})
	}
	return &tracer{
		spans:      options.TracerProvider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		propagator: options.Propagator, newTraces: options.NewTraces,
	}
}

// handledKey is the context key for the span context of the message that is being handled.
type handledKey struct{}

// StartHandling only links to a span that ctx has, which in a worker is as old as the process.
func (t *tracer) StartHandling(ctx context.Context, d *storage.Delivery) (context.Context, func(error)) {
	ambient := trace.SpanContextFromContext(ctx)
	ctx, carried := t.extract(ctx, d.Headers)
	options := []trace.SpanStartOption{
		trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(
			semconv.MessagingOperationTypeProcess, semconv.MessagingMessageID(text(d.ID)),
			semconv.MessagingMessageBodySize(len(d.Body)), attemptKey.Int(d.Attempt),
		),
	}
	for _, linked := range []trace.SpanContext{carried, ambient} {
		if linked.IsValid() {
			options = append(options, trace.WithLinks(trace.Link{SpanContext: linked}))
		}
	}
	if t.newTraces {
		options = append(options, trace.WithNewRoot())
	}
	ctx, span := t.start(context.WithValue(ctx, handledKey{}, carried), "process", d.Queue, options...)
	return ctx, func(err error) { end(span, err) }
}

// start names a span and gives it the attributes that all have. The destination may be empty.
func (t *tracer) start(ctx context.Context, operation, destination string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	name := operation
	attributes := []attribute.KeyValue{semconv.MessagingSystemNameKey.String("restante"), semconv.MessagingOperationName(operation)}
	if destination = text(destination); destination != "" {
		name += " " + destination
		attributes = append(attributes, semconv.MessagingDestinationName(destination))
	}
	return t.spans.Start(ctx, name, append(options, trace.WithAttributes(attributes...))...)
}
