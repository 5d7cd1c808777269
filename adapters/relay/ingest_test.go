package relay_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/relaytest"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

// shelf is a source and its reader. It gives its messages until they are acknowledged.
type shelf struct {
	name      string
	uncounted bool
	// fail, unless nil, gives the error of the method with that name.
	fail func(method string) error

	mu           sync.Mutex
	left         []relay.Arrival
	window, held int
}

func shelve(arrivals ...relay.Arrival) *shelf { return &shelf{left: arrivals} }

func arrivalsOf(messages ...storage.Message) (arrivals []relay.Arrival) {
	for _, m := range messages {
		arrivals = append(arrivals, relay.Arrival{Message: m})
	}
	return arrivals
}

func (s *shelf) failure(method string) error {
	if s.fail == nil {
		return nil
	}
	return s.fail(method)
}

func (s *shelf) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.left)
}

func (s *shelf) String() string        { return cmp.Or(s.name, "shelf") }
func (s *shelf) Close(context.Context) {}

func (s *shelf) Open(_ context.Context, reading relay.Reading) (relay.Reader, error) {
	s.window = reading.Window
	return s, s.failure("Open")
}

func (s *shelf) Read(ctx context.Context) ([]relay.Arrival, error) {
	if s.count() == 0 {
		<-ctx.Done()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = min(len(s.left), s.window)
	return s.left[:s.held], s.failure("Read")
}

func (s *shelf) Ack(context.Context) error {
	if err := s.failure("Ack"); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.left = s.left[s.held:]
	return nil
}

func (s *shelf) Backlog(context.Context) (int64, error) {
	if s.uncounted {
		return relay.UnknownBacklog, s.failure("Backlog")
	}
	return int64(s.count()), s.failure("Backlog")
}

// ingest takes all of some arrivals from one source.
func ingest(s relaytest.Site, arrivals ...relay.Arrival) relay.Ingested {
	s.Helper()
	return s.IngestAll(shelve(arrivals...))
}

func TestARedeliveryAddsNothingForAsLongAsItIsRemembered(t *testing.T) {
	simulate(t, func(s relaytest.Site) {
		arrivals := arrivalsOf(storage.Message{ID: "1"}, storage.Message{ID: "\xff"}, storage.Message{ID: strings.Repeat("long", 500)})
		require.Equal(s, relay.Ingested{Stored: 3, Duplicates: 3}, ingest(s, slices.Repeat(arrivals, 2)...))
		require.Equal(s, "\xff", s.Take()[1].Headers[relay.SourceIDHeader])
		require.Equal(s, relay.Ingested{Duplicates: 3}, ingest(s, arrivals...))

		short := relay.IngestOptions{UntilEmpty: true, Remember: time.Minute}
		for range 2 {
			require.NoError(s, s.Ingest(shelve(arrivalsOf(storage.Message{ID: "2"})...), short).Wait())
			require.Len(s, s.Take(), 1)
			time.Sleep(time.Minute)
		}
	})
}

func TestOnlyTheSameMessageFromTheSameSourceIsARedelivery(t *testing.T) {
	simulate(t, func(s relaytest.Site) {
		m := storage.Message{ID: "1", Body: []byte("tea")}
		s.Put(m)
		require.Equal(s, relay.Ingested{Stored: 1}, s.IngestAll(&shelf{name: "another", left: arrivalsOf(m)}))
		arrivals := append(arrivalsOf(m,
			storage.Message{ID: "1"}, storage.Message{ID: "1", Key: "k"}, storage.Message{ID: "1", Topic: "k"},
			storage.Message{ID: "1", Headers: map[string]string{"k": ""}}, storage.Message{ID: "1", Timestamp: time.Now()},
			storage.Message{}, storage.Message{},
		), relay.Arrival{Message: m, Scope: "elsewhere"}, relay.Arrival{Message: m, First: true})
		require.Equal(s, relay.Ingested{Stored: len(arrivals)}, ingest(s, arrivals...))
		require.Equal(s, relay.Ingested{Stored: 1}, ingest(s, relay.Arrival{Message: m, First: true}))

		counts, err := relay.Ingest(s.Context(), s.Store, "second", shelve(arrivalsOf(m)...), relay.IngestOptions{UntilEmpty: true})
		require.NoError(s, err)
		require.Equal(s, relay.Ingested{Stored: 1}, counts)
	})
}

// relayed is a copy of a message that a relay sent, under the ID that the broker gave it.
func relayed(brokerID, id string, second int) relay.Arrival {
	return relay.Arrival{First: true, Message: storage.Message{ID: brokerID, Body: []byte("tea"), Headers: map[string]string{
		relay.IDHeader: id, relay.TimestampHeader: fmt.Sprintf("2026-01-01T00:00:%02dZ", second),
	}}}
}

func TestARelayedMessageKeepsItsIDUnlessAnotherHasIt(t *testing.T) {
	simulate(t, func(s relaytest.Site) {
		s.Put(storage.Message{ID: "local", Body: []byte("tea")})
		arrivals := []relay.Arrival{relayed("1", "order", 1), relayed("2", "order", 1), relayed("3", "order", 2), relayed("4", "local", 1), relayed("5", "last", 1)}
		require.Equal(s, relay.Ingested{Stored: 4, Duplicates: 1}, ingest(s, arrivals...))
		var ids []string
		for _, d := range s.Take() {
			id, _, _ := strings.Cut(d.ID, "@")
			ids = append(ids, id+" "+d.Headers[relay.IDHeader])
		}
		require.Equal(s, []string{"local ", "order ", "order order", "local local", "last "}, ids)

		require.Equal(s, relay.Ingested{Duplicates: 5}, ingest(s, arrivals...), "though the ID local is now free")
		require.Equal(s, relay.Ingested{Stored: 1}, s.IngestAll(&shelf{name: "another", left: arrivals[:1]}))
	})
}

// noLookups is a database that is down whenever it is asked only whether the ID "local" is taken.
type noLookups struct{ driver.Driver }

func (d noLookups) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	for _, batch := range commit.Batches {
		if slices.ContainsFunc(batch.Inserts, func(i driver.Insert) bool { return i.ID == "local" && len(i.Queues) == 0 }) {
			return driver.CommitResult{}, storage.ErrUnavailable
		}
	}
	return d.Driver.Apply(ctx, commit)
}

