// Package exportfile reads and writes the JSON Lines of an export, which
// docs/moving.md describes. It checks their form; the store checks their values.
package exportfile

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/restante-mq/restante/internal/timetext"
	"github.com/restante-mq/restante/storage/driver"
)

// Version is that of the format written, and the newest that is read.
const Version = 2

// mostInLine is how many deliveries or subscriptions are written in one line, which bounds its length.
const mostInLine = 1000

// Line has exactly one of its pointers set.
type Line struct {
	Header     *Header     `json:"restante_export,omitempty"`
	Queue      *Queue      `json:"queue,omitempty"`
	Message    *Message    `json:"message,omitempty"`
	Remembered *Remembered `json:"remembered,omitempty"`
	Record     *Record     `json:"record,omitempty"`
	End        *Counts     `json:"end,omitempty"`
	// More and Continued split a long list over several lines. Callers of [Reader] and [Writer] never see them.
	More      *More `json:"more,omitempty"`
	Continued bool  `json:"continued,omitempty"`
}

// More goes on with the list of the continued line before it.
type More struct {
	Deliveries    []Delivery        `json:"deliveries,omitempty"`
	Subscriptions []string          `json:"subscriptions,omitempty"`
	Selectors     map[string]string `json:"selectors,omitempty"`
}

// Header is the first line.
type Header struct {
	Version int `json:"version"`
	// ID tells this export from others.
	ID        string `json:"id,omitempty"`
	Partition string `json:"partition,omitempty"`
	// Time, on the source's clock, decided what had expired.
	Time Time `json:"time,omitzero"`
	// Deliveries is about how many follow.
	Deliveries int `json:"deliveries,omitempty"`
}

// Counts is the last line. With none but zeros, nothing is checked.
type Counts struct {
	Queues     int `json:"queues"`
	Messages   int `json:"messages"`
	Deliveries int `json:"deliveries"`
	Remembered int `json:"remembered"`
	Records    int `json:"records"`
}

func (c *Counts) add(line *Line) {
	switch {
	case line.Queue != nil:
		c.Queues++
	case line.Message != nil:
		c.Messages++
		c.Deliveries += len(line.Message.Deliveries)
	case line.Remembered != nil:
		c.Remembered++
	case line.Record != nil:
		c.Records++
	}
}

// Queue is a queue's settings.
type Queue struct {
	Name              string   `json:"name"`
	MaxAttempts       int      `json:"max_attempts,omitempty"`
	Backoff           Duration `json:"backoff,omitempty"`
	MaxBackoff        Duration `json:"max_backoff,omitempty"`
	DeadLetterExpired bool     `json:"dead_letter_expired,omitempty"`
	Strict            bool     `json:"strict,omitempty"`
	HoldOnDead        bool     `json:"hold_on_dead,omitempty"`
	Paused            bool     `json:"paused,omitempty"`
	Subscriptions     []string `json:"subscriptions,omitempty"`
	// Selectors is by pattern.
	Selectors map[string]string `json:"selectors,omitempty"`
}

// Content is what messages and records share. Bytes are in one field of a pair: see [Split].
type Content struct {
	ID            string            `json:"id,omitempty"`
	Topic         string            `json:"topic,omitempty"`
	Key           string            `json:"key,omitempty"`
	Timestamp     Timestamp         `json:"timestamp,omitzero"`
	Priority      *int              `json:"priority,omitempty"`
	Producer      string            `json:"producer,omitempty"`
	Tags          []string          `json:"tags,omitempty"`
	Headers       map[string]string `json:"headers,omitempty"`
	BinaryHeaders map[string][]byte `json:"headers_base64,omitempty"`
	Body          string            `json:"body,omitempty"`
	BinaryBody    []byte            `json:"body_base64,omitempty"`
}

// Message is a message with its state in each of its queues.
type Message struct {
	Content
	Digest     Digest     `json:"digest,omitzero"`
	Deliveries []Delivery `json:"deliveries"`
}

// Delivery is a message's state in one queue.
type Delivery struct {
	Queue        string `json:"queue"`
	State        string `json:"state,omitempty"`
	Attempts     int    `json:"attempts,omitempty"`
	Due          Time   `json:"due,omitzero"`
	Expires      Time   `json:"expires,omitzero"`
	Died         Time   `json:"died,omitzero"`
	HoldsKey     bool   `json:"holds_key,omitempty"`
	Note         string `json:"note,omitempty"`
	BinaryNote   []byte `json:"note_base64,omitempty"`
	Reason       string `json:"reason,omitempty"`
	BinaryReason []byte `json:"reason_base64,omitempty"`
}

