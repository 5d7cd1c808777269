package mochi_test

import (
	"strings"
	"testing"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
)

// willing gives a CONNECT a will whose payload is "gone".
func willing(topic string, qos byte, retain bool, delay uint32) func(*packet) {
	return func(pk *packet) {
		c := &pk.Connect
		c.WillFlag, c.WillTopic, c.WillPayload, c.WillQos, c.WillRetain = true, topic, []byte("gone"), qos, retain
		c.WillProperties.WillDelayInterval = delay
	}
}

// awaitDue waits until a will's delay has begun.
func (b *broker) awaitDue() {
	b.t.Helper()
	fixture.Until(b.t, "a will has a due time", func() bool {
		wills := b.records("wills")
		return len(wills) == 1 && strings.Contains(wills[0].Headers["mqtt-will"], `"due"`)
	})
}

// expectNothingMore shows that a subscriber of the topic has had all its messages.
func (b *broker) expectNothingMore(sub *client, topic string) {
	b.t.Helper()
	require.NoError(b.t, b.server.Publish(topic, []byte("the end"), false, 1))
	sub.take("the end")
}

func TestAWillIsPublishedOnceWhetherItsClientOrTheBrokerDies(t *testing.T) {
	t.Parallel()
	for name, delay := range map[string]uint32{"at once": 0, "delayed": 1} {
		t.Run(name, func(t *testing.T) {
			b := start(t)
			b.offline("sub", "will/+", 2)
			live := b.connect("live", transient)
			live.subscribe("will/+", 1)
			want := packets.Properties{
				MessageExpiryInterval: 600, ContentType: "text/plain", ResponseTopic: "back", CorrelationData: []byte{0, 1},
				PayloadFormat: 1, PayloadFormatFlag: true, User: []packets.UserProperty{{Key: "b", Val: "1"}, {Key: "a", Val: "2"}},
			}
			described := func(pk *packet) { pk.Connect.WillProperties = want }
			b.connect("polite", willing("will/polite", 1, true, delay)).disconnect()
			b.connect("alive", described, willing("will/alive", 2, true, delay))
			b.connect("dying", described, willing("will/dying", 2, true, delay)).conn.Close()
			assert.Equal(t, "will/dying", live.take("gone").TopicName)

			b.crash()
			b.awaitRecords("wills", 0)
			b.crash()
			sub := b.resume("sub")
			for _, topic := range []string{"will/dying", "will/alive"} {
				will := sub.take("gone")
				assert.Equal(t, topic, will.TopicName)
				assert.EqualValues(t, 2, will.FixedHeader.Qos)
				assert.InDelta(t, 600, will.Properties.MessageExpiryInterval, 60)
				will.Properties.MessageExpiryInterval = 600
				assert.Equal(t, want, will.Properties)
			}
			b.expectNothingMore(sub, "will/end")
			assert.Len(t, b.records("retained"), 2)
		})
	}
}

func TestADelayedWillOutlastsRestartsUntilItsSessionGoesOnOrEnds(t *testing.T) {
	b := start(t)
	b.offline("sub", "will", 1)
	b.connect("device", willing("will", 1, false, 3000))
	b.crash()
	b.awaitDue()
	due := b.records("wills")[0].Headers
	b.stop()
	b.start()
	assert.Equal(t, due, b.records("wills")[0].Headers)
	b.resume("device")
	assert.Empty(t, b.records("wills"))

	b.resume("device", willing("will", 1, false, 3000))
	b.resume("device", willing("will", 1, false, 3000)).conn.Close() // a takeover counts as a return
	b.awaitDue()
	assert.Zero(t, b.pending("sub"))
	b.crash()
	b.connect("device", clean)
	assert.Equal(t, 1, b.pending("sub"))
	assert.Empty(t, b.records("wills"))
}

func TestAWillWaitsNoLongerThanItsSession(t *testing.T) {
	b := start(t)
	sub := b.connect("sub")
	sub.subscribe("will", 1)
	b.connect("device", lasting(1), willing("will", 1, false, 3000)).conn.Close()
	sub.take("gone")
}

func TestAWillComesBeforeWhatItsSuccessorPublishes(t *testing.T) {
	b := start(t)
	sub := b.connect("sub")
	sub.subscribe("status", 1)
	device := b.connect("device", v3, clean, willing("status", 1, true, 0))
	for i := range 50 {
		if i%2 == 0 {
			device.conn.Close()
		}
		device = b.connect("device", v3, clean, willing("status", 1, true, 0))
		device.publish("status", "online", 1, retained)
		sub.take("gone", "online")
	}
	b.awaitConnected(2)
	_, listed := b.server.Clients.Get("device")
	assert.True(t, listed)
}

