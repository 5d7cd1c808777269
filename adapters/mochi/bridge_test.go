package mochi_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

const feedQueue = "restante.feed/mqtt"

func bridged(b *broker) { b.options.Bridge = true }

// program is another process on the broker's engine.
type program struct {
	t *testing.T
	*storage.Store
}

func (b *broker) program() program {
	b.t.Helper()
	store, err := storage.Open(b.t.Context(), func(ctx context.Context, config driver.Config) (driver.Driver, error) {
		return b.open(ctx, config)
	}, "", teststore.Options())
	require.NoError(b.t, err)
	b.t.Cleanup(func() { store.Close() })
	return program{b.t, store}
}

func (p program) subscribe(queue, pattern string) {
	p.t.Helper()
	require.NoError(p.t, p.Subscribe(p.t.Context(), queue, pattern))
}

func (p program) publish(topic string, bodies ...string) {
	p.t.Helper()
	var batch storage.Batch
	for _, body := range bodies {
		batch.Publish(topic, storage.Message{Body: []byte(body)})
	}
	_, err := p.Apply(p.t.Context(), &batch)
	require.NoError(p.t, err)
}

func (p program) publishMessage(topic string, m storage.Message) {
	p.t.Helper()
	_, err := p.Publish(p.t.Context(), topic, m)
	require.NoError(p.t, err)
}

func (p program) peek(queue string) []storage.Entry {
	p.t.Helper()
	return fixture.Collect(p.t, p.Peek(p.t.Context(), queue))
}

func (p program) bodies(queue string) (bodies []string) {
	p.t.Helper()
	for _, entry := range p.peek(queue) {
		bodies = append(bodies, string(entry.Body))
	}
	return bodies
}

func (p program) feedPatterns() []string {
	p.t.Helper()
	queues, err := p.Queues(p.t.Context())
	require.NoError(p.t, err)
	if at := slices.IndexFunc(queues, func(q storage.Queue) bool { return q.Name == feedQueue }); at >= 0 {
		return queues[at].Patterns
	}
	return nil
}

func TestAPublishReachesSubscribedQueuesOnceAndClientsOnce(t *testing.T) {
	b := start(t, bridged)
	other, stored, live := b.program(), b.connect("stored"), b.connect("live", transient)
	stored.subscribe("plant/#", 2)
	live.subscribe("plant/#", 2)
	other.subscribe("heat", "plant.*.heat")
	other.subscribe("all", ">")
	pub := b.connect("pub", willing("plant/7/heat", 1, false, 0))
	pub.publish("plant/7/heat", "0", 0)
	stored.take("0")
	pub.publish("plant/7.5/heat", "1", 1, retained)
	pub.publish("plant/7/cold", "other", 1)
	pub.publish("plant/7/heat", "2", 2)
	require.NoError(t, b.server.Publish("plant/7/heat", []byte("inline"), false, 1))
	pub.conn.Close()
	stored.take("1", "other", "2", "inline", "gone")
	other.publish("plant.7.heat", "from the store")
	stored.take("from the store")
	live.take("0", "1", "other", "2", "inline", "gone", "from the store")

	b.crash()
	late := b.connect("late")
	late.subscribe("plant/#", 1)
	late.take("1")
	assert.Equal(t, []string{"0", "1", "2", "inline", "gone", "from the store"}, other.bodies("heat"))
	assert.Equal(t, "plant.7/5.heat", other.peek("heat")[1].Topic)
	assert.Len(t, other.peek("all"), 7, "nothing under $SYS")
}

func TestAQueuesCopyIsInTheCommitOfTheSessionsAndOfTheExchange(t *testing.T) {
	b := start(t, bridged)
	other := b.program()
	other.subscribe("queue", "t")
	b.offline("sub", "t", 2)
	pub := b.connect("pub")
	held, release := b.wire.holdNextWrite(t)
	pub.send(message(1, "t", "once", 2))
	fixture.Receive(t, "the commit", held)
	assert.Empty(t, pub.others)
	b.wire.holdNextWrite(t) // a second commit would keep the PUBREC from coming
	release()
	pub.expect(packets.Pubrec, 1)
	assert.Equal(t, []string{"once"}, other.bodies("queue"))
	assert.Equal(t, 1, b.pending("sub"))
	b.wire.hold.Store(nil)

	b.crash()
	pub = b.resume("pub")
	pub.ask(message(1, "t", "once", 2, func(pk *packet) { pk.FixedHeader.Dup = true }), packets.Pubrec)
	pub.ask(bare(packets.Pubrel, 1), packets.Pubcomp)
	assert.Equal(t, []string{"once"}, other.bodies("queue"))
	assert.Equal(t, 1, b.pending("sub"))
}

