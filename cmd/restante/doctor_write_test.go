package main

import (
	"database/sql"
	"net/url"
	"os"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/testserver"
)

// obstacle is a way to stop a server's writes, the way to let them go on, and what doctor must say meanwhile.
type obstacle struct{ place, remove, cause string }

// rows counts those of the tables that a send writes to.
const rows = `SELECT (SELECT COUNT(*) FROM restante_partitions) + (SELECT COUNT(*) FROM restante_fences) + (SELECT COUNT(*) FROM restante_queues) +
	(SELECT COUNT(*) FROM restante_messages) + (SELECT COUNT(*) FROM restante_deliveries) + (SELECT COUNT(*) FROM restante_remembered)`

func TestDoctorFailsWhereASQLServerTakesNoWrites(t *testing.T) {
	t.Parallel()
	mysql := []obstacle{
		{"SET GLOBAL read_only = 1", "SET GLOBAL read_only = 0", "serious write: .*read-only"},
		{"SET GLOBAL binlog_format = STATEMENT", "SET GLOBAL binlog_format = ROW", "binlog_format = ROW.*\nserious write: .*BINLOG_FORMAT = STATEMENT"},
		{
			"CREATE TRIGGER keep BEFORE DELETE ON restante_messages FOR EACH ROW SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'kept for ever'",
			"DROP TRIGGER keep", "serious write: .*kept for ever",
		},
		{"ALTER TABLE restante_holders ENGINE = MyISAM", "ALTER TABLE restante_holders ENGINE = InnoDB", "warning write: .*cannot roll"},
	}
	for engine, obstacles := range map[testserver.Engine][]obstacle{
		testserver.MariaDB: mysql,
		testserver.MySQL:   mysql,
		testserver.Postgres: {
			{"ALTER ROLE CURRENT_USER SET default_transaction_read_only = on", "ALTER ROLE CURRENT_USER RESET ALL", "serious write: .*read-only"},
			{"ALTER TABLE restante_deliveries ADD CONSTRAINT shut CHECK (false) NOT VALID", "ALTER TABLE restante_deliveries DROP CONSTRAINT shut", "serious write: .*shut"},
		},
	} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			if engine == testserver.MySQL && !fixture.Large() {
				t.Skip("MariaDB stands for it, unless RESTANTE_TEST_LARGE is set")
			}
			var options []testserver.Option
			if engine != testserver.Postgres {
				options = append(options, testserver.Setting("log_bin", "binlog"), testserver.Setting("sync_binlog", "1"))
			}
			s, dsn := newScratch(t), testserver.Start(t, engine, options...).NewDatabase(t)
			s.runBinary("", "send", "q", "a", "--identity=a", "--dsn="+dsn)
			admin, err := testserver.OpenDB(t, dsn).Conn(t.Context())
			require.NoError(t, err)
			defer admin.Close()
			var before, after int
			require.NoError(t, admin.QueryRowContext(t.Context(), rows).Scan(&before))
			for _, o := range obstacles {
				_, err := admin.ExecContext(t.Context(), o.place)
				require.NoError(t, err)
				got := s.doctor("--identity=a", "--dsn="+dsn)
				_, err = admin.ExecContext(t.Context(), o.remove)
				require.NoError(t, err)
				require.Regexp(t, o.cause, got)
			}
			require.Contains(t, s.runBinary("", "doctor", "--identity=a", "--dsn="+dsn), "ok       write")
			require.NotContains(t, s.doctor("--identity=new", "--dsn="+dsn), " write: ")
			require.NoError(t, admin.QueryRowContext(t.Context(), rows).Scan(&after))
			require.Equal(t, before, after)
		})
	}
}