func TestAnOutageMakesNoDeadLetterOfAMessageWhoseIDIsTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := relaytest.OpenSite(t, faultdriver.Wrap(memory.Open, func(d driver.Driver) driver.Driver { return noLookups{d} }), "")
		s.Put(storage.Message{ID: "local"})
		require.Equal(t, relay.Ingested{Stored: 2}, ingest(s, relayed("1", "local", 1), relayed("2", "other", 1)))
	})
}

func TestTimesCarryOver(t *testing.T) {
	simulate(t, func(s relaytest.Site) {
		now := time.Now()
		ingest(s,
			relay.Arrival{Expires: now.Add(time.Hour)},
			relay.Arrival{Expires: now.AddDate(500, 0, 0)},
			relay.Arrival{Expires: now.Add(-time.Hour)},
			relay.Arrival{Message: storage.Message{At: now.Add(time.Hour)}},
			relay.Arrival{Message: storage.Message{Headers: map[string]string{relay.PriorityHeader: "high", relay.ExpiresHeader: "soon"}}})
		got := s.Take()
		require.Len(s, got, 3)
		require.WithinDuration(s, now.Add(time.Hour), got[0].Expires, time.Second)
		require.Zero(s, got[1].Expires)
		require.Len(s, got[2].Headers, 2, "what cannot be read stays a header")
		require.Len(s, s.Pending(), 1)
		require.Empty(s, s.Dead())
	})
}

// reassemble puts together the headers and the body of one refused message.
func reassemble(s relaytest.Site) (headers map[string]string, body []byte) {
	var rest string
	headers = map[string]string{}
	letters := fixture.Collect(s.T, s.DeadLetters(s.Context(), relaytest.Queue))
	for _, letter := range letters {
		if strings.HasPrefix(letter.Headers[relay.PartHeader], "headers") {
			rest += string(letter.Body)
		} else {
			body = append(body, letter.Body...)
		}
		maps.Copy(headers, letter.Headers)
	}
	for name, values := range fixture.Must(url.ParseQuery(rest + headers[relay.RefusedHeader])) {
		headers[name] = values[0]
	}
	delete(headers, relay.PartHeader)
	delete(headers, relay.RefusedHeader)
	return headers, body
}

// smallPackets is a database that refuses a body over a mebibyte.
type smallPackets struct{ driver.Driver }

func (d smallPackets) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	for _, batch := range commit.Batches {
		if slices.ContainsFunc(batch.Inserts, func(i driver.Insert) bool { return len(i.Body) > 1<<20 }) {
			return driver.CommitResult{}, storage.ErrTooLarge
		}
	}
	return d.Driver.Apply(ctx, commit)
}

func (d smallPackets) Import(ctx context.Context, chunk driver.Chunk, fence driver.Fence) (int, error) {
	if len(chunk.Messages[0].Body) > 1<<20 {
		return 0, storage.ErrTooLarge
	}
	return d.Driver.Import(ctx, chunk, fence)
}

