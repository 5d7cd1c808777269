package setup

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage"
)

// tourInOrder adds to the tour the work whose statements find several rows, through an outbox too.
func (s *site) tourInOrder(open storage.Opener) {
	s.Helper()
	s.tour(open)
	store := s.openWith(open)
	queues, ids := []string{"a", "b", "c"}, []string{"1", "2", "3", "4"}
	for _, name := range queues {
		s.must.NoError(store.Subscribe(s.ctx, name, "news"))
	}
	body := func(id string) string { return strings.Repeat("\\'\x00\xff", int(id[0]-'1')) } // the first is empty
	var news storage.Batch
	for _, id := range ids {
		news.Publish("news", storage.Message{ID: id, Body: []byte(body(id))})
	}
	s.must.NoError(s.applyInTransaction(store, &news))
	s.must.NoError(s.applyInTransaction(store, &news)) // all are duplicates
	for _, name := range queues {
		deliveries, err := store.Receive(s.ctx, name, storage.Max(10))
		s.must.NoError(err)
		s.must.Len(deliveries, len(ids))
		var acks storage.Batch
		for i, d := range deliveries {
			s.must.Equal([]string{ids[i], body(ids[i])}, []string{d.ID, string(d.Body)})
			acks.Ack(d)
		}
		s.must.NoError(s.applyInTransaction(store, &acks))
		left, err := length(store.Peek(s.ctx, name))
		s.must.NoError(err)
		s.must.Zero(left)
	}
	s.must.NoError(store.Destroy(s.ctx))
}

func (s *site) applyInTransaction(store *storage.Store, b *storage.Batch) error {
	s.Helper()
	tx, err := s.db().BeginTx(s.ctx, nil)
	s.must.NoError(err)
	defer tx.Rollback()
	if _, err := store.Outbox(database.Tx(tx)).Apply(s.ctx, b); err != nil {
		return err
	}
	return tx.Commit()
}

func TestAMySQLServersDefaultsChangeNoResult(t *testing.T) {
	const (
		show = "SELECT CONCAT_WS(' ', @@sql_mode, @@sql_select_limit, @@sql_safe_updates, @@unique_checks, " +
			"@@sql_auto_is_null, @@sql_big_selects, @@max_sort_length) LIMIT 1"
		modes = "ANSI,NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE,NO_UNSIGNED_SUBTRACTION,NO_AUTO_VALUE_ON_ZERO,PAD_CHAR_TO_FULL_LENGTH"
	)
	onEach(t, mysqlFamily, func(t *testing.T, e engine) {
		server := testserver.Start(t, e)
		own, callers := newSite(t, e, server), newSite(t, e, server).with("interpolateParams", "true")
		// An outbox's session has all the server's defaults but those that it refuses.
		harmless, refused := modes, [][2]string{{"sql_select_limit", "0"}, {"sql_select_limit", "1"}, {"unique_checks", "0"}}
		all := harmless
		if e == onMariaDB {
			harmless += ",SIMULTANEOUS_ASSIGNMENT,MSSQL,MAXDB,TIME_ROUND_FRACTIONAL"
			all = harmless + ",ORACLE,EMPTY_STRING_IS_NULL"
			refused = append(refused, [2]string{"sql_mode", "'ORACLE'"}, [2]string{"sql_mode", "'EMPTY_STRING_IS_NULL'"})
		}
		suited := func(s *site) *site {
			return s.with("sql_mode", "'"+harmless+"'", "sql_select_limit", "18446744073709551615", "unique_checks", "1")
		}
		own.admin, callers.admin = suited(own).pool(), suited(callers).pool()
		_, err := testserver.OpenDB(t, server.URL()).ExecContext(own.ctx, "SET GLOBAL sql_mode = '"+all+"', GLOBAL sql_select_limit = 0, "+
			"GLOBAL sql_safe_updates = 1, GLOBAL unique_checks = 0, GLOBAL sql_auto_is_null = 1, GLOBAL max_sort_length = 64")
		own.must.NoError(err)

		own.tourInOrder(own.dialect.Open)

		db := callers.pool()
		var before, after string
		callers.must.NoError(db.QueryRowContext(callers.ctx, show).Scan(&before))
		callers.tourInOrder(callers.dialect.Use(db))
		callers.must.NoError(db.QueryRowContext(callers.ctx, show).Scan(&after))
		callers.must.Equal(before, after)

		store := own.open()
		for _, setting := range refused {
			var b storage.Batch
			b.Send(queue, storage.Message{})
			err := suited(own).with(setting[0], setting[1]).applyInTransaction(store, &b)
			own.must.ErrorIs(err, storage.ErrInvalid)
			own.must.ErrorContains(err, setting[0])
		}
	})
}

