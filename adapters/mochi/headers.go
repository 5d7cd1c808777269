package mochi

import (
	"encoding/json"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/internal/topic"
	"github.com/restante-mq/restante/storage"
)

// The headers that MQTT 5's properties have across the bridge. All but the last two are STOMP's.
const (
	contentTypeHeader = "content-type"
	correlationHeader = "correlation-id"
	replyToHeader     = "reply-to"
	replyToTopic      = "/topic/"
	kindHeader        = "amq-msg-type"
	textKind          = "text"
	// expiresHeader repeats a STOMP message's expiry.
	expiresHeader = "expires"
	// ownHeaders begins the names that no user property gets.
	ownHeaders = "mqtt-"
	// userHeader lists all the user properties, as JSON pairs, if some cannot be headers of their own.
	userHeader = ownHeaders + "user-properties"
)

// toStore returns a PUBLISH as the store's other subscribers see it.
func toStore(pk *packets.Packet, name string) storage.Message {
	p := &pk.Properties
	headers := map[string]string{qosHeader: strconv.Itoa(int(pk.FixedHeader.Qos))}
	set := func(name, value string, present bool) {
		if present {
			headers[name] = value
		}
	}
	set(retainHeader, "1", pk.FixedHeader.Retain)
	set(contentTypeHeader, p.ContentType, p.ContentType != "")
	set(correlationHeader, string(p.CorrelationData), len(p.CorrelationData) > 0)
	set(replyToHeader, replyToTopic+topic.FromMQTT(p.ResponseTopic), validTopic(p.ResponseTopic))
	set(kindHeader, textKind, p.PayloadFormat == 1)

	complete, pairs := true, make([][2]string, len(p.User))
	for i, user := range p.User {
		_, taken := headers[user.Key]
		fits := !taken && user.Key != "" && len(user.Key) <= storage.MaxName && !strings.HasPrefix(user.Key, ownHeaders)
		set(user.Key, user.Val, fits)
		complete, pairs[i] = complete && fits, [2]string{user.Key, user.Val}
	}
	if !complete {
		encoded, _ := json.Marshal(pairs) // strings always encode
		headers[userHeader] = string(encoded)
	}
	return storage.Message{Topic: name, Body: pk.Payload, Headers: headers, Producer: nameOf(pk.Origin), TTL: seconds(int64(p.MessageExpiryInterval))}
}

// fromStore undoes toStore, but for the retain flag. Unless the message names a QoS, each subscriber gets the one it asked for.
func fromStore(d *storage.Delivery) *packets.Packet {
	pk := &packets.Packet{
		FixedHeader:     packets.FixedHeader{Type: packets.Publish, Qos: 2},
		ProtocolVersion: 5, TopicName: topic.ToMQTT(d.Topic), Payload: d.Body, Created: time.Now().Unix(),
	}
	if qos, err := strconv.ParseUint(strings.TrimSpace(d.Headers[qosHeader]), 10, 8); err == nil {
		pk.FixedHeader.Qos = byte(min(qos, 2))
	}
	p := &pk.Properties
	p.MessageExpiryInterval = uint32(min(math.Ceil(storage.Internal(private.Key{}).RemainingTTL(d).Seconds()), math.MaxUint32))
	listed := map[string]bool{}
	var pairs [][2]string
	if list, has := d.Headers[userHeader]; has && json.Unmarshal([]byte(list), &pairs) == nil {
		for _, pair := range pairs {
			p.User, listed[pair[0]] = append(p.User, userProperty(pair[0], pair[1])), true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Headers)) {
		if value := d.Headers[name]; !setProperty(pk, name, value) && !listed[name] {
			p.User = append(p.User, userProperty(name, value))
		}
	}
	return pk
}

// setProperty reports false for a header that is to be a user property.
func setProperty(pk *packets.Packet, name, value string) bool {
	p := &pk.Properties
	switch name {
	case contentTypeHeader:
		p.ContentType = printable(value)
	case correlationHeader:
		p.CorrelationData = []byte(value)
	case replyToHeader:
		to, isTopic := strings.CutPrefix(value, replyToTopic)
		if !isTopic || to == "" || topic.HasWildcard(to) || !isPrintable(to) {
			return false
		}
		p.ResponseTopic = topic.ToMQTT(to)
	case kindHeader:
		if value == textKind && utf8.Valid(pk.Payload) {
			p.PayloadFormat, p.PayloadFormatFlag = 1, true
		}
	case expiresHeader:
		return p.MessageExpiryInterval > 0 || value == "0"
	default:
		return name == qosHeader || name == retainHeader || name == userHeader
	}
	return true
}

func userProperty(name, value string) packets.UserProperty {
	return packets.UserProperty{Key: printable(name), Val: printable(value)}
}

// isPrintable reports false for a text for which a client may close its connection, by section 1.5.4 of MQTT 5.
func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
		return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Noncharacter_Code_Point, r)
	})
}

// printable percent-encodes a text that is not.
func printable(text string) string {
	if isPrintable(text) {
		return text
	}
	return url.PathEscape(text)
}
