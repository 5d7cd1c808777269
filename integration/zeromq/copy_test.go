//go:build unix

package zeromq

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/internal/dialects"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage"
)

func newTarget(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "new.db") }

func TestCopyOnEachDialect(t *testing.T) {
	t.Parallel()
	for _, engine := range append(testserver.Engines(), dialects.SQLite) {
		t.Run(engine.String(), func(t *testing.T) {
			t.Parallel()
			t.Run("fields", func(t *testing.T) { testFields(newTable(t, engine, "")) })
			t.Run("order", func(t *testing.T) { testOrder(t, engine) })
		})
	}
}

// testFields copies into the table's own database.
func testFields(z *table) {
	exact := morning.Add(123456 * time.Microsecond)
	if z.engine == dialects.SQLite {
		exact = exact.Add(700 * time.Nanosecond)
	}
	tomorrow, large := time.Now().Add(24*time.Hour).UTC().Truncate(time.Second), strings.Repeat("tea\xff", storage.DefaultMaxBody/4+1)
	z.insert(
		row{id: "empty", topic: "茶:orders", data: envelope("", "", "9999-12-31T23:59:59.9999999Z")},
		row{
			id: "it's 茶🍵", topic: "茶:orders", identity: "柜台", tags: "hot,绿", timestamp: exact, expiration: tomorrow.Add(time.Hour),
			data: envelope("GZip", "\x00\xfb\xff", tomorrow.Format(time.RFC3339)),
		},
		row{id: "large", data: envelope("", large, noExpiry)},
		row{id: "expired", expiration: morning.Add(time.Minute), data: "whatever it holds"},
		row{id: "expired inside", data: envelope("", "", "2026-09-01T02:04:04.1234567Z")},
		row{id: "broken", data: "<xml/>"},
		row{id: "null"},
		row{id: "empty", namespace: strings.ToUpper(namespace)},
	)
	z.exec(`UPDATE "Messaging_Message" SET "Data" = NULL, "Identity" = NULL WHERE "Identifier" = 'null'`)
	before := z.dump()

	said := z.copy(1, `Copied 3 of 7 rows to "QueueServer:broker-storage-01"; left out 2 expired.`)
	require.Contains(z, said, `Row "broken" was not copied: the Data column is not a QueueServer's envelope`)
	require.Contains(z, said, `Row "null" was not copied: the Data column is empty`)
	require.Contains(z, said, "2 rows could not be copied")

	store := openStore(z.T, z.dsn)
	got := drain(z.T, store, "茶:orders")
	require.Equal(z, []string{"empty", "it's 茶🍵"}, idsOf(got))
	require.Equal(z, storage.Message{ID: "empty", Producer: "till", Timestamp: morning, Body: []byte{}}, got[0].Message)
	require.Zero(z, got[0].Expires)
	require.Equal(z, storage.Message{
		ID: "it's 茶🍵", Producer: "柜台", Timestamp: exact, Body: []byte("\x00\xfb\xff"),
		Headers: map[string]string{"zeromq-tags": "hot,绿", "zeromq-compression": "GZip"},
	}, got[1].Message)
	require.WithinRange(z, got[1].Expires, tomorrow, tomorrow.Add(time.Minute))
	got = drain(z.T, store, "")
	require.Len(z, got, 1)
	require.Equal(z, sha256.Sum256([]byte(large)), sha256.Sum256(got[0].Body))

	z.copy(1, "Copied 0 of 7 rows to \"QueueServer:broker-storage-01\"; passed over 3")
	require.Empty(z, append(drain(z.T, store, "茶:orders"), drain(z.T, store, "")...))
	require.Equal(z, sha256.Sum256([]byte(before)), sha256.Sum256([]byte(z.dump())))

	code, said := z.copyAs("elsewhere")
	require.Equal(z, 1, code)
	require.Contains(z, said, `"QueueServer:broker-storage-01": 7`)
}

