package journal_test

import (
	"database/sql"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/database/mssql"
	"github.com/restante-mq/restante/database/mysql"
	"github.com/restante-mq/restante/database/postgres"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/integration/faultproxy"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/internal/enginetest"
	"github.com/restante-mq/restante/storage/journal"
	"github.com/restante-mq/restante/storage/memory"
)

func TestACheckpointMovesOnlyWhatWasUnacknowledgedAtTheOneBefore(t *testing.T) {
	r := onSQLite(t).open("")
	r.Put(0, "quick", "slow")
	require.NoError(t, journal.Checkpoint(t.Context(), r.driver))
	require.Zero(t, r.inDatabase())

	require.NoError(t, r.Take().Ack(t.Context()))
	r.Put(0, "young")
	require.NoError(t, journal.Checkpoint(t.Context(), r.driver))
	require.Equal(t, 1, r.inDatabase())
	require.Equal(t, []string{"slow", "young"}, r.Drain())
}

func TestCheckpointsComeByThemselves(t *testing.T) {
	r := onSQLite(t).open("checkpoint=10ms&timeout=5m")
	r.Put(0, fixture.Numbers(0, 2500)...)
	fixture.Until(t, "all has moved", func() bool { return r.inDatabase() == 2500 })
}

func onEachDatabase(t *testing.T, test func(site)) {
	t.Run("sqlite", func(t *testing.T) { test(onSQLite(t)) })
	for engine, open := range map[testserver.Engine]storage.Opener{
		testserver.Postgres: postgres.Open, testserver.MariaDB: mysql.Open, testserver.MySQL: mysql.Open, testserver.MSSQL: mssql.Open,
	} {
		t.Run(string(engine), func(t *testing.T) {
			test(site{T: t, folder: t.TempDir(), dsn: testserver.Shared(t, engine).NewDatabase(t), database: open})
		})
	}
}

func TestAfterACloseTheDatabaseAloneHasEverything(t *testing.T) {
	onEachDatabase(t, func(s site) {
		ctx, r := s.Context(), s.open("")
		require.NoError(s, r.Subscribe(ctx, "news", "news"))
		remembered := storage.Message{ID: "remembered"}
		_, err := r.Send(ctx, enginetest.Queue, remembered, storage.Remember(time.Hour))
		require.NoError(s, err)
		require.NoError(s, r.Take().Ack(ctx))
		r.Put(0, "dead", "nacked", "lapsed", "ready")
		_, err = r.SendTo(ctx, []string{enginetest.Queue, "other"}, storage.Message{Topic: "delayed", Delay: time.Hour, TTL: 2 * time.Hour})
		require.NoError(s, err)
		require.NoError(s, r.Take().Reject(ctx, "bad"))
		require.NoError(s, r.Take().NackAfter(ctx, time.Hour, ""))
		lapsed := r.Take()
		require.NoError(s, storage.Internal(private.Key{}).SetNote(ctx, lapsed, []byte("note")))
		require.NoError(s, lapsed.Extend(ctx, time.Microsecond))
		require.Zero(s, s.inDatabase())
		require.NoError(s, r.Close())

		plain := s.plain()
		again := plain.Take()
		require.Equal(s, []any{"lapsed", 2, "note"}, []any{again.Topic, again.Attempt, string(again.Note)})
		require.Equal(s, []string{"ready"}, plain.Drain())
		stats, err := plain.Stats(ctx)
		require.NoError(s, err)
		for i := range stats {
			stats[i].Bytes, stats[i].Oldest = 0, 0
		}
		require.Equal(s, []storage.QueueStats{{Name: "news"}, {Name: enginetest.Queue, Leased: 1, Delayed: 2, Dead: 1}, {Name: "other", Delayed: 1}}, stats)
		for letter, err := range plain.DeadLetters(ctx, enginetest.Queue) {
			require.NoError(s, err)
			require.Equal(s, "bad", letter.Reason)
		}
		for entry, err := range plain.Peek(ctx, "other") {
			require.NoError(s, err)
			require.WithinDuration(s, entry.Due.Add(time.Hour), entry.Expires, time.Second)
		}
		receipt, err := plain.Send(ctx, enginetest.Queue, remembered)
		require.NoError(s, err)
		require.True(s, receipt.Duplicate)
		_, err = plain.Lock(ctx, storage.LockOptions{})
		require.NoError(s, err)
	})
}

