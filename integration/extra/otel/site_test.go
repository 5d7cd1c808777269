package otel_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/restante-mq/restante/adapters/otel"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

// Another program's context.
const (
	foreignParent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	foreignState  = "shop=a:1,bank=b"
)

type headers = map[string]string

// site is a traced store, and the spans that it has made.
type site struct {
	*testing.T
	*storage.Store
	options  storage.Options
	recorder *tracetest.SpanRecorder
	provider *sdktrace.TracerProvider
}

func newSite(t *testing.T) *site { return openSite(t, memory.Open, "", otel.Options{}) }

func openSite(t *testing.T, open storage.Opener, dsn string, options otel.Options) *site {
	s := &site{T: t, options: teststore.Options(), recorder: tracetest.NewSpanRecorder()}
	s.provider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.recorder))
	options.TracerProvider = s.provider
	s.options.Tracer = otel.NewTracer(options)
	s.Store = teststore.OpenWith(t, open, dsn, s.options)
	return s
}

// request returns a context with a span of the application's, which never ends.
func (s *site) request() (context.Context, trace.SpanContext) {
	ctx, span := s.provider.Tracer("shop").Start(s.Context(), "request")
	return ctx, span.SpanContext()
}

// span waits for a span of that name to end, and requires that it is the only one.
func (s *site) span(name string) sdktrace.ReadOnlySpan {
	s.Helper()
	var found []sdktrace.ReadOnlySpan
	fixture.Until(s.T, name+" has ended", func() bool {
		for _, span := range s.recorder.Ended() {
			if span.Name() == name {
				found = append(found, span)
			}
		}
		return len(found) > 0
	})
	require.Len(s, found, 1)
	return found[0]
}

func (s *site) send(ctx context.Context, queue string, h headers) {
	s.Helper()
	require.NoError(s, fixture.ErrorOf(s.Send(ctx, queue, storage.Message{Headers: h})))
}

func (s *site) stored(queue string) []storage.Entry {
	return fixture.Collect(s.T, s.Peek(s.Context(), queue))
}

// work handles one message.
func (s *site) work(ctx context.Context, queue string, handler storage.Handler) {
	s.Helper()
	require.NoError(s, s.Work(ctx, queue, handler, storage.WorkOptions{Receive: []storage.ReceiveOption{storage.Limit(1)}}))
}

func traceparent(c trace.SpanContext) string {
	return fmt.Sprintf("00-%s-%s-%s", c.TraceID(), c.SpanID(), c.TraceFlags())
}

func requireChild(t testing.TB, parent trace.SpanContext, child sdktrace.ReadOnlySpan) {
	t.Helper()
	require.Equal(t, traceparent(parent), traceparent(child.Parent()))
}

func links(span sdktrace.ReadOnlySpan) (linked []string) {
	for _, link := range span.Links() {
		linked = append(linked, traceparent(link.SpanContext))
	}
	return linked
}

func attributes(span sdktrace.ReadOnlySpan) map[string]string {
	all := map[string]string{}
	for _, a := range span.Attributes() {
		all[string(a.Key)] = fmt.Sprint(a.Value.AsInterface())
	}
	return all
}
