package redis_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// pileExpired sends thousands of messages that have expired at once.
func (p partition) pileExpired(thousands int) {
	p.Helper()
	for range thousands {
		fixture.Must(p.SendMany(p.Context(), queue, slices.Repeat([]storage.Message{{TTL: time.Microsecond}}, 1000)))
	}
}

// expectAfterFewReads drains the queue, and expects most of its expired messages to stay in their lane.
func (p partition) expectAfterFewReads(want ...string) {
	p.Helper()
	waiting := func() int64 { return p.server.client.ZLexCount(p.Context(), p.key("lanes"), "-", "(\x02").Val() }
	before := waiting()
	require.Equal(p, want, p.Drain())
	require.Greater(p, waiting(), before/2)
}

func TestAClaimPassesOverRunsOfExpiredMessages(t *testing.T) {
	s := start(t)
	for name, arrive := range map[string]func(partition) partition{
		"Sent": func(p partition) partition { return p },
		"Adopted": func(p partition) partition {
			heir := s.partition(p.T, "heir")
			fixture.Must(heir.Adopt(p.Context(), p.Partition()))
			return heir
		},
		"Upgraded": func(p partition) partition {
			p.downgrade()
			return s.partition(p.T, "home")
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := s.partition(t, "home")
			p.pileExpired(2)
			p.send("amid", time.Hour)
			p.pileExpired(5)
			p.send("last", 0)
			arrive(p).expectAfterFewReads("amid", "last")
		})
	}
}

func TestWhatReturnsToARunThatHasEndedKeepsItsPlace(t *testing.T) {
	p := start(t).partition(t, "home")
	p.send("released", 0)
	released := p.Take()
	p.send("replayed", time.Hour)
	require.NoError(t, p.Take().Reject(t.Context(), "bad"))
	p.pileExpired(6)
	p.send("a", 0)
	p.send("b", 0)
	p.send("c", 0)
	require.Equal(t, "a", p.Take().Topic)

	require.NoError(t, released.Release(t.Context()))
	p.expectCount(1)(p.Replay(t.Context(), queue, "replayed"))
	p.expectAfterFewReads("released", "replayed", "b", "c")
}

func TestADueMessageIsFoundAmongExpiredDelayedOnes(t *testing.T) {
	p := start(t).partition(t, "home")
	d, due := p.driver(), time.Now().Add(500*time.Millisecond)
	var pile driver.Batch
	for i, id := range fixture.Numbers(0, 6000) {
		insert := insertInto(id, queue).Inserts[0]
		insert.At, insert.TTL = due.Add(time.Duration(i)*time.Microsecond), time.Microsecond
		pile.Inserts = append(pile.Inserts, insert)
	}
	fixture.Must(d.Apply(t.Context(), driver.Commit{Batches: []driver.Batch{pile}}))
	p.sendLike(storage.Message{At: due.Add(2500 * time.Microsecond)}, "amid")
	p.sendLike(storage.Message{At: due.Add(time.Millisecond * 10)}, "last")
	fixture.Until(t, "both are due", func() bool { return p.counts().Ready == 2 })
	p.expectAfterFewReads("amid", "last")
}

func TestAnExpiredHolderIsNotPassedOver(t *testing.T) {
	s := start(t)
	for _, name := range []string{"ReleasedBefore", "ReleasedAfter", "Adopted"} {
		t.Run(name, func(t *testing.T) {
			p := s.partition(t, "home")
			p.sendLike(storage.Message{Key: "key", TTL: 300 * time.Millisecond}, "holder")
			p.sendLike(storage.Message{Key: "key"}, "blocked")
			holder := p.Take()
			require.Empty(t, p.Drain())
			if name != "ReleasedAfter" {
				require.NoError(t, holder.Release(t.Context()))
			}
			p.pileExpired(3)
			p.send("other", 0)
			switch name {
			case "ReleasedAfter":
				require.NoError(t, holder.Release(t.Context()))
			case "Adopted":
				former := p.Partition()
				p = s.partition(t, "heir")
				fixture.Must(p.Adopt(t.Context(), former))
			}
			fixture.Until(t, "the holder has expired", func() bool { return p.counts().Unswept == 3001 })
			require.Equal(t, []string{"blocked", "other"}, p.Drain())
		})
	}
}
