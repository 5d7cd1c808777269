package mochi_test

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const shared = "$share/group/t"

var sessionKinds = map[string]func(*packet){"stored": lasting(3600), "live": transient}

func (b *broker) member(id string, qos byte, changes ...func(*packet)) *client {
	b.t.Helper()
	c := b.connect(id, changes...)
	c.subscribe(shared, qos)
	return c
}

func TestASharedSubscriptionPrefersAConnectedMember(t *testing.T) {
	b := start(t)
	b.offline("a", shared, 1)
	b.offline("b", shared, 1)
	b.offline("keeps nothing", shared, 0)
	b.offline("other group", "$share/restante/#", 1)
	b.crash()
	pub := b.connect("pub", transient)
	pub.publishAll("t", numbers(0, 600))
	pub.publish("$hidden", "no wildcard matches this", 1)
	assert.Equal(t, 600, b.pending("a")+b.pending("b"))
	assert.Equal(t, 600, b.pending("other group"))

	a := b.resume("a")
	assert.Equal(t, numbers(0, 600), a.takeSorted(600))
	for i, payload := range numbers(600, 640) {
		pub.publish("t", payload, byte(i%2))
		a.take(payload)
	}
	assert.Zero(t, b.pending("b"))
}

func TestWhatAMemberLeavesUnacknowledgedGoesToAnother(t *testing.T) {
	t.Parallel()
	for leaverName, leaverKind := range sessionKinds {
		for takerName, takerKind := range sessionKinds {
			t.Run(leaverName+" to "+takerName, func(t *testing.T) {
				b := start(t)
				leaver, pub := b.member("leaver", 1, leaverKind, receiving(2)), b.connect("pub", transient)
				leaver.subscribe("own", 1)
				pub.publishAll("t", numbers(0, 600))
				pub.publish("own", "its own", 1)
				taker := b.connect("taker", takerKind)
				taker.subscribeWith(packets.Subscription{Filter: shared, Qos: 1, Identifier: 7})
				taker.subscribe("own", 1)
				leaver.take("000000")
				leaver.see("000001")
				leaver.see("000002")
				leaver.disconnect()

				last := taker.take(numbers(1, 600)...)
				assert.Equal(t, []int{7}, last.Properties.SubscriptionIdentifier)
				if leaverName == "stored" {
					b.awaitPending("leaver", 1)
					b.resume("leaver").take("its own")
				}
				b.expectNothingMore(taker, "own")
			})
		}
	}
}

func TestAMessageOfQoS2StaysWithTheMemberThatWasSentIt(t *testing.T) {
	t.Parallel()
	for name, kind := range sessionKinds {
		t.Run(name, func(t *testing.T) {
			b := start(t)
			leaver, pub := b.member("leaver", 2, kind, receiving(1)), b.connect("pub", transient)
			pub.publish("t", "sent", 2)
			pub.publish("t", "not sent", 2)
			sent, taker := leaver.see("sent"), b.member("taker", 2)
			leaver.conn.Close()
			taker.take("not sent")
			b.expectNothingMore(taker, "t")
			if name == "stored" {
				assert.Equal(t, sent.PacketID, b.resume("leaver").take("sent").PacketID)
			}
		})
	}
}

func TestAStoredMessageStaysStoredUntilALiveMemberAcknowledgesIt(t *testing.T) {
	b := start(t)
	first := b.member("first", 1)
	b.connect("pub", transient).publish("t", "work", 1)
	first.see("work")
	b.crash()
	b.member("second", 1, transient).see("work")
	b.crash()
	third := b.member("third", 1, transient)
	third.see("work")
	fourth := b.member("fourth", 1, transient)
	third.conn.Close()
	fourth.take("work")
	b.awaitPending("first", 0)
}

func TestAnEndingSessionLeavesItsShareToAnOfflineMember(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*broker, *client){
		"clean start": func(b *broker, _ *client) { b.connect("leaver", clean) },
		"expiry":      func(_ *broker, leaver *client) { leaver.conn.Close() },
		"crash while it ends": func(b *broker, _ *client) {
			record, err := b.store.GetOne(b.t.Context(), "mqtt/sessions", "leaver")
			require.NoError(b.t, err)
			record.Body = bytes.Replace(record.Body, []byte("{"), []byte(`{"ended":true,`), 1)
			_, err = b.store.Set(b.t.Context(), "mqtt/sessions", record.Message)
			require.NoError(b.t, err)
			b.crash()
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := start(t)
			b.offline("taker", shared, 1)
			leaver := b.member("leaver", 1, lasting(1))
			b.connect("pub", transient).publishAll("t", numbers(0, 300))
			leaver.see("000000")
			end(b, leaver)
			b.awaitPending("taker", 300)
			b.resume("taker").take(numbers(0, 300)...)
		})
	}
}

func TestAClientGetsACopyForItsShareAndOneForItself(t *testing.T) {
	b := start(t)
	both := b.member("both", 1)
	both.subscribe("t", 1)
	b.connect("pub", transient).publish("t", "work", 1)
	both.see("work")
	both.see("work")
	taker := b.member("taker", 1)
	both.conn.Close()
	taker.take("work")
	b.awaitPending("both", 1)
}

func TestManyGroupsDoNotMultiplyAMessageWithoutBound(t *testing.T) {
	b := start(t)
	greedy := b.connect("greedy")
	for i := range 400 {
		greedy.subscribe(fmt.Sprintf("$share/%d/t", i), 1)
	}
	b.leave(greedy, 0)
	b.connect("pub", transient).publish("t", strings.Repeat("x", 1<<20), 1)
	assert.Equal(t, 1, b.pending("greedy"))
}

// revoker denies one client every message, once it is told to.
type revoker struct {
	mqtt.HookBase
	revoked atomic.Bool
}

func (*revoker) Provides(event byte) bool {
	return event == mqtt.OnConnectAuthenticate || event == mqtt.OnACLCheck
}

func (*revoker) OnConnectAuthenticate(*mqtt.Client, packet) bool { return true }

func (r *revoker) OnACLCheck(client *mqtt.Client, _ string, _ bool) bool {
	return client.ID != "revoked" || !r.revoked.Load()
}

func TestAMemberThatLosesItsPermissionSwallowsNothing(t *testing.T) {
	r := &revoker{}
	b := start(t, func(b *broker) { b.hooks = []mqtt.Hook{r} })
	revoked, pub := b.member("revoked", 1, receiving(1)), b.connect("pub", transient)
	pub.publishAll("t", numbers(0, 3))
	first, taker := revoked.see("000000"), b.member("taker", 1)
	r.revoked.Store(true)
	revoked.acknowledge(first)
	taker.take(numbers(1, 3)...)
	pub.publishAll("t", numbers(3, 20))
	taker.take(numbers(3, 20)...)
	assert.Zero(t, b.stats("revoked").Dead)
}
