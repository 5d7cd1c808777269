package mochi_test

import (
	"bytes"
	"sync/atomic"
	"testing"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/mochi"
	"github.com/restante-mq/restante/storage"
)

func aliased(pk *packet) { pk.Properties.TopicAlias, pk.Properties.TopicAliasFlag = 1, true }

// guard is a user's hook. It bars the topic "secret" while locked, and rewrites or rejects some payloads.
type guard struct {
	mqtt.HookBase
	locked atomic.Bool
}

func (*guard) Provides(event byte) bool {
	return event == mqtt.OnConnectAuthenticate || event == mqtt.OnACLCheck || event == mqtt.OnPublish
}

func (*guard) OnConnectAuthenticate(_ *mqtt.Client, pk packet) bool { return !pk.Connect.PasswordFlag }

func (g *guard) OnACLCheck(_ *mqtt.Client, topic string, _ bool) bool {
	return topic != "secret" || !g.locked.Load()
}

func (*guard) OnPublish(_ *mqtt.Client, pk packet) (packet, error) {
	switch string(pk.Payload) {
	case "rejected":
		return pk, packets.ErrRejectPacket
	case "ignored":
		return pk, packets.CodeSuccessIgnore
	case "invalid":
		return pk, packets.ErrPayloadFormatInvalid
	case "failed":
		return pk, assert.AnError
	}
	pk.Payload = bytes.ReplaceAll(pk.Payload, []byte("draft"), []byte("final"))
	return pk, nil
}

func TestOtherHooksStillDecide(t *testing.T) {
	g := &guard{}
	b := start(t, func(b *broker) { b.hooks = []mqtt.Hook{g} })
	b.offline("sub", "#", 1)
	pub := b.connect("pub", transient)
	pub.publish("secret", "readable until the lock", 1)
	pub.publish("secret", "retained", 0, retained)
	g.locked.Store(true)
	pub.send(message(1, "secret", "unwritable", 1))
	assert.Equal(t, packets.ErrNotAuthorized.Code, pub.expect(packets.Puback, 1).ReasonCode)
	pub.send(message(2, "t", "rejected", 1))
	pub.publish("t", "draft", 1)
	intruder := dial(t, b.addr, "sub", clean, func(pk *packet) { pk.Connect.PasswordFlag, pk.Connect.Password = true, []byte("wrong") })
	assert.NotZero(t, intruder.expect(packets.Connack, 0).ReasonCode)
	assert.Equal(t, 2, b.pending("sub"))

	b.crash()
	sub := b.resume("sub")
	sub.take("final")
	b.awaitPending("sub", 0)
	assert.Equal(t, 1, b.stats("sub").Dead, "what it was owed before the lock")
	require.NoError(t, b.server.Publish("secret", []byte("not owed"), false, 1))
	assert.Equal(t, 1, b.stats("sub").Dead+b.pending("sub"))
	sub.send(subscription(packets.Subscription{Filter: "secret", Qos: 1}))
	assert.Equal(t, []byte{packets.ErrNotAuthorized.Code}, sub.expect(packets.Suback, 9999).ReasonCodes)
	assert.Len(t, b.records("subscriptions"), 1)
	sub.subscribe("+", 1)
	sub.ping()
	assert.Empty(t, sub.publishes)
}

func TestAnotherHooksErrorIsNotAcknowledged(t *testing.T) {
	b := start(t, func(b *broker) { b.hooks = []mqtt.Hook{&guard{}} })
	b.offline("sub", "t", 1)
	pub, old := b.connect("pub", transient), b.connect("old", v3)
	pub.publish("t", "ignored", 1)
	pub.send(message(1, "t", "invalid", 1))
	assert.Equal(t, packets.ErrPayloadFormatInvalid.Code, pub.expect(packets.Puback, 1).ReasonCode)
	pub.send(message(1, "t", "invalid", 2))
	assert.Equal(t, packets.ErrPayloadFormatInvalid.Code, pub.expect(packets.Pubrec, 1).ReasonCode)
	pub.send(message(2, "t", "failed", 1))
	pub.expectClosed()
	old.send(message(1, "t", "invalid", 2))
	old.expectClosed()
	assert.Zero(t, b.pending("sub"))
}

func TestPropertiesSurviveACrash(t *testing.T) {
	b := start(t)
	sub := b.connect("sub")
	sub.subscribeWith(packets.Subscription{Filter: "t/+", Qos: 1, Identifier: 7})
	sub.subscribeWith(packets.Subscription{Filter: "t/#", Qos: 2, Identifier: 300})
	b.offline("old", "t/a", 1, v3)
	b.crash()
	want := packets.Properties{
		PayloadFormat: 1, PayloadFormatFlag: true, ContentType: "text/plain", ResponseTopic: "reply", CorrelationData: []byte{0, 255},
		User: []packets.UserProperty{{Key: "k", Val: "2"}, {Key: "k", Val: "1"}},
	}
	pub := b.connect("pub", transient)
	pub.publish("t/a", "first", 2, retained, func(pk *packet) { pk.Properties = want }, aliased)
	pub.publish("", "by alias", 1, func(pk *packet) { pk.Properties = want }, aliased)

	b.crash()
	late := b.connect("late")
	late.subscribe("t/a", 1)
	assert.Equal(t, want, late.take("first").Properties)
	want.SubscriptionIdentifier = []int{7, 300}
	sub = b.resume("sub", func(pk *packet) { pk.Properties.RequestProblemInfoFlag = true })
	first := sub.take("first")
	assert.Equal(t, want, first.Properties)
	assert.EqualValues(t, 2, first.FixedHeader.Qos)
	assert.Equal(t, "t/a", sub.take("by alias").TopicName)
	b.resume("old", v3).take("first", "by alias")
}

