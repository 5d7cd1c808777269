package relay_test

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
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

func startKafka(t testing.TB) *fakeKafka {
	k := &fakeKafka{folder: t.TempDir()}
	k.start(t)
	t.Cleanup(k.stop)
	return k
}

func (k *fakeKafka) client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(k.host), kgo.SASL(plain.Auth{User: "relay", Pass: "right"}.AsMechanism()))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func (k *fakeKafka) fill(t testing.TB, topic string, messages []storage.Message) {
	records := make([]*kgo.Record, len(messages))
	for i, m := range messages {
		records[i] = &kgo.Record{Topic: topic, Value: append([]byte{}, m.Body...)}
		if m.Key != "" {
			records[i].Key = []byte(m.Key)
		}
		for name, value := range m.Headers {
			records[i].Headers = append(records[i].Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
		}
	}
	require.NoError(t, k.client(t).ProduceSync(t.Context(), records...).FirstErr())
}

func (k *fakeKafka) source(topic string) relay.Source {
	return fixture.Must(kafka.NewSource(k.url(topic)))
}

func (k *fakeKafka) broker() relaytest.Broker {
	return relaytest.Broker{IDs: true, Keys: true, Kill: k.stop, Restart: k.start, Create: func(t testing.TB) relaytest.Place {
		topic := k.create(t, 1<<20)
		return relaytest.Place{
			Source: k.source(topic), Target: fixture.Must(kafka.New(k.url(topic))),
			Fill: func(messages []storage.Message) { k.fill(t, topic, messages) },
			Drain: func(n int) {
				client := k.client(t, kgo.ConsumeTopics(topic), kgo.ConsumerGroup(topic))
				for n > 0 {
					fetches := client.PollFetches(t.Context())
					require.NoError(t, fetches.Err())
					n -= fetches.NumRecords()
				}
				require.NoError(t, client.CommitUncommittedOffsets(t.Context()))
			},
		}
	}}
}

func BenchmarkIngestKafka(b *testing.B) { startKafka(b).broker().BenchmarkIngest(b) }

func TestKafkaIngest(t *testing.T) {
	t.Parallel()
	startKafka(t).broker().TestIngest(t)
}

// compactedBatch returns a batch that spans two offsets, and has kept the first record or none.
func compactedBatch(first int64, value string) []byte {
	batch := kmsg.RecordBatch{FirstOffset: first, Magic: 2, LastOffsetDelta: 1, ProducerID: -1}
	if value != "" {
		record := kmsg.Record{Value: []byte(value)}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		batch.NumRecords, batch.Records = 1, record.AppendTo(nil)
	}
	raw := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

func TestAKafkaPartitionWhoseEndWasCompactedAwayBecomesEmpty(t *testing.T) {
	t.Parallel()
	k := startKafka(t)
	s, topic := relaytest.NewSite(t), k.create(t, maxBody)
	// kfake never compacts the last batch, so the fetches are answered here, a batch at a time.
	kept := []string{"", "first", "", "last", "", ""}
	k.fill(t, topic, teststore.Numbered("m", 2*len(kept)))
	k.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		k.KeepControl()
		topics := request.(*kmsg.FetchRequest).Topics
		if len(topics) == 0 || topics[0].Partitions[0].FetchOffset >= int64(2*len(kept)) {
			return nil, nil, false
		}
		i, partition := topics[0].Partitions[0].FetchOffset/2, kmsg.NewFetchResponseTopicPartition()
		partition.RecordBatches = compactedBatch(2*i, kept[i])
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{Topic: topic, TopicID: topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{partition}}}
		return response, nil, true
	})
	s.IngestAll(k.source(topic))
	require.Equal(t, []string{"first", "last"}, relaytest.Bodies(s.Take()))
	require.Zero(t, s.IngestAll(k.source(topic)))
}

