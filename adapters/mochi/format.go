package mochi

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/storage"
)

// This file defines what is stored, which later releases must still be able to read.
const (
	queuePrefix = "mqtt/"
	feedName    = "mqtt"

	// The record collections. A subscription or an exchange has its session's name as its topic.
	sessionRecords      = "mqtt/sessions"
	subscriptionRecords = "mqtt/subscriptions"
	exchangeRecords     = "mqtt/exchanges"
	retainedRecords     = "mqtt/retained"
	willRecords         = "mqtt/wills"
	// endingRecords has a sessionRecord for each request of [EndSession].
	endingRecords = "mqtt/endings"

	qosHeader    = "mqtt-qos"
	retainHeader = "mqtt-retain"
	// propertiesHeader holds a message's properties as MQTT 5 encodes them.
	propertiesHeader = "mqtt-properties"
	// identifyHeader says that the subscription identifiers are to be looked up at sending.
	identifyHeader = "mqtt-identify"
	// topicHeader holds a topic that the store does not accept as the message's own.
	topicHeader = "mqtt-topic"
	// sessionsHeader holds the highest session number at the time the message was queued: see [session].
	sessionsHeader = "mqtt-sessions"
	// shareHeader names the shared subscription for which the message was queued.
	shareHeader = "mqtt-share"
	// willHeader holds a willRecord.
	willHeader = "mqtt-will"

	// maxNameLength leaves room for a prefix or a suffix.
	maxNameLength = storage.MaxName - 100
	// maxTTLSeconds is within the store's limit, which MQTT's 136 years are not.
	maxTTLSeconds = 99 * 365 * 24 * 60 * 60
)

// nameOf returns a client ID, topic or filter unchanged if the store accepts it as a name, and otherwise its hash.
func nameOf(text string) string {
	const hashed = "sha256:"
	if len(text) <= maxNameLength && utf8.ValidString(text) && !strings.ContainsRune(text, 0) && !strings.HasPrefix(text, hashed) {
		return text
	}
	digest := sha256.Sum256([]byte(text))
	return hashed + hex.EncodeToString(digest[:])
}

type sessionRecord struct {
	ClientID string `json:"client_id"`
	Username []byte `json:"username,omitempty"`
	// Owner is what [Options.Owner] returned, if there is one.
	Owner    []byte `json:"owner,omitempty"`
	Listener string `json:"listener"`
	// Expiry is the Session Expiry Interval in seconds. It runs from Left, which is zero while the client is connected.
	Expiry uint32    `json:"expiry"`
	Left   time.Time `json:"left,omitzero"`
	// Number is higher than that of every earlier session.
	Number uint64 `json:"number,omitempty"`
	// Ended says that what remains of it is to be erased.
	Ended bool `json:"ended,omitempty"`
}

func (s *session) encode(record sessionRecord) storage.Message {
	return encodeRecord(s.name, s.name, record)
}

type subscriptionRecord struct {
	Filter            string `json:"filter"`
	QoS               byte   `json:"qos"`
	Identifier        int    `json:"identifier,omitempty"`
	NoLocal           bool   `json:"no_local,omitempty"`
	RetainAsPublished bool   `json:"retain_as_published,omitempty"`
}

func (s *session) encodeSubscription(sub packets.Subscription) storage.Message {
	return encodeRecord(subscriptionID(s.clientID, sub.Filter), s.name, subscriptionRecord{
		Filter: sub.Filter, QoS: sub.Qos, Identifier: sub.Identifier, NoLocal: sub.NoLocal, RetainAsPublished: sub.RetainAsPublished,
	})
}

func (r subscriptionRecord) subscription() packets.Subscription {
	return packets.Subscription{
		Filter: r.Filter, Qos: r.QoS, Identifier: r.Identifier, NoLocal: r.NoLocal, RetainAsPublished: r.RetainAsPublished,
	}
}

