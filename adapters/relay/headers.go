package relay

import (
	"maps"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// The headers that a relay adds, and an ingest turns back into fields. They replace a message's
// own of the same name. Every copy has the first two, and the others if their field is set.
const (
	// IDHeader holds the message's ID, which is the same in every copy.
	IDHeader = "restante-id"
	// TimestampHeader holds its timestamp, in RFC 3339. That tells two uses of one ID apart.
	TimestampHeader = "restante-timestamp"
	// TopicHeader holds its topic.
	TopicHeader = "restante-topic"
	// KeyHeader holds its key.
	KeyHeader = "restante-key"
	// PriorityHeader holds its priority, from 0 to 9.
	PriorityHeader = "restante-priority"
	// ExpiresHeader holds when it expires, in RFC 3339.
	ExpiresHeader = "restante-expires"
	// ProducerHeader holds its producer, escaped as in a URL's query.
	ProducerHeader = "restante-producer"
	// TagsHeader holds its tags, each escaped as in a URL's query, with commas between.
	TagsHeader = "restante-tags"
)

// pack returns the message to send for a delivery. Its TTL is the time that it has left.
func pack(d *storage.Delivery) storage.Message {
	m := d.Message
	m.TTL = storage.Internal(private.Key{}).RemainingTTL(d)
	m.Headers = make(map[string]string, len(d.Headers)+2)
	maps.Copy(m.Headers, d.Headers)
	m.Headers[IDHeader] = m.ID
	m.Headers[TimestampHeader] = m.Timestamp.UTC().Format(time.RFC3339Nano)
	setNames(m.Headers, m)
	if m.Priority != (storage.Priority{}) {
		m.Headers[PriorityHeader] = m.Priority.String()
	}
	if !d.Expires.IsZero() {
		m.Headers[ExpiresHeader] = d.Expires.UTC().Format(time.RFC3339Nano)
	}
	return m
}

// setNames adds a message's topic, key, producer and tags to headers.
func setNames(headers map[string]string, m storage.Message) {
	set := func(name, value string) {
		if value != "" {
			headers[name] = value
		}
	}
	tags := make([]string, len(m.Tags))
	for i, tag := range m.Tags {
		tags[i] = url.QueryEscape(tag)
	}
	set(TopicHeader, m.Topic)
	set(KeyHeader, m.Key)
	set(ProducerHeader, url.QueryEscape(m.Producer))
	set(TagsHeader, strings.Join(tags, ","))
}

// unpack moves the relay's headers, but for the ID, into fields. One that cannot be read stays a header.
func unpack(a *Arrival) {
	if a.Headers[IDHeader] != "" {
		a.Topic, a.Key, a.Producer = "", "", "" // these are the broker's, and the message had its own or none
	}
	asIs := func(text string) (string, bool) { return text, true }
	lift(a.Headers, TopicHeader, &a.Topic, asIs)
	lift(a.Headers, KeyHeader, &a.Key, asIs)
	lift(a.Headers, TimestampHeader, &a.Timestamp, readTime)
	lift(a.Headers, ExpiresHeader, &a.Expires, readTime)
	lift(a.Headers, PriorityHeader, &a.Priority, readPriority)
	lift(a.Headers, ProducerHeader, &a.Producer, readEscaped)
	lift(a.Headers, TagsHeader, &a.Tags, readTags)
}

func lift[T any](headers map[string]string, name string, field *T, read func(string) (T, bool)) {
	if text, found := headers[name]; found {
		if value, ok := read(text); ok {
			*field = value
			delete(headers, name)
		}
	}
}

func readTime(text string) (time.Time, bool) {
	t, err := time.Parse(time.RFC3339Nano, text)
	return t, err == nil
}

func readPriority(text string) (storage.Priority, bool) {
	level, err := strconv.Atoi(text)
	return storage.PriorityOf(level), err == nil && level >= 0 && level <= 9
}

func readEscaped(text string) (string, bool) {
	plain, err := url.QueryUnescape(text)
	return plain, err == nil
}

func readTags(text string) (tags []string, ok bool) {
	for escaped := range strings.SplitSeq(text, ",") {
		tag, ok := readEscaped(escaped)
		if !ok || tag == "" {
			return nil, false
		}
		tags = append(tags, tag)
	}
	return tags, true
}
