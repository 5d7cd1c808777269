package storage_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

func (r *rig) sendKeyed(key string, ids ...string) {
	r.t.Helper()
	for _, id := range ids {
		require.NoError(r.t, fixture.ErrorOf(r.Send(r.ctx, queue, storage.Message{ID: id, Key: key})))
	}
}

// await starts a receive that finds nothing, and lets the polls slow down.
func (r *rig) await() <-chan *storage.Delivery {
	r.t.Helper()
	received := make(chan *storage.Delivery, 1)
	go func() {
		if deliveries, _ := r.Receive(r.ctx, queue, storage.Wait(time.Hour)); len(deliveries) > 0 {
			received <- deliveries[0]
		}
	}()
	time.Sleep(1050 * time.Millisecond)
	require.Empty(r.t, received)
	return received
}

func TestWhatFreesAKeyWakesItsReceiversWithoutAPoll(t *testing.T) {
	nacked := func(r *rig, d *storage.Delivery) error { return d.NackAfter(r.ctx, time.Hour, "") }
	rejected := func(r *rig, d *storage.Delivery) error { return d.Reject(r.ctx, "") }
	for name, test := range map[string]struct {
		policy       storage.Policy
		before, free func(*rig, *storage.Delivery) error
	}{
		"ack":    {free: func(r *rig, d *storage.Delivery) error { return d.Ack(r.ctx) }},
		"reject": {free: rejected},
		"batch": {free: func(r *rig, d *storage.Delivery) error {
			var b storage.Batch
			b.Ack(d)
			return fixture.ErrorOf(r.Apply(r.ctx, &b))
		}},
		"cancel": {before: nacked, free: func(r *rig, d *storage.Delivery) error { return r.Cancel(r.ctx, queue, d.ID) }},
		"purge of the dead letter": {
			policy: storage.Policy{HoldOnDead: true}, before: rejected,
			free: func(r *rig, d *storage.Delivery) error { return fixture.ErrorOf(r.PurgeDead(r.ctx, queue, d.ID)) },
		},
		"policy": {
			policy: storage.Policy{HoldOnDead: true}, before: rejected,
			free: func(r *rig, _ *storage.Delivery) error { return r.SetPolicy(r.ctx, queue, storage.Policy{}) },
		},
		"resume": {
			before: func(r *rig, d *storage.Delivery) error { return errors.Join(r.Pause(r.ctx, queue), d.Ack(r.ctx)) },
			free:   func(r *rig, _ *storage.Delivery) error { return r.Resume(r.ctx, queue) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newWrappedRig(t, memory.New(), storage.Options{}, func(d driver.Driver) driver.Driver { return headless{d} })
				require.NoError(t, r.SetPolicy(r.ctx, queue, test.policy))
				r.sendKeyed("k", "first", "second")
				d := r.take()
				if test.before != nil {
					require.NoError(t, test.before(r, d))
				}
				received := r.await()
				require.NoError(t, test.free(r, d))
				synctest.Wait()
				require.Len(t, received, 1)
				require.Equal(t, "second", (<-received).ID)
			})
		})
	}
}

// headless is a driver whose polls find nothing.
type headless struct{ driver.Driver }

func (headless) Heads(context.Context, []string) ([]driver.Head, error) { return nil, nil }

func TestAReceiveGetsPastAStuckKeyInAFewCommits(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, fixture.ErrorOf(r.SendMany(r.ctx, queue, slices.Repeat([]storage.Message{{Key: "stuck"}}, 2500))))
		r.sendKeyed("other", "behind")
		holder := r.take()
		before := r.driver.commits.Load()
		require.Equal(t, "behind", r.take().ID)
		require.LessOrEqual(t, r.driver.commits.Load()-before, int64(5))

		var held []storage.HeldKey
		for key, err := range r.HeldKeys(r.ctx, queue) {
			require.NoError(t, err)
			held = append(held, key)
		}
		require.Len(t, held, 1)
		require.Equal(t, []any{holder.ID, "stuck", 1000}, []any{held[0].Holder.ID, held[0].Holder.Key, held[0].Blocked})
		require.Len(t, r.inState(storage.Ready), 2499, "Peek lists the blocked")
	})
}

func TestAQueueThatIsHeldUpCostsNoMoreThanItsPolls(t *testing.T) {
	for name, holdUp := range map[string]func(*rig, *storage.Delivery) error{
		"blocked": func(*rig, *storage.Delivery) error { return nil },
		"paused":  func(r *rig, d *storage.Delivery) error { return errors.Join(r.Pause(r.ctx, queue), d.Ack(r.ctx)) },
		"strict and held": func(r *rig, d *storage.Delivery) error {
			return errors.Join(r.SetPolicy(r.ctx, queue, storage.Policy{Strict: true, HoldOnDead: true}), d.Reject(r.ctx, ""))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.sendKeyed("k", "a", "b", "c")
				require.NoError(t, holdUp(r, r.take()))
				received := r.await()
				before := r.driver.commits.Load() + r.driver.polls.Load()
				time.Sleep(time.Second)
				require.LessOrEqual(t, r.driver.commits.Load()+r.driver.polls.Load()-before, int64(22))
				require.Empty(t, received)
			})
		})
	}
}

func TestAHolderThatExpiresInItsBackOffLetsItsKeyGo(t *testing.T) {
	for name, retry := range map[string]func(*rig, *storage.Delivery) error{
		"nack":   func(r *rig, d *storage.Delivery) error { return d.NackAfter(r.ctx, time.Hour, "") },
		"snooze": func(r *rig, d *storage.Delivery) error { return d.Snooze(r.ctx, time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, memory.New(), storage.Options{DisableSweeper: true})
				require.NoError(t, fixture.ErrorOf(r.Send(r.ctx, queue, storage.Message{Key: "k", TTL: 5 * time.Second})))
				r.sendKeyed("k", "next")
				d := r.take()
				time.Sleep(time.Second)
				require.NoError(t, retry(r, d))
				require.Equal(t, "next", r.take(storage.Wait(time.Minute)).ID)
				require.WithinRange(t, time.Now(), d.Expires, d.Expires.Add(100*time.Millisecond))
			})
		})
	}
}

func TestAClosedConsumersMessagesKeepTheirKeys(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.sendKeyed("a", "a1", "a2")
		r.sendKeyed("b", "b1", "b2")
		c := r.consumer()
		held, err := c.NextBatch(r.ctx, 4)
		require.NoError(t, err)
		require.Len(t, held, 2)
		require.NoError(t, c.Close())
		require.NoError(t, held[0].Ack(r.ctx), "a handler may finish after the close")

		again, err := r.another().Receive(r.ctx, queue, storage.Max(4))
		require.NoError(t, err)
		require.Len(t, again, 2)
		require.Equal(t, []any{"a2", "b1", 1}, []any{again[0].ID, again[1].ID, again[1].Attempt})
	})
}

func TestMessagesThatFailTogetherReturnApart(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, fixture.ErrorOf(r.SendMany(r.ctx, queue, make([]storage.Message, 20))))
		deliveries, err := r.Receive(r.ctx, queue, storage.Max(20))
		require.NoError(t, err)
		waits := map[time.Duration]bool{}
		for _, d := range deliveries {
			require.NoError(t, d.Nack(r.ctx, ""))
			entry, err := r.Find(r.ctx, queue, d.ID)
			require.NoError(t, err)
			require.WithinRange(t, entry.Due, time.Now().Add(time.Second), time.Now().Add(1250*time.Millisecond))
			waits[time.Until(entry.Due)] = true
		}
		require.Greater(t, len(waits), 10)
	})
}
