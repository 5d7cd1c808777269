package relay_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/rabbitmq"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/relaytest"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage"
)

func (r rabbit) source(queue string) relay.Source {
	return fixture.Must(rabbitmq.NewSource(r.URL() + "?queue=" + queue))
}

func (r rabbit) publish(t testing.TB, exchange, key string, messages ...amqp.Publishing) {
	r.use(t, func(channel *amqp.Channel) error {
		require.NoError(t, channel.Confirm(false))
		var confirmations []*amqp.DeferredConfirmation
		for _, m := range messages {
			m.DeliveryMode = amqp.Persistent
			confirmations = append(confirmations, fixture.Must(channel.PublishWithDeferredConfirm(exchange, key, false, false, m)))
		}
		for _, confirmation := range confirmations {
			require.True(t, confirmation.Wait())
		}
		return nil
	})
}

func (r rabbit) broker() relaytest.Broker {
	return relaytest.Broker{
		IDs: true, Expiry: true, Kill: r.Stop, Restart: func(t testing.TB) { require.NoError(t, r.Restart(t.Context())) },
		Create: func(t testing.TB) relaytest.Place {
			queue := r.declare(t, nil)
			return relaytest.Place{
				Source: r.source(queue), Target: fixture.Must(rabbitmq.New(r.URL() + "?queue=" + queue)),
				Fill:  func(messages []storage.Message) { r.fill(t, queue, messages) },
				Drain: func(n int) { r.drain(t, queue, n) },
			}
		},
	}
}

func (r rabbit) fill(t testing.TB, queue string, messages []storage.Message) {
	publishings := make([]amqp.Publishing, len(messages))
	for i, m := range messages {
		publishings[i] = amqp.Publishing{MessageId: m.ID, Body: m.Body, Headers: amqp.Table{}}
		for name, value := range m.Headers {
			publishings[i].Headers[name] = value
		}
		if m.TTL > 0 {
			publishings[i].Expiration = fmt.Sprint(m.TTL.Milliseconds())
		}
	}
	r.publish(t, "", queue, publishings...)
}

// drain acknowledges in bulk, which is the fastest way.
func (r rabbit) drain(t testing.TB, queue string, n int) {
	r.use(t, func(channel *amqp.Channel) error {
		require.NoError(t, channel.Qos(2000, 0, false))
		deliveries := fixture.Must(channel.Consume(queue, "", false, false, false, false, nil))
		for i := 1; i <= n; i++ {
			if d := <-deliveries; i%500 == 0 || i == n {
				require.NoError(t, d.Ack(true))
			}
		}
		return nil
	})
}

func BenchmarkIngestRabbitMQ(b *testing.B) {
	rabbit{testserver.StartRabbitMQ(b, "{channel_max, 2047}")}.broker().BenchmarkIngest(b)
}

func (r rabbit) testIngest(t *testing.T) {
	r.broker().TestIngest(t)
	t.Run("properties carry over", r.properties)
	t.Run("messages with one message_id stay apart", r.reusedID)
	t.Run("a quorum queue's redelivery adds nothing", r.quorum)
	t.Run("a queue is not empty while another consumer may hold messages", r.heldByAnother)
	t.Run("a prefetch is bounded in bytes", r.largePrefetch)
	t.Run("wrong settings end the start", func(t *testing.T) {
		requireNoIngest(t, fixture.Must(rabbitmq.NewSource("amqp://me:secret@"+r.Addr()+"?queue=q")), "ACCESS_REFUSED")
		requireNoIngest(t, r.source("missing"), "no queue 'missing'")
		requireNoIngest(t, r.source(r.declare(t, amqp.Table{"x-queue-type": "stream"})), "stream")
	})
}