func TestOnlyANormalDisconnectCancelsAWill(t *testing.T) {
	b := start(t)
	sub := b.connect("sub")
	sub.subscribe("will", 1)
	for _, disconnect := range []string{"\xe0\x01\x04", "\xe0\x02\x04\x00", "\xe0\x02\x80\x00"} {
		b.connect("device", transient, willing("will", 1, false, 0)).write(disconnect)
		sub.take("gone")
	}
	for _, disconnect := range []string{"\xe0\x00", "\xe0\x01\x00"} {
		device := b.connect("device", transient, willing("will", 1, false, 0))
		device.write(disconnect)
		device.expectClosed()
		assert.Empty(t, b.records("wills"))
	}
	b.expectNothingMore(sub, "will")
}

func TestAWillThatCannotBeStoredRefusesItsConnection(t *testing.T) {
	b := start(t, func(b *broker) { b.maxBody = 1000 })
	large := dial(t, b.addr, "large", transient, willing("will", 1, false, 0), func(pk *packet) { pk.Connect.WillPayload = make([]byte, 1001) })
	assert.Equal(t, packets.ErrPacketTooLarge.Code, large.expect(packets.Connack, 0).ReasonCode)
	b.wire.setDown(true)
	unlucky := dial(t, b.addr, "unlucky", transient, willing("will", 1, false, 0))
	assert.Equal(t, packets.ErrServerUnavailable.Code, unlucky.expect(packets.Connack, 0).ReasonCode)
}

// censor withdraws the wills of one user, and reports those that are sent.
type censor struct {
	mqtt.HookBase
	sent chan string
}

func (*censor) Provides(event byte) bool { return event == mqtt.OnWill || event == mqtt.OnWillSent }

func (*censor) OnWill(client *mqtt.Client, will mqtt.Will) (mqtt.Will, error) {
	if string(client.Properties.Username) == "banned" {
		return mqtt.Will{}, nil
	}
	will.Payload = []byte("seen")
	return will, nil
}

func (c *censor) OnWillSent(client *mqtt.Client, _ packet) { c.sent <- client.ID }

func TestOtherHooksAndInlineSubscribersSeeWills(t *testing.T) {
	b := start(t)
	b.offline("sub", "will", 1)
	b.connect("first", willing("will", 1, false, 0))
	b.connect("banned", willing("will", 1, false, 0), func(pk *packet) { pk.Connect.UsernameFlag, pk.Connect.Username = true, []byte("banned") })
	c, inline := &censor{sent: make(chan string, 9)}, make(chan string, 9)
	b.hooks = []mqtt.Hook{c}
	b.crash()
	assert.Equal(t, "first", fixture.Receive(t, "OnWillSent", c.sent))
	assert.Empty(t, b.records("wills"))
	require.NoError(t, b.server.Subscribe("will", 1, func(_ *mqtt.Client, _ packets.Subscription, pk packet) { inline <- pk.Origin }))
	b.connect("second", willing("will", 1, false, 0)).conn.Close()
	assert.Equal(t, "second", fixture.Receive(t, "the inline subscriber's message", inline))
	sub := b.resume("sub")
	sub.take("seen", "seen")
	b.expectNothingMore(sub, "will")
}

func TestARefusedConnectLeavesNoWillIfItsCommitHappened(t *testing.T) {
	b := start(t)
	b.offline("sub", "will/+", 1)
	b.connect("delayed", willing("will/first", 1, false, 600)).conn.Close()
	b.awaitDue()
	before := b.records("wills")[0].Headers
	for _, id := range []string{"new", "delayed"} {
		b.wire.loseAnswer.Store(true)
		c := dial(t, b.addr, id, willing("will/refused", 1, false, 0), func(pk *packet) {
			if id == "new" {
				transient(pk)
			}
		})
		require.Equal(t, packets.ErrServerUnavailable.Code, c.expect(packets.Connack, 0).ReasonCode)
		c.expectClosed()
	}
	b.crash()
	b.expectNothingMore(b.resume("sub"), "will/end")
	require.Len(t, b.records("wills"), 1)
	assert.Equal(t, before, b.records("wills")[0].Headers)
}

func TestLargeWillsOfSessionsCountTowardsTheMemoryLimit(t *testing.T) {
	b := start(t, func(b *broker) { b.limits.Memory = 256 << 10 })
	large := func(pk *packet) {
		willing("will", 1, false, 600)(pk)
		pk.Connect.WillPayload = make([]byte, 60<<10)
	}
	answer := func(id string, changes ...func(*packet)) byte {
		c := dial(t, b.addr, id, changes...)
		defer c.conn.Close()
		return c.expect(packets.Connack, 0).ReasonCode
	}
	for _, id := range []string{"0", "1", "2", "3"} {
		require.Zero(t, answer(id, large))
	}
	assert.Equal(t, packets.ErrQuotaExceeded.Code, answer("another", large))
	b.crash()
	assert.Equal(t, packets.ErrQuotaExceeded.Code, answer("another", large))
	assert.Zero(t, answer("0", large), "its own share is free for it")
	assert.Zero(t, answer("small", willing("will", 1, false, 600)))
	require.Zero(t, answer("1", transient))
	assert.Zero(t, answer("another", large))
}