func TestDoctorFailsWhileCommitsWaitForAStandby(t *testing.T) {
	t.Parallel()
	s, dsn := newScratch(t), testserver.Start(t, testserver.Postgres).NewDatabase(t)
	s.runBinary("", "send", "q", "a", "--identity=a", "--dsn="+dsn)
	admin := testserver.OpenDB(t, dsn)
	alter := func(change string) {
		for _, statement := range []string{"ALTER SYSTEM " + change, "SELECT pg_reload_conf()"} {
			_, err := admin.Exec(statement) //nolint:noctx // the last runs after the test's context has ended
			require.NoError(t, err)
		}
	}
	alter("SET synchronous_standby_names = 'away'")
	defer alter("RESET synchronous_standby_names")
	fixture.Until(t, "doctor finds the stall", func() bool {
		return strings.Contains(s.doctor("--identity=a", "--dsn="+dsn, "--timeout=2s"), "serious write: a trial write was not confirmed")
	})
}

func TestDoctorFailsWhereRedisTakesNoWrites(t *testing.T) {
	t.Parallel()
	s, dsn := newScratch(t), testserver.Start(t, testserver.Redis).URL()
	s.runBinary("", "send", "q", "a", "--identity=a", "--dsn="+dsn)
	options, err := goredis.ParseURL(dsn)
	require.NoError(t, err)
	admin := goredis.NewClient(options)
	defer admin.Close()
	do := func(command string) {
		var words []any
		for word := range strings.FieldsSeq(command) {
			words = append(words, word)
		}
		require.NoError(t, admin.Do(t.Context(), words...).Err())
	}
	primary, err := url.Parse(testserver.Start(t, testserver.Redis).URL())
	require.NoError(t, err)
	for _, o := range []obstacle{
		{"config set maxmemory 1", "config set maxmemory 0", "memory"},
		{"config set min-replicas-to-write 1", "config set min-replicas-to-write 0", "replicas"},
		{"acl setuser default -@write", "acl setuser default +@all", "permission|can't run"},
		{"replicaof 127.0.0.1 " + primary.Port(), "replicaof no one", "replica"},
	} {
		do(o.place)
		require.Regexp(t, "serious (write|connection): .*("+o.cause+")", s.doctor("--identity=a", "--dsn="+dsn))
		do(o.remove)
	}
}

func TestDoctorFailsWhereSQLiteTakesNoWrites(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.runBinary("", "send", "q", "a", "--identity=a")
	for parameter, cause := range map[string]string{
		"mode=ro": "readonly", "_pragma=query_only(1)": "readonly", "_pragma=max_page_count(1)": "full", "_pragma=busy_timeout(0)": "busy_timeout",
	} {
		require.Regexp(t, "serious write: .*"+cause, s.doctor("--identity=a", "--dsn=sqlite:file:restante.db?"+parameter), parameter)
	}

	// A backup is not in WAL mode, and stays so.
	db, err := sql.Open("sqlite", s.path("restante.db"))
	require.NoError(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), "VACUUM INTO ?", s.path("backup.db"))
	require.NoError(t, err)
	before, err := os.ReadFile(s.path("backup.db"))
	require.NoError(t, err)
	require.Empty(t, s.doctor("--identity=a", "--dsn=sqlite:backup.db"))
	after, err := os.ReadFile(s.path("backup.db"))
	require.NoError(t, err)
	require.Equal(t, before, after)
}

func TestDoctorFailsWhereAFolderTakesNoWrites(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	for folder, dsn := range map[string]string{"files": "dir:files", "journal": "journal:journal,sqlite:restante.db"} {
		s.runBinary("", "send", "q", "a", "--identity=a", "--dsn="+dsn)
		require.Contains(t, s.runBinary("", "doctor", "--identity=a", "--dsn="+dsn), "ok       write")
		// Permissions would not stop root.
		require.NoError(t, os.MkdirAll(s.path(folder+"/.trial/taken"), 0o700))
		require.Contains(t, s.doctor("--identity=a", "--dsn="+dsn), "serious write: a trial write failed: writing to the folder")
	}
}
