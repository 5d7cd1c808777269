package zeromq

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/internal/queueserver"
	"github.com/restante-mq/restante/storage"
)

// defaultIdentity stands in for a sender outside the protocol, in which every message has an identity.
const defaultIdentity = "restante"

var errExpired = errors.New("the message has expired")

// .NET counts time in ticks, from the year 1 to the year 9999.
const (
	tick           = 100 * time.Nanosecond
	ticksPerSecond = int64(time.Second / tick)
	secondsTo1970  = 62_135_596_800
	lastTick       = 3_155_378_975_999_999_999
)

func timeOf(ticks int64) time.Time {
	return time.Unix(ticks/ticksPerSecond-secondsTo1970, ticks%ticksPerSecond*int64(tick)).UTC()
}

func ticksOf(t time.Time) int64 {
	seconds := min(max(t.Unix(), -secondsTo1970)+secondsTo1970, lastTick/ticksPerSecond)
	return seconds*ticksPerSecond + int64(t.Nanosecond())/int64(tick)
}

// message returns what to send, or [storage.ErrInvalid], or [errExpired].
func (p publishCommand) message(now time.Time, maxBody int) (delivery.Message, error) {
	timestamp, timestampErr := strconv.ParseInt(p.timestamp, 10, 64)
	expiration, expirationErr := strconv.ParseInt(p.expiration, 10, 64)
	if timestampErr != nil || expirationErr != nil || timestamp < 0 || max(timestamp, expiration) > lastTick {
		return delivery.Message{}, fmt.Errorf("%w: a time is not in ticks", storage.ErrInvalid)
	}
	if len(p.data) > maxBody {
		return delivery.Message{}, fmt.Errorf("%w: the data is too long", storage.ErrInvalid)
	}
	m := queueserver.Message{
		ID: p.id, Topic: p.topic, Identity: p.identity, Tags: p.tags, Compression: p.compression, Data: p.data,
		Timestamp: timeOf(timestamp), Expiration: timeOf(max(expiration, 0)),
	}
	if err := m.Check(); err != nil {
		return delivery.Message{}, fmt.Errorf("%w: %w", storage.ErrInvalid, err)
	}
	ttl, expired := m.TTL(now)
	if expired {
		return delivery.Message{}, errExpired
	}
	return delivery.Message{ID: m.ID, Body: m.Data, Producer: m.Identity, Timestamp: m.Timestamp, Properties: m.Headers(), TTL: ttl}, nil
}

func topicOf(r *delivery.Received) string {
	return strings.TrimPrefix(r.From.Name(), queueserver.QueuePrefix)
}

// deliverFrames returns the frames of a DELIVER that come before the data.
func deliverFrames(subscription string, r *delivery.Received) [][]byte {
	return frames(
		"DELIVER", subscription, r.ID, topicOf(r), cmp.Or(r.Producer, defaultIdentity), r.Properties[queueserver.TagsHeader],
		strconv.FormatInt(ticksOf(r.Timestamp), 10), strconv.Itoa(r.Attempt), r.Properties[queueserver.CompressionHeader],
	)
}

func frames(fields ...string) [][]byte {
	message := make([][]byte, len(fields), len(fields)+1)
	for i, field := range fields {
		message[i] = []byte(field)
	}
	return message
}