func (r rabbit) properties(t *testing.T) {
	s, queue, at := relaytest.NewSite(t), r.declare(t, nil), time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	r.use(t, func(channel *amqp.Channel) error {
		return channel.QueueBind(queue, queue+".*", "amq.topic", false, nil)
	})
	r.publish(t, "amq.topic", queue+".new", amqp.Publishing{}, amqp.Publishing{
		Body: []byte("b"), Priority: 1, Timestamp: at, AppId: "till", ContentType: "text/plain", CorrelationId: "c", ReplyTo: "answers", Type: "order",
		Headers: amqp.Table{
			"customer": int64(7), "type": "mine", "paid": true, "bytes": []byte{0xff}, "at": at, "none": nil,
			"price": amqp.Decimal{Scale: 2, Value: -1205}, "nested": amqp.Table{"list": []any{"a", at}},
		},
	})
	s.IngestAll(r.source(queue + "&key_header=customer"))
	got := s.Take()
	require.Len(t, got, 2)
	require.Equal(t, storage.Message{
		ID: got[0].ID, Body: []byte("b"), Topic: queue + ".new", Key: "7", Producer: "till", Timestamp: at, Priority: storage.PriorityOf(5),
		Headers: map[string]string{
			"content-type": "text/plain", "correlation-id": "c", "reply-to": "answers", "type": "order", "type.2": "mine",
			"customer": "7", "paid": "true", "bytes": "\xff", "at": "2026-01-02T03:04:05Z", "none": "",
			"price": "-12.05", "nested": `{"list":["a","2026-01-02T03:04:05Z"]}`,
		},
	}, got[0].Message, "the lowest priority overtakes none")
}

func (r rabbit) reusedID(t *testing.T) {
	s, queue := relaytest.NewSite(t), r.declare(t, nil)
	ping := amqp.Publishing{MessageId: "1", Body: []byte("ping")}
	r.publish(t, "", queue, ping, ping, amqp.Publishing{MessageId: "1", Body: []byte("pong")})
	require.Equal(t, relay.Ingested{Stored: 3}, s.IngestAll(r.source(queue)))
	r.publish(t, "", queue, ping)
	require.Equal(t, relay.Ingested{Stored: 1}, s.IngestAll(r.source(queue)))

	ping.MessageId = "2"
	r.publish(t, "", queue, ping, ping, ping)
	r.use(t, func(channel *amqp.Channel) (err error) { // all three are then redelivered
		for range 3 {
			_, _, err = channel.Get(queue, false)
		}
		return errors.Join(err, channel.Close())
	})
	require.Equal(t, relay.Ingested{Stored: 3}, s.IngestAll(r.source(queue)))
}

func (r rabbit) quorum(t *testing.T) {
	queue := r.declare(t, amqp.Table{"x-queue-type": "quorum"})
	r.publish(t, "", queue, amqp.Publishing{MessageId: "1", Headers: amqp.Table{"a": "b"}})
	var got []relay.Arrival
	for range 2 {
		reader := fixture.Must(r.source(queue).Open(t.Context(), relay.Reading{Window: 1}))
		got = append(got, fixture.Must(reader.Read(t.Context()))...)
		reader.Close(t.Context())
	}
	require.Equal(t, got[0].Message, got[1].Message)
	require.Equal(t, []bool{true, false}, []bool{got[0].First, got[1].First})
}

func (r rabbit) heldByAnother(t *testing.T) {
	s, queue := relaytest.NewSite(t), r.declare(t, nil)
	r.publish(t, "", queue, amqp.Publishing{})
	r.use(t, func(other *amqp.Channel) error {
		fixture.Receive(t, "the message", fixture.Must(other.Consume(queue, "", false, false, false, false, nil)))
		counts := 0
		in := s.Ingest(r.source(queue), relay.IngestOptions{UntilEmpty: true, Progress: func(relay.Ingested) {
			if counts++; counts == 3 {
				other.Close()
			}
		}})
		require.NoError(t, in.Wait())
		require.Equal(t, 1, in.Stored)
		return nil
	})
}

// largePrefetch has 37 MiB, all within the prefetch's count.
func (r rabbit) largePrefetch(t *testing.T) {
	const total = 600
	queue := r.declare(t, nil)
	r.publish(t, "", queue, slices.Repeat([]amqp.Publishing{{Body: bytes.Repeat([]byte{'.'}, maxBody-1)}}, total)...)
	reader := fixture.Must(r.source(queue).Open(t.Context(), relay.Reading{Window: 1000}))
	defer reader.Close(t.Context())
	for left := total; left > 0; {
		fixture.Until(t, "messages are prefetched", func() bool { return fixture.Must(reader.Backlog(t.Context())) > 0 })
		n := len(fixture.Must(reader.Read(t.Context())))
		require.Less(t, n, total*2/3)
		require.NoError(t, reader.Ack(t.Context()))
		left -= n
	}
	require.Zero(t, fixture.Must(reader.Backlog(t.Context())))
}
