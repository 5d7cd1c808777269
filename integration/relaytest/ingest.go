package relaytest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

// Broker is what the tests of an ingest need of a running broker.
type Broker struct {
	// Create makes an empty place, which keeps what it is sent from then on.
	Create func(testing.TB) Place
	// Kill and Restart are nil if the broker cannot be restarted.
	Kill    func()
	Restart func(testing.TB)
	// These say what the source carries of its own accord.
	IDs, Keys, Priorities, Expiry bool
}

// Place is a queue, stream or topic on a broker.
type Place struct {
	Source relay.Source
	Target relay.Target
	// Fill publishes durably and in order, with the broker's own client.
	Fill func([]storage.Message)
	// Drain receives and acknowledges n messages with that client. Only the benchmark calls it.
	Drain func(n int)
}

// Ingesting is an ingest at work. Its counts may be read once it has ended.
type Ingesting struct {
	*Running
	relay.Ingested
}

// Ingest runs an ingest into [Queue], at most until the test ends.
func (s Site) Ingest(source relay.Source, options relay.IngestOptions) *Ingesting {
	options.Logger = cmp.Or(options.Logger, fixture.Logger(s.T))
	in := &Ingesting{}
	in.Running = s.run(func(ctx context.Context) (err error) {
		in.Ingested, err = relay.Ingest(ctx, s.Store, Queue, source, options)
		return err
	})
	return in
}

// IngestAll runs an ingest until the source is empty.
func (s Site) IngestAll(source relay.Source) relay.Ingested {
	s.Helper()
	in := s.Ingest(source, relay.IngestOptions{UntilEmpty: true, Idle: time.Second})
	require.NoError(s, in.Wait())
	return in.Ingested
}

// Take receives and acknowledges all that is ready.
func (s Site) Take() (taken []*storage.Delivery) {
	s.Helper()
	for {
		deliveries, err := s.Receive(s.Context(), Queue, storage.Max(storage.MaxReceive))
		require.NoError(s, err)
		if len(deliveries) == 0 {
			return taken
		}
		require.NoError(s, s.Ack(s.Context(), deliveries...))
		taken = append(taken, deliveries...)
	}
}

// Bodies returns the bodies of some deliveries.
func Bodies(deliveries []*storage.Delivery) []string {
	bodies := make([]string, len(deliveries))
	for i, d := range deliveries {
		bodies[i] = string(d.Body)
	}
	return bodies
}

// TestIngest runs the tests that every source must pass.
func (b Broker) TestIngest(t *testing.T) {
	t.Run("fields carry over", b.fieldsCarryOver)
	t.Run("what a relay sent comes back whole", b.roundTrip)
	t.Run("a refused message is kept and stops nothing", b.refusal)
	t.Run("either side dies midway", b.deaths)
}

func (b Broker) fieldsCarryOver(t *testing.T) {
	s, place := NewSite(t), b.Create(t)
	sent := storage.Message{ID: "full", Body: []byte("\x00\xff\r\n"), Headers: map[string]string{"Trace-ID": "a: b", "lower": "é"}}
	if b.Keys {
		sent.Key = "customer 7"
	}
	if b.Priorities {
		sent.Priority = storage.PriorityOf(7)
	}
	if b.Expiry {
		sent.TTL = time.Hour
	}
	place.Fill([]storage.Message{sent, {ID: "bare"}})
	require.Equal(t, relay.Ingested{Stored: 2}, s.IngestAll(place.Source))

	got := s.Take()
	require.Equal(t, []string{string(sent.Body), ""}, Bodies(got))
	require.Subset(t, got[0].Headers, sent.Headers)
	require.Equal(t, sent.Key, got[0].Key)
	require.Equal(t, sent.Priority, got[0].Priority)
	if b.Expiry {
		require.WithinDuration(t, time.Now().Add(time.Hour), got[0].Expires, fixture.Patience)
	}
	require.Zero(t, got[1].Expires)
	require.Empty(t, got[1].Key)
	require.Zero(t, s.IngestAll(place.Source), "all was acknowledged")
}

func (b Broker) roundTrip(t *testing.T) {
	from, to, place := NewSite(t), NewSite(t), b.Create(t)
	from.Put(storage.Message{
		ID: "naïve id", Topic: "orders.new", Key: "customer 7", Body: []byte("\x00\xff\r\n"), Priority: storage.PriorityOf(9), TTL: time.Hour,
		Producer: " till\n3", Tags: []string{"a,b", "c"}, Headers: map[string]string{"Trace-ID": "a: b", "lower": "é", "blank": ""},
	}, storage.Message{ID: "bare"}, storage.Message{Body: []byte("generated")})
	sent := from.Pending()
	from.Drain(place.Target, relay.Options{})
	require.Equal(t, relay.Ingested{Stored: len(sent)}, to.IngestAll(place.Source))
	for i, got := range to.Pending() {
		require.Equal(t, sent[i].Message, got.Message)
		require.WithinDuration(t, sent[i].Expires, got.Expires, fixture.Patience)
	}
}