// testOrder copies several batches, from a schema where there are any, into another store.
func testOrder(t *testing.T, engine testserver.Engine) {
	target := newTarget(t)
	schema, flags := "", []string{"--to", target}
	if engine == testserver.Postgres || engine == testserver.MSSQL {
		schema, flags = "old", append(flags, "--schema", "old")
	}
	z := newTable(t, engine, schema)
	var rows []row
	var want []string
	for i := range 1203 {
		// Each three have one time, and their IDs come before those of the last three.
		want = append(want, fmt.Sprintf("%04d-%d", 9999-i/3, i%3))
		rows = append(rows, row{id: want[i], topic: "orders", timestamp: morning.Add(time.Duration(i/3) * 100 * time.Microsecond)})
	}
	slices.Reverse(rows)
	for chunk := range slices.Chunk(rows, 200) {
		z.insert(chunk...)
	}
	z.copy(0, "Copied 1203 of 1203 rows", flags...)
	require.Equal(t, want, idsOf(drain(t, openStore(t, target), "orders")))
}

func TestCopyLeavesTheSourcesFolderAsItWas(t *testing.T) {
	for _, mode := range []string{"DELETE", "WAL"} {
		z := newTable(t, dialects.SQLite, "")
		z.exec("PRAGMA journal_mode = " + mode)
		z.insert(row{id: "a"})
		before, err := os.ReadFile(z.file)
		require.NoError(t, err)
		z.copy(0, "Copied 1 of 1 row ", "--to", newTarget(t))
		after, err := os.ReadFile(z.file)
		require.NoError(t, err)
		require.Equal(t, before, after)
		require.Equal(t, []string{z.file}, namesIn(t, filepath.Dir(z.file)))
	}
}

func TestCopyCreatesNothingWithoutRows(t *testing.T) {
	z := newTable(t, dialects.SQLite, "")
	folder := filepath.Dir(z.file)
	to := "--to=sqlite:" + filepath.Join(folder, "new.db")
	z.copy(0, "nothing to copy", to)
	z.insert(row{id: "a"})
	z.copy(1, `no row is for broker "Other"`, to, "--broker", "Other")
	z.copy(1, "its folder has broker.db", to, "--dsn", "sqlite:"+filepath.Join(folder, "mistyped.db"))
	z.copy(2, "Zongsoft's table is in SQLite", to, "--dsn", "memory:")
	z.exec("DROP TABLE Messaging_Message")
	z.copy(1, "no such table", to)
	require.Equal(t, []string{z.file}, namesIn(t, folder))
}

func TestCopyFindsThePartitionAsZongsoftDoes(t *testing.T) {
	z := newTable(t, dialects.SQLite, "")
	host, err := os.Hostname()
	require.NoError(t, err)
	host, _, _ = strings.Cut(host, ".")
	const prefix = "Zongsoft.Messaging.Storage:QueueServer:"
	longest := strings.Repeat("茶", 128-len(prefix))
	tooLong := longest[len("茶"):] + "🍵" // which is two of .NET's characters
	for given, namespace := range map[string]string{
		" ":       prefix + host,
		" spaced": prefix + "spaced",
		longest:   prefix + longest,
		tooLong:   fmt.Sprintf("Zongsoft.Messaging.Storage:sha256:%x", sha256.Sum256([]byte(prefix+tooLong))),
	} {
		z.insert(row{id: "a", namespace: namespace})
		code, said := z.copyAs(given, "--to", "memory:")
		require.Zero(t, code, said)
		require.Contains(t, said, "Copied 1 of 1 row ")
	}
	z.copy(0, `Copied 1 of 1 row to "Shop:new"`, "--identity", "spaced", "--to-identity", "new", "--to-broker", "Shop")
}

