package transfer

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/exportfile"
)

func queueLine(q driver.Queue) *exportfile.Queue {
	p := q.Policy
	return &exportfile.Queue{
		Name: q.Name, MaxAttempts: p.MaxAttempts, Backoff: exportfile.Duration(p.Backoff), MaxBackoff: exportfile.Duration(p.MaxBackoff),
		DeadLetterExpired: p.DeadLetterExpired, Strict: p.Strict, HoldOnDead: p.HoldOnDead, Paused: q.Paused,
		Subscriptions: q.Patterns, Selectors: q.Selectors,
	}
}

func parseQueue(line *exportfile.Queue) driver.Queue {
	return driver.Queue{Name: line.Name, Paused: line.Paused, Patterns: line.Subscriptions, Selectors: line.Selectors, Policy: driver.Policy{
		MaxAttempts: line.MaxAttempts, Backoff: time.Duration(line.Backoff), MaxBackoff: time.Duration(line.MaxBackoff),
		DeadLetterExpired: line.DeadLetterExpired, Strict: line.Strict, HoldOnDead: line.HoldOnDead,
	}}
}

func (s *Store) messageLine(m driver.ExportedMessage) (exportfile.Line, error) {
	content, err := s.Decode(m.Content, m.Deliveries[0].Size)
	line := &exportfile.Message{Content: content, Digest: exportfile.Digest(m.Digest)}
	for _, d := range m.Deliveries {
		line.Deliveries = append(line.Deliveries, deliveryLine(d))
	}
	slices.SortFunc(line.Deliveries, func(a, b exportfile.Delivery) int { return strings.Compare(a.Queue, b.Queue) })
	return exportfile.Line{Message: line}, err
}

func (s *Store) parseMessage(line *exportfile.Message) (driver.ExportedMessage, error) {
	content, priority, err := s.Encode(&line.Content)
	m := driver.ExportedMessage{Content: content, Digest: driver.Digest(line.Digest)}
	if len(line.Deliveries) == 0 {
		return m, invalid("no queue is named")
	}
	var queues []string
	for i := range line.Deliveries {
		d, err := parseDelivery(&line.Deliveries[i])
		if err := cmp.Or(err, s.CheckDelivery(d)); err != nil {
			return m, err
		}
		if d.HoldsKey && line.Key == "" {
			return m, invalid("a message without a key cannot hold one")
		}
		d.Priority, d.OrderKey = priority, driver.OrderKeyOf(line.Key)
		m.Deliveries = append(m.Deliveries, d)
		queues = append(queues, d.Queue)
	}
	slices.Sort(queues)
	if len(slices.Compact(queues)) < len(m.Deliveries) {
		return m, invalid("the message has two deliveries in one queue")
	}
	if m.Digest == (driver.Digest{}) {
		m.Digest = s.Digest(queues, "", m.Body)
	}
	return m, err
}

// deliveryLine makes a leased delivery ready, as a lapse would, and a blocked one too.
func deliveryLine(d driver.ExportedDelivery) exportfile.Delivery {
	line := exportfile.Delivery{Queue: d.Queue, State: exportfile.Ready, Attempts: d.CountedAttempts(), HoldsKey: d.HoldsKey}
	line.Expires.Time = d.Expires
	switch {
	case d.Lane == driver.Dead:
		line.State, line.Died.Time = exportfile.Dead, d.Died
	case d.Lane == driver.Delayed:
		line.State, line.Due.Time = exportfile.Delayed, d.Due
	case d.Lane == driver.InFlight && d.Token == 0:
		line.State, line.Due.Time = exportfile.Retrying, d.Due
	}
	line.Note, line.BinaryNote = exportfile.Split(d.Note)
	line.Reason, line.BinaryReason = exportfile.Split([]byte(d.Reason))
	return line
}

func parseDelivery(line *exportfile.Delivery) (driver.ExportedDelivery, error) {
	if line.Attempts < 0 || line.Attempts > math.MaxInt32 {
		return driver.ExportedDelivery{}, invalid("%d is not a number of attempts", line.Attempts)
	}
	lane, laneErr := parseState(line)
	due, dueErr := parseTime("due", line.Due)
	expires, expiresErr := parseTime("expires", line.Expires)
	died, diedErr := parseTime("died", line.Died)
	note, noteErr := exportfile.Join("note", line.Note, line.BinaryNote)
	reason, reasonErr := exportfile.Join("reason", line.Reason, line.BinaryReason)
	return driver.ExportedDelivery{
		Delivery: driver.Delivery{Lane: lane, Due: due, Expires: expires, Died: died, Attempts: line.Attempts},
		Queue:    line.Queue, Note: note, Reason: string(reason), HoldsKey: line.HoldsKey,
	}, cmp.Or(laneErr, dueErr, expiresErr, diedErr, noteErr, reasonErr)
}

func parseState(line *exportfile.Delivery) (driver.Lane, error) {
	state := cmp.Or(line.State, exportfile.Ready)
	lane, known := map[string]driver.Lane{
		exportfile.Ready: driver.Ready, exportfile.Delayed: driver.Delayed, exportfile.Retrying: driver.InFlight, exportfile.Dead: driver.Dead,
	}[state]
	needsDue := lane == driver.Delayed || lane == driver.InFlight
	switch {
	case !known:
		return lane, invalid("the state %.40q is not ready, delayed, retrying or dead", state)
	case needsDue && line.Due.IsZero():
		return lane, invalid("a delivery that is %s needs a due time", state)
	case !needsDue && !line.Due.IsZero():
		return lane, invalid("a delivery that is %s cannot have a due time", state)
	case lane == driver.Dead && !line.Expires.IsZero():
		return lane, invalid("a dead letter cannot expire")
	case lane != driver.Dead && !line.Died.IsZero():
		return lane, invalid("a delivery that is %s cannot have died", state)
	case lane == driver.Delayed && line.HoldsKey:
		return lane, invalid("a delivery that is delayed cannot hold its key")
	}
	return lane, nil
}

// parseTime accepts what every engine holds exactly. Redis counts microseconds in a float.
func parseTime(field string, t exportfile.Time) (time.Time, error) {
	const firstYear, lastYear = 1971, 2250
	if year := t.UTC().Year(); !t.IsZero() && (year < firstYear || year > lastYear) {
		return t.Time, invalid("%s is in the year %d, which is not between %d and %d", field, year, firstYear, lastYear)
	}
	return t.UTC().Truncate(time.Microsecond), nil
}

func (s *Store) parseRemembered(line *exportfile.Remembered) (driver.RememberedID, error) {
	until, err := parseTime("until", line.Until)
	if until.IsZero() || line.Digest == (exportfile.Digest{}) {
		err = invalid("a remembered ID needs digest and until")
	}
	return driver.RememberedID{ID: line.ID, Digest: driver.Digest(line.Digest), Until: until}, cmp.Or(s.CheckName("ID", line.ID), err)
}

func (s *Store) parseRecord(line *exportfile.Record) (driver.ExportedRecord, error) {
	expires, expiresErr := parseTime("expires", line.Expires)
	content, _, err := s.Encode(&line.Content)
	if line.Key != "" {
		err = invalid("a record cannot have a key")
	}
	record := driver.ExportedRecord{
		Record: driver.Record{Content: content, Expires: expires, Version: driver.NewVersion()}, Collection: line.Collection, Topic: line.Topic,
	}
	return record, cmp.Or(s.CheckCollection(line.Collection), expiresErr, err)
}
