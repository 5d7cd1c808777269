package relay_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/stomp"
	server "github.com/restante-mq/restante/adapters/stomp"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/relaytest"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

// stompBroker has queues at a URL.
func stompBroker(url string) relaytest.Broker {
	return relaytest.Broker{IDs: true, Priorities: true, Expiry: true, Create: func(t testing.TB) relaytest.Place {
		queue := newSTOMPQueue()
		return relaytest.Place{
			Source: fixture.Must(stomp.NewSource(url + queue)), Target: fixture.Must(stomp.New(url + queue)),
			Fill: func(messages []storage.Message) { fillSTOMP(t, url, queue, messages) },
			Drain: func(n int) {
				c := dialSTOMP(t, url)
				c.write("SUBSCRIBE", "", "id:s", "destination:"+queue, "ack:client-individual", "activemq.prefetchSize:10000")
				for range n {
					headers, _ := c.expect("MESSAGE")
					c.write("ACK", "", "id:"+headers["ack"])
				}
				require.NoError(t, c.Flush())
			},
		}
	}}
}

func fillSTOMP(t testing.TB, url, destination string, messages []storage.Message) {
	c := dialSTOMP(t, url)
	for chunk := range slices.Chunk(messages, 1000) {
		c.write("BEGIN", "", "transaction:t")
		for _, m := range chunk {
			headers := []string{
				"destination:" + destination, "transaction:t", "persistent:true", "priority:" + m.Priority.String(), fmt.Sprint("content-length:", len(m.Body)),
			}
			if m.TTL > 0 {
				headers = append(headers, fmt.Sprint("expires:", time.Now().Add(m.TTL).UnixMilli()))
			}
			if m.Key != "" {
				headers = append(headers, "JMSXGroupID:"+m.Key)
			}
			for name, value := range m.Headers {
				headers = append(headers, name+":"+value)
			}
			c.write("SEND", string(m.Body), headers...)
		}
		c.write("COMMIT", "", "transaction:t", "receipt:r")
		c.expect("RECEIPT")
	}
}

func BenchmarkIngestActiveMQ(b *testing.B) {
	stompBroker(testserver.StartActiveMQ(b, testserver.ActiveMQ{}).URL()).BenchmarkIngest(b)
}

func TestRestanteOverSTOMP(t *testing.T) {
	t.Parallel()
	broker := fixture.Must(delivery.Open(t.Context(), relaytest.NewSite(t).Store, delivery.Options{}))
	defer broker.Close()
	listener := fixture.Listen(t)
	defer async.Background(t.Context(), func(ctx context.Context) {
		require.NoError(t, server.Serve(ctx, broker, listener, server.Options{Logger: fixture.Logger(t)}))
	})()
	b := stompBroker("stomp://" + listener.Addr().String())
	b.Keys = true
	b.TestIngest(t)
}

func (a activeMQ) testIngest(t *testing.T) {
	b := stompBroker(a.URL())
	b.Kill, b.Restart = a.Stop, func(t testing.TB) { require.NoError(t, a.Restart(t.Context())) }
	b.TestIngest(t)
	t.Run("what STOMP cannot show is left on the broker", a.unrendered)
	t.Run("text arrives as it was written", a.text)
	t.Run("headers that the broker would act on survive a round trip", a.reservedHeaders)
	t.Run("a queue is not empty while another consumer holds a message", a.heldByAnother)
	t.Run("a topic is kept between ingests", a.topic)
	t.Run("wrong settings end the start", func(t *testing.T) {
		requireNoIngest(t, fixture.Must(stomp.NewSource("stomp://me:secret@"+a.Addr()+newSTOMPQueue())), "password is invalid")
		requireNoIngest(t, a.source("/queue/forbidden"), "not authorized")
	})
}

func (a activeMQ) source(rest string) relay.Source {
	return fixture.Must(stomp.NewSource(a.URL() + rest))
}

