package storage_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

const day = 24 * time.Hour

// inProcess gives a wrapped driver back what the memory engine knows of its users.
type inProcess struct {
	driver.Driver
	engine driver.InProcess
}

func (d inProcess) InProcess() driver.InProcess { return d.engine }

// newIdleRig returns a store with the default options that does not play a server, and the count of its driver calls.
func newIdleRig(t *testing.T, engine *memory.Engine) (*rig, *atomic.Int64) {
	t.Helper()
	calls := new(atomic.Int64)
	store, err := storage.Open(t.Context(), func(ctx context.Context, config driver.Config) (driver.Driver, error) {
		d, err := engine.Open(ctx, config)
		require.NoError(t, err)
		return inProcess{faultdriver.New(d, func(_ string, call func() error) error { calls.Add(1); return call() }), d.InProcess()}, nil
	}, "", storage.Options{Identity: storage.Identity{Name: "test"}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return &rig{Store: store, t: t, ctx: t.Context(), engine: engine}, calls
}

func TestAnIdleDayMakesNoDriverCall(t *testing.T) {
	for name, prepare := range map[string]func(*rig){
		"empty": func(*rig) {},
		"delayed": func(r *rig) {
			require.NoError(r.t, fixture.ErrorOf(r.Send(r.ctx, queue, storage.Message{Delay: 2 * day, TTL: 3 * day})))
		},
		"behind a key": func(r *rig) {
			r.sendKeyed("k", "a", "b")
			require.NoError(r.t, r.take().Snooze(r.ctx, 2*day))
		},
		"strict": func(r *rig) {
			require.NoError(r.t, r.SetPolicy(r.ctx, queue, storage.Policy{Strict: true}))
			r.send("a", "b")
			require.NoError(r.t, r.take().Snooze(r.ctx, 2*day))
		},
		"maintained": func(r *rig) {
			require.NoError(r.t, fixture.ErrorOf(r.Maintain(r.ctx, storage.Queue{Name: queue, Patterns: []string{"a"}}, nil)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, calls := newIdleRig(t, memory.New())
				prepare(r)
				stop := r.work(storage.WorkOptions{Concurrency: 4}, succeed)
				time.Sleep(2 * time.Minute)
				before := calls.Load()
				time.Sleep(day)
				require.Equal(t, before, calls.Load())
				require.Less(t, before, int64(50))
				require.NoError(t, stop())
			})
		})
	}
}

func TestAnIdleStoreWakesForWhatAnotherDoes(t *testing.T) {
	for name, c := range map[string]struct {
		after time.Duration
		do    func(other *rig)
	}{
		"a send": {0, func(other *rig) { other.send("a") }},
		"a delayed send": {day, func(other *rig) {
			require.NoError(other.t, fixture.ErrorOf(other.Send(other.ctx, queue, storage.Message{ID: "a", Delay: day})))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, _ := newIdleRig(t, memory.New())
				other, _ := newIdleRig(t, r.engine)
				handled := make(chan time.Time, 1)
				stop := r.work(storage.WorkOptions{}, func(context.Context, *storage.Delivery) error { handled <- time.Now(); return nil })
				time.Sleep(day)
				started := time.Now()
				c.do(other)
				require.NoError(t, other.Close())
				require.Equal(t, c.after, (<-handled).Sub(started))
				require.NoError(t, stop())
			})
		})
	}
}

func TestAnIdleStoreWakesForALapseAndAnExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := newIdleRig(t, memory.New())
		r.send("a")
		started := time.Now()
		r.take(storage.Lease(time.Hour))
		require.NoError(t, r.take(storage.Wait(day)).Ack(r.ctx))
		require.Equal(t, time.Hour, time.Since(started))

		require.NoError(t, fixture.ErrorOf(r.Send(r.ctx, queue, storage.Message{TTL: day})))
		require.NoError(t, fixture.ErrorOf(r.Set(r.ctx, "sessions", storage.Message{ID: "a", TTL: 2 * day})))
		for range 2 {
			time.Sleep(day + time.Minute)
			require.Zero(t, fixture.Must(r.Sweep(r.ctx)), "the store has swept by itself")
		}
	})
}

func TestAStoreSeesTheConsumersOfOthersOnItsEngine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := newIdleRig(t, memory.New())
		observer, _ := newIdleRig(t, r.engine)
		seen := func() bool {
			return slices.ContainsFunc(fixture.Must(observer.Partitions(r.ctx)), func(p storage.PartitionInfo) bool { return p.HasConsumer })
		}
		require.False(t, seen())
		c := r.consumer()
		time.Sleep(day)
		require.True(t, seen())
		require.NoError(t, c.Close())
		require.False(t, seen())
	})
}
