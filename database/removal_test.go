package database_test

import (
	"context"
	"database/sql"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// noGrace has a sweep drop a removed queue's row as soon as it may.
const noGrace = time.Microsecond

// process is a store with its driver and its log.
type process struct {
	*storage.Store
	t      *testing.T
	driver driver.Driver
	log    *fixture.Log
}

// site is a database whose tables are in its default schema.
type site struct {
	emptyDatabase
	t *testing.T
}

func onSites(t *testing.T, engines []string, test func(*testing.T, site)) {
	t.Helper()
	for _, engine := range engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			test(t, site{newEmptyDatabase(t, engine), t})
		})
	}
}

func servers() []string { return []string{"postgres", "mariadb", "mysql", "mssql"} }

func (s site) start(grace time.Duration) process {
	s.t.Helper()
	p := process{t: s.t, log: &fixture.Log{}}
	open := func(ctx context.Context, config driver.Config) (d driver.Driver, err error) {
		p.driver, err = s.dialect.Open(ctx, config)
		if err == nil {
			database.SetRemovalGrace(p.driver, grace)
		}
		return p.driver, err
	}
	store, err := storage.Open(s.t.Context(), open, s.config.DSN, storage.Options{Logger: p.log.Logger(), AcceptDataLoss: true})
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		assert.NoError(s.t, store.Close())
		assert.NotContains(s.t, p.log.String(), "failover")
	})
	p.Store = store
	return p
}

// begin starts a transaction, and takes its snapshot.
func (s site) begin(level sql.IsolationLevel) *sql.Tx {
	s.t.Helper()
	if s.engine == "mssql" { // a higher level there means locks, not a snapshot
		level = sql.LevelReadCommitted
	}
	tx, err := s.admin.BeginTx(s.t.Context(), &sql.TxOptions{Isolation: level})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = tx.Rollback() }) // most have been committed
	require.NoError(s.t, tx.QueryRow("SELECT COUNT(*) FROM restante_schema").Scan(new(int)))
	return tx
}

func (s site) isBabelfish() (is bool) {
	s.t.Helper()
	if s.engine == "mssql" {
		require.NoError(s.t, s.admin.QueryRow("SELECT CASE WHEN SERVERPROPERTY('Babelfish') IS NULL THEN 0 ELSE 1 END").Scan(&is))
	}
	return is
}

func (s site) queueRows() (count int) {
	s.t.Helper()
	require.NoError(s.t, s.admin.QueryRow("SELECT COUNT(*) FROM restante_queues").Scan(&count))
	return count
}

// use has the process cache the keys of empty queues.
func (p process) use(queues ...string) {
	p.t.Helper()
	for _, queue := range queues {
		require.NoError(p.t, p.SetPolicy(p.t.Context(), queue, storage.Policy{}))
	}
}

func (p process) remove(queues ...string) int {
	p.t.Helper()
	settings := make([]driver.Queue, len(queues))
	for i, name := range queues {
		settings[i].Name = name
	}
	removed, err := p.driver.RemoveQueues(p.t.Context(), settings, 0)
	require.NoError(p.t, err)
	return removed
}

func (p process) sweep() {
	p.t.Helper()
	for more := true; more; {
		result, err := p.driver.Sweep(p.t.Context(), driver.SweepStep{Limit: 100})
		require.NoError(p.t, err)
		more = result.More
	}
}

func (p process) listed() (names []string) {
	p.t.Helper()
	catalog, err := p.driver.Catalog(p.t.Context(), driver.QueueFilter{})
	require.NoError(p.t, err)
	for _, queue := range catalog.Queues {
		names = append(names, queue.Name)
	}
	return names
}

func (p process) expectDrained(queue string, bodies ...string) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Minute)
	defer cancel()
	for _, body := range bodies {
		received, err := p.Receive(ctx, queue)
		require.NoError(p.t, err)
		require.Equal(p.t, body, string(received[0].Body))
		require.NoError(p.t, received[0].Ack(ctx))
	}
}

func text(body string) storage.Message { return storage.Message{Body: []byte(body)} }

func TestASendThatCommitsAfterItsQueuesRemovalIsKept(t *testing.T) {
	onSites(t, servers(), func(t *testing.T, s site) {
		ctx, sender, remover := t.Context(), s.start(time.Hour), s.start(noGrace)
		for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead} {
			sender.use("q")
			tx := s.begin(level)
			require.NoError(t, fixture.ErrorOf(sender.Outbox(database.Tx(tx)).Send(ctx, "q", text("late"))))
			if removed := remover.remove("q"); s.engine != "mssql" { // which sees the uncommitted delivery
				require.Equal(t, 1, removed)
				require.Empty(t, remover.listed())
			}
			if !s.isBabelfish() { // which cannot read uncommitted rows, so only the grace protects them
				remover.sweep()
			}
			require.Equal(t, 1, s.queueRows(), "the open transaction keeps the row")
			require.NoError(t, tx.Commit())

			require.Equal(t, []string{"q"}, remover.listed())
			require.Equal(t, 1, fixture.Must(remover.Stats(ctx))[0].Ready)
			require.NoError(t, fixture.ErrorOf(remover.Send(ctx, "q", text("later"))))
			remover.expectDrained("q", "late", "later")
		}
	})
}

func TestTheSweepRevivesARemovedQueueThatHasDeliveries(t *testing.T) {
	onSites(t, []string{"postgres", "mariadb"}, func(t *testing.T, s site) {
		sender, remover := s.start(time.Hour), s.start(noGrace)
		sender.use("q")
		tx := s.begin(sql.LevelRepeatableRead)
		require.NoError(t, fixture.ErrorOf(sender.Outbox(database.Tx(tx)).Send(t.Context(), "q", text("late"))))
		require.Equal(t, 1, remover.remove("q"))
		require.NoError(t, tx.Commit())
		remover.sweep()
		remover.expectDrained("q", "late")
		require.Equal(t, []string{"q"}, remover.listed())
	})
}