func TestABadRowStopsNoOther(t *testing.T) {
	z, target := newTable(t, dialects.SQLite, ""), newTarget(t)
	store := openStore(t, target)
	_, err := store.Send(t.Context(), "bills", storage.Message{ID: "taken"})
	require.NoError(t, err)
	bad := map[string]row{
		`Version is "2.0"`:            {data: `{"Version":"2.0","Data":""}`},
		"has no Data":                 {data: `{"Version":"1.0","Data":null}`},
		"illegal base64":              {data: `{"Version":"1.0","Data":"!"}`},
		`"Zstd" is unknown`:           {data: envelope("Zstd", "", noExpiry)},
		`Expiration is "soon"`:        {data: envelope("", "", "soon")},
		"identity is blank":           {identity: " "},
		"identifier is blank":         {id: " "},
		"queue name":                  {topic: strings.Repeat("t", 512)},
		"holds a NUL":                 {id: "nul\x00\x1b[2J"},
		"raise --max-body":            {data: envelope("", strings.Repeat("b", 2000), noExpiry)},
		`is in the queue "bills"`:     {id: "taken"},
		`Timestamp column is "01/02/`: {id: "undated"},
	}
	var want []string
	for reason, r := range bad {
		at := morning.Add(time.Duration(len(want)) * time.Second)
		if r.timestamp = at; r.id == "" {
			r.id = fmt.Sprintf("%x", reason)
		}
		bad[reason], want = r, append(want, fmt.Sprint("good ", len(want)))
		z.insert(r, row{id: want[len(want)-1], timestamp: at})
	}
	z.exec("UPDATE Messaging_Message SET Timestamp = '01/02/2026' WHERE Identifier = 'undated'")

	said := z.copy(1, "Copied 12 of 24 rows", "--to", target, "--max-body", "1KiB")
	for reason, r := range bad {
		_, after, _ := strings.Cut(said, fmt.Sprintf("Row %q was not copied", r.id))
		line, _, _ := strings.Cut(after, "\n")
		require.Contains(t, line, reason, said)
	}
	require.Equal(t, want, idsOf(drain(t, store, "")))

	z.copy(1, "Copied 1 of 24 rows", "--to", target)
	require.Equal(t, []string{bad["raise --max-body"].id}, idsOf(drain(t, store, "")))
}

func TestWhatAPublisherHasSentAgainIsNeverCopied(t *testing.T) {
	z, target := newTable(t, dialects.SQLite, ""), newTarget(t)
	z.insert(row{id: "a", topic: "orders"})
	store := openStore(t, target)
	_, err := store.Send(t.Context(), "zeromq/orders", storage.Message{ID: "a", Body: []byte("a")})
	require.NoError(t, err)
	for _, want := range [][]string{{"a"}, nil} {
		z.copy(0, "passed over 1", "--to", target)
		require.Equal(t, want, idsOf(drain(t, store, "orders")))
	}
}

func TestPostgresInfinitiesAndDateStyle(t *testing.T) {
	t.Parallel()
	z, target := newTable(t, testserver.Postgres, ""), newTarget(t)
	z.insert(row{id: "first"}, row{id: "second"})
	z.exec(`UPDATE "Messaging_Message" SET "Timestamp" = '-infinity', "Expiration" = 'infinity' WHERE "Identifier" = 'first'`)
	z.exec(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %1$I SET DateStyle = German; ALTER DATABASE %1$I SET TimeZone = Japan', current_database()); END $$`)
	z.copy(0, "Copied 2 of 2 rows", "--to", target)
	got := drain(t, openStore(t, target), "")
	require.Equal(t, []string{"first", "second"}, idsOf(got))
	require.Zero(t, got[0].Expires)
	require.Equal(t, morning, got[1].Timestamp)
}

// Without statistics the planner takes a namespace for small, and would read all of it for each batch.
func TestPostgresReadsEachRowAFewTimes(t *testing.T) {
	t.Parallel()
	const rows = 5000
	z := newTable(t, testserver.Postgres, "")
	z.exec(`ALTER TABLE "Messaging_Message" SET (autovacuum_enabled = false)`)
	z.exec(`INSERT INTO "Messaging_Message" SELECT ?, md5(n::text), '', 'till', NULL, now(), NULL, ? FROM generate_series(1, ?::int) AS n`,
		namespace, []byte(envelope("", "tea", noExpiry)), rows)
	z.copy(0, "Copied 5000 of 5000 rows", "--to", "memory:")
	db, read := z.connect(), 0
	require.Eventually(t, func() bool { // a session reports when it has ended
		err := db.QueryRowContext(t.Context(), "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables").Scan(&read)
		return err == nil && read >= 2*rows
	}, time.Minute, 10*time.Millisecond)
	require.LessOrEqual(t, read, 3*rows)
}
