// Package queueserver says how a LeastOnce message of Zongsoft's QueueServer is kept in
// a store, whether a client publishes it or it is copied from Zongsoft's table.
package queueserver

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf16"
)

// How a message is kept.
const (
	// QueuePrefix and a topic make the name of its queue.
	QueuePrefix       = "zeromq/"
	TagsHeader        = "zeromq-tags"
	CompressionHeader = "zeromq-compression"
	// maxTTL is the store's. An expiration further off, such as .NET's last date, means none.
	maxTTL = 100 * 365 * 24 * time.Hour
)

// The protocol's limits.
const (
	// MaxName bounds an identifier and a subscription's name, in UTF-16 units.
	MaxName = 256
	// MaxTopic is in bytes.
	MaxTopic = 1024
)

// Message has the protocol's fields.
type Message struct {
	ID, Topic, Identity, Tags string
	// Compression, unless empty, names what Data is compressed with.
	Compression string
	Data        []byte
	Timestamp   time.Time
	// Expiration is zero if there is none.
	Expiration time.Time
}

// Check returns the reason for which the protocol refuses the message, if there is one.
func (m *Message) Check() error {
	switch {
	case !IsName(m.ID):
		return fmt.Errorf("the identifier is blank, or longer than %d characters", MaxName)
	case isBlank(m.Identity):
		return errors.New("the identity is blank")
	case len(m.Topic) > MaxTopic:
		return fmt.Errorf("the topic is longer than %d bytes", MaxTopic)
	case !slices.Contains([]string{"", "brotli", "gzip", "zlib", "deflate"}, strings.ToLower(m.Compression)):
		return fmt.Errorf("the compression %.40q is unknown", m.Compression)
	}
	return nil
}

// Queue returns the name of the queue that the message goes to.
func (m *Message) Queue() string { return QueuePrefix + m.Topic }

// Headers returns the fields that a store has no other place for.
func (m *Message) Headers() map[string]string {
	headers := map[string]string{}
	if m.Tags != "" {
		headers[TagsHeader] = m.Tags
	}
	if m.Compression != "" {
		headers[CompressionHeader] = m.Compression
	}
	return headers
}

// TTL returns the time that the message has left, which is zero if it never expires.
func (m *Message) TTL(now time.Time) (ttl time.Duration, expired bool) {
	ttl = m.Expiration.Sub(now)
	if m.Expiration.IsZero() || ttl > maxTTL {
		return 0, false
	}
	return ttl, ttl <= 0
}

// IsName reports whether a text can be an identifier, or name a session or a subscription.
func IsName(text string) bool {
	units := 0
	for _, r := range text {
		units += utf16.RuneLen(r)
	}
	return units <= MaxName && !isBlank(text)
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