// subscriptionID is unambiguous, since a client ID's length comes first.
func subscriptionID(clientID, filter string) string {
	return nameOf(fmt.Sprintf("%d:%s:%s", len(clientID), clientID, filter))
}

// exchangeRecord is an unfinished QoS 2 exchange.
type exchangeRecord struct {
	PacketID uint16 `json:"packet_id"`
	// Inbound is true if the client published. Otherwise MessageID names the
	// message that it was sent, until its PUBREC arrives.
	Inbound   bool   `json:"inbound,omitempty"`
	MessageID string `json:"message_id,omitempty"`
	// Checksum is that of the payload that the client published.
	Checksum checksum `json:"checksum,omitempty"`
}

// checksum tells a resend from another message under the same packet ID. It is zero if it is not known.
type checksum uint64

func checksumOf(payload []byte) checksum { return 1<<32 | checksum(crc32.ChecksumIEEE(payload)) }

func (r exchangeRecord) id(session string) string {
	if r.Inbound {
		return fmt.Sprintf("%s/in/%d", session, r.PacketID)
	}
	return fmt.Sprintf("%s/out/%d", session, r.PacketID)
}

func (s *session) setExchange(batch *storage.Batch, record exchangeRecord) {
	batch.Set(exchangeRecords, encodeRecord(record.id(s.name), s.name, record))
}

type jsonRecord interface {
	sessionRecord | subscriptionRecord | exchangeRecord
}

func encodeRecord[R jsonRecord](id, session string, record R) storage.Message {
	body, _ := json.Marshal(record) // these types always encode
	return storage.Message{ID: id, Topic: session, Body: body}
}

func decodeRecord[R jsonRecord](stored storage.Record) (R, error) {
	var record R
	if err := json.Unmarshal(stored.Body, &record); err != nil {
		return record, fmt.Errorf("record %q is damaged: %w", stored.ID, err)
	}
	return record, nil
}

