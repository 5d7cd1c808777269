package relay_test

import (
	"bytes"
	"context"
	"net"
	"net/url"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/kafka"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/relaytest"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
)

// fakeKafka is a kfake cluster of one broker, which keeps its data and port across restarts.
type fakeKafka struct {
	*kfake.Cluster
	folder, host string
	port         int
}

func TestKafka(t *testing.T) {
	t.Parallel()
	k := &fakeKafka{folder: t.TempDir()}
	k.start(t)
	t.Cleanup(k.stop)
	b := broker{
		parse: kafka.New, tooLarge: "MESSAGE_TOO_LARGE", stop: k.stop, restart: func(t *testing.T) { k.start(t) },
		destination: func(t *testing.T) (string, func() []storage.Message) {
			topic := k.create(t, maxBody)
			return k.url(topic), func() []storage.Message { return k.read(t, topic) }
		},
	}
	b.runCommonTests(t)
	b.run(t, "the broker falls silent", func(t trial) {
		// A proxy would not do, since the client goes to the address that the broker advertises.
		var silent atomic.Bool
		silent.Store(true)
		k.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			k.KeepControl()
			return nil, nil, silent.Load()
		})
		t.requireOutlastsSilence(t.target, func() { silent.Store(false) })
	})
	b.run(t, "only a strict queue keeps to one partition", k.partitions)
	b.run(t, "a header gives the key", k.keys)
	b.run(t, "a body over the client's default limit", k.largeBody)
	b.run(t, "the topic must exist", func(t trial) {
		t.requireNoStart(t.parse.must(t.T, k.url("missing")), "UNKNOWN_TOPIC_OR_PARTITION")
	})
	for _, mechanism := range []string{"scram-sha-256", "scram-sha-512"} {
		b.run(t, mechanism, func(t trial) {
			t.requireWorks(t.changeURL(func(u *url.URL) { setOption(u, "sasl", mechanism) }))
		})
	}
	b.run(t, "TLS", func(t trial) {
		config, authority := serverTLS(t.T)
		cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.TLS(config), kfake.SeedTopics(1, "t"))
		require.NoError(t, err)
		defer cluster.Close()
		secure := "kafka+tls://" + cluster.ListenAddrs()[0] + "/t"
		t.requireNoStart(t.parse.must(t.T, secure), "certificate")
		t.Put(teststore.Numbered("m", 3)...)
		t.Drain(t.parse.must(t.T, secure+"?ca_file="+authority), relay.Options{})
		require.Empty(t, t.Dead())
	})
}

func (k *fakeKafka) start(t testing.TB) {
	var err error
	k.Cluster, err = kfake.NewCluster(kfake.Ports(k.port), kfake.DataDir(k.folder), kfake.EnableSASL(),
		kfake.Superuser("PLAIN", "relay", "right"),
		kfake.Superuser("SCRAM-SHA-256", "relay", "right"), kfake.Superuser("SCRAM-SHA-512", "relay", "right"))
	require.NoError(t, err)
	k.host = k.ListenAddrs()[0]
	_, port, _ := net.SplitHostPort(k.host)
	k.port, _ = strconv.Atoi(port)

	// Kafka answers a wrong password with an error code, where kfake would only hang up.
	cluster := k.Cluster
	cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		if !bytes.HasSuffix(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes, []byte("\x00secret")) {
			return nil, nil, false
		}
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		response.ErrorCode = kerr.SaslAuthenticationFailed.Code
		return response, nil, true
	})
}

func (k *fakeKafka) stop() { k.Close() }

func (k *fakeKafka) url(topic string) string { return "kafka://relay:right@" + k.host + "/" + topic }

func (k *fakeKafka) create(t testing.TB, maxBytes int) string {
	topic := newName()
	require.NoError(t, k.CreateTopic(topic, 1, map[string]string{"max.message.bytes": strconv.Itoa(maxBytes)}))
	return topic
}

// records reads a topic up to a last record of its own.
func (k *fakeKafka) records(t *testing.T, topic string) (records []*kgo.Record) {
	ctx, cancel := context.WithTimeout(t.Context(), fixture.Patience)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(k.host), kgo.ConsumeTopics(topic),
		kgo.SASL(plain.Auth{User: "relay", Pass: "right"}.AsMechanism()))
	require.NoError(t, err)
	defer client.Close()
	last, err := client.ProduceSync(ctx, &kgo.Record{Topic: topic}).First()
	require.NoError(t, err)
	for int64(len(records)) < last.Offset {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records[:last.Offset]
}

func (k *fakeKafka) read(t *testing.T, topic string) (messages []storage.Message) {
	for _, record := range k.records(t, topic) {
		headers := map[string]string{}
		for _, header := range record.Headers {
			headers[header.Key] = string(header.Value)
		}
		require.NotNil(t, record.Value, "a tombstone")
		messages = append(messages, arrival(headers, record.Value))
	}
	return messages
}

func (k *fakeKafka) keys(t trial) {
	topic := k.create(t.T, maxBody)
	t.Put(storage.Message{Key: "overruled", Headers: map[string]string{"customer": "\xff7"}}, storage.Message{}, storage.Message{Key: "own"})
	t.Drain(t.parse.must(t.T, k.url(topic)+"?key_header=customer"), relay.Options{})
	records := k.records(t.T, topic)
	require.Len(t, records, 3)
	require.Equal(t, []byte("\xff7"), records[0].Key)
	require.Nil(t, records[1].Key)
	require.Equal(t, []byte("own"), records[2].Key)
	require.Contains(t, records[2].Headers, kgo.RecordHeader{Key: relay.KeyHeader, Value: []byte("own")})
}

func (k *fakeKafka) partitions(t trial) {
	const count = 40
	for _, strict := range []bool{true, false} {
		topic, s := newName(), relaytest.NewSite(t.T)
		require.NoError(t, k.CreateTopic(topic, 8, nil))
		s.UsePolicy(storage.Policy{Strict: strict})
		messages := teststore.Numbered("m", count)
		for i := range messages {
			messages[i].Body = make([]byte, 40<<10) // the client changes partition after 64 KiB
		}
		ids := s.Put(messages...)
		s.Drain(t.parse.must(t.T, k.url(topic)), relay.Options{})

		client, err := kgo.NewClient(kgo.SeedBrokers(k.host), kgo.ConsumeTopics(topic),
			kgo.SASL(plain.Auth{User: "relay", Pass: "right"}.AsMechanism()))
		require.NoError(t, err)
		t.Cleanup(client.Close)
		byPartition := map[int32][]string{}
		for seen := 0; seen < count; {
			fetches := client.PollFetches(t.Context())
			require.NoError(t, fetches.Err())
			for _, record := range fetches.Records() {
				require.Nil(t, record.Key)
				byPartition[record.Partition], seen = append(byPartition[record.Partition], string(record.Headers[0].Value)), seen+1
			}
		}
		if strict {
			require.Equal(t, map[int32][]string{0: ids}, byPartition)
		} else {
			require.Greater(t, len(byPartition), 1)
		}
	}
}

func (k *fakeKafka) largeBody(t trial) {
	large := storage.Message{ID: "large", Body: make([]byte, 2<<20)}
	t.requireRefused(large, "MESSAGE_TOO_LARGE")

	topic, s := k.create(t.T, 3<<20), relaytest.NewSite(t.T)
	s.Put(large)
	s.Drain(t.parse.must(t.T, k.url(topic)+"?max_message_bytes=3145728"), relay.Options{})
	require.Equal(t, []string{"large"}, teststore.IDs(k.read(t.T, topic)))
}