func TestEachSubscriberGetsAMessageOnce(t *testing.T) {
	b := start(t)
	subs := []*client{b.connect("session"), b.connect("transient", transient), b.connect("old", v3, clean)}
	for _, sub := range subs {
		sub.subscribe("t/#", 1)
		sub.subscribe("t/+", 1)
	}
	b.connect("pub", transient).publish("t/a", "from a client", 1)
	require.NoError(t, b.server.Publish("t/a", []byte("inline"), false, 1))
	for _, sub := range subs {
		sub.take("from a client", "inline")
	}
}

func TestNoLocalSurvivesACrash(t *testing.T) {
	b := start(t)
	c := b.connect("both")
	c.publish("t", "its own, retained", 1, retained)
	c.subscribeWith(packets.Subscription{Filter: "t", Qos: 1, NoLocal: true})
	b.crash()
	c = b.resume("both")
	c.publish("t", "its own", 1)
	b.connect("pub", transient).publish("t", "another's", 1)
	c.take("another's")
}

func TestAFilterThatEndsInBothWildcardsMatchesItsParentLevel(t *testing.T) {
	b := start(t)
	b.offline("stored", "a/+/#", 1)
	b.crash()
	live, member, both, gone := b.connect("live", transient), b.connect("member", transient), b.connect("both", transient), b.connect("gone", transient)
	live.subscribe("+/+/#", 1)
	member.subscribe("$share/g/a/+/#", 1)
	both.subscribeWith(packets.Subscription{Filter: "a/+/#", Qos: 1, Identifier: 1})
	both.subscribeWith(packets.Subscription{Filter: "a/+", Identifier: 2})
	gone.subscribe("a/+/#", 1)
	gone.subscribe("end", 1)
	gone.ask(unsubscription("a/+/#"), packets.Unsuback)
	pub := b.connect("pub", transient)
	for _, topic := range []string{"a", "$a/b", "a/b", "a/b/c", "end"} {
		pub.publish(topic, topic, 1)
	}
	for _, sub := range []*client{b.resume("stored"), live, member} {
		sub.take("a/b", "a/b/c")
	}
	parent := both.take("a/b")
	assert.Equal(t, []int{1, 2}, parent.Properties.SubscriptionIdentifier)
	assert.EqualValues(t, 1, parent.FixedHeader.Qos)
	both.take("a/b/c")
	gone.take("end")
}

func TestNoLocalHoldsOnlyForItsOwnSubscription(t *testing.T) {
	b := start(t)
	for _, c := range []*client{b.connect("stored"), b.connect("live", transient)} {
		c.subscribeWith(packets.Subscription{Filter: "t/#", Qos: 2, NoLocal: true, Identifier: 1})
		c.subscribeWith(packets.Subscription{Filter: "t/echo", Qos: 1, Identifier: 2})
		c.publish("t/other", "not for itself", 2)
		c.publish("t/echo", "for itself", 2)
		own := c.take("for itself")
		assert.Equal(t, []int{2}, own.Properties.SubscriptionIdentifier)
		assert.EqualValues(t, 1, own.FixedHeader.Qos)
	}
}

func TestAttachRefusesWhatCannotWork(t *testing.T) {
	b := start(t)
	for _, window := range []int{-1, storage.MaxReceive + 1} {
		assert.ErrorIs(t, mochi.Attach(t.Context(), newServer(), b.store, mochi.Options{Window: window}), storage.ErrInvalid)
	}
	assert.ErrorIs(t, mochi.Attach(t.Context(), nil, b.store, mochi.Options{}), storage.ErrInvalid)
	assert.ErrorIs(t, mochi.Attach(t.Context(), newServer(), nil, mochi.Options{}), storage.ErrInvalid)
	assert.ErrorContains(t, mochi.Attach(t.Context(), b.server, b.store, mochi.Options{}), "storage hook already")
	assert.ErrorContains(t, mochi.Attach(t.Context(), &mqtt.Server{}, b.store, mochi.Options{}), "mqtt.New")
	b.wire.setDown(true)
	server := newServer()
	require.NoError(t, server.AddHook(&guard{}, nil))
	assert.ErrorIs(t, mochi.Attach(t.Context(), server, b.store, mochi.Options{}), storage.ErrUnavailable)

	b.wire.setDown(false)
	addr, err := serve(t.Context(), server, b.store, mochi.Options{})
	require.NoError(t, err)
	defer server.Close()
	connect(t, addr, "after a second try", transient)
}