func TestASlowCheckpointProlongsNoMessagesLife(t *testing.T) {
	const ttl = 300 * time.Millisecond
	onEachDatabase(t, func(s site) {
		r := s.open("")
		r.Put(0, "lasting")
		for _, priority := range []int{9, 8} {
			_, err := r.Send(s.Context(), enginetest.Queue, storage.Message{Topic: "brief", TTL: ttl, Priority: storage.PriorityOf(priority)})
			require.NoError(s, err)
		}
		expired := time.After(ttl + 20*time.Millisecond)
		// One with an attempt behind it moves by other statements.
		require.NoError(s, r.Take().NackAfter(s.Context(), time.Microsecond, ""))
		stall := sync.OnceFunc(func() { <-expired })
		r.writeChunk.Store(new(func(do func() error) error { stall(); return do() }))
		r.move()
		require.Equal(s, []string{"lasting"}, r.Drain())
	})
}

func TestASlowCheckpointProlongsNoIDsMemory(t *testing.T) {
	const window = 300 * time.Millisecond
	onEachDatabase(t, func(s site) {
		r, m := s.open(""), storage.Message{ID: "tick"}
		_, err := r.Send(s.Context(), enginetest.Queue, m, storage.Remember(window))
		require.NoError(s, err)
		forgotten := time.After(window + 20*time.Millisecond)
		require.NoError(s, r.Take().Ack(s.Context()))
		stall := sync.OnceFunc(func() { <-forgotten })
		r.writeChunk.Store(new(func(do func() error) error { stall(); return do() }))
		r.move()
		stall()
		receipt, err := r.Send(s.Context(), enginetest.Queue, m)
		require.NoError(s, err)
		require.False(s, receipt.Duplicate)
	})
}

func TestASlowClaimInTheDatabaseHandsOutNothingThatHasExpiredInTheJournal(t *testing.T) {
	const ttl = 300 * time.Millisecond
	r := onSQLite(t).open("")
	r.Put(0, "moved")
	r.move()
	r.Put(0, "lasting")
	_, err := r.Send(t.Context(), enginetest.Queue, storage.Message{TTL: ttl})
	require.NoError(t, err)
	expired := time.After(ttl + 20*time.Millisecond)
	r.claiming.Store(new(sync.OnceFunc(func() { <-expired })))

	deliveries, err := r.Receive(t.Context(), enginetest.Queue, storage.Max(10))
	require.NoError(t, err)
	require.Len(t, deliveries, 2)
}

func TestMovedTimesGoByTheDatabasesClock(t *testing.T) {
	for _, ahead := range []time.Duration{time.Hour, -time.Hour} {
		onEachDatabase(t, func(s site) {
			r, sent := s.open(""), time.Now()
			r.ahead = ahead
			_, err := r.Send(s.Context(), enginetest.Queue, storage.Message{Delay: 2 * time.Hour, TTL: 3 * time.Hour})
			require.NoError(s, err)
			r.move()
			require.Equal(s, 1, s.inDatabase())
			for entry, err := range r.Peek(s.Context(), enginetest.Queue) {
				require.NoError(s, err)
				require.WithinDuration(s, sent.Add(2*time.Hour+ahead), entry.Due, time.Minute)
				require.WithinDuration(s, sent.Add(3*time.Hour+ahead), entry.Expires, time.Minute)
			}
		})
	}
}

