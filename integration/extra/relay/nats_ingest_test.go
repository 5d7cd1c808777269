package relay_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	client "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/nats"
	"github.com/restante-mq/restante/integration/faultproxy"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/relaytest"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
)

func startNATS(t testing.TB) *natsServer {
	n := &natsServer{options: server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, AuthTimeout: fixture.Patience.Seconds(),
		Users: []*server.User{{Username: "relay", Password: "right"}, {Username: "guest", Password: "right", Permissions: &server.Permissions{
			Publish: &server.SubjectPermission{Deny: []string{"$JS.API.CONSUMER.>"}},
		}}},
	}}
	n.start(t)
	t.Cleanup(n.stop)
	return n
}

// quickConsumer makes the consumer "quick", which redelivers sooner than the default.
func (n *natsServer) quickConsumer(t testing.TB, stream string) string {
	_, err := n.connect(t).CreateConsumer(t.Context(), stream, jetstream.ConsumerConfig{Durable: "quick", FilterSubject: stream, AckWait: time.Second})
	require.NoError(t, err)
	return "?consumer=quick"
}

func (n *natsServer) fill(t testing.TB, subject string, messages []storage.Message) {
	js := n.connect(t)
	for chunk := range slices.Chunk(messages, 1000) {
		var answers []jetstream.PubAckFuture
		for _, m := range chunk {
			header := client.Header{}
			for name, value := range m.Headers {
				header.Set(name, value)
			}
			if m.TTL > 0 {
				header.Set(jetstream.MsgTTLHeader, m.TTL.String())
			}
			answers = append(answers, fixture.Must(js.PublishMsgAsync(&client.Msg{Subject: subject, Header: header, Data: m.Body})))
		}
		for _, answer := range answers {
			fixture.Receive(t, "the stream's confirmation", answer.Ok())
		}
	}
}

func (n *natsServer) broker(quick bool) relaytest.Broker {
	return relaytest.Broker{IDs: true, Expiry: true, Kill: n.stop, Restart: n.start, Create: func(t testing.TB) relaytest.Place {
		name := n.create(t, jetstream.StreamConfig{AllowMsgTTL: true})
		url, options := n.url()+"/"+name, ""
		if quick {
			options = n.quickConsumer(t, name)
		}
		return relaytest.Place{
			Source: fixture.Must(nats.NewSource(url + options)), Target: fixture.Must(nats.New(url)),
			Fill: func(messages []storage.Message) { n.fill(t, name, messages) },
			Drain: func(count int) {
				consumer := fixture.Must(n.connect(t).CreateConsumer(t.Context(), name, jetstream.ConsumerConfig{Durable: "own", MaxAckPending: 4000}))
				messages := fixture.Must(consumer.Messages(jetstream.PullMaxMessages(2000)))
				defer messages.Stop()
				for range count {
					require.NoError(t, fixture.Must(messages.Next()).Ack())
				}
			},
		}
	}}
}

func BenchmarkIngestNATS(b *testing.B) { startNATS(b).broker(false).BenchmarkIngest(b) }

func TestNATSIngest(t *testing.T) {
	t.Parallel()
	startNATS(t).broker(!fixture.Large()).TestIngest(t)
}

