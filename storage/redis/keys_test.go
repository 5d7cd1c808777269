package redis_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/enginetest"
	"github.com/restante-mq/restante/storage/redis"
)

const key = "customer"

// driver opens another driver on the partition, as another process would.
func (p partition) driver() driver.Driver {
	p.Helper()
	d, err := redis.Open(p.Context(), driver.Config{DSN: p.server.URL(), Partition: p.Partition(), Logger: enginetest.Options().Logger})
	require.NoError(p, err)
	p.Cleanup(func() { d.Close() })
	return d
}

func (p partition) sendKeyed(ids ...string) {
	p.Helper()
	p.sendLike(storage.Message{Key: key}, ids...)
}

func (p partition) sendLike(model storage.Message, ids ...string) {
	p.Helper()
	messages := make([]storage.Message, len(ids))
	for i, id := range ids {
		messages[i] = model
		messages[i].ID, messages[i].Topic = id, id
	}
	_, err := p.SendMany(p.Context(), queue, messages)
	require.NoError(p, err)
}

// expectOvertaken makes a claim in another driver, with meanwhile between its two scripts, and expects it to do nothing.
func (p partition) expectOvertaken(meanwhile func(driver.Plan)) {
	p.Helper()
	claim := driver.Claim{Queue: queue, Token: 99, Scan: 10, Receivers: []driver.Receiver{{Count: 10, Bytes: 1 << 20, Lease: time.Hour}}}
	interrupted := claim
	interrupted.Planner = func(view driver.View) driver.Plan {
		plan := claim.Plan(view)
		meanwhile(plan)
		return plan
	}
	result, err := p.driver().Apply(p.Context(), driver.Commit{Claims: []driver.Claim{interrupted}})
	require.NoError(p, err)
	require.NoError(p, result.Claims[0].Err)
	require.Empty(p, result.Claims[0].Deliveries[0])
	require.True(p, result.Claims[0].More)
}

func (p partition) commands() int {
	p.Helper()
	count, err := strconv.Atoi(p.server.client.InfoMap(p.Context(), "stats").Item("Stats", "total_commands_processed"))
	require.NoError(p, err)
	return count
}

func TestAClaimBlocksNothingBehindAHolderThatHasJustGone(t *testing.T) {
	s := start(t)
	for name, end := range map[string]func(partition, *storage.Delivery) error{
		"Ack":    func(p partition, held *storage.Delivery) error { return held.Ack(p.Context()) },
		"Reject": func(p partition, held *storage.Delivery) error { return held.Reject(p.Context(), "bad") },
		"Cancel": func(p partition, held *storage.Delivery) error {
			require.NoError(p, held.Snooze(p.Context(), time.Hour))
			return p.Cancel(p.Context(), queue, held.ID)
		},
		"Purge": func(p partition, _ *storage.Delivery) error {
			_, err := p.driver().Purge(p.Context(), driver.Target{Queue: queue, Lane: driver.InFlight}, driver.Step{Limit: 10})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := s.partition(t, "home")
			p.sendKeyed("holder")
			held := p.Take()
			p.sendKeyed("a", "b")
			p.expectOvertaken(func(plan driver.Plan) {
				require.Len(t, plan.Block, 2)
				require.NoError(t, end(p, held))
			})
			require.Equal(t, []string{"a", "b"}, p.Drain())
		})
	}
}

func TestAClaimLeasesNothingOfAKeyThatHasJustBeenTaken(t *testing.T) {
	p := start(t).partition(t, "home")
	p.sendKeyed("seen")
	var held *storage.Delivery
	p.expectOvertaken(func(plan driver.Plan) {
		require.Len(t, plan.Hold, 1)
		// The other claim must leave the first one's delivery as it was, so it reads no further than its own.
		p.sendLike(storage.Message{Key: key, Priority: storage.PriorityOf(9)}, "urgent")
		p.sendLike(storage.Message{Priority: storage.PriorityOf(8)}, fixture.Numbers(0, 100)...)
		held = p.Take()
		entry, err := p.Find(t.Context(), queue, "seen")
		require.NoError(t, err)
		require.False(t, entry.Blocked)
	})
	require.NotContains(t, p.Drain(), "seen")
	require.NoError(t, held.Ack(t.Context()))
	require.Equal(t, []string{"seen"}, p.Drain())
	p.expectNoData()
}

func TestAClaimLeasesNothingFromAQueueThatHasJustBeenPaused(t *testing.T) {
	p := start(t).partition(t, "home")
	p.send("a", 0)
	p.expectOvertaken(func(driver.Plan) { require.NoError(t, p.Pause(t.Context(), queue)) })
}

