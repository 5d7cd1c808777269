package storage_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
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

func TestALeaseIsLostAfterASettlementThatFailed(t *testing.T) {
	for name, settle := range map[string]func(*rig, *storage.Delivery) error{
		"alone":   func(r *rig, d *storage.Delivery) error { return d.Ack(r.ctx) },
		"in bulk": func(r *rig, d *storage.Delivery) error { return r.Ack(r.ctx, d) },
		"in a batch": func(r *rig, d *storage.Delivery) error {
			var b storage.Batch
			b.Ack(d)
			return fixture.ErrorOf(r.Apply(r.ctx, &b))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.send("a")
				d := r.next(r.consumer())
				lost := d.Lost()
				r.failWith(driver.ErrUnavailable)
				require.ErrorIs(t, settle(r, d), storage.ErrUnavailable)
				r.heal()
				require.False(t, async.IsClosed(lost))
				time.Sleep(storage.DefaultLease + time.Second)
				require.True(t, async.IsClosed(lost))
			})
		})
	}
}

func TestARefusedSettlementLosesTheLeaseUnlessAnotherSucceeded(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a", "b")
		settled, purged := r.take(), r.take()
		require.NoError(t, settled.Ack(r.ctx))
		require.NoError(t, fixture.ErrorOf(r.Purge(r.ctx, queue)))
		require.ErrorIs(t, settled.Ack(r.ctx), storage.ErrLeaseLost)
		require.ErrorIs(t, purged.Ack(r.ctx), storage.ErrLeaseLost)
		require.False(t, async.IsClosed(settled.Lost()))
		require.True(t, async.IsClosed(purged.Lost()))
	})
}
