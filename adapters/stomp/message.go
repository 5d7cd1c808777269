package stomp

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/storage"
)

// A message keeps two headers of its SEND as properties: the one that says it is
// text, and its expiry, which the store's clock would not give back exactly.
const (
	kindHeader    = "amq-msg-type"
	expiresHeader = "expires"
)

const (
	// groupHeader is the message's key.
	groupHeader   = "JMSXGroupID"
	replyToHeader = "reply-to"
)

// isOwnHeader reports whether the broker reads or sets a header, so that it is no property.
func isOwnHeader(name string) bool {
	switch name {
	case "destination", "receipt", "transaction", "content-length", "persistent", "priority", "timestamp", "AMQ_SCHEDULED_DELAY",
		"message-id", "subscription", "ack", "redelivered", "JMSXUserID", kindHeader, expiresHeader:
		return true
	}
	return false
}

func (c *connection) send(f *stompframe.Frame, receipt string) error {
	to, err := c.destinationOf(f)
	if err != nil {
		return err
	}
	m, err := messageOf(f)
	if err == nil {
		err = c.setReplyTo(&m)
	}
	if err != nil {
		return err
	}
	m.Producer = c.clientID
	switch tx, err := c.transactionOf(f); {
	case err != nil:
		return err
	case tx != nil:
		return c.confirm(receipt, c.sendIn(tx, to, m))
	}
	return c.session.SendAsync(c.ctx, to, m, func(_ string, err error) { c.confirmOrEnd(receipt, err) })
}

// sendIn waits for room even for a small message, since a transaction keeps them all.
func (c *connection) sendIn(tx *delivery.Tx, to delivery.Destination, m delivery.Message) error {
	if !c.reserved {
		size := len(m.Body) + 1
		for name, value := range m.Properties {
			size += len(name) + len(value)
		}
		if err := c.Reserve(size); err != nil {
			return err
		}
		c.Arrived(size)
	}
	return tx.Send(to, m)
}

// isNonPersistent is true only for a clear "false", so that a misspelt value never costs a message its durability.
func isNonPersistent(f *stompframe.Frame) bool {
	return word(f.Get("persistent")) == "false"
}

func messageOf(f *stompframe.Frame) (delivery.Message, error) {
	m := delivery.Message{Body: f.Body, Key: f.Get(groupHeader), NonPersistent: isNonPersistent(f), Properties: map[string]string{}}
	_, hasLength := f.Find("content-length")
	if kind := word(f.Get(kindHeader)); kind == "text" || !hasLength && kind != "bytes" {
		m.Properties[kindHeader] = "text"
	}
	for _, h := range slices.Backward(f.Headers) { // so the first of a name prevails
		if err := cmp.Or(checkSendHeader(h), setField(&m, h)); err != nil {
			return m, err
		}
		if !isOwnHeader(h.Name) && h.Name != groupHeader || h.Name == expiresHeader {
			m.Properties[h.Name] = h.Value
		}
	}
	return m, nil
}

// setField applies a header that holds a number.
func setField(m *delivery.Message, h stompframe.Header) (err error) {
	var n int64
	switch h.Name {
	case "priority":
		n, err = h.Number()
		m.Priority = storage.PriorityOf(int(min(max(n, 0), 9)))
	case "timestamp":
		n, err = h.Number()
		m.Timestamp = time.UnixMilli(n)
	case "AMQ_SCHEDULED_DELAY":
		n, err = h.Number()
		m.Delay = time.Duration(min(max(n, 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
	case expiresHeader:
		n, err = h.Number()
		m.TTL = 0
		if n > 0 {
			m.TTL = max(time.Until(time.UnixMilli(n)), 1)
		}
	}
	return err
}

// appendStart appends the command and the headers that every MESSAGE has.
func (s *subscription) appendStart(out []byte, from delivery.Destination, id string) []byte {
	v := s.version
	out = v.AppendHeader(append(out, "MESSAGE\n"...), "destination", s.session.FormatDestination(from))
	out = v.AppendHeader(out, "message-id", messageID(v, id))
	if s.id != "" {
		out = v.AppendHeader(out, "subscription", s.id)
	}
	if v == stompframe.Version12 && s.mode != autoAck {
		out = v.AppendHeader(out, "ack", s.number+ackSeparator+id)
	}
	return out
}

// appendBrowserEnd appends the MESSAGE that follows a browser's last.
func (s *subscription) appendBrowserEnd(out []byte) []byte {
	return stompframe.AppendBody(s.version.AppendHeader(s.appendStart(out, s.from, "0"), browserHeader, "end"), nil)
}

// appendHead appends a MESSAGE frame's command and headers, without the empty line that ends them.
func (s *subscription) appendHead(out []byte, r *delivery.Received, body []byte) []byte {
	v := s.version
	out = s.appendStart(out, r.From, r.ID)
	out = stompframe.AppendNumber(out, "priority", int64(r.Priority.Level()))
	out = stompframe.AppendNumber(out, "timestamp", r.Timestamp.UnixMilli())
	out = stompframe.AppendNumber(out, expiresHeader, expiryOf(r))
	if r.Redelivered {
		out = append(out, "redelivered:true\n"...)
	}
	if !r.NonPersistent {
		out = append(out, "persistent:true\n"...)
	}
	if r.Properties[kindHeader] != "text" || bytes.IndexByte(body, 0) >= 0 {
		out = stompframe.AppendNumber(out, "content-length", int64(len(body)))
	}
	fields := []stompframe.Header{
		{Name: "content-type", Value: r.ContentType}, {Name: "correlation-id", Value: r.CorrelationID}, {Name: groupHeader, Value: r.Key},
		{Name: replyToHeader, Value: s.session.FormatDestination(r.ReplyTo)},
		{Name: "original-destination", Value: s.session.FormatDestination(r.Origin)}, {Name: "dlqDeliveryFailureCause", Value: strings.ToValidUTF8(r.Cause, "\uFFFD")},
	}
	fields = slices.DeleteFunc(fields, func(h stompframe.Header) bool { return h.Value == "" })
	for _, h := range fields {
		out = v.AppendHeader(out, h.Name, h.Value)
	}
	for name, value := range r.Properties {
		endsBrowsing := s.browses && name == browserHeader && value == "end"
		if name != "" && !isOwnHeader(name) && !endsBrowsing && !slices.ContainsFunc(fields, func(h stompframe.Header) bool { return h.Name == name }) {
			out = v.AppendHeader(out, name, value)
		}
	}
	return out
}

func expiryOf(r *delivery.Received) int64 {
	if r.Expires.IsZero() {
		return 0
	}
	if sent, err := (stompframe.Header{Name: expiresHeader, Value: r.Properties[expiresHeader]}).Number(); err == nil {
		return sent
	}
	return r.Expires.UnixMilli()
}