func TestWhatIsPublishedWhileTheServerIsDownReachesItsSessionsOnce(t *testing.T) {
	b := start(t, bridged)
	other := b.program()
	b.offline("sub", "a/+/#", 2)
	b.offline("member", "$share/g/a/b", 1)
	b.wire.setDown(true)
	b.stop()
	other.publish("a.b", numbers(0, 1000)...)
	b.start()
	b.crash() // with some of them passed on
	late := b.connect("late", transient)
	late.subscribe("a/b", 1)
	other.publish("a.b", "new")
	late.take("new")
	sub := b.resume("sub")
	sub.take(numbers(0, 1000)...)
	assert.EqualValues(t, 2, sub.take("new").FixedHeader.Qos)
	b.resume("member").take(append(numbers(0, 1000), "new")...)
}

func TestANewSubscriptionGetsNothingThatTheFeedHeldBefore(t *testing.T) {
	b := start(t, bridged)
	other, old := b.program(), b.connect("old", transient)
	old.subscribe("t/a", 1)
	reached, resume := make(chan struct{}, 9), make(chan struct{})
	require.NoError(t, b.server.Subscribe("stall", 1, func(*mqtt.Client, packets.Subscription, packet) {
		reached <- struct{}{}
		<-resume
	}))
	other.publish("stall", "")
	fixture.Receive(t, "the inline subscriber's message", reached)
	other.publish("t.a", "early")
	old.subscribe("t/#", 1)
	newer := []*client{b.connect("stored"), b.connect("live", transient)}
	for _, sub := range newer {
		sub.subscribe("t/#", 1)
	}
	other.publish("t.a", "late")
	close(resume)
	old.take("early", "late")
	for _, sub := range newer {
		sub.take("late")
	}
}

func TestACommitOfTheFeedWithAnUnknownOutcomeDeliversOnce(t *testing.T) {
	b := start(t, bridged)
	b.offline("stored", "t", 2)
	other, live := b.program(), b.connect("live", transient)
	live.subscribe("t", 2)
	b.wire.loseAnswer.Store(true)
	other.publish("t", "first")
	live.take("first")
	assert.False(t, b.wire.loseAnswer.Load())
	other.publish("t", "second")
	live.take("second")
	b.resume("stored").take("first", "second")
}

func TestPropertiesBecomeHeadersAndBack(t *testing.T) {
	b := start(t, bridged)
	other, sub := b.program(), b.connect("sub")
	other.subscribe("queue", "out")
	sub.subscribe("in/+", 2)
	want := packets.Properties{
		ContentType: "text/plain", CorrelationData: []byte{0, 255}, ResponseTopic: "replies/v1.2", PayloadFormat: 1, PayloadFormatFlag: true,
		MessageExpiryInterval: 600,
		User:                  []packets.UserProperty{{Key: "z", Val: "1"}, {Key: "z", Val: "2"}, {Key: "mqtt-qos", Val: "0"}, {Val: "no name"}},
	}
	b.connect("pub", transient).publish("out", "text", 1, func(pk *packet) { pk.Properties = want })
	stored := other.peek("queue")[0]
	assert.Equal(t, map[string]string{
		"content-type": "text/plain", "correlation-id": "\x00\xff", "reply-to": "/topic/replies.v1/2", "amq-msg-type": "text", "z": "1", "mqtt-qos": "1",
		"mqtt-user-properties": `[["z","1"],["z","2"],["mqtt-qos","0"],["","no name"]]`,
	}, stored.Headers)
	assert.Equal(t, "pub", stored.Producer)
	assert.WithinDuration(t, time.Now().Add(600*time.Second), stored.Expires, time.Minute)

	other.publishMessage("in.a/b", storage.Message{Body: stored.Body, Headers: stored.Headers, TTL: 600 * time.Second})
	back := sub.take("text")
	assert.Equal(t, "in/a.b", back.TopicName)
	assert.EqualValues(t, 1, back.FixedHeader.Qos)
	assert.InDelta(t, 600, back.Properties.MessageExpiryInterval, 60)
	back.Properties.MessageExpiryInterval = 600
	assert.Equal(t, want, back.Properties)

	other.publishMessage("in.a", storage.Message{Body: []byte{255}, Headers: map[string]string{
		"reply-to": "/queue/replies", "binary": "a\x00\xff\n", "amq-msg-type": "text", "mqtt-retain": "1", "mqtt-topic": "elsewhere",
	}})
	odd := sub.take("\xff")
	assert.Equal(t, "in/a", odd.TopicName)
	assert.Equal(t, packets.Properties{User: []packets.UserProperty{
		{Key: "binary", Val: "a%00%FF%0A"}, {Key: "mqtt-topic", Val: "elsewhere"}, {Key: "reply-to", Val: "/queue/replies"},
	}}, odd.Properties)
	assert.Empty(t, b.records("retained"))
}

