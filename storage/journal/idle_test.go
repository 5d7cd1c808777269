package journal_test

import (
	"strconv"
	"testing"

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

	poll := func() []driver.Head {
		heads, err := r.driver.Heads(ctx, []string{"paused", "direct", "unknown"})
		require.NoError(t, err)
		return heads
	}
	probe := func() []driver.Head {
		poll()
		require.NoError(t, journal.Probe(ctx, r.driver))
		return poll()
	}
	before := r.polled.Load()
	_, err = plain.Send(ctx, "direct", storage.Message{})
	require.NoError(t, err)
	require.Equal(t, []driver.Head{{Queue: "direct", Lane: driver.Ready}, {Queue: "paused", Lane: driver.Ready}}, probe())
	require.Less(t, r.polled.Load()-before, int64(100))

	require.NoError(t, plain.Pause(ctx, "paused"))
	require.Equal(t, []driver.Head{{Queue: "direct", Lane: driver.Ready}}, probe())
}
