package journal_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/enginetest"
	"github.com/restante-mq/restante/storage/internal/tier"
	"github.com/restante-mq/restante/storage/journal"
)

// putKeyed sends a message for each label, whose first letter is its key.
func (r *rig) putKeyed(labels ...string) {
	r.Helper()
	for _, label := range labels {
		_, err := r.Send(r.Context(), enginetest.Queue, storage.Message{Topic: label, Key: label[:1]})
		require.NoError(r, err)
	}
}

// moveOnly moves what is there now, but only once then has run, and none of what that sends.
func (r *rig) moveOnly(then func()) {
	r.Helper()
	require.NoError(r, journal.Checkpoint(r.Context(), r.driver))
	then()
	require.NoError(r, journal.Checkpoint(r.Context(), r.driver))
}

// heldKeys gives the number that are blocked behind each holder's label.
func heldKeys(t *testing.T, store *storage.Store) map[string]int {
	t.Helper()
	held := map[string]int{}
	for key, err := range store.HeldKeys(t.Context(), enginetest.Queue) {
		require.NoError(t, err)
		held[key.Holder.Topic] += key.Blocked
	}
	return held
}

func TestKeysNeedNoDatabaseOnceItHasDrained(t *testing.T) {
	r := onSQLite(t).open("")
	r.putKeyed("a1", "dead")
	r.move()
	first := r.Take()
	require.NoError(t, r.Take().Reject(t.Context(), "it holds no key"))
	require.NoError(t, first.Ack(t.Context()))
	_, err := r.Send(t.Context(), enginetest.Queue, storage.Message{Key: "a", Delay: time.Hour})
	require.NoError(t, err)
	r.move()

	applied := r.applied.Load()
	r.putKeyed("a2", "a3", "a4")
	require.Equal(t, []string{"a2", "a3", "a4"}, r.Drain())
	require.Equal(t, applied, r.applied.Load())
}

func TestAHolderThatMovesAloneKeepsItsKey(t *testing.T) {
	r := onSQLite(t).open("")
	r.putKeyed("a1")
	holder := r.Take()
	r.moveOnly(func() {
		r.putKeyed("a2", "a3", "b1")
		require.Equal(t, []string{"b1"}, r.Drain())
	})
	require.Equal(t, 1, r.inDatabase())
	require.Empty(t, r.Drain())
	require.NoError(t, holder.Ack(t.Context()))
	require.Equal(t, []string{"a2", "a3"}, r.Drain())
}

func TestWhatMovesWithoutItsHolderWaitsForIt(t *testing.T) {
	r := onSQLite(t).open("")
	r.putKeyed("a1")
	var holder *storage.Delivery
	r.moveOnly(func() {
		_, err := r.Send(t.Context(), enginetest.Queue, storage.Message{Topic: "urgent", Key: "a", Priority: storage.PriorityOf(9)})
		require.NoError(t, err)
		holder = r.Take()
	})
	require.Equal(t, "urgent", holder.Topic)
	require.Equal(t, 1, r.inDatabase())
	r.Put(0, "no key")
	require.Equal(t, []string{"no key"}, r.Drain())
	require.NoError(t, holder.Ack(t.Context()))
	require.Equal(t, []string{"a1"}, r.Drain())
}

func TestADeadLetterInTheDatabaseHoldsUpTheJournal(t *testing.T) {
	for _, strict := range []bool{false, true} {
		s := onSQLite(t)
		r := s.open("")
		require.NoError(t, r.SetPolicy(t.Context(), enginetest.Queue, storage.Policy{HoldOnDead: true, Strict: strict}))
		r.putKeyed("a1")
		require.NoError(t, r.Take().Reject(t.Context(), "bad"))
		require.NoError(t, r.Close())

		r = s.open("")
		if strict {
			r.Put(0, "a2")
		} else {
			r.putKeyed("a2")
		}
		require.Empty(t, r.Drain())
		_, err := r.ReplayAll(t.Context(), enginetest.Queue)
		require.NoError(t, err)
		require.Equal(t, []string{"a1", "a2"}, r.Drain())
	}
}

func TestAKeyStaysHeldThroughACheckpointThatIsCutShort(t *testing.T) {
	for _, arrived := range []bool{false, true} {
		t.Run(fmt.Sprint("the chunk arrived: ", arrived), func(t *testing.T) {
			s := onSQLite(t)
			r := s.open("")
			r.putKeyed("a1", "a2", "a3")
			holder := r.Take()
			require.Empty(t, r.Drain())
			r.writeChunk.Store(new(func(do func() error) error {
				if arrived {
					require.NoError(t, do())
				}
				return driver.ErrOutcomeUnknown
			}))
			require.Error(t, r.tryMoving())
			require.Error(t, r.Cancel(t.Context(), enginetest.Queue, holder.ID))
			r.crash()

			options := enginetest.Options()
			options.ReadOnly = true
			reader := enginetest.OpenWith(t, journal.New(s.database), s.journalDSN(""), options)
			require.Equal(t, map[string]int{"a1": 2}, heldKeys(t, reader.Store))
			entries, err := reader.Locate(t.Context(), holder.ID)
			require.NoError(t, err)
			require.Len(t, entries, 1)
			require.NoError(t, reader.Close())

			r = s.open("")
			require.Equal(t, map[string]int{"a1": 2}, heldKeys(t, r.Store))
			r.putKeyed("a4")
			require.Empty(t, r.Drain())
			require.Equal(t, []string{"a1", "a2", "a3", "a4"}, r.Recover())
		})
	}
}

