package storage_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

func TestAPlainLeaseIsLostWhenItRunsOut(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a")
		started := time.Now()
		d := r.take(storage.Lease(time.Hour))
		lost := d.Lost()
		require.NoError(t, d.Extend(r.ctx, time.Minute))
		<-lost
		require.Equal(t, time.Minute, time.Since(started))
		require.NoError(t, d.Ack(r.ctx))
	})
}

func TestAConsumersLeaseIsLostOnlyIfItIsUnsettled(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a", "b")
		c := r.consumer()
		settled, held := r.next(c), r.next(c)
		require.NoError(t, settled.Ack(r.ctx))
		time.Sleep(10 * storage.DefaultLease)
		require.False(t, async.IsClosed(held.Lost()))

		require.NoError(t, c.Close())
		require.True(t, async.IsClosed(held.Lost()))
		require.False(t, async.IsClosed(settled.Lost()))
	})
}
