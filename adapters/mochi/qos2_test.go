package mochi_test

import (
	"testing"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
)

// acrossBreaks runs a test for each protocol and each way to lose a connection.
// Its again ends the client's connection, and resumes the session.
func acrossBreaks(t *testing.T, test func(t *testing.T, b *broker, c *client, again func() *client)) {
	t.Parallel()
	for version, change := range map[string]func(*packet){"3.1.1": v3, "5": func(*packet) {}} {
		for _, kind := range []string{"crash", "restart", "takeover"} {
			t.Run(version+"/"+kind, func(t *testing.T) {
				b := start(t)
				test(t, b, b.connect("client", change), func() *client {
					switch kind {
					case "crash":
						b.crash()
					case "restart":
						b.stop()
						b.start()
					}
					return b.resume("client", change)
				})
			})
		}
	}
}

func duplicate(pk *packet) { pk.FixedHeader.Dup = true }

func TestEachStageOfAnInboundExchangeSurvives(t *testing.T) {
	acrossBreaks(t, func(t *testing.T, b *broker, pub *client, again func() *client) {
		b.offline("sub", "t", 2)
		pub.ask(message(1, "t", "PUBREC lost", 2), packets.Pubrec)
		pub.ask(message(2, "t", "PUBREL lost", 2), packets.Pubrec)
		pub.ask(message(3, "t", "PUBCOMP lost", 2), packets.Pubrec)
		pub.ask(bare(packets.Pubrel, 3), packets.Pubcomp)

		pub = again()
		pub.ask(message(1, "t", "PUBREC lost", 2, duplicate), packets.Pubrec)
		for id := range uint16(3) {
			pub.ask(bare(packets.Pubrel, id+1), packets.Pubcomp)
		}
		assert.Empty(t, b.records("exchanges"))

		again().ask(message(1, "t", "the ID is free again", 2), packets.Pubrec)
		b.resume("sub").take("PUBREC lost", "PUBREL lost", "PUBCOMP lost", "the ID is free again")
	})
}

func TestEachStageOfAnOutboundExchangeSurvives(t *testing.T) {
	acrossBreaks(t, func(t *testing.T, b *broker, sub *client, again func() *client) {
		sub.subscribe("t", 2)
		pub := b.connect("pub", transient)
		for _, payload := range []string{"complete", "released", "released too", "sent"} {
			pub.publish("t", payload, 2)
		}
		sub.take("complete")
		released, releasedToo, sent := sub.see("released").PacketID, sub.see("released too").PacketID, sub.see("sent").PacketID
		sub.ask(bare(packets.Pubrec, released), packets.Pubrel)
		sub.ask(bare(packets.Pubrec, releasedToo), packets.Pubrel)
		b.awaitRecords("exchanges", 3)

		for range 2 {
			sub = again()
			sub.expect(packets.Pubrel, released)
			sub.expect(packets.Pubrel, releasedToo)
			resent := sub.see("sent")
			assert.Equal(t, sent, resent.PacketID)
			assert.True(t, resent.FixedHeader.Dup)
		}
		b.connect("pub", transient).publish("t", "new", 2)
		assert.NotContains(t, []uint16{released, releasedToo, sent}, sub.take("new").PacketID)
		sub.send(bare(packets.Pubcomp, released))
		sub.send(bare(packets.Pubcomp, releasedToo))
		sub.acknowledge(message(sent, "t", "sent", 2))
		b.awaitRecords("exchanges", 0)
		assert.Zero(t, b.pending("client"))
	})
}

func TestAPublishThatIsTakenOverInItsCommitCountsOnce(t *testing.T) {
	b := start(t)
	b.offline("sub", "t", 2)
	b.awaitConnected(0)
	pub := b.connect("pub")
	held, release := b.wire.holdNextWrite(t)
	pub.send(message(1, "t", "once", 2))
	fixture.Receive(t, "the commit", held)
	pub = dial(t, b.addr, "pub")
	b.awaitConnected(2)
	release()

	pub.expect(packets.Connack, 0)
	pub.ask(message(1, "t", "once", 2, duplicate), packets.Pubrec)
	pub.ask(bare(packets.Pubrel, 1), packets.Pubcomp)
	pub.ask(message(1, "t", "another", 2), packets.Pubrec)
	b.resume("sub").take("once", "another")
}

func TestAClientsPacketIDIsReleasedIfItsMessageIsGone(t *testing.T) {
	b := start(t)
	sub := b.connect("sub")
	sub.subscribe("t", 2)
	b.connect("pub", transient).publish("t", "purged", 2)
	id := sub.see("purged").PacketID
	b.crash()
	_, err := b.store.Purge(t.Context(), "mqtt/sub")
	require.NoError(t, err)

	sub = b.resume("sub")
	sub.expect(packets.Pubrel, id)
	sub.send(bare(packets.Pubcomp, id))
	b.awaitRecords("exchanges", 0)
}

func TestAFailedPUBRECEndsTheExchange(t *testing.T) {
	b := start(t)
	sub := b.connect("sub", receiving(1))
	sub.subscribe("t", 2)
	pub := b.connect("pub", transient)
	pub.publish("t", "refused", 2)
	pub.publish("t", "taken", 2)
	refusal := bare(packets.Pubrec, sub.see("refused").PacketID)
	refusal.ReasonCode = packets.ErrUnspecifiedError.Code
	sub.send(refusal)
	sub.take("taken")
	b.awaitPending("sub", 0)
	b.awaitRecords("exchanges", 0)
}

func TestMoreExchangesThanTheServersReceiveMaximumPassOneConnection(t *testing.T) {
	b := start(t, func(b *broker) { b.tune = func(c *capabilities) { c.ReceiveMaximum = 2 } })
	c := b.connect("both")
	c.subscribe("t", 2)
	for _, payload := range numbers(0, 10) {
		c.publish("t", payload, 2)
		c.take(payload)
	}
	assert.Zero(t, b.server.Info.Clone().Inflight)
}

func TestAClientPastTheReceiveMaximumCanReadWhyItIsDisconnected(t *testing.T) {
	b := start(t, func(b *broker) { b.tune = func(c *mqtt.Capabilities) { c.ReceiveMaximum = 3 } })
	pub := b.connect("pub", transient)
	for packetID := range uint16(3) {
		pub.ask(message(packetID+1, "t", "open", 2), packets.Pubrec)
	}
	pub.send(message(4, "t", "one too many", 2))
	assert.Equal(t, packets.ErrReceiveMaximum.Code, pub.expect(packets.Disconnect, 0).ReasonCode)
	received := b.server.Info.Clone().PacketsReceived
	pub.send(bare(packets.Pubrel, 1)) // as from a client that has not read that far
	fixture.Until(t, "the server has read on", func() bool { return b.server.Info.Clone().PacketsReceived > received })
	pub.disconnect()
}
