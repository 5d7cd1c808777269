package otel_test

import (
	"context"
	"io/fs"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"

	"github.com/restante-mq/restante/adapters/otel"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

func TestAHandlersSpanShowsHowItEnded(t *testing.T) {
	returning := func(err error) storage.Handler {
		return func(context.Context, *storage.Delivery) error { return err }
	}
	for name, c := range map[string]struct {
		handler           storage.Handler
		kind, description string
	}{
		"success": {handler: returning(nil)},
		"snooze":  {handler: func(ctx context.Context, d *storage.Delivery) error { return d.Snooze(ctx, time.Hour) }},
		"release": {handler: func(ctx context.Context, d *storage.Delivery) error { return d.Release(ctx) }},
		"error":   {returning(&fs.PathError{Op: "open", Path: "shelf", Err: fs.ErrNotExist}), "*fs.PathError", "open shelf"},
		"timeout": {returning(context.DeadlineExceeded), "timeout", "deadline"},
		"nil":     {returning((*fs.PathError)(nil)), "_OTHER", "<nil>"},
		"reject":  {func(ctx context.Context, d *storage.Delivery) error { return d.Reject(ctx, "no \xff") }, "rejected", "no \uFFFD"},
		"nack":    {func(ctx context.Context, d *storage.Delivery) error { return d.Nack(ctx, "later") }, "nacked", "later"},
		"panic":   {func(context.Context, *storage.Delivery) error { panic("spilt") }, "panic", "panic: spilt\n\ngoroutine"},
		"exit":    {func(context.Context, *storage.Delivery) error { runtime.Goexit(); return nil }, "*errors.errorString", "ended its goroutine"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.send(t.Context(), "q", nil)
			s.work(t.Context(), "q", c.handler)
			span := s.span("process q")
			require.Equal(t, c.kind, attributes(span)["error.type"])
			require.Equal(t, c.kind != "", span.Status().Code == codes.Error)
			require.Contains(t, span.Status().Description, c.description)
		})
	}
}

func TestABodyThatDoesNotDecodeStaysOutOfItsSpan(t *testing.T) {
	s := newSite(t)
	const card = "4111111111111111"
	require.NoError(t, fixture.ErrorOf(s.Send(t.Context(), "q", storage.Message{Body: []byte(card)})))
	s.work(t.Context(), "q", storage.JSON(func(context.Context, *storage.Delivery, int32) error { return nil }))
	span := s.span("process q")
	require.Equal(t, "the body is not JSON for the type int32", span.Status().Description)
	require.Equal(t, "rejected", attributes(span)["error.type"])
	require.Contains(t, fixture.Collect(t, s.DeadLetters(t.Context(), "q"))[0].Reason, card)
}

func TestAWorkersOwnSpanIsOnlyLinkedTo(t *testing.T) {
	s := newSite(t)
	ctx, worker := s.request()
	s.send(t.Context(), "traced", headers{"traceparent": foreignParent})
	s.work(ctx, "traced", pick)
	require.Equal(t, foreignParent, traceparent(s.span("process traced").Parent()))
	require.Equal(t, []string{foreignParent, traceparent(worker)}, links(s.span("process traced")))

	_, end := s.options.Tracer.StartHandling(ctx, &storage.Delivery{Queue: "plain"})
	end(nil)
	require.False(t, s.span("process plain").Parent().IsValid())
	require.Equal(t, []string{traceparent(worker)}, links(s.span("process plain")))
}

func TestNewTracesOnlyLinkToTheSender(t *testing.T) {
	s := openSite(t, memory.Open, "", otel.Options{NewTraces: true})
	s.send(t.Context(), "q", nil)
	s.work(t.Context(), "q", pick)
	send, process := s.span("send q").SpanContext(), s.span("process q")
	require.NotEqual(t, send.TraceID(), process.SpanContext().TraceID())
	require.Equal(t, []string{traceparent(send)}, links(process))
}

func TestWithoutATracerNothingChanges(t *testing.T) {
	ctx, _ := newSite(t).request()
	store := teststore.Open(t, memory.Open, "")
	require.NoError(t, fixture.ErrorOf(store.Send(ctx, "q", storage.Message{})))
	for _, d := range append(fixture.Must(store.Receive(ctx, "q")), &storage.Delivery{}) {
		require.Empty(t, d.Headers)
		handling, end := d.Trace(ctx)
		end(nil)
		require.Same(t, ctx, handling)
	}
}