func TestTheACLAndTheServersOwnTopicsHoldAcrossTheBridge(t *testing.T) {
	g := &guard{}
	b := start(t, bridged, func(b *broker) { b.hooks = []mqtt.Hook{g} })
	other, subs := b.program(), []*client{b.connect("stored"), b.connect("live", transient)}
	other.subscribe("queue", "secret")
	for _, sub := range subs {
		sub.subscribe("#", 1)
		sub.subscribe("$SYS/forged", 1)
	}
	g.locked.Store(true)
	subs[0].send(message(1, "secret", "denied", 1))
	assert.Equal(t, packets.ErrNotAuthorized.Code, subs[0].expect(packets.Puback, 1).ReasonCode)
	assert.Empty(t, other.peek("queue"))
	for _, topic := range []string{"secret", "$SYS.forged", "$hidden", "public"} {
		other.publish(topic, topic)
	}
	for _, sub := range subs {
		sub.take("public")
	}
}

func TestAMessageThatTheOtherSideCannotTakeIsNeitherLostNorInTheWay(t *testing.T) {
	b := start(t, bridged, func(b *broker) { b.maxBody = 1000 })
	other, sub, long := b.program(), b.connect("sub"), "t/"+strings.Repeat("x", 600)
	sub.subscribe(long, 1)
	sub.publish(long, "for MQTT alone", 1)
	sub.take("for MQTT alone")
	other.subscribe("queue", "t.>")
	sub.send(message(1, long, "refused", 1))
	assert.Equal(t, packets.ErrImplementationSpecificError.Code, sub.expect(packets.Puback, 1).ReasonCode)

	sub.subscribe("in", 1)
	other.publish("in", "before", strings.Repeat("x", 1001), "after")
	other.publishMessage("in", storage.Message{Headers: map[string]string{"swells": strings.Repeat("\x00", 30_000)}})
	other.publish("in", "last")
	sub.take("before", "after", "last")
	assert.Len(t, fixture.Collect(t, other.DeadLetters(t.Context(), feedQueue)), 2)
}

func TestTheFeedSubscribesOnlyToWhatIsWanted(t *testing.T) {
	b := start(t, bridged)
	other, stored, live := b.program(), b.connect("stored"), b.connect("live", transient)
	stored.subscribe("$share/g/kept/+", 1)
	stored.subscribe("dropped", 1)
	stored.ask(unsubscription("dropped"), packets.Unsuback)
	live.subscribe("live/#", 1)
	b.offline("ended", "ended", 1)
	b.connect("ended", transient)
	require.NoError(t, b.server.Subscribe("inline", 1, func(*mqtt.Client, packets.Subscription, packet) {}))
	assert.Subset(t, other.feedPatterns(), []string{"kept.*", "live.>", "inline"})
	b.stop()
	assert.Equal(t, []string{"kept.*"}, other.feedPatterns())

	b.options.Bridge = false
	b.start()
	assert.Empty(t, other.feedPatterns())
	other.subscribe("queue", ">")
	b.connect("pub").publish("kept/a", "for MQTT alone", 1)
	assert.Empty(t, other.peek("queue"))
}

func TestTheBridgeNeedsNoDatabaseForWhatStoresNothing(t *testing.T) {
	b := start(t, bridged)
	b.program().subscribe("queue", "stored")
	sub, pub := b.connect("sub", transient), b.connect("pub", transient)
	sub.subscribe("live", 1)
	pub.publish("stored", "before", 1)
	b.wire.setDown(true)
	pub.publish("live", "in the outage", 1)
	sub.take("in the outage")
	pub.send(message(1, "stored", "not acknowledged", 1))
	pub.expectClosed()
}

// libmosquitto hangs up on such a topic, and so would never get past it in its session's queue.
func TestNoSubscriberIsSentATopicWithAControlCharacter(t *testing.T) {
	b := start(t, bridged)
	other, sub, pub := b.program(), b.connect("sub"), b.connect("pub")
	sub.subscribe("#", 1)
	for _, topic := range []string{"a\r", "a\u0085", "a\uffff"} {
		other.publish(topic, "from the store")
		pub.send(message(1, topic, "from a client", 1))
		assert.Equal(t, packets.ErrTopicNameInvalid.Code, pub.expect(packets.Puback, 1).ReasonCode)
		assert.NotZero(t, dial(t, b.addr, "willing", willing(topic, 1, false, 0)).expect(packets.Connack, 0).ReasonCode)
	}
	other.publish("größe", "last")
	sub.take("last")
	assert.Len(t, fixture.Collect(t, other.DeadLetters(t.Context(), feedQueue)), 3)
}