func (b Broker) refusal(t *testing.T) {
	options := teststore.Options()
	options.MaxBody = 1000
	s, place := Site{t, teststore.OpenWith(t, memory.Open, "", options)}, b.Create(t)
	large := strings.Repeat("large", 1000)
	good := teststore.Numbered("m", 2)
	place.Fill([]storage.Message{good[0], {ID: "large", Body: []byte(large)}, good[1]})
	require.Equal(t, relay.Ingested{Stored: 2, Refused: 1}, s.IngestAll(place.Source))
	require.Equal(t, []string{string(good[0].Body), string(good[1].Body)}, Bodies(s.Take()))
	dead := fixture.Collect(t, s.DeadLetters(t.Context(), Queue))
	require.Len(t, dead, 1)
	require.Equal(t, large, string(dead[0].Body))
	require.Contains(t, dead[0].Reason, "the limit is 1000")
}

// deaths has the ingest, the database and the broker fail in turn, with messages on their way.
// The queue is emptied after each commit, so only remembered IDs can keep a message from coming twice.
func (b Broker) deaths(t *testing.T) {
	total, window := 3000, 100
	if fixture.Large() {
		total, window = 100_000, relay.DefaultIngestWindow
	}
	place, want := b.Create(t), make([]string, total)
	messages := teststore.Numbered("m", total)
	for i, m := range messages {
		want[i] = string(m.Body)
	}
	place.Fill(messages)
	var database flakyDatabase
	s := OpenSite(t, faultdriver.Hooked(sqlite.Open, database.hook), filepath.Join(t.TempDir(), "messages.db"))

	// The hook runs on the ingest's goroutine, and the test's does the work.
	committed, proceed := make(chan struct{}), make(chan error)
	source := hooked{place.Source, func(ctx context.Context) error {
		select {
		case committed <- struct{}{}:
		case <-t.Context().Done():
			return ctx.Err()
		}
		select {
		case err := <-proceed:
			return err
		case <-t.Context().Done():
			return ctx.Err()
		}
	}}
	var got []string
	seen := map[string]bool{}
	// takeUntil returns with the ingest held before an acknowledgement.
	takeUntil := func(n int) {
		for {
			fixture.Receive(t, fmt.Sprintf("a commit after %d messages", len(seen)), committed)
			for _, body := range Bodies(s.Take()) {
				require.False(t, b.IDs && seen[body], "%s came twice", body)
				if !seen[body] {
					got, seen[body] = append(got, body), true
				}
			}
			if len(got) >= n {
				return
			}
			proceed <- nil
		}
	}
	options := relay.IngestOptions{Window: window, Timeout: 10 * time.Second}

	doomed := s.Ingest(source, options)
	takeUntil(total / 4)
	doomed.Cancel()
	proceed <- errCrashed
	require.NoError(t, doomed.Wait())

	survivor := s.Ingest(source, options)
	takeUntil(total / 2)
	database.failures.Store(3)
	proceed <- nil
	takeUntil(total * 3 / 4)
	require.Zero(t, database.failures.Load(), "the database has failed")
	if b.Kill != nil {
		b.Kill()
		proceed <- nil
		b.Restart(t)
	} else {
		proceed <- nil
	}
	takeUntil(total)
	survivor.Cancel()
	proceed <- nil
	require.NoError(t, survivor.Wait())
	require.True(t, slices.Equal(want, got), "the order differs from message %d on", firstDifference(want, got))

	rest := s.IngestAll(place.Source)
	if b.IDs {
		require.Positive(t, survivor.Duplicates, "the crash caused redeliveries")
		require.Zero(t, rest.Stored)
	}
	require.Empty(t, s.Dead())
}

func firstDifference(a, b []string) (i int) {
	for i < min(len(a), len(b)) && a[i] == b[i] {
		i++
	}
	return i
}

var errCrashed = errors.New("crashed")

// hooked calls a function before each acknowledgement. If that fails, the reader acknowledges nothing more.
type hooked struct {
	relay.Source
	beforeAck func(context.Context) error
}

func (h hooked) Open(ctx context.Context, reading relay.Reading) (relay.Reader, error) {
	reader, err := h.Source.Open(ctx, reading)
	return hookedReader{reader, h.beforeAck}, err
}

type hookedReader struct {
	relay.Reader
	beforeAck func(context.Context) error
}

func (h hookedReader) Ack(ctx context.Context) error {
	if err := h.beforeAck(ctx); err != nil {
		return err
	}
	return h.Reader.Ack(ctx)
}

// flakyDatabase fails the next few commits. The last of them happens all the same.
type flakyDatabase struct{ failures atomic.Int32 }

func (f *flakyDatabase) hook(method string, call func() error) error {
	if method != "Apply" || f.failures.Load() == 0 {
		return call()
	}
	if f.failures.Add(-1) > 0 {
		return storage.ErrUnavailable
	}
	return cmp.Or(call(), storage.ErrOutcomeUnknown)
}
