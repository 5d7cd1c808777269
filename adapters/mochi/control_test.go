package mochi_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
)

func (b *broker) queueNames() (names []string) {
	for _, queue := range fixture.Must(b.store.Queues(b.t.Context())) {
		names = append(names, queue.Name)
	}
	return names
}

func TestASessionGetsOneMessageOfAKeyAtATime(t *testing.T) {
	b := start(t)
	sub := b.connect("sub")
	fixture.Must(b.store.SendMany(t.Context(), "mqtt/sub", []storage.Message{
		{Topic: "t", Key: "a", Body: []byte("a1")}, {Topic: "t", Key: "a", Body: []byte("a2")}, {Topic: "t", Body: []byte("free")},
	}))
	first := sub.see("a1")
	sub.take("free")
	sub.acknowledge(first)
	sub.take("a2")
}

func TestAMessageInFlightKeepsItsPacketIDThroughAPause(t *testing.T) {
	b := start(t)
	sub := b.connect("sub")
	sub.subscribe("t", 2)
	pub := b.connect("pub", transient)
	pub.publish("t", "cancelled", 2)
	pub.publish("t", "kept", 2)
	cancelled, kept := sub.see("cancelled"), sub.see("kept")
	require.NoError(t, b.store.Pause(t.Context(), "mqtt/sub"))
	b.leave(sub, 1)
	fixture.Until(t, "they are back", func() bool { return b.stats("sub").Ready == 2 })
	require.NoError(t, b.store.Cancel(t.Context(), "mqtt/sub", fixture.Collect(t, b.store.Peek(t.Context(), "mqtt/sub"))[0].ID))

	sub = b.resume("sub")
	sub.expect(packets.Pubrel, cancelled.PacketID)
	require.NoError(t, b.store.Resume(t.Context(), "mqtt/sub"))
	require.Equal(t, kept.PacketID, sub.take("kept").PacketID)
}

func TestAClientOutlivesTheDeletionOfItsQueue(t *testing.T) {
	b := start(t)
	sub, pub := b.connect("sub"), b.connect("pub", transient)
	sub.subscribe("t", 2)
	pub.publish("t", "deleted", 2)
	deleted := sub.see("deleted")
	fixture.Must(b.store.DeleteQueue(t.Context(), "mqtt/sub"))
	sub.acknowledge(deleted)
	pub.publish("t", "next", 1)
	sub.take("next")
}

func TestNothingIsLeftOfEndedSessions(t *testing.T) {
	b, count := start(t), 20
	if fixture.Large() {
		count = 100_000
	}
	comeAndGo := func(id string) {
		c := b.connect(id)
		c.subscribe("t/"+id, 1)
		c.publish("t/"+id, "never acknowledged", 1)
		c.disconnect()
		ending := b.connect(id, transient)
		ending.disconnect()
		assert.NoError(t, errors.Join(c.conn.Close(), ending.conn.Close()))
	}
	for tenth := range slices.Chunk(fixture.Numbers(0, count), count/10) {
		started := time.Now()
		var clients sync.WaitGroup
		for ids := range slices.Chunk(tenth, max(1, len(tenth)/32)) {
			clients.Go(func() {
				for _, id := range ids {
					comeAndGo(id)
				}
			})
		}
		clients.Wait()
		t.Logf("%d sessions took %v", len(tenth), time.Since(started))
	}
	require.Empty(t, b.queueNames())
	require.Empty(t, fixture.Must(b.store.Collections(t.Context())))
	require.Empty(t, b.server.Topics.Subscribers("t/0").Subscriptions)
	fixture.Until(t, "only the inline client is listed", func() bool { return b.server.Clients.Len() == 1 })
}

func TestQueuesThatSessionsLeftBehindGoAtTheNextStart(t *testing.T) {
	b, ctx := start(t), t.Context()
	b.offline("offline", "t", 1)
	for _, name := range []string{"mqtt/left", "mqtt/dead"} {
		require.NoError(t, b.store.SetPolicy(ctx, name, storage.Policy{MaxAttempts: storage.Unlimited}))
	}
	fixture.Must(b.store.Send(ctx, "mqtt/dead", storage.Message{}))
	require.NoError(t, fixture.Must(b.store.Receive(ctx, "mqtt/dead"))[0].Reject(ctx, "bad"))
	require.NoError(t, b.store.SetPolicy(ctx, "mqtt/policy", storage.Policy{Strict: true}))
	b.connect("policy").disconnect()
	b.connect("policy", transient).disconnect()

	b.crash()
	fixture.Until(t, "one has gone", func() bool { return len(b.queueNames()) == 3 })
	require.Equal(t, []string{"mqtt/dead", "mqtt/offline", "mqtt/policy"}, b.queueNames())
}