func TestAHandOverPassesOnlySomeOfTheExpired(t *testing.T) {
	const expired = 3500
	p := start(t).partition(t, "home")
	p.sendKeyed("holder")
	held := p.Take()
	p.sendLike(storage.Message{Key: key, TTL: time.Microsecond}, fixture.Numbers(0, expired)...)
	p.sendKeyed("live")
	// They are blocked as though they had not yet expired.
	require.NoError(t, p.server.client.Del(t.Context(), p.key("runs")).Err())
	block := driver.Claim{Queue: queue, Token: 99, Scan: expired + 1, Planner: func(view driver.View) driver.Plan { return driver.Plan{Block: view.Ready} }}
	_, err := p.driver().Apply(t.Context(), driver.Commit{Claims: []driver.Claim{block}})
	require.NoError(t, err)

	require.NoError(t, held.Ack(t.Context()))
	entry, err := p.Find(t.Context(), queue, "live")
	require.NoError(t, err)
	require.True(t, entry.Blocked, "one script has gone through them all")
	p.sendKeyed("later")
	require.Equal(t, []string{"live", "later"}, p.Drain())
	swept, err := p.Sweep(t.Context())
	require.NoError(t, err)
	require.Equal(t, expired, swept.Messages)
	p.expectNoData()
}

func TestDamageHoldsNoKeyForEver(t *testing.T) {
	s := start(t)
	for _, d := range damages() {
		for name, ids := range map[string][]string{"Holder": {victim, "a", "b"}, "Blocked": {"a", victim, "b"}} {
			t.Run(d.name+"/"+name, func(t *testing.T) {
				p := s.partition(t, "home")
				p.sendKeyed(ids...)
				held := p.Take()
				require.Empty(t, p.Drain())
				require.NoError(t, held.Release(t.Context()))
				p.change(d.hash, d.change)

				want := []string{"a", "b"}
				if d.repairable {
					want = ids
				}
				var got []string
				fixture.Until(t, "the key has gone on", func() bool {
					got = append(got, p.Drain()...)
					_, err := p.Sweep(t.Context())
					require.NoError(t, err)
					return len(got) >= len(want)
				})
				require.Equal(t, want, got)
				_, err := p.PurgeAllDead(t.Context(), queue)
				require.NoError(t, err)
				p.expectNoData()
			})
		}
	}
}

func TestAnotherBrokersKeysAreAdoptedWithTheirHolders(t *testing.T) {
	s := start(t)
	ours := s.partition(t, "home")
	t.Run("Theirs", func(t *testing.T) {
		theirs := s.partition(t, "home")
		theirs.sendKeyed("holder", "a", "b")
		held := theirs.Take()
		require.Empty(t, theirs.Drain())
		require.NoError(t, held.Snooze(t.Context(), time.Hour))
		ours.expectCount(3)(ours.Adopt(t.Context(), theirs.Partition()))
		theirs.expectNoData()
	})
	ours.sendKeyed("c")
	require.Empty(t, ours.Drain())
	require.NoError(t, ours.Cancel(t.Context(), queue, "holder"))
	require.Equal(t, []string{"a", "b", "c"}, ours.Drain())
	ours.expectNoData()
}

func TestADeletedQueueLeavesNoKey(t *testing.T) {
	p := start(t).partition(t, "home")
	require.NoError(t, p.SetPolicy(t.Context(), queue, storage.Policy{HoldOnDead: true}))
	p.send("expired", time.Microsecond)
	p.sendKeyed("dead", "blocked")
	require.NoError(t, p.Take().Reject(t.Context(), "bad"))
	require.Empty(t, p.Drain())
	p.expectCount(2)(p.DeleteQueue(t.Context(), queue))
	for _, name := range []string{"catalog", "sizes", "entries", "lanes", "spans", "holders", "held"} {
		require.Zero(t, p.server.client.Exists(t.Context(), p.key(name)).Val(), name)
	}
}

func TestAServerThatIsOutOfMemoryLetsKeysAndAPausedQueueBeDrained(t *testing.T) {
	p := start(t).partition(t, "home")
	p.sendKeyed("a", "cancelled", "b")
	require.NoError(t, p.Pause(t.Context(), queue))
	p.server.do("CONFIG SET maxmemory 1")
	require.NoError(t, p.Cancel(t.Context(), queue, "cancelled"))
	require.NoError(t, p.Resume(t.Context(), queue))
	require.Equal(t, []string{"a", "b"}, p.Drain())
}

func TestRecordsAreCountedInOneStepUnlessManyHaveExpired(t *testing.T) {
	const collection, live = "sessions", 1500
	p := start(t).partition(t, "home")
	set := func(count int, ttl time.Duration) {
		var batch storage.Batch
		for range count {
			batch.Set(collection, storage.Message{TTL: ttl})
		}
		_, err := p.Apply(t.Context(), &batch)
		require.NoError(t, err)
	}
	set(live, time.Hour)
	set(3, time.Microsecond)
	before := p.commands()
	p.expectCount(live)(p.Count(t.Context(), collection))
	require.Less(t, p.commands()-before, 50)

	set(driver.ChunkCount, time.Microsecond)
	p.expectCount(live)(p.Count(t.Context(), collection))
	collections, err := p.Collections(t.Context())
	require.NoError(t, err)
	require.Len(t, collections, 1)
	require.Equal(t, live, collections[0].Records)
}
