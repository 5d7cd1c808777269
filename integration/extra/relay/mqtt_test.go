package relay_test

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/relay/mqtt"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/relaytest"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage"
)

type mosquitto struct{ *testserver.Broker }

func TestMQTT(t *testing.T) {
	t.Parallel()
	m := mosquitto{testserver.StartMosquitto(t, fmt.Sprint("message_size_limit ", maxBody), fmt.Sprint("max_packet_size ", 4*maxBody))}
	b := broker{
		parse: mqtt.New, tooLarge: "0x95", stop: m.Stop,
		restart: func(t *testing.T) { require.NoError(t, m.Restart(t.Context())) },
		destination: func(t *testing.T) (string, func() []storage.Message) {
			topic := "shop/" + newName()
			m.subscribe(t, topic)
			return m.URL() + "/" + topic, func() []storage.Message { return m.read(t, topic) }
		},
	}
	b.runCommonTests(t)
	t.Run("ingest", m.testIngest)
	b.run(t, "TLS", trial.throughTLSProxy)
	b.run(t, "the broker falls silent", trial.networkStalls)
	b.run(t, "the topic needs a permission", func(t trial) {
		t.requireNoStart(t.parse.must(t.T, m.URL()+"/forbidden/topic"), "Not authorized")
	})
	b.run(t, "a packet over the broker's maximum", func(t trial) {
		t.requireRefused(storage.Message{Body: make([]byte, 4*maxBody)}, "the broker's maximum is 262144")
	})
	b.run(t, "a header that is not text", func(t trial) {
		t.requireRefused(storage.Message{Headers: map[string]string{"digest": "\xff"}}, `header "digest"`)
	})
}

func TestMQTTWithoutQoS1(t *testing.T) {
	url := testserver.StartMosquitto(t, "max_qos 0").URL() + "/topic"
	trial{Site: relaytest.NewSite(t)}.requireNoStart(parser(mqtt.New).must(t, url), "QoS 1")
}

// connect resumes the persistent session that is named like the topic.
func (m mosquitto) connect(t testing.TB, topic string, receive func(*paho.Publish)) *paho.Client {
	u, err := url.Parse(m.URL())
	require.NoError(t, err)
	conn, err := net.Dial("tcp", u.Host)
	require.NoError(t, err)
	client := paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), PacketTimeout: fixture.Patience,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			receive(r.Packet)
			return true, nil
		}},
	})
	password, _ := u.User.Password()
	_, err = client.Connect(t.Context(), &paho.Connect{
		ClientID: topic, Username: u.User.Username(), UsernameFlag: true, Password: []byte(password), PasswordFlag: true,
		Properties: &paho.ConnectProperties{SessionExpiryInterval: new(uint32(3600)), RequestProblemInfo: true},
	})
	require.NoError(t, err)
	return client
}

func (m mosquitto) subscribe(t testing.TB, topic string) {
	client := m.connect(t, topic, func(*paho.Publish) {})
	_, err := client.Subscribe(t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: topic, QoS: 1}}})
	require.NoError(t, err)
	require.NoError(t, client.Disconnect(&paho.Disconnect{}))
}

// read takes the session's backlog, up to a last message of its own.
func (m mosquitto) read(t *testing.T, topic string) (messages []storage.Message) {
	ctx, cancel := context.WithTimeout(t.Context(), fixture.Patience)
	defer cancel()
	client := m.connect(t, topic, func(p *paho.Publish) {
		if string(p.Payload) == "the end" {
			cancel()
			return
		}
		headers := map[string]string{}
		for _, property := range p.Properties.User {
			headers[property.Key] = property.Value
		}
		messages = append(messages, arrival(headers, p.Payload))
	})
	_, err := client.Publish(t.Context(), &paho.Publish{Topic: topic, QoS: 1, Payload: []byte("the end")})
	require.NoError(t, err)
	<-ctx.Done()
	require.NoError(t, client.Disconnect(&paho.Disconnect{}))
	require.ErrorIs(t, ctx.Err(), context.Canceled)
	return messages
}

func TestMQTTGivesUpOnABrokerThatKeepsTheSessionAndHangsUp(t *testing.T) {
	listener := fixture.Listen(t)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		// A failure here shows in the client.
		_, _ = packets.ReadPacket(conn)
		_, _ = (&packets.Connack{Properties: &packets.Properties{SessionExpiryInterval: new(uint32(60))}}).WriteTo(conn)
		_, _ = packets.ReadPacket(conn)
	}()

	link, err := parser(mqtt.New).must(t, "mqtt://"+listener.Addr().String()+"/topic").Connect(t.Context())
	require.NoError(t, err)
	defer link.Close()
	require.Error(t, link.Send(t.Context(), []storage.Message{{ID: "unanswered"}})[0])
	require.True(t, link.Broken())
}