// unrendered has more Map messages than a browser shows.
func (a activeMQ) unrendered(t *testing.T) {
	const maps = 450
	s, queue, c := relaytest.NewSite(t), newSTOMPQueue(), dialSTOMP(t, a.URL())
	for range maps {
		c.write("SEND", `{"map":{"entry":{"string":["item","tea"]}}}`, "destination:"+queue, "transformation:jms-map-json")
	}
	c.write("SEND", "", "destination:"+queue, "signal:only")
	c.write("SEND", "behind", "destination:"+queue, "receipt:r")
	c.expect("RECEIPT")

	require.Equal(t, relay.Ingested{Stored: 1, Refused: maps + 1}, s.IngestAll(a.source(queue)))
	require.Equal(t, []string{"behind"}, relaytest.Bodies(s.Take()))
	for _, reason := range s.Dead() {
		require.Contains(t, reason, "left there")
	}

	require.Equal(t, maps, s.IngestAll(a.source(queue+"?transformation=jms-json")).Stored)
	for _, d := range s.Take() {
		require.Contains(t, string(d.Body), `"tea"`)
		require.Equal(t, "jms-map-json", d.Headers["transformation"])
	}

	require.Equal(t, relay.Ingested{Stored: 1}, s.IngestAll(a.source(queue+"?empty=take")))
	require.Equal(t, "only", s.Take()[0].Headers["signal"])
	require.Zero(t, s.IngestAll(a.source(queue)))
}

func (a activeMQ) text(t *testing.T) {
	s, queue, c := relaytest.NewSite(t), newSTOMPQueue(), dialSTOMP(t, a.URL())
	// These are the bytes of a Java client's TextMessage.
	c.write("SEND", "é\xed\xa0\xbd\xed\xb8\x80\xc0\x80", "destination:"+queue, "customer:7", "nul:a\x00b")
	c.write("SEND", "latin \xe9 \xc0\x80", "destination:"+queue, "receipt:r")
	c.expect("RECEIPT")
	s.IngestAll(a.source(queue + "?key_header=customer"))
	got := s.Take()
	require.Equal(t, []string{"é😀\x00", "latin \xe9 \xc0\x80"}, relaytest.Bodies(got))
	require.Equal(t, map[string]string{"amq-msg-type": "text", "customer": "7", "nul": "a\x00b"}, got[0].Headers)
	require.Equal(t, "7", got[0].Key)
}

func (a activeMQ) heldByAnother(t *testing.T) {
	s, queue, other := relaytest.NewSite(t), newSTOMPQueue(), dialSTOMP(t, a.URL())
	fillSTOMP(t, a.URL(), queue, teststore.Numbered("m", 3))
	other.write("SUBSCRIBE", "", "id:s", "destination:"+queue, "ack:client")
	for range 3 {
		other.expect("MESSAGE")
	}
	counts := 0
	in := s.Ingest(a.source(queue), relay.IngestOptions{UntilEmpty: true, Idle: time.Nanosecond, Progress: func(n relay.Ingested) {
		if n.Backlog == 3 {
			if counts++; counts == 3 {
				other.conn.Close()
			}
		}
	}})
	require.NoError(t, in.Wait())
	require.Equal(t, 3, in.Stored)
}

func (a activeMQ) topic(t *testing.T) {
	s, name := relaytest.NewSite(t), newName()
	source := a.source("/topic/" + name + ".>")
	require.NoError(t, s.Ingest(source, relay.IngestOptions{UntilEmpty: true, Idle: time.Nanosecond}).Wait())
	fillSTOMP(t, a.URL(), "/topic/"+name+".new", teststore.Numbered("m", 3))
	require.Equal(t, 3, s.IngestAll(source).Stored)
	require.Equal(t, name+".new", s.Take()[0].Topic)
}

func (a activeMQ) reservedHeaders(t *testing.T) {
	from, to, queue := relaytest.NewSite(t), relaytest.NewSite(t), newSTOMPQueue()
	headers := map[string]string{"amq-msg-type": "text", "a:b\\c": "\r\n\\n:"}
	for name := range strings.FieldsSeq("destination receipt transaction content-length persistent priority timestamp expires message-id ack " +
		"transformation JMSXGroupID JMSExpiration AMQ_SCHEDULED_DELAY restante-header-ack type correlation-id") {
		headers[name] = "mine"
	}
	from.Put(
		storage.Message{Headers: headers, Body: []byte("text"), Timestamp: time.Unix(1, 0)},
		storage.Message{Headers: headers, Body: []byte("no\x00text")},
		storage.Message{Headers: headers})
	sent := from.Pending()
	from.Drain(fixture.Must(stomp.New(a.URL()+queue)), relay.Options{})
	require.Equal(t, relay.Ingested{Stored: 3}, to.IngestAll(a.source(queue)))
	for i, got := range to.Pending() {
		require.Equal(t, sent[i].Message, got.Message)
	}
}
