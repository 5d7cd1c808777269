package mochi

import (
	"bytes"
	"slices"
	"sync/atomic"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/storage"
)

const (
	// messageOverhead estimates the bytes that a message takes in memory beside its content.
	messageOverhead = 160
	// maxCopies and maxCopiedBytes bound what subscription identifiers add to a commit, and maxSharedBytes what shared subscriptions do.
	maxCopies, maxCopiedBytes, maxSharedBytes = 256, 8 << 20, 128 << 20
)

// message is a PUBLISH in memory, shared by all the backlogs that have it.
type message struct {
	topic, origin string
	payload       []byte
	// properties are as MQTT 5 encodes them, and empty if there are none.
	properties []byte
	// created and expiry are Unix times, and expiry is zero for never.
	created, expiry int64
	qos             byte
	// refs counts its places in backlogs.
	refs atomic.Int32
}

// newMessage keeps the packet's payload, without copying it.
func (h *hook) newMessage(pk *packets.Packet) (*message, error) {
	m := &message{
		topic: pk.TopicName, origin: pk.Origin, payload: pk.Payload, properties: encodeProperties(pk),
		created: pk.Created, qos: pk.FixedHeader.Qos,
	}
	if len(m.properties) > storage.MaxHeaders {
		return nil, &storage.LimitError{What: "bytes of properties", Size: len(m.properties), Limit: storage.MaxHeaders}
	}
	for _, life := range []int64{int64(pk.Properties.MessageExpiryInterval), h.server.Options.Capabilities.MaximumMessageExpiryInterval} {
		if life > 0 && (m.expiry == 0 || m.created+life < m.expiry) {
			m.expiry = m.created + life
		}
	}
	return m, nil
}

func (m *message) size() int64 {
	return int64(messageOverhead + len(m.topic) + len(m.payload) + len(m.properties))
}

func expired(expiry, now int64) bool { return expiry > 0 && expiry < now }

func (m *message) packet() packets.Packet {
	pk := packets.Packet{
		FixedHeader:     packets.FixedHeader{Type: packets.Publish, Qos: m.qos},
		ProtocolVersion: 5, TopicName: m.topic, Payload: m.payload, Origin: m.origin, Created: m.created, Expiry: m.expiry,
	}
	if len(m.properties) > 0 {
		pk.Properties = decodeProperties(m.properties)
	}
	return pk
}

func decodeProperties(encoded []byte) (properties packets.Properties) {
	_, _ = properties.Decode(packets.Publish, bytes.NewBuffer(encoded)) // mochi itself encoded them
	return properties
}

// sendOptions are the parts of a PUBLISH that depend on the subscription.
type sendOptions struct {
	qos    byte
	retain bool
	// onSubscribe is true for a retained message that is sent for a new subscription.
	onSubscribe bool
	identifiers []int
	// share names the shared subscription whose other members get the message if this one leaves it. It is empty at QoS 0.
	share string
}

func sendOptionsFor(sub packets.Subscription, header packets.FixedHeader) sendOptions {
	o := sendOptions{qos: min(sub.Qos, header.Qos), retain: header.Retain && sub.RetainAsPublished}
	if o.qos > 0 {
		o.share = shareOf(sub.Filter)
	}
	if sub.Identifiers == nil && sub.Identifier > 0 {
		o.identifiers = []int{sub.Identifier}
	}
	for _, identifier := range sub.Identifiers {
		if identifier > 0 {
			o.identifiers = append(o.identifiers, identifier)
		}
	}
	slices.Sort(o.identifiers)
	return o
}

func (o sendOptions) applyTo(pk packets.Packet) packets.Packet {
	pk.FixedHeader.Qos, pk.FixedHeader.Retain, pk.Properties.SubscriptionIdentifier = o.qos, o.retain, o.identifiers
	return pk
}

// copySet groups sessions' queues by their send options, so that each group shares one stored message.
type copySet struct {
	copies []storedCopy
	// size is that of the message.
	size int64
	// These become true in turn while there are too many copies. Without identifiers, those are looked up at sending.
	// Without shares, a message stays with the member that was chosen.
	withoutIdentifiers, withoutShares bool
}

type storedCopy struct {
	sendOptions
	queues            []string
	lookUpIdentifiers bool
}

func (c *copySet) add(o sendOptions, queue string) {
	c.join(storedCopy{sendOptions: o}, queue)
	if !c.withoutIdentifiers && c.exceeds(maxCopiedBytes) {
		c.withoutIdentifiers = true
		c.regroup()
	}
	if !c.withoutShares && c.exceeds(maxSharedBytes) {
		c.withoutShares = true
		c.regroup()
	}
}

func (c *copySet) exceeds(bytes int64) bool {
	return len(c.copies) > maxCopies || len(c.copies) > 1 && int64(len(c.copies))*c.size > bytes
}

func (c *copySet) regroup() {
	separate := c.copies
	c.copies = nil
	for _, each := range separate {
		c.join(each, each.queues...)
	}
}

// join adds queues to the copy that has those options.
func (c *copySet) join(o storedCopy, queues ...string) {
	if c.withoutShares {
		o.share = ""
	}
	if c.withoutIdentifiers && o.share == "" && len(o.identifiers) > 0 {
		o.identifiers, o.lookUpIdentifiers = nil, true
	}
	at := slices.IndexFunc(c.copies, func(each storedCopy) bool {
		return each.qos == o.qos && each.retain == o.retain && each.share == o.share &&
			each.lookUpIdentifiers == o.lookUpIdentifiers && slices.Equal(each.identifiers, o.identifiers)
	})
	if at < 0 {
		o.queues = nil
		at, c.copies = len(c.copies), append(c.copies, o)
	}
	c.copies[at].queues = append(c.copies[at].queues, queues...)
}

func (c storedCopy) encode(pk *packets.Packet) storage.Message {
	m := encodeMessage(new(c.applyTo(*pk)))
	if c.lookUpIdentifiers {
		m.Headers[identifyHeader] = "1"
	}
	if c.share != "" {
		m.Headers[shareHeader] = c.share
	}
	return m
}

// identifiersFor returns the identifiers of the client's subscriptions that match a topic.
func identifiersFor(client *mqtt.Client, topic string) (identifiers []int) {
	for filter, sub := range client.State.Subscriptions.GetAll() {
		if sub.Identifier > 0 && filterMatches(filter, topic) {
			identifiers = append(identifiers, sub.Identifier)
		}
	}
	slices.Sort(identifiers)
	return identifiers
}