func TestOrderDuplicatesAndLeasesSpanTheTiers(t *testing.T) {
	onEachDatabase(t, func(s site) {
		ctx, r := s.Context(), s.open("")
		send := func(id string, priority int, body string) (storage.Receipt, error) {
			return r.Send(ctx, enginetest.Queue, storage.Message{ID: id, Topic: id, Priority: storage.PriorityOf(priority), Body: []byte(body)})
		}
		sendAll := func(age string) {
			for _, priority := range []int{1, 8} {
				_, err := send(age+strconv.Itoa(priority), priority, "")
				require.NoError(s, err)
			}
		}
		r.Put(0, "acknowledged later", "released later")
		acknowledged, released := r.Take(), r.Take()
		sendAll("old")
		r.move()
		sendAll("new")
		require.Equal(s, 4, s.inDatabase())

		receipt, err := send("old1", 1, "")
		require.NoError(s, err)
		require.True(s, receipt.Duplicate)
		_, err = send("old1", 1, "another body")
		require.ErrorIs(s, err, storage.ErrConflict)
		require.NoError(s, acknowledged.Ack(ctx))
		require.NoError(s, released.Release(ctx))
		require.Equal(s, []string{"old8", "new8", "released later", "old1", "new1"}, r.Drain())
	})
}

func TestThroughAnOutageSendsWithGeneratedIDsGoOnUpToTheLimit(t *testing.T) {
	for name, fail := range map[string]func(*faultproxy.Proxy){
		"refused": func(p *faultproxy.Proxy) { p.Refuse(); p.CutAll() },
		"hanging": (*faultproxy.Proxy).Stall,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy, dsn := faultproxy.StartURL(t, testserver.Shared(t, testserver.Postgres).NewDatabase(t))
			ctx, r := t.Context(), site{T: t, folder: t.TempDir(), dsn: dsn, database: postgres.Open}.open("checkpoint=1h&timeout=3s&limit=100KiB")
			require.NoError(t, r.Subscribe(ctx, "live", "news"))
			r.Put(0, "0")
			r.move()

			fail(proxy)
			_, err := r.Send(ctx, enginetest.Queue, storage.Message{ID: "given"})
			require.ErrorIs(t, err, storage.ErrUnavailable)
			require.NotErrorIs(t, err, storage.ErrOutcomeUnknown)
			r.Put(0, "1")
			_, err = r.Receive(ctx, enginetest.Queue)
			require.ErrorIs(t, err, storage.ErrUnavailable, "its head is in the database")
			_, err = r.Publish(ctx, "news", storage.Message{})
			require.NoError(t, err)
			live, err := r.Receive(ctx, "live")
			require.NoError(t, err)
			require.NoError(t, live[0].Ack(ctx))

			sent := 2
			for ; err == nil; sent++ {
				err = r.Try(strconv.Itoa(sent), 10<<10)
			}
			require.ErrorIs(t, err, storage.ErrUnavailable)
			require.ErrorContains(t, err, "limit of 100 KiB")
			require.Equal(t, 13, sent)

			proxy.Accept()
			proxy.Resume()
			fixture.Until(t, "it takes messages again", func() bool { return r.Try("12", 0) == nil })
			require.Equal(t, fixture.Numbers(0, 13), r.Drain())
		})
	}
}

func TestASecondJournalOnThePartitionIsRefused(t *testing.T) {
	s := onSQLite(t)
	first := s.open("")
	s.folder = t.TempDir()
	err := enginetest.Refusal(t, journal.New(sqlite.Open), s.journalDSN(""))
	require.ErrorIs(t, err, storage.ErrInUse)
	first.Put(0, "handed over")
	require.NoError(t, first.Close())
	require.Equal(t, []string{"handed over"}, s.open("").Drain())
}

