package journal_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/journal"
)

func TestAmongManyQueuesOnlyThoseWithAReceiverAreRead(t *testing.T) {
	s, ctx := onSQLite(t), t.Context()
	plain := s.plain()
	var batch storage.Batch
	for i := range 4000 {
		batch.Send("other/"+strconv.Itoa(i), storage.Message{})
	}
	_, err := plain.Apply(ctx, &batch)
	require.NoError(t, err)
	r := s.open("")
	_, err = r.Send(ctx, "paused", storage.Message{})
	require.NoError(t, err)

	before := r.polled.Load()
	require.NoError(t, plain.Pause(ctx, "paused"))
	_, err = plain.Send(ctx, "direct", storage.Message{})
	require.NoError(t, err)
	awaited := []string{"paused", "direct", "unknown"}
	_, err = r.driver.Heads(ctx, awaited)
	require.NoError(t, err)
	require.NoError(t, journal.Probe(ctx, r.driver))
	heads, err := r.driver.Heads(ctx, awaited)
	require.NoError(t, err)
	require.Equal(t, []driver.Head{{Queue: "direct", Lane: driver.Ready}}, heads)
	require.Less(t, r.polled.Load()-before, int64(100))

	_, err = plain.Send(ctx, "claimed", storage.Message{ID: "first"})
	require.NoError(t, err)
	received, err := r.Receive(ctx, "claimed", storage.Wait(10*time.Second))
	require.NoError(t, err)
	require.Len(t, received, 1)
	require.Equal(t, "first", received[0].ID)
}
