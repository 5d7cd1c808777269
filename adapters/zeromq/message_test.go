package zeromq

import (
	"bytes"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/internal/queueserver"
	"github.com/restante-mq/restante/storage"
)

func TestTicksAreThoseOfDotNet(t *testing.T) {
	for ticks, want := range map[int64]time.Time{
		0:                   time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC),
		621355968000000001:  time.Date(1970, 1, 1, 0, 0, 0, 100, time.UTC),
		3155378975999999999: time.Date(9999, 12, 31, 23, 59, 59, 999_999_900, time.UTC),
	} {
		assert.Equal(t, want, timeOf(ticks))
		assert.Equal(t, ticks, ticksOf(want))
	}
	assert.Zero(t, ticksOf(time.Date(-5, 1, 1, 0, 0, 0, 0, time.UTC)))
	assert.Equal(t, 9999, timeOf(ticksOf(time.Date(20_000, 1, 1, 0, 0, 0, 0, time.UTC))).Year())
}

// FuzzCommand splits its input into frames at each bar. A publish that is taken must come back the same.
func FuzzCommand(f *testing.F) {
	for _, seed := range []string{
		"PUBLISH|1|orders|me|hot|639000000001234567|0|GZip|tea", "PUBLISH|1||me||+07|3155378975999999999||",
		"PUBLISH|1|t|me||1|1||", "PUBLISH|1|t|me||1|639500000000000000||", "PUBLISH||t|||-1|x|zip|",
		"REGISTER|s|a|orders", "REGISTER| |a|", "UNREGISTER|s|a", "PING|s|\xff", "ACK|s|a|1", "",
	} {
		f.Add([]byte(seed))
	}
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, input []byte) {
		sent := bytes.Split(input, []byte("|"))
		switch c := parseCommand(sent); c.name {
		case "REGISTER":
			require.Equal(t, sent, frames("REGISTER", c.session, c.subscription, c.argument))
			require.LessOrEqual(t, len(c.argument), queueserver.MaxTopic)
		case "ACK":
			require.Equal(t, sent, frames("ACK", c.session, c.subscription, c.argument))
		case "UNREGISTER", "PING":
			require.Equal(t, sent, frames(c.name, c.session, c.subscription))
		default:
			require.Zero(t, c)
		}
		if command, ok := parsePublish(sent); ok {
			m, err := command.message(now, 100)
			if err != nil {
				require.True(t, errors.Is(err, storage.ErrInvalid) || errors.Is(err, errExpired), err)
				return
			}
			require.LessOrEqual(t, len(m.Body), 100)
			require.True(t, m.TTL >= 0 && m.TTL <= 100*365*24*time.Hour, m.TTL)
			timestamp, err := strconv.ParseInt(command.timestamp, 10, 64)
			require.NoError(t, err)
			want := [][]byte{[]byte("DELIVER"), []byte("a"), sent[1], sent[2], sent[3], sent[4], strconv.AppendInt(nil, timestamp, 10), []byte("1"), sent[7]}
			require.Equal(t, want, deliverFrames("a", &delivery.Received{Message: m, From: delivery.Queue(queueserver.QueuePrefix + command.topic), Attempt: 1}))
			require.Equal(t, sent[8], m.Body)
		}
	})
}
