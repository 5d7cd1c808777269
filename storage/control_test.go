package storage_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

var internal = storage.Internal(private.Key{})

func (r *rig) queues() []storage.Queue {
	r.t.Helper()
	queues, err := r.Queues(r.ctx)
	require.NoError(r.t, err)
	return queues
}

func TestBadKeysTimesAndVersionsAreRefused(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		soon := time.Now().Add(time.Minute)
		send := func(m storage.Message) error { return fixture.ErrorOf(r.Send(r.ctx, queue, m)) }
		var resend storage.Batch
		resend.Cancel(queue, "a")
		resend.Send(queue, storage.Message{ID: "a"})
		for name, err := range map[string]error{
			"a key with a NUL":       send(storage.Message{Key: "\x00"}),
			"a delay and a time":     send(storage.Message{Delay: time.Second, At: soon}),
			"a delay up to the TTL":  send(storage.Message{Delay: time.Second, TTL: time.Second}),
			"a time beyond the TTL":  send(storage.Message{At: soon, TTL: time.Second}),
			"a time too far ahead":   r.RescheduleAt(r.ctx, queue, "a", soon.AddDate(1000, 0, 0)),
			"a negative delay":       r.Reschedule(r.ctx, queue, "a", -1),
			"no ID":                  r.Cancel(r.ctx, queue, ""),
			"a cancelled ID resent":  fixture.ErrorOf(r.Apply(r.ctx, &resend)),
			"a record with a key":    fixture.ErrorOf(r.Set(r.ctx, "c", storage.Message{Key: "k"})),
			"a record with a time":   fixture.ErrorOf(r.Set(r.ctx, "c", storage.Message{At: soon})),
			"a condition with no ID": fixture.ErrorOf(r.SetIf(r.ctx, "c", storage.Message{}, 0)),
			"a negative version":     r.RemoveIf(r.ctx, "c", "a", -1),
			"no update":              fixture.ErrorOf(r.UpdatePolicy(r.ctx, queue, nil)),
			"a bad update":           fixture.ErrorOf(r.UpdatePolicy(r.ctx, queue, func(p *storage.Policy) { p.Backoff = -1 })),
			"a count never made":     fixture.ErrorOf(internal.PurgeCounted(r.ctx, r.Store, storage.Snapshot{Queue: queue, Messages: 1})),
		} {
			assert.ErrorIs(t, err, storage.ErrInvalid, name)
		}
		require.ErrorIs(t, send(storage.Message{Key: strings.Repeat("k", storage.MaxName+1)}), storage.ErrTooLarge)
		require.Empty(t, r.queues())
	})
}

func TestAnyPastTimeMeansNow(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		for _, at := range []time.Time{time.Now().Add(-time.Nanosecond), time.Now().AddDate(-300_000, 0, 0)} {
			require.NoError(t, fixture.ErrorOf(r.Send(r.ctx, queue, storage.Message{At: at, TTL: time.Second})))
			require.NoError(t, r.take().Ack(r.ctx))
		}
	})
}

func TestAPauseTakesBackWhatIsPrefetched(t *testing.T) {
	for name, pause := range map[string]func(*rig) error{
		"here": func(r *rig) error { return r.Pause(r.ctx, queue) },
		"in another process": func(r *rig) error {
			defer time.Sleep(1001 * time.Millisecond)
			return r.another().Pause(r.ctx, queue)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				require.NoError(t, fixture.ErrorOf(r.SendMany(r.ctx, queue, make([]storage.Message, 20))))
				c := r.consumer(storage.Wait(0))
				for range 3 {
					require.NoError(t, r.next(c).Ack(r.ctx))
				}
				require.NotEmpty(t, r.inState(storage.Leased), "some are prefetched")
				require.NoError(t, pause(r))
				require.Nil(t, internal.TryNext(c))
				require.ErrorIs(t, fixture.ErrorOf(c.Next(r.ctx)), storage.ErrEmpty)
				require.Len(t, r.inState(storage.Ready), 17)
				require.NoError(t, r.Resume(r.ctx, queue))
				require.Equal(t, 1, r.next(c).Attempt)
			})
		})
	}
}

func TestMaintenanceUndoesNothingThatWasDoneOnPurpose(t *testing.T) {
	for _, where := range []string{"here", "in another process"} {
		t.Run(where, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				operator := r
				if where != "here" {
					operator = r.another()
				}
				m, err := r.Maintain(r.ctx, storage.Queue{Name: queue, Patterns: []string{"a", "b"}}, nil)
				require.NoError(t, err)
				require.NoError(t, fixture.ErrorOf(r.Maintain(r.ctx, storage.Queue{Name: "strict", Policy: storage.Policy{Strict: true}}, nil)))
				require.NoError(t, operator.Pause(r.ctx, queue))
				require.NoError(t, operator.RemovePattern(r.ctx, queue, "a"))
				require.NoError(t, fixture.ErrorOf(operator.DeleteQueue(r.ctx, "strict")))
				time.Sleep(2 * time.Minute)
				wanted := []storage.Queue{{Name: queue, Policy: storage.Policy{}.WithDefaults(), Paused: true, Patterns: []string{"b"}}}
				require.Equal(t, wanted, r.queues())
				require.ErrorIs(t, fixture.ErrorOf(r.Publish(r.ctx, "a", storage.Message{}, storage.Mandatory())), storage.ErrNoSubscribers)

				require.NoError(t, r.driver.Unsubscribe(r.ctx, queue, "", 0), "as when the database forgets")
				time.Sleep(2 * time.Second)
				require.Equal(t, wanted, r.queues())

				require.NoError(t, fixture.ErrorOf(operator.DeleteQueue(r.ctx, queue)))
				time.Sleep(2 * time.Minute)
				require.Empty(t, r.queues())
				require.False(t, m.Active())
			})
		})
	}
}

