package relay_test

import (
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/mqtt"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/relaytest"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage"
)

func (m mosquitto) source(rest string) relay.Source {
	return fixture.Must(mqtt.NewSource(m.URL() + "/" + rest))
}

func (m mosquitto) publish(t testing.TB, packets ...*paho.Publish) {
	client := m.connect(t, newName(), func(*paho.Publish) {})
	for _, packet := range packets {
		fixture.Must(client.Publish(t.Context(), packet))
	}
	require.NoError(t, client.Disconnect(&paho.Disconnect{}))
}

// broker's sources take over a session that another client has made.
func (m mosquitto) broker() relaytest.Broker {
	return relaytest.Broker{
		Expiry: true, Kill: m.Stop, Restart: func(t testing.TB) { require.NoError(t, m.Restart(t.Context())) },
		Create: func(t testing.TB) relaytest.Place {
			topic := "shop/" + newName()
			m.subscribe(t, topic)
			return relaytest.Place{
				Source: m.source(topic + "?client_id=" + topic), Target: fixture.Must(mqtt.New(m.URL() + "/" + topic)),
				Fill: func(messages []storage.Message) { m.fill(t, topic, messages) },
				Drain: func(n int) {
					var left sync.WaitGroup
					left.Add(n)
					client := m.connect(t, topic, func(*paho.Publish) { left.Done() })
					left.Wait()
					require.NoError(t, client.Disconnect(&paho.Disconnect{}))
				},
			}
		},
	}
}

func (m mosquitto) fill(t testing.TB, topic string, messages []storage.Message) {
	packets := make([]*paho.Publish, len(messages))
	for i, message := range messages {
		properties := &paho.PublishProperties{}
		for name, value := range message.Headers {
			properties.User.Add(name, value)
		}
		if message.TTL > 0 {
			properties.MessageExpiry = new(uint32(message.TTL.Seconds()))
		}
		packets[i] = &paho.Publish{Topic: topic, QoS: 1, Payload: message.Body, Properties: properties}
	}
	m.publish(t, packets...)
}

func BenchmarkIngestMosquitto(b *testing.B) {
	mosquitto{testserver.StartMosquitto(b)}.broker().BenchmarkIngest(b)
}

func (m mosquitto) testIngest(t *testing.T) {
	m.broker().TestIngest(t)
	t.Run("its own session is kept, and a retained message comes once", m.ownSession)
	t.Run("a session with messages at QoS 2 is taken over", m.qos2)
	t.Run("a wrong password ends the start", func(t *testing.T) {
		requireNoIngest(t, fixture.Must(mqtt.NewSource("mqtt://me:secret@"+m.Addr()+"/t")), "Not authorized")
	})
}

func (m mosquitto) ownSession(t *testing.T) {
	s, name := relaytest.NewSite(t), newName()
	m.publish(t, &paho.Publish{Topic: name + "/state", QoS: 1, Retain: true, Payload: []byte("on")})
	require.Equal(t, 1, s.IngestAll(m.source(name+"/%23")).Stored)
	same := &paho.Publish{Topic: name + "/a/b", QoS: 1, Payload: []byte("same"), Properties: &paho.PublishProperties{
		ContentType: "text/plain", CorrelationData: []byte{0xff}, ResponseTopic: "answers", PayloadFormat: new(byte(1)),
		User: paho.UserProperties{{Key: "via", Value: "a"}, {Key: "via", Value: "b"}},
	}}
	m.publish(t, same, same)
	require.Equal(t, 2, s.IngestAll(m.source(name+"/%23")).Stored)

	got := s.Take()
	require.Equal(t, map[string]string{"mqtt-retain": "1"}, got[0].Headers)
	require.Equal(t, name+"/a/b", got[1].Topic)
	require.Equal(t, map[string]string{
		"content-type": "text/plain", "correlation-id": "\xff", "reply-to": "/topic/answers", "amq-msg-type": "text", "via": "a", "via.2": "b",
	}, got[1].Headers)
}

func (m mosquitto) qos2(t *testing.T) {
	s, topic := relaytest.NewSite(t), newName()
	owner := m.connect(t, topic, func(*paho.Publish) {})
	fixture.Must(owner.Subscribe(t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: topic, QoS: 2}}}))
	require.NoError(t, owner.Disconnect(&paho.Disconnect{}))
	for range 10 {
		m.publish(t, &paho.Publish{Topic: topic, QoS: 2})
	}
	source := m.source(topic + "?client_id=" + topic)
	in := s.Ingest(source, relay.IngestOptions{UntilEmpty: true, Window: 2, Idle: time.Second})
	require.NoError(t, in.Wait())
	require.Equal(t, 10, in.Stored)
	require.Zero(t, s.IngestAll(source))
}
