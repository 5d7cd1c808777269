package relay

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/restante-mq/restante/storage"
)

// The headers that an ingest adds, where a source's ID or key is too long or is not text.
const (
	// SourceIDHeader holds such an ID.
	SourceIDHeader = "restante-source-id"
	// SourceKeyHeader holds such a key. The message's own is then its SHA-256, in hexadecimal.
	SourceKeyHeader = "restante-source-key"
)

const (
	// maxSourceID leaves room for the fingerprint and for the suffix of a dead letter's part.
	maxSourceID = storage.MaxName - 64
	// farAhead is within the store's longest duration. A later expiry counts as none.
	farAhead = 99 * 365 * 24 * time.Hour
	// rememberRandom covers the retries of one commit, which are the only repeats of a random ID.
	rememberRandom = time.Hour
)

// incoming is an arrival on its way into the store. Its ID there is the first of these that it has and that is free:
//
//   - The one that it had before a relay sent it.
//   - A derived one: the source's ID and the fingerprint.
//   - A random one, by which no redelivery is recognised.
type incoming struct {
	Arrival
	// original and derived may be empty.
	original, derived string
	// fingerprint is the same in each redelivery. It differs between sources, queues and contents.
	fingerprint []byte
}

func newIncoming(a Arrival, scope, queue string) *incoming {
	m := &incoming{Arrival: a}
	m.Headers = maps.Clone(a.Headers)
	name := m.identify(cmp.Or(a.Scope, scope), queue)
	unpack(&m.Arrival)
	if !isText(m.Key, storage.MaxName) {
		m.AddHeader(SourceKeyHeader, m.Key)
		sum := sha256.Sum256([]byte(m.Key))
		m.Key = hex.EncodeToString(sum[:])
	}
	switch {
	case name == "":
	case isText(name, maxSourceID):
		m.derived = name + "@" + hex.EncodeToString(m.fingerprint[:8])
	default:
		m.derived = hex.EncodeToString(m.fingerprint[:16])
		if name != m.Headers[IDHeader] {
			m.AddHeader(SourceIDHeader, name)
		}
	}
	if id := m.Headers[IDHeader]; id != "" && isText(id, storage.MaxName) {
		m.original, m.ID = id, id
		delete(m.Headers, IDHeader)
	} else if m.ID = m.derived; m.ID == "" {
		m.ID = randomID()
	}
	return m
}

// identify sets the fingerprint, and returns the ID by which the message is known at its source, if any.
func (m *incoming) identify(scope, queue string) string {
	fields := []string{scope, queue}
	id, timestamp := m.Headers[IDHeader], m.Headers[TimestampHeader]
	switch {
	case id != "" && (timestamp != "" || m.ID == ""):
		// Each copy that a relay sends is a new message to the broker, but not to us.
		fields, m.First = append(fields, id, timestamp), false
	case m.ID == "":
		return ""
	default:
		id = m.ID
		fields = append(fields, id, m.Timestamp.UTC().Format(time.RFC3339Nano), m.Topic, m.Key)
		for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
			fields = append(fields, name, m.Headers[name])
		}
	}
	// The hash is part of stored IDs, so its input is fixed.
	text := binary.AppendUvarint(make([]byte, 0, 256), uint64(len(fields)))
	for _, field := range fields {
		text = append(binary.AppendUvarint(text, uint64(len(field))), field...)
	}
	hash := sha256.New()
	hash.Write(text)
	hash.Write(m.Body)
	m.fingerprint = hash.Sum(nil)
	return id
}

func (m *incoming) hasOriginalID() bool { return m.ID == m.original }

func (m *incoming) hasRandomID() bool { return m.ID != m.original && m.ID != m.derived }

// yieldID takes the next ID, since another message has this one.
func (m *incoming) yieldID() {
	if !m.hasOriginalID() {
		m.ID = randomID()
		return
	}
	m.ID = m.derived
	m.AddHeader(IDHeader, m.original)
}

// message returns what to store now. One that has expired on the way is left to its queue's policy.
func (m *incoming) message() storage.Message {
	message := m.Message
	message.TTL = 0
	switch left := time.Until(m.Expires); {
	case m.Expires.IsZero() || left > farAhead:
	case left > 0:
		message.TTL = left
	default:
		message.TTL, message.Delay, message.At = time.Microsecond, 0, time.Time{}
	}
	return message
}

func isText(text string, limit int) bool {
	return len(text) <= limit && utf8.ValidString(text) && !strings.ContainsRune(text, 0)
}

func randomID() string { return uuid.Must(uuid.NewV7()).String() } // crypto/rand does not fail