// eachRecord decodes and visits the results of a Store.Get, up to the first error.
func eachRecord[R jsonRecord](records iter.Seq2[storage.Record, error], visit func(storage.Record, R) error) error {
	for stored, err := range records {
		if err != nil {
			return err
		}
		record, err := decodeRecord[R](stored)
		if err == nil {
			err = visit(stored, record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// encodeMessage counts a message's expiry from when the server received it.
func encodeMessage(pk *packets.Packet) storage.Message {
	m := storage.Message{
		Topic: nameOf(pk.TopicName), Body: pk.Payload, Producer: nameOf(pk.Origin),
		Headers: map[string]string{qosHeader: strconv.Itoa(int(pk.FixedHeader.Qos))},
	}
	if m.Topic != pk.TopicName {
		m.Headers[topicHeader] = pk.TopicName
	}
	if pk.FixedHeader.Retain {
		m.Headers[retainHeader] = "1"
	}
	if encoded := encodeProperties(pk); encoded != nil {
		m.Headers[propertiesHeader] = string(encoded)
	}
	age := max(0, time.Now().Unix()-pk.Created)
	if age > 0 {
		m.Timestamp = time.Unix(pk.Created, 0)
	}
	if expiry := int64(pk.Properties.MessageExpiryInterval); expiry > 0 {
		m.TTL = max(time.Microsecond, seconds(expiry-age))
	}
	return m
}

// forSessionsUpTo marks a message as not meant for sessions with a higher number.
func forSessionsUpTo(number uint64, m storage.Message) storage.Message {
	m.Headers[sessionsHeader] = strconv.FormatUint(number, 10)
	return m
}

// beganAfter reports whether the message was queued for an earlier session. One that another program sent has no number.
func (s *session) beganAfter(m storage.Message) bool {
	number, err := strconv.ParseUint(m.Headers[sessionsHeader], 10, 64)
	return err == nil && number < s.number.Load()
}

// encodeProperties leaves out the topic alias, and returns nil if there is nothing else.
func encodeProperties(pk *packets.Packet) []byte {
	p := &pk.Properties
	if !p.PayloadFormatFlag && p.MessageExpiryInterval == 0 &&
		len(p.ContentType)+len(p.ResponseTopic)+len(p.CorrelationData)+len(p.SubscriptionIdentifier)+len(p.User) == 0 {
		return nil
	}
	var encoded bytes.Buffer
	properties := *p
	properties.TopicAlias, properties.TopicAliasFlag = 0, false
	properties.Encode(packets.Publish, packets.Mods{AllowResponseInfo: true}, &encoded, 0)
	return encoded.Bytes()
}

func seconds(n int64) time.Duration { return time.Duration(min(n, maxTTLSeconds)) * time.Second }

func validTopic(topic string) bool { return topic != "" && !strings.ContainsAny(topic, "+#") }

// decodeMessage gives QoS 1 to a message that another program sent.
func decodeMessage(m storage.Message) (packets.Packet, error) {
	pk := packets.Packet{
		FixedHeader:     packets.FixedHeader{Type: packets.Publish, Retain: m.Headers[retainHeader] != ""},
		ProtocolVersion: 5, TopicName: cmp.Or(m.Headers[topicHeader], m.Topic), Payload: m.Body,
		Origin: m.Producer, Created: m.Timestamp.Unix(),
	}
	if !validTopic(pk.TopicName) {
		return pk, errors.New("MQTT needs a topic, without + or #")
	}
	qos, err := strconv.ParseUint(cmp.Or(m.Headers[qosHeader], "1"), 10, 8)
	if err != nil || qos > 2 {
		return pk, fmt.Errorf("the header %s is not 0, 1 or 2", qosHeader)
	}
	pk.FixedHeader.Qos = byte(qos)
	if encoded := m.Headers[propertiesHeader]; encoded != "" {
		if _, err := pk.Properties.Decode(packets.Publish, bytes.NewBufferString(encoded)); err != nil {
			return pk, fmt.Errorf("the header %s is damaged: %w", propertiesHeader, err)
		}
	}
	if expiry := pk.Properties.MessageExpiryInterval; expiry > 0 {
		pk.Expiry = pk.Created + int64(expiry)
	}
	return pk, nil
}

// willRecord is what a will has beside its message.
type willRecord struct {
	ClientID string `json:"client_id"`
	Username []byte `json:"username,omitempty"`
	Listener string `json:"listener"`
	// Delay is the Will Delay Interval in seconds. Due is zero while the client is connected.
	Delay uint32    `json:"delay,omitempty"`
	Due   time.Time `json:"due,omitzero"`
}

// encodeWill gives the record no TTL, since a will's expiry runs from when it is published.
func encodeWill(w *will, due time.Time) storage.Message {
	client, m := w.client, encodeMessage(w.packet(w.Will))
	record, _ := json.Marshal(willRecord{ // it always encodes
		ClientID: client.ID, Username: client.Properties.Username, Listener: client.Net.Listener, Delay: w.WillDelayInterval, Due: due,
	})
	m.ID, m.TTL, m.Headers[willHeader] = nameOf(client.ID), 0, string(record)
	return m
}

func (h *hook) decodeWill(m storage.Message) (_ *will, due time.Time, _ error) {
	var record willRecord
	pk, err := decodeMessage(m)
	if err := errors.Join(err, json.Unmarshal([]byte(m.Headers[willHeader]), &record)); err != nil {
		return nil, due, err
	}
	client := h.server.NewClient(nil, record.Listener, record.ClientID, false)
	client.Properties.Username = record.Username
	return &will{client: client, properties: pk.Properties, Will: mqtt.Will{
		Flag: 1, TopicName: pk.TopicName, Payload: pk.Payload, Qos: pk.FixedHeader.Qos, Retain: pk.FixedHeader.Retain,
		User: pk.Properties.User, WillDelayInterval: record.Delay,
	}}, record.Due, nil
}
