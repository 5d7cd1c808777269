package mochi

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
)

// maxLevels bounds a topic or a filter. mochi's time to match one grows with the square of its levels.
const maxLevels = 200

// errUnprintable keeps a message from subscribers that would hang up on it, and from a session's queue get it again for ever.
var errUnprintable = errors.New("the topic has a control character or a noncharacter")

func tooDeep(topic string) bool { return strings.Count(topic, "/") >= maxLevels }

// OnPacketRead handles acknowledgements and refused packets itself. In their place mochi gets a PUBACK that it ignores.
func (h *hook) OnPacketRead(client *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
	h.unwrap(client)
	c := h.connectionOf(client)
	if c == nil || !c.established.Load() {
		return pk, nil
	}
	switch kind := pk.FixedHeader.Type; {
	case c.dropped.Load():
		return pk, packets.ErrRejectPacket // it was buffered, and would overtake the packet that failed
	case c.evicted.Load() && kind != packets.Disconnect: // it is ignored
	case kind == packets.Publish && h.exceedsReceiveMaximum(client, &pk):
		h.Log.Warn("disconnecting a client that has more messages in flight than the server's Receive Maximum", "client", client.ID)
		c.evict(packets.ErrReceiveMaximum) // mochi would close the socket at once, and the reset destroy the reason
	case kind == packets.Publish:
		if c.stored && pk.FixedHeader.Qos == 2 {
			c.payloadChecksum = checksumOf(pk.Payload)
		}
		if h.checkTopic(client, &pk) {
			return pk, nil
		}
	case kind == packets.Disconnect:
		if cancelsWill(client, &pk) {
			h.withWill(c, h.discardWill)
		}
		return pk, nil
	case kind == packets.Pubrel && c.stored:
		if err := h.handlePubrel(c, pk.PacketID); err != nil {
			h.drop(client, err)
		}
	case !isAck(kind) || !c.handleAck(&pk):
		return pk, nil
	}
	return controlPacket(packets.Puback, 0), nil
}

// exceedsReceiveMaximum counts the QoS 2 exchanges that mochi has open for a client.
func (h *hook) exceedsReceiveMaximum(client *mqtt.Client, pk *packets.Packet) bool {
	return pk.FixedHeader.Qos > 0 && client.State.Inflight.Len() >= int(h.server.Options.Capabilities.ReceiveMaximum)
}

// isAck reports whether a packet acknowledges a PUBLISH or a PUBREL of the server's.
func isAck(kind byte) bool {
	return kind == packets.Puback || kind == packets.Pubrec || kind == packets.Pubcomp
}

// ackTypeFor returns the type of packet that acknowledges a PUBLISH of QoS 1 or 2.
func ackTypeFor(qos byte) byte {
	if qos == 2 {
		return packets.Pubrec
	}
	return packets.Puback
}

// checkTopic resolves a topic alias ahead of the ACL, and reports whether mochi may have the PUBLISH.
// mochi would leave one to $SYS unanswered, and acknowledge one whose alias is unknown.
func (h *hook) checkTopic(client *mqtt.Client, pk *packets.Packet) bool {
	if pk.PublishValidate(h.server.Options.Capabilities.TopicAliasMaximum) != packets.CodeSuccess {
		return true // mochi ends the connection
	}
	pk.TopicName = strings.Clone(pk.TopicName) // or whatever keeps the topic would keep the whole packet
	if alias := pk.Properties.TopicAlias; alias > 0 {
		pk.TopicName = client.State.TopicAliases.Inbound.Set(alias, pk.TopicName)
	}
	switch {
	case pk.TopicName == "":
		pk.Properties.TopicAlias = 0 // mochi ends the connection, as the standard asks
	case !mqtt.IsValidFilter(pk.TopicName, true):
		h.refuse(client, pk, fmt.Errorf("the topic is the server's own: %w", packets.ErrNotAuthorized))
		return false
	case tooDeep(pk.TopicName):
		h.refuse(client, pk, fmt.Errorf("the topic has more than %d levels: %w", maxLevels, packets.ErrTopicNameInvalid))
		return false
	case !isPrintable(pk.TopicName):
		h.refuse(client, pk, fmt.Errorf("%w: %w", errUnprintable, packets.ErrTopicNameInvalid))
		return false
	}
	return true
}