func TestNATSSource(t *testing.T) {
	t.Parallel()
	n := startNATS(t)
	source := func(path string) relay.Source { return fixture.Must(nats.NewSource(n.url() + "/" + path)) }

	t.Run("a wildcard empties a work queue, and subjects become topics", func(t *testing.T) {
		s, js := relaytest.NewSite(t), n.connect(t)
		name := n.create(t, jetstream.StreamConfig{Subjects: []string{"work.>"}, Retention: jetstream.WorkQueuePolicy})
		fixture.Must(js.PublishMsg(t.Context(), &client.Msg{Subject: "work.a", Header: client.Header{"via": {"x", "y"}}}, jetstream.WithExpectStream(name)))
		fixture.Must(js.Publish(t.Context(), "work.b", nil, jetstream.WithMsgID("own")))
		s.IngestAll(source("work.*"))
		got := s.Take()
		require.Len(t, got, 2)
		require.Equal(t, []string{"work.a", "work.b"}, []string{got[0].Topic, got[1].Topic})
		require.Equal(t, map[string]string{"via": "x", "via.2": "y"}, got[0].Headers)
		require.Equal(t, map[string]string{jetstream.MsgIDHeader: "own"}, got[1].Headers)
		fixture.Until(t, "the stream is empty", func() bool { return fixture.Must(js.Stream(t.Context(), name)).CachedInfo().State.Msgs == 0 })
	})
	t.Run("a stream that is made again repeats its sequences but not its IDs", func(t *testing.T) {
		s, js := relaytest.NewSite(t), n.connect(t)
		for range 2 {
			fixture.Must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "again"}))
			n.fill(t, "again", teststore.Numbered("m", 1))
			require.Equal(t, relay.Ingested{Stored: 1}, s.IngestAll(source("again")))
			require.NoError(t, js.DeleteStream(t.Context(), "again"))
		}
	})
	t.Run("messages larger than a prefetch together", func(t *testing.T) {
		name := n.create(t, jetstream.StreamConfig{})
		n.fill(t, name, slices.Repeat([]storage.Message{{Body: make([]byte, 1<<20)}}, 20))
		require.Equal(t, 20, relaytest.NewSite(t).IngestAll(source(name)).Stored)
	})
	t.Run("a silent broker is not an empty one", func(t *testing.T) {
		s, name := relaytest.NewSite(t), n.create(t, jetstream.StreamConfig{})
		n.fill(t, name, teststore.Numbered("m", 50))
		proxy, url := faultproxy.StartURL(t, n.url()+"/"+name+n.quickConsumer(t, name))
		proxy.StallBefore(faultproxy.Contains("CONSUMER.MSG.NEXT"))
		var log fixture.Log
		in := s.Ingest(fixture.Must(nats.NewSource(url)), relay.IngestOptions{UntilEmpty: true, Timeout: time.Second, Logger: log.Logger()})
		fixture.Until(t, "the outage is noticed", func() bool { return strings.Contains(log.String(), "cannot ingest") })
		proxy.Resume()
		require.NoError(t, in.Wait())
		require.Equal(t, 50, in.Stored)
		require.NotContains(t, log.String(), "right")
	})
	t.Run("wrong settings end the start", func(t *testing.T) {
		name := n.create(t, jetstream.StreamConfig{})
		n.create(t, jetstream.StreamConfig{})
		for _, config := range []jetstream.ConsumerConfig{
			{Durable: "none", AckPolicy: jetstream.AckNonePolicy}, {Durable: "heads", HeadersOnly: true},
			{Durable: "few", MaxDeliver: 3}, {Durable: "all"},
		} {
			fixture.Must(n.connect(t).CreateConsumer(t.Context(), name, config))
		}
		fixture.Must(n.connect(t).CreatePushConsumer(t.Context(), name, jetstream.ConsumerConfig{Durable: "push", DeliverSubject: "pushed"}))
		url := n.url() + "/" + name
		for url, reason := range map[string]string{
			strings.Replace(url, "right", "secret", 1): "Authorization Violation",
			strings.Replace(url, "relay", "guest", 1):  "Permissions Violation",
			n.url() + "/missing":                       "no stream listens",
			n.url() + "/*":                             "choose one with ?stream=",
			url + "?stream=missing":                    "stream not found",
			url + "?consumer=none":                     "explicit acknowledgements",
			url + "?consumer=heads":                    "only headers",
			url + "?consumer=few":                      "max_deliver",
			url + "?consumer=all":                      `reads ">"`,
			url + "?consumer=push":                     "not a pull consumer",
		} {
			requireNoIngest(t, fixture.Must(nats.NewSource(url)), reason)
		}
	})
}

// requireNoIngest checks that an ingest ends at once with a clear error.
func requireNoIngest(t *testing.T, source relay.Source, reason string) {
	t.Helper()
	var log fixture.Log
	err := relaytest.NewSite(t).Ingest(source, relay.IngestOptions{Logger: log.Logger()}).Wait()
	require.ErrorIs(t, err, relay.ErrSettings)
	require.ErrorContains(t, err, reason)
	require.NotContains(t, err.Error()+log.String(), "secret")
}
