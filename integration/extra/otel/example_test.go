package otel_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/restante-mq/restante/adapters/otel"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func pick(context.Context, *storage.Delivery) error { return nil }

func Example() {
	ctx := context.Background()
	recorder := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))

	tracer := otel.NewTracer(otel.Options{TracerProvider: provider})
	store, err := storage.Open(ctx, memory.Open, "", storage.Options{Tracer: tracer})
	check(err)
	defer store.Close()

	_, err = store.Send(ctx, "picking", storage.Message{Body: []byte("tea")})
	check(err)
	for d, err := range store.Consume(ctx, "picking", storage.Limit(1)) {
		check(err)
		check(handle(ctx, d))
	}

	spans := recorder.Ended()
	fmt.Println(spans[1].Name(), "follows", spans[0].Name(), spans[1].Parent().SpanID() == spans[0].SpanContext().SpanID())
	// Output: process picking follows send picking true
}

func handle(ctx context.Context, d *storage.Delivery) (err error) {
	ctx, end := d.Trace(ctx)
	defer func() { end(err) }()
	if err := pick(ctx, d); err != nil {
		return errors.Join(err, d.Nack(ctx, err.Error()))
	}
	return d.Ack(ctx)
}
