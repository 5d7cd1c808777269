package redis_test

import (
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// fillStates adds so many messages in each state that the lanes alone would count wrongly, and in those beside them.
func (p partition) fillStates(each int) {
	p.Helper()
	d := p.driver()
	// The store would refuse a message that expires before it is due, but a reschedule can make one.
	send := func(priority int, delay, ttl time.Duration) {
		batches := make([]driver.Batch, each)
		for i := range batches {
			batches[i] = insertInto(rand.Text(), queue)
			insert := &batches[i].Inserts[0]
			insert.Priority, insert.Delay, insert.TTL = priority, delay, ttl
		}
		fixture.Must(d.Apply(p.Context(), driver.Commit{Batches: batches}))
	}
	for _, ttl := range []time.Duration{0, time.Hour, 3 * time.Hour} {
		for _, retries := range []bool{false, true} {
			send(9, 0, ttl)
			for left := each; left > 0; {
				receiver := driver.Receiver{Count: min(left, storage.MaxReceive), Bytes: 1 << 30, Lease: 2 * time.Hour}
				claim := driver.Claim{Queue: queue, Token: 99, Scan: receiver.Count, Receivers: []driver.Receiver{receiver}}
				var nacks driver.Batch
				for _, leased := range fixture.Must(d.Apply(p.Context(), driver.Commit{Claims: []driver.Claim{claim}})).Claims[0].Deliveries[0] {
					nacks.Settlements = append(nacks.Settlements, driver.Settlement{Queue: queue, Key: leased.Key, Token: 99, Action: driver.Retry, After: 2 * time.Hour})
					left--
				}
				require.NotEmpty(p, nacks.Settlements)
				if retries {
					require.NoError(p, fixture.Must(d.Apply(p.Context(), driver.Commit{Batches: []driver.Batch{nacks}})).Batches[0].Err)
				}
			}
		}
		send(0, 2*time.Hour, ttl)
	}
	send(0, 0, time.Microsecond)
	send(0, time.Hour, time.Microsecond)
	send(0, 0, time.Hour)
}

func (p partition) expectStates(each int) {
	p.Helper()
	got := p.counts()
	require.Equal(p, []int{each, 3 * each, 6 * each, 2 * each}, []int{got.Ready, got.Leased, got.Delayed, got.Unswept})
}

func TestCountingCostsTheSameHoweverManyAreLeasedRetryingOrExpired(t *testing.T) {
	const each = 550
	p := start(t).partition(t, "home")
	commands := func() int {
		d := p.driver()
		before := p.commands()
		fixture.Must(d.Stats(t.Context(), p.Partition(), driver.StatsQuery{}))
		return p.commands() - before
	}
	p.fillStates(each)
	p.expectStates(each)
	before := commands()
	p.fillStates(each)
	p.expectStates(2 * each)
	require.LessOrEqual(t, commands(), before)
}

func TestCountsAreTheSameWithoutTheTallies(t *testing.T) {
	const each = 100
	s := start(t)
	p := s.partition(t, "home")
	p.fillStates(each)
	p.downgrade()
	p.expectStates(each)
	s.partition(t, "home").expectStates(each)
	require.Equal(t, "2", p.meta("format"))

	heir := s.partition(t, "heir")
	p.expectCount(6 * each)(p.Recall(t.Context(), queue))
	heir.expectCount(12 * each)(heir.Adopt(t.Context(), p.Partition()))
	heir.expectCount(10 * each)(heir.Purge(t.Context(), queue))
	heir.expectNoData()
}

func TestTheOldestIsFoundBehindManyThatAreExpiredOrRetrying(t *testing.T) {
	const many = 1500
	p := start(t).partition(t, "home")
	sendMany := func(m storage.Message) {
		fixture.Must(p.SendMany(t.Context(), queue, slices.Repeat([]storage.Message{m}, many)))
	}
	old := time.Now().Add(-5 * time.Hour)
	sendMany(storage.Message{TTL: time.Microsecond})
	p.sendLike(storage.Message{TTL: time.Hour, Timestamp: old}, "oldest")
	sendMany(storage.Message{TTL: time.Hour})
	require.Equal(t, 5*time.Hour, p.counts().Oldest.Round(time.Hour))

	require.NoError(t, p.Take().NackAfter(t.Context(), 30*time.Minute, ""))
	for leased := 0; leased < many; {
		leased += len(fixture.Must(p.Receive(t.Context(), queue, storage.Max(storage.MaxReceive))))
	}
	require.Equal(t, 5*time.Hour, p.counts().Oldest.Round(time.Hour))
	require.Equal(t, storage.Estimated{Oldest: true}, p.counts().Estimated)
}
