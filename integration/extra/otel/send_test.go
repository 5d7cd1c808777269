package otel_test

import (
	"context"
	"database/sql"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	global "go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/restante-mq/restante/adapters/otel"
	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

func TestOneTraceRunsFromARequestThroughTheOutboxToTheHandler(t *testing.T) {
	file := filepath.Join(t.TempDir(), "shop.db")
	s := openSite(t, sqlite.Open, file, otel.Options{})
	require.NoError(t, s.Subscribe(t.Context(), "picking", "orders.*"))
	db := fixture.Must(sql.Open("sqlite", "file:"+file+"?_pragma=synchronous(FULL)&_pragma=busy_timeout(5000)&_txlock=immediate"))
	defer db.Close()
	ctx, request := s.request()
	tx := fixture.Must(db.BeginTx(ctx, nil))
	receipt, err := s.Outbox(database.Tx(tx)).Publish(ctx, "orders.new", storage.Message{Body: []byte("tea")})
	require.NoError(t, err)
	require.NoError(t, tx.Commit())

	var inHandler trace.SpanContext
	s.work(t.Context(), "picking", func(ctx context.Context, _ *storage.Delivery) error {
		inHandler = trace.SpanContextFromContext(ctx)
		return nil
	})
	publish, process := s.span("publish orders.new"), s.span("process picking")
	require.Len(t, s.recorder.Ended(), 2)
	requireChild(t, request, publish)
	requireChild(t, publish.SpanContext(), process)
	require.Equal(t, process.SpanContext(), inHandler)
	require.Equal(t, []string{traceparent(publish.SpanContext())}, links(process))
	require.Equal(t, trace.SpanKindProducer, publish.SpanKind())
	require.Equal(t, trace.SpanKindConsumer, process.SpanKind())
	require.Equal(t, map[string]string{
		"messaging.system.name": "restante", "messaging.operation.name": "publish", "messaging.operation.type": "send",
		"messaging.destination.name": "orders.new", "messaging.message.id": receipt.ID, "messaging.message.body.size": "3",
		"restante.message.duplicate": "false",
	}, attributes(publish))
	require.Equal(t, map[string]string{
		"messaging.system.name": "restante", "messaging.operation.name": "process", "messaging.operation.type": "process",
		"messaging.destination.name": "picking", "messaging.message.id": receipt.ID, "messaging.message.body.size": "3",
		"restante.delivery.attempt": "1",
	}, attributes(process))
}

func TestABatchHasOneSpanAndIsLeftAsItWas(t *testing.T) {
	s := newSite(t)
	own := headers{"colour": "green"}
	var batch storage.Batch
	batch.Send("a", storage.Message{Headers: own})
	batch.Send("a", storage.Message{})
	batch.Send("b", storage.Message{Headers: headers{"traceparent": foreignParent}})
	batch.Set("notes", storage.Message{ID: "n"})
	for round := range 2 {
		s.recorder.Reset()
		require.NoError(t, fixture.ErrorOf(s.Apply(t.Context(), &batch)))
		span := s.span("send")
		require.Equal(t, "3", attributes(span)["messaging.batch.message_count"])
		require.NotContains(t, attributes(span), "messaging.destination.name")
		require.Equal(t, []string{foreignParent}, links(span))
		parent := traceparent(span.SpanContext())
		require.Equal(t, headers{"colour": "green", "traceparent": parent}, s.stored("a")[2*round].Headers)
		require.Equal(t, headers{"traceparent": parent}, s.stored("a")[2*round+1].Headers)
		require.Equal(t, headers{"traceparent": foreignParent}, s.stored("b")[round].Headers)
	}
	require.Equal(t, headers{"colour": "green"}, own)
	require.Empty(t, fixture.Must(s.GetOne(t.Context(), "notes", "n")).Headers)

	require.NoError(t, fixture.ErrorOf(s.SendMany(t.Context(), "c", teststore.Numbered("m", 2))))
	require.Equal(t, "c", attributes(s.span("send c"))["messaging.destination.name"])
}

func TestAMessageKeepsItsOwnContext(t *testing.T) {
	for name, own := range map[string]headers{
		"lower case": {"traceparent": foreignParent, "tracestate": foreignState},
		"as in HTTP": {"Traceparent": " " + foreignParent + "\r", "TRACESTATE": foreignState},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			ctx, request := s.request()
			s.send(ctx, "q", maps.Clone(own))
			require.Equal(t, own, s.stored("q")[0].Headers)
			send := s.span("send q")
			requireChild(t, request, send)
			require.Equal(t, trace.SpanKindClient, send.SpanKind())
			require.Equal(t, []string{foreignParent}, links(send))

			s.work(t.Context(), "q", pick)
			require.Equal(t, foreignParent, traceparent(s.span("process q").Parent()))
			require.Equal(t, foreignState, s.span("process q").SpanContext().TraceState().String())

			s.send(t.Context(), "outside", own)
			require.Equal(t, foreignParent, traceparent(s.span("send outside").Parent()))
		})
	}
}

func TestAnInvalidContextIsReplacedWhole(t *testing.T) {
	s := newSite(t)
	s.send(t.Context(), "q", headers{"TraceParent": "00-junk", "TraceState": foreignState})
	require.Equal(t, headers{"traceparent": traceparent(s.span("send q").SpanContext())}, s.stored("q")[0].Headers)
}