func TestSettingsChangedWithoutTheJournalAreFollowed(t *testing.T) {
	s := onSQLite(t)
	r := s.open("")
	require.NoError(t, r.Subscribe(t.Context(), "former", "news"))
	require.NoError(t, r.SubscribeWhere(t.Context(), enginetest.Queue, "changed", "a = 1"))
	require.NoError(t, r.SubscribeWhere(t.Context(), enginetest.Queue, "news", "a = 1"))
	require.NoError(t, r.Close())
	plain := s.plain()
	_, err := plain.Unsubscribe(t.Context(), "former")
	require.NoError(t, err)
	require.NoError(t, plain.Subscribe(t.Context(), enginetest.Queue, "news"))
	require.NoError(t, plain.SubscribeWhere(t.Context(), enginetest.Queue, "changed", "a = 2"))
	require.NoError(t, plain.SetPolicy(t.Context(), enginetest.Queue, storage.Policy{Strict: true}))
	want, err := plain.Queues(t.Context())
	require.NoError(t, err)
	got, err := s.open("").Queues(t.Context())
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestASubscriptionMadeWithoutTheJournalReachesARunningOne(t *testing.T) {
	s := onSQLite(t)
	r := s.open("")
	require.NoError(t, s.plain().Subscribe(t.Context(), enginetest.Queue, "news"))
	fixture.Until(t, "a publish reaches it", func() bool {
		receipt, err := r.Publish(t.Context(), "news", storage.Message{})
		require.NoError(t, err)
		return receipt.Queues == 1
	})
}

func TestAnIDTakenBehindTheJournalsBackLosesNothing(t *testing.T) {
	s := onSQLite(t)
	r, plain := s.open(""), s.plain()
	_, err := r.Send(t.Context(), enginetest.Queue, storage.Message{ID: "a", Topic: "journaled"})
	require.NoError(t, err)
	_, err = plain.Send(t.Context(), enginetest.Queue, storage.Message{ID: "a", Topic: "plain", Body: []byte("another")})
	require.NoError(t, err)
	require.ErrorContains(t, r.Close(), "receive or purge it")
	require.Equal(t, []string{"plain"}, plain.Drain())
	require.Equal(t, []string{"journaled"}, s.open("").Drain())
}

func TestAFormerIdentityIsAdoptedWithWhatItLeftInTheJournal(t *testing.T) {
	s := onSQLite(t)
	former := s.open("")
	former.Put(0, "moved")
	former.move()
	former.Put(0, "left")
	former.crash()

	options := enginetest.Options()
	options.Identity.Name = "heir"
	heir := enginetest.OpenWith(t, journal.New(sqlite.Open), s.journalDSN(""), options)
	adopted, err := heir.Adopt(t.Context(), former.Partition())
	require.NoError(t, err)
	require.Equal(t, 2, adopted)
	require.Equal(t, []string{"moved", "left"}, heir.Drain())
}

func TestWhatAJournalCannotDoIsRefused(t *testing.T) {
	s := onSQLite(t)
	for dsn, want := range map[string]string{
		"journal:" + s.folder:                     "a comma and the database",
		"journal:postgres://me:secret@host/db":    "a comma and the database",
		"journal:postgres://me:secret@host/db,x":  "give the path of a folder",
		s.journalDSN("sync=1s"):                   `"sync" is not an option`,
		s.journalDSN("limit=plenty"):              "limit must be a size",
		s.journalDSN("checkpoint=1s&cache=a+bit"): "cache must be a size",
	} {
		err := enginetest.Refusal(t, journal.New(sqlite.Open), dsn)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "secret")
	}
	require.ErrorContains(t, enginetest.Refusal(t, journal.New(memory.Open), s.journalDSN("")), "not that of a SQL store")

	r := s.open("")
	db, err := sql.Open("sqlite", s.dsn)
	require.NoError(t, err)
	defer db.Close()
	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer tx.Rollback()
	_, err = r.Outbox(database.Tx(tx)).Send(t.Context(), enginetest.Queue, storage.Message{})
	require.ErrorContains(t, err, "no outbox")
}
