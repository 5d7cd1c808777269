package zongsoft

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/restante-mq/restante/internal/queueserver"
	"github.com/restante-mq/restante/internal/timetext"
	"github.com/restante-mq/restante/mappings"
)

const envelopeVersion = "1.0"

// envelope is the JSON in a row's Data column.
type envelope struct {
	Version, Compression, Expiration string
	Data                             []byte
}

// decode returns a row's message. If that has expired, the rest of the row may be unread.
func decode(row *mappings.ZongsoftRow, now time.Time) (m queueserver.Message, err error) {
	m = queueserver.Message{ID: row.ID, Topic: row.Topic, Identity: string(row.Identity), Tags: string(row.Tags)}
	if m.Expiration, err = parseTime("the Expiration column", string(row.Expiration)); err != nil {
		return m, err
	}
	if _, expired := m.TTL(now); expired {
		return m, nil
	}
	if m.Timestamp, err = parseTime("the Timestamp column", string(row.Timestamp)); err != nil {
		return m, err
	}
	var e envelope
	switch err := json.Unmarshal(row.Data, &e); {
	case len(row.Data) == 0:
		return m, errors.New("the Data column is empty")
	case err != nil:
		return m, fmt.Errorf("the Data column is not a QueueServer's envelope: %w", err)
	case e.Version != envelopeVersion:
		return m, fmt.Errorf("the envelope's Version is %.40q, not %q", e.Version, envelopeVersion)
	case e.Data == nil:
		return m, errors.New("the envelope has no Data")
	}
	m.Compression, m.Data = e.Compression, e.Data
	expiration, err := parseTime("the envelope's Expiration", e.Expiration)
	if err != nil {
		return m, err
	}
	// Zongsoft obeys both, so the earlier counts.
	if m.Expiration.IsZero() || !expiration.IsZero() && expiration.Before(m.Expiration) {
		m.Expiration = expiration
	}
	return m, m.Check()
}

// parseTime takes a time without an offset for UTC. No text gives the zero time, which is also .NET's.
func parseTime(what, text string) (time.Time, error) {
	switch text {
	case "", "-infinity": // on PostgreSQL, the infinities stand for .NET's first and last dates
		return time.Time{}, nil
	case "infinity":
		text = "9999-12-31T23:59:59.9999999"
	}
	t, err := timetext.Time(text, time.UTC)
	if err != nil {
		return t, fmt.Errorf("%s is %.40q: %w", what, text, err)
	}
	return t.UTC(), nil
}