func TestACopySentOnFollowsItsHandler(t *testing.T) {
	s := newSite(t)
	s.send(t.Context(), "first", headers{"Traceparent": foreignParent, "Tracestate": foreignState})
	s.work(t.Context(), "first", func(ctx context.Context, d *storage.Delivery) error {
		var batch storage.Batch
		batch.Send("second", storage.Message{Headers: d.Headers})
		batch.Ack(d)
		return fixture.ErrorOf(s.Apply(ctx, &batch))
	})
	send := s.span("send second")
	requireChild(t, s.span("process first").SpanContext(), send)
	require.Equal(t, headers{"traceparent": traceparent(send.SpanContext()), "tracestate": foreignState}, s.stored("second")[0].Headers)
	require.Empty(t, s.stored("first"))
}

func TestAMessageWithNoRoomForAContextGoesWithout(t *testing.T) {
	s := newSite(t)
	room := storage.MaxHeaders - len("pad") - len("traceparent") - len(foreignParent)
	fits, full := headers{"pad": strings.Repeat("x", room)}, headers{"pad": strings.Repeat("x", room+1)}
	require.NoError(t, fixture.ErrorOf(s.SendMany(t.Context(), "q", []storage.Message{{Headers: fits}, {Headers: full}})))
	require.Contains(t, s.stored("q")[0].Headers, "traceparent")
	require.Equal(t, full, s.stored("q")[1].Headers)

	_, err := s.Send(t.Context(), "q", storage.Message{Headers: headers{"pad": strings.Repeat("x", storage.MaxHeaders)}})
	var limit *storage.LimitError
	require.ErrorAs(t, err, &limit)
	require.Equal(t, storage.MaxHeaders+len("pad"), limit.Size, "only the caller's own bytes count")
}

func TestABatchWithNoRoomForContextsGoesWithout(t *testing.T) {
	if !fixture.Large() {
		t.Skip("takes a gigabyte of memory; set RESTANTE_TEST_LARGE=1")
	}
	s := newSite(t)
	messages := slices.Repeat([]storage.Message{{Body: make([]byte, storage.DefaultMaxBody)}}, storage.MaxBatchBytes/storage.DefaultMaxBody)
	var limit *storage.LimitError
	require.ErrorAs(t, fixture.ErrorOf(s.SendMany(t.Context(), "q", messages)), &limit)
	const slack = 500 // for timestamps, whose size varies; the contexts take over 4,000
	messages[0].Body = messages[0].Body[limit.Size-limit.Limit+slack:]
	require.NoError(t, fixture.ErrorOf(s.SendMany(t.Context(), "q", messages)))
	require.Empty(t, fixture.Must(s.Receive(t.Context(), "q"))[0].Headers)
}

func TestAFailedSendSaysWhy(t *testing.T) {
	s := newSite(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for kind, fail := range map[string]func() (storage.Receipt, error){
		"invalid":  func() (storage.Receipt, error) { return s.Send(t.Context(), "\xff", storage.Message{ID: "\xfe"}) },
		"canceled": func() (storage.Receipt, error) { return s.Send(ctx, "q", storage.Message{}) },
		"no_subscribers": func() (storage.Receipt, error) {
			return s.Publish(t.Context(), "t", storage.Message{}, storage.Mandatory())
		},
	} {
		s.recorder.Reset()
		_, err := fail()
		require.Error(t, err)
		span := s.recorder.Ended()[0]
		require.Equal(t, codes.Error, span.Status().Code)
		require.Equal(t, err.Error(), span.Status().Description)
		require.Equal(t, kind, attributes(span)["error.type"])
		require.True(t, utf8.ValidString(span.Name()+attributes(span)["messaging.message.id"]))
	}
}

func TestWhatSendsNothingMakesNoSpan(t *testing.T) {
	s := newSite(t)
	ctx, _ := s.request()
	require.NoError(t, fixture.ErrorOf(s.SendMany(ctx, "q", teststore.Numbered("m", 2))))
	s.recorder.Reset()
	require.NoError(t, fixture.ErrorOf(s.Set(ctx, "notes", storage.Message{ID: "n"})))
	require.NoError(t, s.Subscribe(ctx, "q", "t"))
	require.NoError(t, s.Cancel(ctx, "q", "m-0001"))
	var batch storage.Batch
	batch.Ack(fixture.Must(s.Receive(ctx, "q"))...)
	require.NoError(t, fixture.ErrorOf(s.Apply(ctx, &batch)))
	require.NoError(t, fixture.ErrorOf(s.Sweep(ctx)))
	require.Empty(t, s.recorder.Started())
}

func TestTheZeroOptionsPropagateAndFollowGlobalsThatAreSetLater(t *testing.T) {
	if len(global.GetTextMapPropagator().Fields()) > 0 {
		t.Skip("the globals are set for the first time only once in a process")
	}
	s := newSite(t)
	s.options.Tracer = otel.NewTracer(otel.Options{})
	s.Store = teststore.OpenWith(t, memory.Open, "", s.options)
	ctx, request := s.request()
	ctx = baggage.ContextWithBaggage(ctx, fixture.Must(baggage.Parse("tenant=7")))
	s.send(ctx, "before", nil)
	require.Contains(t, s.stored("before")[0].Headers["traceparent"], request.TraceID().String())
	require.NotContains(t, s.stored("before")[0].Headers, "baggage")

	global.SetTracerProvider(s.provider)
	global.SetTextMapPropagator(propagation.Baggage{})
	s.send(ctx, "after", nil)
	var tenant string
	s.work(t.Context(), "after", func(ctx context.Context, _ *storage.Delivery) error {
		tenant = baggage.FromContext(ctx).Member("tenant").Value()
		return nil
	})
	require.Equal(t, "7", tenant)
	requireChild(t, s.span("send after").SpanContext(), s.span("process after"))

	s.send(ctx, "own", headers{"Baggage": "two suitcases"})
	require.Equal(t, headers{"Baggage": "two suitcases", "traceparent": traceparent(s.span("send own").SpanContext())}, s.stored("own")[0].Headers)
}
