package otel_test

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/restante-mq/restante/adapters/stomp"
	"github.com/restante-mq/restante/adapters/watermill"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

// broker is opened inside a span, which must not become the parent of its clients' messages.
func (s *site) broker(options delivery.Options) *delivery.Broker {
	ctx, _ := s.request()
	broker, err := delivery.Open(ctx, s.Store, options)
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, broker.Close()) })
	return broker
}

// connectSTOMP returns a function that writes a frame and reads the next.
func (s *site) connectSTOMP() (exchange func(frame string) string) {
	broker, listener, served := s.broker(delivery.Options{}), fixture.Listen(s.T), make(chan error)
	go func() { served <- stomp.Serve(s.Context(), broker, listener, stomp.Options{}) }()
	s.Cleanup(func() { assert.NoError(s, <-served) })
	conn := fixture.Must(net.Dial("tcp", listener.Addr().String()))
	s.Cleanup(func() { conn.Close() })
	require.NoError(s, conn.SetDeadline(time.Now().Add(time.Minute)))
	answers := bufio.NewReader(conn)
	exchange = func(frame string) string {
		require.NoError(s, fixture.ErrorOf(fmt.Fprint(conn, frame, "\n\n\x00")))
		answer, err := answers.ReadString(0)
		require.NoError(s, err)
		return answer
	}
	require.Contains(s, exchange("CONNECT\naccept-version:1.2"), "CONNECTED")
	return exchange
}

// stompContext has the colon of its state escaped, as STOMP 1.2 asks.
const stompContext = "\ntraceparent:" + foreignParent + "\ntracestate:shop=a\\c1,bank=b"

func TestAHandlerContinuesASTOMPClientsTrace(t *testing.T) {
	for name, destination := range map[string]string{
		"queue": "/queue/q", "topic": "/topic/t", "scheduled publish": "/topic/t\nAMQ_SCHEDULED_DELAY:1",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			require.NoError(t, s.Subscribe(t.Context(), "q", "t"))
			require.Contains(t, s.connectSTOMP()("SEND\nreceipt:1\ndestination:"+destination+stompContext), "RECEIPT")
			s.work(t.Context(), "q", pick)
			process := s.span("process q")
			require.Equal(t, foreignParent, traceparent(process.Parent()))
			require.Equal(t, foreignState, process.Parent().TraceState().String())
			require.Len(t, s.recorder.Ended(), 1)
		})
	}
}

func TestASTOMPClientGetsTheSendersContext(t *testing.T) {
	s := newSite(t)
	ctx, request := s.request()
	s.send(trace.ContextWithSpanContext(ctx, request.WithTraceState(fixture.Must(trace.ParseTraceState(foreignState)))), "q", nil)
	lines := strings.Split(s.connectSTOMP()("SUBSCRIBE\nid:1\ndestination:/queue/q"), "\n")
	require.Contains(t, lines, "traceparent:"+traceparent(s.span("send q").SpanContext()))
	require.Contains(t, lines, `tracestate:shop=a\c1,bank=b`)
}

func TestABrokersWritesAndSpillsMakeNoSpans(t *testing.T) {
	s := newSite(t)
	temp := teststore.OpenWith(t, memory.Open, "", s.options)
	session := fixture.Must(s.broker(delivery.Options{Temp: temp, Limits: delivery.Limits{Memory: 1 << 20}}).Session(delivery.SessionOptions{}))
	require.NoError(t, fixture.ErrorOf(session.Send(t.Context(), delivery.Queue("stored"), delivery.Message{})))
	require.Empty(t, s.stored("stored")[0].Headers)
	for range 64 {
		m := delivery.Message{NonPersistent: true, Body: make([]byte, 64<<10)}
		require.NoError(t, fixture.ErrorOf(session.Send(t.Context(), delivery.Queue("q"), m)))
	}
	fixture.Until(t, "messages have spilled", func() bool {
		stats := fixture.Must(temp.Stats(t.Context()))
		return len(stats) > 0 && stats[0].Ready > 0
	})
	require.Len(t, s.recorder.Started(), 1, "the request")
}

func TestWatermillCarriesTheContextInMessagesAndMetadata(t *testing.T) {
	s := newSite(t)
	subscriber := fixture.Must(watermill.NewSubscriber(s.Store, watermill.SubscriberOptions{}))
	defer subscriber.Close()
	messages := fixture.Must(subscriber.Subscribe(t.Context(), "orders"))
	publisher := fixture.Must(watermill.NewPublisher(s.Store, watermill.PublisherOptions{}))
	ctx, request := s.request()
	sent := message.NewMessageWithContext(ctx, "1", nil)
	require.NoError(t, publisher.Publish("orders", sent))
	require.Empty(t, sent.Metadata)
	publish := s.span("publish orders")
	requireChild(t, request, publish)

	for _, kind := range []string{"nacked", ""} {
		m := fixture.Receive(t, "a message", messages)
		s.recorder.Reset()
		require.Equal(t, traceparent(publish.SpanContext()), m.Metadata.Get("traceparent"))
		if kind == "" {
			m.Ack()
		} else {
			m.Nack()
		}
		process := s.span("process " + subscriber.Queue("orders"))
		requireChild(t, publish.SpanContext(), process)
		require.Equal(t, process.SpanContext(), trace.SpanContextFromContext(m.Context()))
		require.Equal(t, kind, attributes(process)["error.type"])
	}
}

func TestTheRegistryPassesTheTracerOn(t *testing.T) {
	s := newSite(t)
	registry := factory.NewRegistry(factory.Settings{Data: []factory.Connection{{Name: "shop", Driver: "memory", Value: "shop"}}})
	require.NoError(t, registry.Register("memory", memory.Open))
	store, err := registry.OpenWith(t.Context(), "memory", "shop", s.options)
	require.NoError(t, err)
	defer store.Close()
	require.NoError(t, fixture.ErrorOf(store.Send(t.Context(), "q", storage.Message{})))
	require.Equal(t, trace.SpanKindProducer, s.span("send q").SpanKind())
}