func TestNothingOfARefusedMessageIsLost(t *testing.T) {
	long := strings.Repeat("\xfflong", 200_000)
	for name, c := range map[string]struct {
		relay.Arrival
		reason  string
		letters int
	}{
		"a bad header name":   {relay.Arrival{Message: storage.Message{Headers: map[string]string{"": "a", "\xff": "b", "good": "c"}}}, "header name", 1},
		"large headers":       {relay.Arrival{Message: storage.Message{Headers: map[string]string{"big": long, "good": "c"}}}, "header and tag bytes", 4},
		"a bad topic":         {relay.Arrival{Message: storage.Message{Topic: "a\x00"}}, "topic", 1},
		"a source's fault":    {relay.Arrival{Fault: errors.New("garbled")}, "garbled", 1},
		"the database's veto": {relay.Arrival{Message: storage.Message{Body: []byte(long + long)}}, "too large", 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := relaytest.OpenSite(t, faultdriver.Wrap(memory.Open, func(d driver.Driver) driver.Driver { return smallPackets{d} }), "")
				c.ID, c.Body = "bad", append(c.Body, "tea"...)
				arrivals := slices.Insert(arrivalsOf(teststore.Numbered("m", 2)...), 1, c.Arrival)
				require.Equal(t, relay.Ingested{Stored: 2, Refused: 1}, ingest(s, arrivals...))
				require.Equal(t, []string{"body of m-0000", "body of m-0001"}, relaytest.Bodies(s.Take()))
				require.Equal(t, relay.Ingested{Duplicates: 3}, ingest(s, arrivals...))

				require.Len(t, s.Dead(), c.letters)
				for _, reason := range s.Dead() {
					require.Contains(t, reason, c.reason)
				}
				headers, body := reassemble(s)
				require.Equal(t, c.Topic, headers[relay.TopicHeader])
				delete(headers, relay.TopicHeader)
				require.True(t, maps.Equal(c.Headers, headers))
				require.True(t, bytes.Equal(c.Body, body))
			})
		})
	}
}

func TestThePartsOfABodyAreListedInOrderAndDecodeAsOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := relaytest.OpenSite(t, faultdriver.Wrap(memory.Open, func(d driver.Driver) driver.Driver { return smallPackets{d} }), "")
		body := bytes.Repeat([]byte("seven \xff"), 800_000)
		ingest(s, relay.Arrival{Message: storage.Message{ID: "big", Body: body}})
		var text []byte
		for _, letter := range fixture.Collect(t, s.DeadLetters(t.Context(), relaytest.Queue)) {
			text = base64.StdEncoding.AppendEncode(text, letter.Body)
		}
		joined, err := base64.StdEncoding.AppendDecode(nil, text)
		require.NoError(t, err)
		require.True(t, bytes.Equal(body, joined))
	})
}

func TestNothingIsAcknowledgedWhileTheDatabaseIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		s, source := flakySite(t, &down), shelve(arrivalsOf(teststore.Numbered("m", 5)...)...)
		down.Store(true)
		stopped := s.Ingest(source, relay.IngestOptions{})
		time.Sleep(time.Minute)
		stopped.Stop()

		in := s.Ingest(source, relay.IngestOptions{UntilEmpty: true})
		time.Sleep(10 * time.Minute)
		require.Equal(t, 5, source.count())
		down.Store(false)
		require.NoError(t, in.Wait())
		require.Equal(t, relay.Ingested{Stored: 5}, in.Ingested)
	})
}

func TestAnIngestOutlastsAFailureOfAnyCall(t *testing.T) {
	for _, method := range []string{"Open", "Read", "Ack", "Backlog"} {
		simulate(t, func(s relaytest.Site) {
			source, failures := shelve(arrivalsOf(teststore.Numbered("m", 5)...)...), 5
			source.fail = func(called string) error {
				if called != method || failures == 0 {
					return nil
				}
				failures--
				return errDown
			}
			require.Equal(s, 5, s.IngestAll(source).Stored, method)
			require.Zero(s, failures, method)
			require.Zero(s, source.count(), method)
		})
	}
}

func TestASourceThatCannotCountIsEmptyAfterASilence(t *testing.T) {
	simulate(t, func(s relaytest.Site) {
		source := &shelf{uncounted: true}
		in := s.Ingest(source, relay.IngestOptions{UntilEmpty: true, Idle: 10 * time.Second})
		for range 3 {
			time.Sleep(9 * time.Second)
			source.mu.Lock()
			source.left = append(source.left, relay.Arrival{})
			source.mu.Unlock()
		}
		require.NoError(s, in.Wait())
		require.Equal(s, 3, in.Stored)

		cut := s.Ingest(source, relay.IngestOptions{UntilEmpty: true})
		cut.Cancel()
		require.ErrorIs(s, cut.Wait(), context.Canceled, "a migration that was cut short has not succeeded")
	})
}

func TestProgressCountsTheBacklogDown(t *testing.T) {
	simulate(t, func(s relaytest.Site) {
		var left []int64
		options := relay.IngestOptions{UntilEmpty: true, Window: 2, Progress: func(n relay.Ingested) { left = append(left, n.Backlog) }}
		require.NoError(s, s.Ingest(shelve(arrivalsOf(teststore.Numbered("m", 5)...)...), options).Wait())
		require.Equal(s, []int64{relay.UnknownBacklog, 3, 1, 0}, slices.Compact(left))
	})
}

func TestBadArgumentsTouchNoSource(t *testing.T) {
	simulate(t, func(s relaytest.Site) {
		source := &shelf{fail: func(string) error {
			s.Error("the source was opened")
			return relay.ErrSettings
		}}
		for _, options := range []relay.IngestOptions{{Window: 1001}, {Idle: -1}, {Remember: -1}, {Timeout: -1}} {
			require.ErrorIs(s, s.Ingest(source, options).Wait(), storage.ErrInvalid)
		}
		_, err := relay.Ingest(s.Context(), s.Store, "", source, relay.IngestOptions{})
		require.ErrorIs(s, err, storage.ErrInvalid)
	})
}