// OnPacketEncode corrects what mochi is about to send.
func (h *hook) OnPacketEncode(client *mqtt.Client, pk packets.Packet) packets.Packet {
	switch pk.FixedHeader.Type {
	case packets.Connack:
		sc := h.sessionConnOf(client)
		pk.SessionPresent = sc != nil && sc.resumed && pk.ReasonCode == packets.CodeSuccess.Code
		client.ClearInflights() // or mochi would next repeat the former connection's last acknowledgement
	case packets.Puback:
		if pk.ReasonCode == packets.CodeGrantedQos1.Code {
			pk.ReasonCode = packets.CodeSuccess.Code // strict clients take mochi's 0x01 for a protocol error
		}
	}
	return pk
}

// controlPacket returns a packet that has only a type and a packet ID.
func controlPacket(kind byte, packetID uint16) packets.Packet {
	pk := packets.Packet{FixedHeader: packets.FixedHeader{Type: kind}, PacketID: packetID}
	if kind == packets.Pubrel {
		pk.FixedHeader.Qos = 1
	}
	return pk
}

func disconnectPacket(reason packets.Code) packets.Packet {
	pk := controlPacket(packets.Disconnect, 0)
	pk.ReasonCode, pk.Properties.ReasonString = reason.Code, reason.Reason
	return pk
}

// nextPacketID returns the first packet ID after last that is not a key of inUse.
func nextPacketID[T any](last uint16, inUse map[uint16]T) uint16 {
	for id := last + 1; ; id++ {
		if _, used := inUse[id]; id != 0 && !used {
			return id
		}
	}
}

// checkPacket refuses the MQTT 5 packets that would make mochi's decoder panic or take too much memory.
func checkPacket(parts net.Buffers) error {
	switch kind := parts[0][0] >> 4; {
	case kind == packets.Subscribe:
		return checkSubscribe(bytes.Join(parts, nil))
	case kind == packets.Publish && len(parts) > 1:
		return checkProperties(slices.Clone(parts))
	default:
		return nil
	}
}

// completeDisconnect gives a DISCONNECT that ends with its reason an empty list of properties. mochi would not read the reason.
func completeDisconnect(packet []byte) []byte {
	if len(packet) == 3 && packet[0]>>4 == packets.Disconnect && packet[1] == 1 {
		return []byte{packet[0], 2, packet[2], 0}
	}
	return packet
}

// checkSubscribe turns mochi's panic on a truncated SUBSCRIBE into an error. The
// connection then ends as for any malformed packet, and its will is published.
func checkSubscribe(packet []byte) (err error) {
	defer func() {
		if recover() != nil {
			err = packets.ErrMalformedQos
		}
	}()
	_, err = decode(packet, 5, (*packets.Packet).SubscribeDecode)
	return err
}

// checkProperties bounds the properties of a PUBLISH, which take many times their size once decoded.
func checkProperties(parts net.Buffers) error {
	var header packets.FixedHeader
	var topicSize uint16
	in := bufio.NewReader(&parts)
	first, err := in.ReadByte()
	_, _, lengthErr := packets.DecodeLength(in)
	if err := errors.Join(err, lengthErr, header.Decode(first), binary.Read(in, binary.BigEndian, &topicSize)); err != nil {
		return err
	}
	const packetIDSize = 2
	if _, err := in.Discard(int(topicSize) + packetIDSize*int(min(header.Qos, 1))); err != nil {
		return packets.ErrMalformedTopic
	}
	size, _, err := packets.DecodeLength(in)
	if err == nil && size > maxControlSize {
		err = fmt.Errorf("%w: properties of %d bytes", packets.ErrPacketTooLarge, size)
	}
	return err
}

func decode(packet []byte, version byte, decoder func(*packets.Packet, []byte) error) (packets.Packet, error) {
	pk, rest := packets.Packet{ProtocolVersion: version}, bytes.NewBuffer(packet[1:])
	size, _, err := packets.DecodeLength(rest)
	if err := errors.Join(err, pk.FixedHeader.Decode(packet[0])); err != nil {
		return pk, err
	}
	pk.FixedHeader.Remaining = size
	err = decoder(&pk, rest.Bytes())
	return pk, err
}
