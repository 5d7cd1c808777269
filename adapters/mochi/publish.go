package mochi

import (
	"errors"
	"sync/atomic"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/storage"
)

// OnPublish commits a message before mochi acknowledges it.
func (h *hook) OnPublish(client *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
	if pk.Filters = nil; pk.FixedHeader.Qos == 0 && !pk.FixedHeader.Retain {
		return pk, nil
	}
	err := h.withLink(client, func(l *link) error {
		var batch storage.Batch
		exchange := l != nil && pk.FixedHeader.Qos == 2
		if exchange && l.inbound[pk.PacketID] {
			return packets.CodeSuccessIgnore // the client did not see the first PUBREC
		} else if exchange {
			l.session.setExchange(&batch, exchangeRecord{PacketID: pk.PacketID, Inbound: true})
		}
		if pk.FixedHeader.Retain {
			h.addRetained(&batch, &pk)
		}
		err := h.route(&batch, &pk)
		if err == nil && exchange {
			l.inbound[pk.PacketID] = true
		}
		return err
	})
	if err == nil || errors.Is(err, packets.CodeSuccessIgnore) {
		return pk, err
	}
	h.refuse(client, &pk, err)
	return pk, packets.ErrRejectPacket // mochi would acknowledge after any other error
}

// refuse tells an MQTT 5 client of a message that can never be stored. Otherwise
// it closes the connection, since a client never resends what was answered.
func (h *hook) refuse(client *mqtt.Client, pk *packets.Packet, err error) {
	if !errors.Is(err, storage.ErrTooLarge) || client.Properties.ProtocolVersion < 5 || pk.FixedHeader.Qos == 0 || client.Net.Inline {
		h.drop(client, err)
		return
	}
	answer := control(packets.Puback, pk.PacketID)
	if pk.FixedHeader.Qos == 2 {
		answer = control(packets.Pubrec, pk.PacketID)
	}
	answer.ReasonCode, answer.Properties.ReasonString = packets.ErrQuotaExceeded.Code, "the message is too large to store"
	h.Log.Warn("refusing a message", "client", client.ID, "error", err)
	_ = client.WritePacket(answer) // the read loop meets the same failure
}

func (h *hook) apply(batch *storage.Batch) error {
	if batch.Len() == 0 {
		return nil
	}
	_, err := h.store.Apply(h.ctx, batch)
	return err
}

func (h *hook) addRetained(batch *storage.Batch, pk *packets.Packet) {
	capabilities := h.server.Options.Capabilities
	switch {
	case capabilities.RetainAvailable == 0:
	case len(pk.Payload) == 0:
		batch.Remove(retainedRecords, nameOf(pk.TopicName))
	default:
		m := encodeMessage(pk)
		if most := seconds(capabilities.MaximumMessageExpiryInterval); most > 0 && (m.TTL == 0 || m.TTL > most) {
			m.TTL = most // when mochi forgets it
		}
		m.ID = m.Topic
		batch.Set(retainedRecords, m)
	}
}

// OnRetainMessage keeps a retained will, which passes no OnPublish.
func (h *hook) OnRetainMessage(_ *mqtt.Client, pk packets.Packet, _ int64) {
	if routed(&pk) {
		return
	}
	var batch storage.Batch
	h.addRetained(&batch, &pk)
	if err := h.apply(&batch); err != nil {
		h.Log.Error("cannot store a retained will", "client", pk.Origin, "error", err)
	}
}

// OnPacketProcessed takes a session's inbound QoS 2 exchange out of mochi's hands.
// It would fail a repeated PUBLISH, and expire the exchange.
func (h *hook) OnPacketProcessed(client *mqtt.Client, pk packets.Packet, _ error) {
	if pk.FixedHeader.Type == packets.Publish && pk.FixedHeader.Qos == 2 && h.linkOf(client) != nil && client.State.Inflight.Delete(pk.PacketID) {
		client.State.Inflight.IncreaseReceiveQuota()
		atomic.AddInt64(&h.server.Info.Inflight, -1)
	}
}

// complete answers a session's PUBREL. The client may reuse the packet ID after
// the PUBCOMP, so the store must have forgotten it by then.
func (h *hook) complete(client *mqtt.Client, packetID uint16) error {
	answer := control(packets.Pubcomp, packetID)
	err := h.withLink(client, func(l *link) error {
		if l == nil || !l.inbound[packetID] {
			answer.ReasonCode = packets.ErrPacketIdentifierNotFound.Code
			return nil
		}
		delete(l.inbound, packetID)
		_, err := h.store.Remove(h.ctx, exchangeRecords, exchangeRecord{PacketID: packetID, Inbound: true}.id(l.session.name))
		return err
	})
	if err == nil {
		_ = client.WritePacket(answer) // the read loop meets the same failure
	}
	return err
}

func (s *session) setExchange(batch *storage.Batch, record exchangeRecord) {
	batch.Set(exchangeRecords, encodeRecord(record.id(s.name), s.name, record))
}

// control returns an acknowledgement of any kind.
func control(kind byte, packetID uint16) packets.Packet {
	pk := packets.Packet{FixedHeader: packets.FixedHeader{Type: kind}, PacketID: packetID}
	if kind == packets.Pubrel {
		pk.FixedHeader.Qos = 1
	}
	return pk
}
