package relay_test

import (
	"context"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	client "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/nats"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/relaytest"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
)

type natsServer struct {
	options server.Options
	server  *server.Server
}

func TestNATS(t *testing.T) {
	t.Parallel()
	config, authority := serverTLS(t)
	n := &natsServer{options: server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true,
		TLSConfig: config, AllowNonTLS: true, TLSTimeout: fixture.Patience.Seconds(), AuthTimeout: fixture.Patience.Seconds(),
		Users: []*server.User{{Username: "relay", Password: "right", Permissions: &server.Permissions{
			Publish: &server.SubjectPermission{Deny: []string{"forbidden"}},
		}}},
	}}
	n.start(t)
	t.Cleanup(n.stop)
	b := broker{
		parse: nats.New, tooLarge: "exceeds maximum", deduplicates: true, stop: n.stop, restart: func(t *testing.T) { n.start(t) },
		destination: func(t *testing.T) (string, func() []storage.Message) {
			name := n.create(t, jetstream.StreamConfig{MaxMsgSize: maxBody})
			return n.url() + "/" + name, func() []storage.Message { return n.read(t, name) }
		},
	}
	b.runCommonTests(t)
	b.run(t, "TLS", func(t trial) { t.requireTLS("nats+tls", n.server.Addr().String(), authority) })
	b.run(t, "the broker falls silent", trial.networkStalls)
	b.run(t, "an ID that is used again is no repeat", func(t trial) {
		for range 2 {
			t.Put(storage.Message{ID: "order"})
			t.Drain(t.target, relay.Options{})
		}
		require.Equal(t, []string{"order", "order"}, teststore.IDs(t.read()))
	})
	b.run(t, "a message from another queue is no repeat", func(t trial) {
		queues := []string{"first", "second"}
		_, err := t.SendTo(t.Context(), queues, storage.Message{ID: "order"})
		require.NoError(t, err)
		ctx, stop := context.WithCancel(t.Context())
		var relays errgroup.Group
		for _, queue := range queues {
			relays.Go(func() error { return relay.Run(ctx, t.Store, queue, t.target, relay.Options{}) })
		}
		t.AwaitEmpty()
		stop()
		require.NoError(t, relays.Wait())
		require.Equal(t, []string{"order", "order"}, teststore.IDs(t.read()))
	})
	b.run(t, "a full stream is an outage", func(t trial) {
		name := n.create(t.T, jetstream.StreamConfig{MaxMsgs: 3, Discard: jetstream.DiscardNew})
		t.Put(teststore.Numbered("m", 5)...)
		t.requireHeldBack(&relaytest.Spy{Target: t.parse.must(t.T, n.url()+"/"+name)})
		require.Len(t, t.Pending(), 2)
	})
	b.run(t, "the subject needs a stream and a permission", func(t trial) {
		t.requireNoStart(t.changeURL(func(u *url.URL) { u.Path = "/missing" }), `no stream listens on "missing"`)
		t.requireNoStart(t.changeURL(func(u *url.URL) { u.Path = "/forbidden" }), "Permissions Violation")
	})
	b.run(t, "a body over the server's limit", func(t trial) {
		t.requireRefused(storage.Message{Body: make([]byte, 2<<20)}, "maximum payload")
	})
	b.run(t, "a header value that would be changed", func(t trial) {
		t.requireRefused(storage.Message{Headers: map[string]string{"note": "two\nlines"}}, `header "note"`)
	})
	b.run(t, "a header name that cannot be written", func(t trial) {
		t.requireRefused(storage.Message{Headers: map[string]string{"a/b": "c"}}, `header "a/b"`)
	})
}

func TestNATSRefusesWhatItsFileStoreCannotHold(t *testing.T) {
	t.Parallel()
	n := &natsServer{options: server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, MaxPayload: 64 << 20,
	}}
	n.start(t)
	t.Cleanup(n.stop)
	link, err := parser(nats.New).must(t, n.url()+"/"+n.create(t, jetstream.StreamConfig{})).Connect(t.Context())
	require.NoError(t, err)
	defer link.Close()
	outcomes := link.Send(t.Context(), []storage.Message{{ID: "large", Body: make([]byte, 33<<20)}})
	require.ErrorIs(t, outcomes[0], relay.ErrRefused)
	require.ErrorContains(t, outcomes[0], "message too large")
}

func (n *natsServer) start(t testing.TB) {
	var err error
	n.server, err = server.NewServer(n.options.Clone())
	require.NoError(t, err)
	n.server.Start()
	require.True(t, n.server.ReadyForConnections(fixture.Patience))
	n.options.Port = n.server.Addr().(*net.TCPAddr).Port
}

func (n *natsServer) stop() {
	n.server.Shutdown()
	n.server.WaitForShutdown()
}

func (n *natsServer) url() string { return "nats://relay:right@" + n.server.Addr().String() }

func (n *natsServer) connect(t testing.TB) jetstream.JetStream {
	conn, err := client.Connect(n.url(), client.NoReconnect(), client.Timeout(fixture.Patience))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(fixture.Patience))
	require.NoError(t, err)
	return js
}

// create makes a stream whose name is its subject.
func (n *natsServer) create(t testing.TB, config jetstream.StreamConfig) string {
	config.Name = newName()
	_, err := n.connect(t).CreateStream(t.Context(), config)
	require.NoError(t, err)
	return config.Name
}

func (n *natsServer) read(t *testing.T, name string) (messages []storage.Message) {
	stream, err := n.connect(t).Stream(t.Context(), name)
	require.NoError(t, err)
	for i := range stream.CachedInfo().State.LastSeq {
		stored, err := stream.GetMsg(t.Context(), i+1)
		require.NoError(t, err)
		headers := map[string]string{}
		for name, values := range stored.Header {
			headers[name] = values[0]
		}
		require.True(t, strings.HasPrefix(headers[jetstream.MsgIDHeader], headers[relay.IDHeader]+"@"))
		delete(headers, jetstream.MsgIDHeader)
		messages = append(messages, arrival(headers, stored.Data))
	}
	return messages
}