func TestAPostgresDatabasesDefaultsChangeNoResult(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"own", "cache_statement", "exec"} {
		t.Run(mode, func(t *testing.T) {
			s := sharedSite(t, onPostgres)
			for _, setting := range []string{
				"default_transaction_isolation = serializable", "standard_conforming_strings = off", "bytea_output = escape",
				"array_nulls = off", "transform_null_equals = on", "quote_all_identifiers = on", "extra_float_digits = -15",
				"DateStyle = 'German, DMY'", "TimeZone = 'Asia/Kathmandu'", "client_encoding = LATIN1", "row_security = off",
				"session_replication_role = replica", "enable_indexscan = off", "client_min_messages = error",
			} {
				s.exec(fmt.Sprintf("ALTER DATABASE %s SET %s", s.databaseName(), setting))
			}
			s.admin = s.pool() // whose connections have those defaults
			if mode == "own" {
				s.tourInOrder(s.dialect.Open)
				return
			}
			s = s.with("default_query_exec_mode", mode)
			if mode == "exec" {
				_, err := s.tryOpenWith(s.dialect.Use(s.pool()))
				s.must.ErrorIs(err, storage.ErrInvalid)
				s.must.ErrorContains(err, "bytea_output = hex")
				s = s.with("bytea_output", "hex")
			}
			s.tourInOrder(s.dialect.Use(s.pool()))
		})
	}
}

func TestASQLiteConnectionsPragmasChangeNoResult(t *testing.T) {
	on(t, []engine{onSQLite}, func(s *site) {
		pragmas := url.Values{"_pragma": {
			"reverse_unordered_selects(1)", "count_changes(1)",
			"case_sensitive_like(1)", "foreign_keys(1)", "automatic_index(0)", "encoding('UTF-16be')",
		}}
		uri := "file:" + s.dsn + sqliteSettings + "&" + pragmas.Encode()
		s.admin = s.poolOf("sqlite", uri)
		s.tourInOrder(s.dialect.Use(s.admin))
		s.dsn = uri
		s.tourInOrder(s.dialect.Open)
		for pragma, remedy := range map[string]string{"full_column_names(1)": "full_column_names(0)", "short_column_names(0)": "short_column_names(1)"} {
			s.must.ErrorContains(s.at(uri+"&_pragma="+pragma).refusal(), remedy)
		}
	})
}

func TestASQLServerTransactionsLimitsChangeNoResultAndStay(t *testing.T) {
	on(t, []engine{onMSSQL}, func(s *site) {
		store, queues := s.open(), []string{"a", "b", "c"}
		apply := func(b *storage.Batch) {
			tx, err := s.db().BeginTx(s.ctx, nil)
			s.must.NoError(err)
			defer tx.Rollback()
			_, err = tx.ExecContext(s.ctx, "SET ROWCOUNT 1 SET TEXTSIZE 1 SET NOCOUNT ON")
			s.must.NoError(err)
			_, err = store.Outbox(database.Tx(tx)).Apply(s.ctx, b)
			s.must.NoError(err)
			var last int
			s.must.NoError(tx.QueryRowContext(s.ctx,
				"DECLARE @t TABLE (n int) INSERT @t SELECT n FROM (VALUES (1), (2)) AS v (n) SELECT COUNT(*) FROM @t").Scan(&last))
			s.must.Equal(1, last, "the caller's limit still holds")
			s.must.NoError(tx.Commit())
		}
		for _, name := range queues {
			s.must.NoError(store.Subscribe(s.ctx, name, "news"))
		}
		var news storage.Batch
		for _, id := range []string{"1", "2", "3"} {
			news.Publish("news", storage.Message{ID: id, Body: []byte(strings.Repeat(id, 9000))})
		}
		apply(&news)
		apply(&news) // all are duplicates
		for _, name := range queues {
			deliveries, err := store.Receive(s.ctx, name, storage.Max(10))
			s.must.NoError(err)
			s.must.Len(deliveries, 3)
			var acks storage.Batch
			for _, d := range deliveries {
				s.must.Len(d.Body, 9000)
				acks.Ack(d)
			}
			apply(&acks)
			left, err := length(store.Peek(s.ctx, name))
			s.must.NoError(err)
			s.must.Zero(left)
		}
	})
}
