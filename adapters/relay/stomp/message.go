package stomp

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/storage"
)

const (
	// escapePrefix goes before the name of a header that the broker would act on.
	escapePrefix = "restante-header-"
	groupHeader  = "JMSXGroupID"
	// kindHeader is "text" for a JMS TextMessage, here as in the STOMP server.
	kindHeader = "amq-msg-type"
	// A time on the wire is between these: the years 2001 and 5138, in milliseconds.
	earliest, latest = 1e12, 1e14
)

var errNoBody = errors.New("ActiveMQ showed no body, as it does for a Map, Object or Stream message, so the message was left there: " +
	"add transformation=jms-json to the URL to have the first two rendered, or empty=take if it really has none")

// isTransport reports whether a header of a MESSAGE is about its delivery, and not part of it.
func isTransport(name string) bool {
	switch name {
	case "destination", "message-id", "subscription", "ack", "receipt", "redelivered", "persistent", "content-length",
		"JMSXDeliveryCount", "JMSXGroupFirstForConsumer", "x-delivery-count":
		return true
	}
	return false
}

func isReserved(name string) bool {
	switch name {
	case "transaction", "transformation", "priority", "timestamp", "expires", "expiration", "amqp-message-id", kindHeader:
		return true
	}
	return isTransport(name) || slices.ContainsFunc([]string{"JMS", "AMQ_", "_AMQ", "ActiveMQ.", "x-queue-", escapePrefix}, func(prefix string) bool {
		return strings.HasPrefix(name, prefix)
	})
}

func isText(text string) bool { return utf8.ValidString(text) && !strings.ContainsRune(text, 0) }

// appendMessage appends the headers of a SEND that describe the message.
func appendMessage(out []byte, m storage.Message) ([]byte, error) {
	out = appendHeaders(out, "persistent", "true", "priority", m.Priority.String(), groupHeader, m.Key)
	if ms := m.Timestamp.UnixMilli(); ms >= earliest && ms <= latest {
		out = stompframe.AppendNumber(out, "timestamp", ms)
	}
	if m.TTL > 0 {
		out = stompframe.AppendNumber(out, "expires", time.Now().Add(m.TTL).UnixMilli())
	}
	asText := m.Headers[kindHeader] == "text" && isText(string(m.Body))
	if !asText {
		out = stompframe.AppendNumber(out, "content-length", int64(len(m.Body)))
	}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		value := m.Headers[name]
		if !isText(value) {
			return nil, fmt.Errorf("%w: STOMP cannot carry header %q, which is not UTF-8 without NULs", relay.ErrRefused, name)
		}
		if isReserved(name) && (name != kindHeader || !asText) {
			name = escapePrefix + name
		}
		out = stompframe.Version12.AppendHeader(out, name, value)
	}
	return out, nil
}

// checkForActiveMQ refuses what is past its fixed limits, since it would read the rest of such a frame as commands.
func checkForActiveMQ(head []byte) error {
	const maxLine, maxLines = 10 << 10, 1000
	if bytes.Count(head, []byte{'\n'}) > maxLines {
		return fmt.Errorf("%w: ActiveMQ allows a frame %d headers", relay.ErrRefused, maxLines)
	}
	for line := range bytes.Lines(head) {
		if len(line) > maxLine {
			return fmt.Errorf("%w: ActiveMQ allows a header %d bytes, and %.40q takes %d", relay.ErrRefused, maxLine, line, len(line))
		}
	}
	return nil
}

// arrivalOf reads a MESSAGE. Its Fault is errNoBody if that must stay on the broker.
func (s source) arrivalOf(f *stompframe.Frame, fromActiveMQ bool) relay.Arrival {
	a := relay.Arrival{Message: storage.Message{ID: f.Get("message-id"), Body: f.Body}}
	if topic, found := strings.CutPrefix(f.Get("destination"), "/topic/"); found {
		a.Topic = topic
	}
	for _, h := range f.Headers {
		echo := h.Name == "transformation" && h.Value == s.transformation // one that was applied has a longer name
		if !isTransport(h.Name) && !echo && !setField(&a, h) {
			a.AddHeader(strings.TrimPrefix(h.Name, escapePrefix), h.Value)
		}
	}
	if key, found := a.Headers[s.keyHeader]; found {
		a.Key = key
	}
	_, hasLength := f.Find("content-length")
	_, hasKind := a.Headers[kindHeader]
	if !hasLength && !hasKind {
		a.AddHeader(kindHeader, "text")
	}
	if fromActiveMQ {
		a.Scope = "ActiveMQ " + s.destination()
		if !hasLength {
			a.Body = fromJavaText(a.Body)
		}
		if len(a.Body) == 0 && !hasLength && !hasKind && !s.takesEmpty {
			// The other scope keeps this marker from passing for the message, should that be taken later.
			a.Scope, a.Fault = "left on "+a.Scope, errNoBody
		}
	}
	return a
}

// setField reports whether a header is a field of the message. ActiveMQ lets a JMS property
// of the same name take its place, so a value that the field cannot have stays a header.
func setField(a *relay.Arrival, h stompframe.Header) bool {
	switch h.Name {
	case groupHeader:
		a.Key = h.Value
		return true
	case "priority":
		n, err := h.Number()
		if err != nil || n < 0 || n > 9 {
			return false
		}
		a.Priority = storage.PriorityOf(int(n))
		return true
	case "timestamp", "expires":
		n, err := h.Number()
		switch {
		case err != nil || n < earliest || n > latest:
			return err == nil && n == 0
		case h.Name == "timestamp":
			a.Timestamp = time.UnixMilli(n)
		default:
			a.Expires = time.UnixMilli(n)
		}
		return true
	}
	return false
}

// fromJavaText turns Java's modified UTF-8, in which ActiveMQ 5.17 sends a TextMessage, into the real one.
// That differs in having two bytes for a NUL, and two surrogates for a character such as an emoji.
func fromJavaText(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	surrogate := func(b []byte) rune {
		if b[0] != 0xED || b[1]&0xE0 != 0xA0 || b[2]&0xC0 != 0x80 {
			return 0
		}
		return 0xD000 | rune(b[1]&0x3F)<<6 | rune(b[2]&0x3F)
	}
	out := make([]byte, 0, len(text))
	for rest := text; len(rest) > 0; {
		pair := utf8.RuneError
		if len(rest) >= 6 {
			pair = utf16.DecodeRune(surrogate(rest), surrogate(rest[3:]))
		}
		switch {
		case pair != utf8.RuneError:
			out, rest = utf8.AppendRune(out, pair), rest[6:]
		case bytes.HasPrefix(rest, []byte{0xC0, 0x80}):
			out, rest = append(out, 0), rest[2:]
		default:
			out, rest = append(out, rest[0]), rest[1:]
		}
	}
	if !utf8.Valid(out) { // it is no text, so its bytes are kept
		return text
	}
	return out
}