func TestABatchCancelsInBothTiersOrInNeither(t *testing.T) {
	r := onSQLite(t).open("")
	send := func(id string) {
		_, err := r.Send(t.Context(), enginetest.Queue, storage.Message{ID: id, Topic: id})
		require.NoError(t, err)
	}
	cancel := func(ids ...string) error {
		var batch storage.Batch
		for _, id := range ids {
			batch.Cancel(enginetest.Queue, id)
		}
		_, err := r.Apply(t.Context(), &batch)
		return err
	}
	send("old")
	r.move()
	send("brief")
	require.NoError(t, cancel("brief"))
	send("new")
	send("kept")
	require.Equal(t, 1, r.inDatabase())
	require.NoError(t, cancel("old", "new"))
	send("last")
	require.ErrorIs(t, cancel("last", "kept", "unknown"), storage.ErrNotFound)
	require.Equal(t, []string{"kept", "last"}, r.Drain())
}

func TestAQueueIsDeletedFromBothTiers(t *testing.T) {
	r := onSQLite(t).open("")
	require.NoError(t, r.SetPolicy(t.Context(), enginetest.Queue, storage.Policy{HoldOnDead: true}))
	r.putKeyed("a1", "a2", "b1")
	require.NoError(t, r.Take().Reject(t.Context(), "bad"))
	deleted, err := r.DeleteQueue(t.Context(), enginetest.Queue)
	require.NoError(t, err)
	require.Equal(t, 3, deleted)
	stats, err := r.Stats(t.Context())
	require.NoError(t, err)
	require.Empty(t, stats)
}

func TestAPauseInTheDatabaseLetsNothingOvertake(t *testing.T) {
	s := onSQLite(t)
	r, plain := s.open(""), s.plain()
	r.Put(0, "old")
	r.move()
	r.Put(0, "new")
	require.NoError(t, plain.Pause(t.Context(), enginetest.Queue))
	_, err := r.Sweep(t.Context()) // after which the journal reads the heads again
	require.NoError(t, err)
	require.Empty(t, r.Drain())
	require.NoError(t, plain.Resume(t.Context(), enginetest.Queue))
	first, err := r.Receive(t.Context(), enginetest.Queue, storage.Wait(time.Minute))
	require.NoError(t, err)
	require.Equal(t, "old", first[0].Topic)
}

func TestAPolicySetInTheDatabaseFreesTheJournalsKeys(t *testing.T) {
	s := onSQLite(t)
	r := s.open("")
	require.NoError(t, r.SetPolicy(t.Context(), enginetest.Queue, storage.Policy{HoldOnDead: true}))
	r.putKeyed("a1", "a2")
	require.NoError(t, r.Take().Reject(t.Context(), "bad"))
	require.Empty(t, r.Drain())
	require.NoError(t, s.plain().SetPolicy(t.Context(), enginetest.Queue, storage.Policy{}))
	next, err := r.Receive(t.Context(), enginetest.Queue, storage.Wait(time.Minute))
	require.NoError(t, err)
	require.Len(t, next, 1)
}

// One commit for the whole move would outlast the commit timeout, given enough messages.
func TestALargeMoveForKeysIsSpreadOverCommits(t *testing.T) {
	r := onSQLite(t).open("")
	r.putKeyed("a1")
	r.move()
	for range 9 {
		_, err := r.SendMany(t.Context(), enginetest.Queue, slices.Repeat([]storage.Message{{Topic: "later", Key: "a"}}, driver.ChunkCount))
		require.NoError(t, err)
	}
	result, err := r.driver.Apply(t.Context(), driver.Commit{Claims: []driver.Claim{{Queue: enginetest.Queue, Token: 1, Scan: 1}}})
	require.NoError(t, err)
	require.True(t, result.Claims[0].More)
	require.Equal(t, 1+8*driver.ChunkCount, r.inDatabase())

	require.Equal(t, "a1", r.Take().Topic)
}

func TestAMoveThatOutlastsItsCommitIsAnOutage(t *testing.T) {
	s := onSQLite(t)
	var hangs atomic.Bool
	options := enginetest.Options()
	options.CommitTimeout = 3 * time.Second
	r := &rig{site: s}
	r.Rig = enginetest.OpenWith(t, func(ctx context.Context, config driver.Config) (_ driver.Driver, err error) {
		r.driver, err = journal.New(func(ctx context.Context, config driver.Config) (driver.Driver, error) {
			d, err := s.database(ctx, config)
			if err != nil {
				return nil, err
			}
			return hangingSink{d.(tier.Sink), &hangs}, nil
		})(ctx, config)
		return r.driver, err
	}, s.journalDSN(""), options)
	r.putKeyed("a1")
	r.move()
	r.putKeyed("a2")

	hangs.Store(true)
	_, err := r.Receive(t.Context(), enginetest.Queue)
	hangs.Store(false)
	require.ErrorIs(t, err, storage.ErrUnavailable)
	require.Equal(t, []string{"a1", "a2"}, r.Drain())
}

// hangingSink takes no chunk while hangs is true.
type hangingSink struct {
	tier.Sink
	hangs *atomic.Bool
}

func (h hangingSink) Checkpoint(ctx context.Context, c driver.Chunk, skew time.Duration, fence driver.Fence) (map[int64]int64, error) {
	if h.hangs.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return h.Sink.Checkpoint(ctx, c, skew, fence)
}