// The states of a delivery.
const (
	Ready    = "ready"
	Delayed  = "delayed"
	Retrying = "retrying"
	Dead     = "dead"
)

// Remembered is an ID that stays known without its message.
type Remembered struct {
	ID     string `json:"id"`
	Digest Digest `json:"digest"`
	Until  Time   `json:"until"`
}

// Record is a record of a collection.
type Record struct {
	Collection string `json:"collection"`
	Content
	Expires Time `json:"expires,omitzero"`
}

// Split returns bytes as text if they read well as that, and otherwise as they are, for base64.
func Split(value []byte) (text string, binary []byte) {
	isControl := func(b byte) bool { return b < ' ' && b != '\t' && b != '\n' && b != '\r' }
	if utf8.Valid(value) && !slices.ContainsFunc(value, isControl) {
		return string(value), nil
	}
	return "", value
}

// Join undoes [Split] for the named field.
func Join(field, text string, binary []byte) ([]byte, error) {
	if text == "" {
		return binary, nil
	}
	if binary != nil {
		return nil, fmt.Errorf("%w: both %s and %[2]s_base64 are given", driver.ErrInvalid, field)
	}
	return []byte(text), nil
}

// SplitHeaders sets the content's headers, each as [Split] has it.
func (c *Content) SplitHeaders(headers map[string]string) {
	if len(headers) > 0 {
		c.Headers, c.BinaryHeaders = map[string]string{}, map[string][]byte{}
	}
	for name, value := range headers {
		if text, binary := Split([]byte(value)); binary == nil {
			c.Headers[name] = text
		} else {
			c.BinaryHeaders[name] = binary
		}
	}
}

// JoinHeaders undoes SplitHeaders.
func (c *Content) JoinHeaders() (map[string]string, error) {
	if len(c.BinaryHeaders) == 0 {
		return c.Headers, nil
	}
	headers := map[string]string{}
	maps.Copy(headers, c.Headers)
	for name, value := range c.BinaryHeaders {
		if _, repeated := headers[name]; repeated {
			return nil, fmt.Errorf("%w: %.80q is in both headers and headers_base64", driver.ErrInvalid, name)
		}
		headers[name] = string(value)
	}
	return headers, nil
}

// Duration is written as "1m30s".
type Duration time.Duration

func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := timetext.Duration(string(text))
	if err != nil {
		return fmt.Errorf("%.60q: %w", text, err)
	}
	*d = Duration(parsed)
	return nil
}

// Time is written as RFC 3339, and read in any spelling that has a zone.
type Time struct{ time.Time }

func (t *Time) UnmarshalJSON(text []byte) (err error) {
	if t.Time.UnmarshalJSON(text) == nil {
		return nil
	}
	var spelling string
	if json.Unmarshal(text, &spelling) != nil {
		spelling = string(text) // the error then says why a number will not do
	}
	if t.Time, err = timetext.Time(spelling, nil); err != nil {
		return fmt.Errorf("%.60q: %w", spelling, err)
	}
	return nil
}

// Digest is written in hexadecimal.
type Digest driver.Digest

func (d Digest) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, d[:]), nil }

func (d *Digest) UnmarshalText(text []byte) error {
	decoded, err := hex.AppendDecode(nil, text)
	if err != nil || len(decoded) != len(d) {
		return fmt.Errorf("the digest %.40q is not %d hexadecimal digits", text, 2*len(d))
	}
	*d = Digest(decoded)
	return nil
}

// Timestamp is written as RFC 3339, or for a year that this cannot express as
// [seconds, nanoseconds] since 1970. A producer may set any time.
type Timestamp struct{ time.Time }

func (t Timestamp) MarshalJSON() ([]byte, error) {
	if text, err := t.Time.MarshalJSON(); err == nil {
		return text, nil
	}
	return json.Marshal([2]int64{t.Unix(), int64(t.Nanosecond())})
}

func (t *Timestamp) UnmarshalJSON(text []byte) error {
	if !bytes.HasPrefix(text, []byte("[")) {
		return (*Time)(t).UnmarshalJSON(text)
	}
	var parts []*int64
	if json.Unmarshal(text, &parts) != nil || len(parts) != 2 || slices.Contains(parts, nil) || *parts[1] < 0 || *parts[1] >= int64(time.Second) {
		return fmt.Errorf("the timestamp %.60s is not [seconds, nanoseconds]", text)
	}
	t.Time = time.Unix(*parts[0], *parts[1])
	return nil
}