func TestKafkaSource(t *testing.T) {
	t.Parallel()
	k := startKafka(t)

	t.Run("two ingests share the partitions, and each key keeps its order", func(t *testing.T) {
		s, topic := relaytest.NewSite(t), newName()
		require.NoError(t, k.CreateTopic(topic, 5, nil))
		messages, want, got := teststore.Numbered("m", 1000), map[string][]string{}, map[string][]string{}
		for i := range messages {
			key := strconv.Itoa(i % 50)
			messages[i].Key, want[key] = key, append(want[key], string(messages[i].Body))
		}
		k.fill(t, topic, messages)
		options := relay.IngestOptions{UntilEmpty: true, Window: 10}
		one, other := s.Ingest(k.source(topic), options), s.Ingest(k.source(topic), options)
		require.NoError(t, one.Wait())
		require.NoError(t, other.Wait())
		for _, d := range s.Take() {
			got[d.Key] = append(got[d.Key], string(d.Body))
		}
		require.Equal(t, want, got)
	})
	t.Run("only committed transactions arrive, and their markers do not keep it waiting", func(t *testing.T) {
		s, topic := relaytest.NewSite(t), k.create(t, maxBody)
		producer := k.client(t, kgo.TransactionalID(topic))
		for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
			require.NoError(t, producer.BeginTransaction())
			require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: strconv.AppendBool(nil, bool(end))}).FirstErr())
			require.NoError(t, producer.EndTransaction(t.Context(), end))
		}
		s.IngestAll(k.source(topic))
		require.Equal(t, []string{"true"}, relaytest.Bodies(s.Take()))
	})
	t.Run("an open transaction is waited for, with the records behind it", func(t *testing.T) {
		s, topic := relaytest.NewSite(t), k.create(t, maxBody)
		producer := k.client(t, kgo.TransactionalID(topic))
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr())
		k.fill(t, topic, teststore.Numbered("m", 1))
		var counts atomic.Int32
		in := s.Ingest(k.source(topic), relay.IngestOptions{UntilEmpty: true, Progress: func(relay.Ingested) { counts.Add(1) }})
		fixture.Until(t, "it has counted several times", func() bool { return counts.Load() > 4 })
		require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
		require.NoError(t, in.Wait())
		require.Equal(t, 1, in.Stored)
	})
	t.Run("tombstones, binary keys and repeated headers", func(t *testing.T) {
		s, topic, at := relaytest.NewSite(t), k.create(t, maxBody), time.Now().Add(-time.Hour).Truncate(time.Millisecond).UTC()
		require.NoError(t, k.client(t).ProduceSync(t.Context(), &kgo.Record{
			Topic: topic, Key: []byte("\x00\xff"), Timestamp: at, Headers: []kgo.RecordHeader{{Key: "via", Value: []byte("x")}, {Key: "via", Value: []byte("y")}},
		}).FirstErr())
		require.Equal(t, relay.Ingested{Stored: 1}, s.IngestAll(k.source(topic)))
		got := s.Take()[0]
		require.True(t, strings.HasPrefix(got.ID, topic+"/0/0@"), got.ID)
		require.Equal(t, at, got.Timestamp)
		require.Equal(t, map[string]string{"via": "x", "via.2": "y", kafka.TombstoneHeader: "true", relay.SourceKeyHeader: "\x00\xff"}, got.Headers)
	})
	t.Run("another group reads the same records again, and adds nothing", func(t *testing.T) {
		s, topic := relaytest.NewSite(t), k.create(t, maxBody)
		require.Zero(t, s.IngestAll(k.source(topic)))
		k.fill(t, topic, slices.Repeat(teststore.Numbered("m", 1), 3))
		require.Equal(t, relay.Ingested{Stored: 3}, s.IngestAll(k.source(topic)))
		s.Take()
		require.Equal(t, relay.Ingested{Duplicates: 3}, s.IngestAll(k.source(topic+"?group=other")))
	})
	t.Run("wrong settings end the start", func(t *testing.T) {
		topic := k.create(t, maxBody)
		requireNoIngest(t, k.source("missing"), "UNKNOWN_TOPIC_OR_PARTITION")
		requireNoIngest(t, fixture.Must(kafka.NewSource(strings.Replace(k.url(topic), "right", "secret", 1))), "SASL_AUTHENTICATION_FAILED")
		k.ControlKey(kmsg.JoinGroup.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			k.KeepControl()
			response := request.ResponseKind().(*kmsg.JoinGroupResponse)
			response.ErrorCode = kerr.GroupAuthorizationFailed.Code
			return response, nil, request.(*kmsg.JoinGroupRequest).Group == "forbidden"
		})
		requireNoIngest(t, k.source(topic+"?group=forbidden"), "GROUP_AUTHORIZATION_FAILED")
	})
}
