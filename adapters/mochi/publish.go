package mochi

import (
	"bytes"
	"errors"
	"sync/atomic"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/storage"
)

// errStoreFull makes OnPublish wait for room in the store, outside every lock, and try again.
var errStoreFull = errors.New("the store may be full")

// OnPublish commits a message, and gives it to its subscribers, before mochi acknowledges it.
func (h *hook) OnPublish(client *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
	c := h.connectionOf(client)
	if c == nil {
		pk.Payload = bytes.Clone(pk.Payload) // the program may use its buffer again
	}
	p := &publication{change: change{unrefusable: c == nil}, pk: &pk}
	err := h.publish(c, p)
	if errors.Is(err, errStoreFull) {
		c.blockReadLoop(func() { err = c.intake.AwaitStore(c.peerCtx) })
		if err == nil {
			h.storeMeasured.Store(true)
			p = &publication{change: change{hasRoom: true}, pk: &pk}
			err = h.publish(c, p)
		}
	}
	if err != nil && !errors.Is(err, packets.CodeSuccessIgnore) {
		h.refuse(client, &pk, err)
		return pk, packets.ErrRejectPacket // mochi would acknowledge after any other error
	}
	if len(p.full) > 0 {
		c.blockReadLoop(p.awaitSubscribers)
	}
	pk.Filters = packets.Subscriptions{} // see routed
	return pk, err
}

// routed reports whether a message has passed OnPublish, which marks it with non-nil Filters. A PUBLISH has no other use for them.
func routed(pk *packets.Packet) bool { return pk.Filters != nil }

// publish routes a message. If it opens a persistent session's QoS 2 exchange, that is stored in the same commit.
func (h *hook) publish(c *connection, p *publication) error {
	pk := p.pk
	if c == nil || pk.FixedHeader.Qos == 0 && !pk.FixedHeader.Retain {
		return h.retainAndRoute(p)
	}
	return h.withSession(c.client, func(sc *sessionConn) error {
		if sc == nil || pk.FixedHeader.Qos != 2 {
			return h.retainAndRoute(p)
		}
		if sc.isResend(pk) {
			return packets.CodeSuccessIgnore // the client did not see the first PUBREC
		}
		sc.session.openInbound[pk.PacketID] = true
		sc.session.setExchange(&p.batch, exchangeRecord{PacketID: pk.PacketID, Inbound: true, Checksum: c.payloadChecksum})
		err := h.retainAndRoute(p)
		if err == nil {
			sc.inbound[pk.PacketID] = c.payloadChecksum
		}
		return err
	})
}

// isResend reports whether a QoS 2 PUBLISH has been stored already. The packet ID alone does not
// show that: a restore brings back completed exchanges, whose IDs the client has been free to reuse.
func (sc *sessionConn) isResend(pk *packets.Packet) bool {
	stored, open := sc.inbound[pk.PacketID]
	return open && (stored == 0 || stored == sc.payloadChecksum) && (pk.FixedHeader.Dup || sc.session.openInbound[pk.PacketID])
}

// awaitSubscribers makes a publisher wait for room in the backlogs that it has filled.
func (p *publication) awaitSubscribers() {
	deadline := time.Now().Add(qos0Wait)
	for _, r := range p.full {
		if r.qos == 0 {
			r.backlog.awaitRoom(deadline)
		} else {
			r.backlog.awaitRoom(time.Time{})
		}
	}
}

// refuse tells an MQTT 5 client that a message is not accepted. If the failure may be temporary
// it closes the connection instead, since a client never resends a message that got a reason code.
func (h *hook) refuse(client *mqtt.Client, pk *packets.Packet, err error) {
	code, deliberate := errors.AsType[packets.Code](err)
	final := deliberate && code != packets.ErrSessionTakenOver
	switch {
	case errors.Is(err, storage.ErrTooLarge): // "quota exceeded" would tell the client to try again later
		code, final = packets.Code{Code: packets.ErrImplementationSpecificError.Code, Reason: "the message is too large to store"}, true
	case errors.Is(err, delivery.ErrFull):
		code, final = packets.Code{Code: packets.ErrQuotaExceeded.Code, Reason: err.Error()}, true
	}
	c, qos := h.connectionOf(client), pk.FixedHeader.Qos
	if c == nil || !final || qos == 0 && !deliberate || qos > 0 && client.Properties.ProtocolVersion < 5 {
		h.drop(client, err)
		return
	}
	h.Log.Warn("refusing a message", "client", client.ID, "error", err)
	if qos > 0 {
		reply := controlPacket(ackTypeFor(qos), pk.PacketID)
		reply.ReasonCode, reply.Properties.ReasonString = code.Code, code.Reason
		c.sendPacket(reply)
	}
}

// OnQosPublish removes a persistent session's inbound QoS 2 exchange from mochi's table, even on a
// connection that is being taken over. mochi would reply to a repeated PUBLISH with an error.
func (h *hook) OnQosPublish(client *mqtt.Client, pk packets.Packet, _ int64, _ int) {
	if pk.FixedHeader.Type != packets.Pubrec {
		return
	}
	if c := h.connectionOf(client); c != nil && c.stored && client.State.Inflight.Delete(pk.PacketID) {
		client.State.Inflight.IncreaseReceiveQuota()
		atomic.AddInt64(&h.server.Info.Inflight, -1)
	}
}

// handlePubrel completes a persistent session's inbound exchange. The client may reuse
// the packet ID after the PUBCOMP, so the record is removed first.
func (h *hook) handlePubrel(c *connection, packetID uint16) error {
	err := h.ifPersistent(c.client, func(sc *sessionConn) error {
		delete(sc.session.openInbound, packetID)
		if _, open := sc.inbound[packetID]; !open {
			return nil // the client did not see the first PUBCOMP
		}
		delete(sc.inbound, packetID)
		_, err := h.store.Remove(h.ctx, exchangeRecords, exchangeRecord{PacketID: packetID, Inbound: true}.id(sc.session.name))
		return err
	})
	if err == nil {
		c.sendPacket(controlPacket(packets.Pubcomp, packetID))
	}
	return err
}