func TestAnOldSnapshotSendsToNoQueueThatHasBeenDropped(t *testing.T) {
	onSites(t, servers(), func(t *testing.T, s site) {
		sender, remover := s.start(noGrace), s.start(noGrace)
		sender.use("q")
		tx := s.begin(sql.LevelRepeatableRead)
		require.Equal(t, 1, remover.remove("q"))
		fixture.Until(t, "the row is dropped", func() bool {
			remover.sweep()
			return s.queueRows() == 0
		})
		require.NoError(t, fixture.ErrorOf(sender.Outbox(database.Tx(tx)).Send(t.Context(), "q", text("kept"))))
		require.NoError(t, tx.Commit())
		remover.expectDrained("q", "kept")
	})
}

func TestARemovalCostsAnotherProcessOnlyThatKey(t *testing.T) {
	onSites(t, append(servers(), "sqlite"), func(t *testing.T, s site) {
		ctx, user, remover := t.Context(), s.start(time.Hour), s.start(time.Hour)
		user.use("bystander", "claimed", "peeked", "sent", "subscribed", "paused")
		require.Equal(t, 5, remover.remove("claimed", "peeked", "sent", "subscribed", "paused"))

		require.NoError(t, fixture.ErrorOf(user.driver.Apply(ctx, driver.Commit{Claims: []driver.Claim{{Queue: "claimed", Token: 2, Scan: 1}}})))
		require.Empty(t, fixture.Collect(t, user.Peek(ctx, "peeked")))
		require.NoError(t, fixture.ErrorOf(user.Send(ctx, "sent", text("kept"))))
		require.NoError(t, user.Subscribe(ctx, "subscribed", "news"))
		require.NoError(t, user.Pause(ctx, "paused"))
		remover.expectDrained("sent", "kept")

		require.Equal(t, []string{"bystander", "paused", "sent", "subscribed"}, remover.listed())
		require.True(t, database.IsCached(user.driver, "bystander"))
		require.False(t, database.IsCached(user.driver, "claimed"))
	})
}

func TestNoRowOfARemovedQueueIsLeft(t *testing.T) {
	onSites(t, append(servers(), "sqlite"), func(t *testing.T, s site) {
		p, names := s.start(noGrace), fixture.Numbers(0, 250)
		insert := driver.Insert{Content: driver.Content{ID: "m", Envelope: []byte{}, Body: []byte{}}, Queues: names}
		require.NoError(t, fixture.ErrorOf(p.driver.Apply(t.Context(), driver.Commit{Batches: []driver.Batch{{Inserts: []driver.Insert{insert}}}})))
		require.Zero(t, p.remove(names...))
		var cancels driver.Batch
		for _, name := range names {
			cancels.Changes = append(cancels.Changes, driver.Change{Queue: name, ID: "m", Cancel: true})
		}
		require.NoError(t, fixture.Must(p.driver.Apply(t.Context(), driver.Commit{Batches: []driver.Batch{cancels}})).Batches[0].Err)
		require.Equal(t, len(names), p.remove(names...))
		require.False(t, slices.ContainsFunc(names, func(name string) bool { return database.IsCached(p.driver, name) }))
		fixture.Until(t, "the rows are dropped", func() bool {
			p.sweep()
			return s.queueRows() == 0
		})
	})
}

// The update runs while UpdateQueue has the row locked, which forces the race.
func TestARemovalDoesNotUndoAPolicyThatIsBeingWritten(t *testing.T) {
	onSites(t, []string{"postgres", "mariadb"}, func(t *testing.T, s site) {
		ctx, writer, remover := t.Context(), s.start(time.Hour), s.start(time.Hour)
		writer.use("q")
		require.NoError(t, writer.driver.UpdateQueue(ctx, "q", func(q *driver.Queue) {
			q.Policy.MaxAttempts = 3
			require.ErrorIs(t, fixture.ErrorOf(remover.driver.RemoveQueues(ctx, []driver.Queue{{Name: "q"}}, 0)), driver.ErrBusy)
		}, 0))
		require.Zero(t, remover.remove("q"))
	})
}

func TestARemovalKeepsAQueueWhoseLastMessageAnOpenOutboxHasSettled(t *testing.T) {
	onSites(t, servers(), func(t *testing.T, s site) {
		ctx, user, remover := t.Context(), s.start(time.Hour), s.start(time.Hour)
		queues := []driver.Queue{{Name: "acknowledged"}, {Name: "cancelled"}, {Name: "empty"}}
		for i := range queues {
			queues[i].Policy.MaxAttempts = 3
			require.NoError(t, user.SetPolicy(ctx, queues[i].Name, queues[i].Policy))
		}
		require.NoError(t, fixture.ErrorOf(user.Send(ctx, "acknowledged", text("kept"))))
		require.NoError(t, fixture.ErrorOf(user.Send(ctx, "cancelled", storage.Message{ID: "m"})))
		received := fixture.Must(user.Receive(ctx, "acknowledged"))

		tx := s.begin(sql.LevelReadCommitted)
		outbox := user.Outbox(database.Tx(tx))
		require.NoError(t, outbox.Ack(ctx, received...))
		require.NoError(t, outbox.Cancel(ctx, "cancelled", "m"))
		require.Equal(t, 1, fixture.Must(remover.driver.RemoveQueues(ctx, queues, 0)))
		require.NoError(t, tx.Rollback())

		for _, name := range []string{"acknowledged", "cancelled"} {
			require.Equal(t, 3, fixture.Must(remover.Queue(ctx, name)).Policy.MaxAttempts, name)
		}
	})
}