func TestReplyQueuesGoByThemselvesAndLeaveNoCounts(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.Subscribe(r.ctx, "reply/subscribed", "t"))
		for name, ttl := range map[string]time.Duration{"reply/late": time.Second, "reply/unread": 0, "plain": time.Second, "deleted": 0} {
			require.NoError(t, fixture.ErrorOf(r.Send(r.ctx, name, storage.Message{TTL: ttl})))
		}
		require.NoError(t, fixture.ErrorOf(r.another().DeleteQueue(r.ctx, "deleted")))
		time.Sleep(70 * time.Second)
		var names []string
		for _, q := range r.queues() {
			names = append(names, q.Name)
		}
		require.Equal(t, []string{"plain", "reply/subscribed", "reply/unread"}, names)
		require.Equal(t, map[string]storage.QueueActivity{"": {Sent: 2}, "plain": {Sent: 1}, "reply/unread": {Sent: 1}}, r.Activity().Queues)
	})
}

func TestACountedRemovalTakesNothingThatCameSince(t *testing.T) {
	for name, test := range map[string]struct {
		remove  func(context.Context, *storage.Store, storage.Snapshot) (int, error)
		removed int
		left    []string
	}{
		"purge":      {internal.PurgeCounted, 1, []string{"dead", "dies", "new"}},
		"dead purge": {internal.PurgeDeadCounted, 1, []string{"dies", "waits", "new"}},
		"delete":     {internal.DeleteCounted, 2, []string{"dies", "new"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.send("dies", "dead", "waits")
				dies := r.take()
				require.NoError(t, r.take().Reject(r.ctx, ""))
				counted, err := internal.Snapshot(r.ctx, r.Store, queue)
				require.NoError(t, err)
				require.Equal(t, []int{2, 1}, []int{counted.Messages, counted.Dead})
				time.Sleep(time.Second)
				require.NoError(t, dies.Reject(r.ctx, ""))
				r.send("new")

				removed, err := test.remove(r.ctx, r.Store, counted)
				require.NoError(t, err)
				require.Equal(t, test.removed, removed)
				left := slices.DeleteFunc([]string{"dies", "dead", "waits", "new"}, func(id string) bool {
					return fixture.ErrorOf(r.Find(r.ctx, queue, id)) != nil
				})
				require.ElementsMatch(t, test.left, left)
			})
		})
	}
}

func TestACountedPurgeStopsAtItsCount(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("replayed", "waits")
		require.NoError(t, r.take().Reject(r.ctx, ""))
		counted, err := internal.Snapshot(r.ctx, r.Store, queue)
		require.NoError(t, err)
		require.NoError(t, fixture.ErrorOf(r.ReplayAll(r.ctx, queue)))
		require.NoError(t, fixture.ErrorOf(internal.PurgeCounted(r.ctx, r.Store, counted)))
		require.Len(t, r.inState(storage.Ready), 1)
	})
}

func TestAnIdleConsumerIsSeenFromOtherPartitionsAndOccupiesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		observer := newRig(t, r.engine, storage.Options{Identity: storage.Identity{Name: "observer"}})
		seen := func() bool {
			return slices.ContainsFunc(fixture.Must(observer.Partitions(r.ctx)), func(p storage.PartitionInfo) bool { return p.HasConsumer })
		}
		require.NoError(t, fixture.ErrorOf(r.another().Receive(r.ctx, queue, storage.Wait(time.Second))))
		time.Sleep(10 * time.Second)
		require.False(t, seen(), "a short receive writes nothing")

		c := r.consumer()
		for range 30 {
			time.Sleep(5 * time.Second)
			require.True(t, seen())
		}
		partitions, err := observer.Partitions(r.ctx)
		require.NoError(t, err)
		require.False(t, slices.ContainsFunc(partitions, func(p storage.PartitionInfo) bool { return p.Occupied }))

		require.NoError(t, c.Close())
		time.Sleep(31 * time.Second)
		require.False(t, seen())

		r.consumer()
		time.Sleep(5 * time.Second)
		require.True(t, seen())
		require.NoError(t, r.Destroy(r.ctx))
		require.False(t, seen())
	})
}
