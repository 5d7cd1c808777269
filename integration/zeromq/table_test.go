//go:build unix

package zeromq

import (
	"cmp"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/factory/builtin"
	"github.com/restante-mq/restante/integration/internal/dialects"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage"
)

const (
	identity  = "broker-storage-01"
	namespace = "Zongsoft.Messaging.Storage:QueueServer:" + identity
	noExpiry  = "0001-01-01T00:00:00"
)

// morning is when the rows were published.
var morning = time.Date(2026, 9, 1, 2, 3, 4, 0, time.UTC)

// table is a Messaging_Message with Zongsoft's types and indexes, in a database of its own.
type table struct {
	*testing.T
	engine testserver.Engine
	// file is empty except on SQLite.
	dsn, file, name string
}

// newTable makes one in the schema, unless that is empty.
func newTable(t *testing.T, engine testserver.Engine, schema string) *table {
	t.Helper()
	z := &table{T: t, engine: engine, name: `"Messaging_Message"`}
	var key, text, moment, bytes, options string
	switch engine {
	case dialects.SQLite:
		key, text, moment, bytes, options = "TEXT /* %d */", "TEXT", "DATETIME", "BLOB", "WITHOUT ROWID"
		z.file = filepath.Join(t.TempDir(), "broker.db")
		z.dsn = "sqlite:" + z.file
	case testserver.Postgres:
		key, text, moment, bytes = `VARCHAR(%d) COLLATE "C"`, "TEXT", "timestamptz", "BYTEA"
	case testserver.MSSQL:
		key, text, moment, bytes = "NVARCHAR(%d) COLLATE Latin1_General_100_BIN2", "NVARCHAR(MAX)", "DATETIME2(6)", "VARBINARY(MAX)"
	default:
		key, text, moment, bytes = "VARCHAR(%d) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin", "TEXT CHARACTER SET utf8mb4", "DATETIME(6)", "LONGBLOB"
	}
	if z.dsn == "" {
		z.dsn = testserver.Shared(t, engine).NewDatabase(t)
	}
	if schema != "" {
		z.exec("CREATE SCHEMA " + schema)
		z.name = schema + "." + z.name
	}
	z.exec(fmt.Sprintf(`CREATE TABLE %s ("Namespace" %s NOT NULL, "Identifier" %s NOT NULL, "Topic" %[3]s NOT NULL, "Identity" %s, "Tags" %[4]s,
		"Timestamp" %s NOT NULL, "Expiration" %[5]s NULL, "Data" %s, PRIMARY KEY ("Namespace", "Identifier")) %s`,
		z.name, fmt.Sprintf(key, 128), fmt.Sprintf(key, 512), text, moment, bytes, options))
	z.exec(`CREATE INDEX by_expiration ON ` + z.name + ` ("Namespace", "Expiration")`)
	z.exec(`CREATE INDEX by_topic ON ` + z.name + ` ("Namespace", "Topic", "Expiration")`)
	return z
}

// connect opens a pool, which the caller closes, so that a SQLite file is at rest between calls.
func (z *table) connect() *sql.DB {
	if z.file == "" {
		return testserver.OpenDB(z, z.dsn)
	}
	db, err := sql.Open("sqlite", z.file+"?_pragma=busy_timeout(30000)")
	require.NoError(z, err)
	return db
}

// spell puts a statement's quotes and placeholders in the engine's form.
func (z *table) spell(query string) string {
	if z.engine == testserver.MySQL || z.engine == testserver.MariaDB {
		return strings.ReplaceAll(query, `"`, "`")
	}
	prefix := map[testserver.Engine]string{testserver.Postgres: "$", testserver.MSSQL: "@p"}[z.engine]
	for n := 1; prefix != "" && strings.Contains(query, "?"); n++ {
		query = strings.Replace(query, "?", fmt.Sprint(prefix, n), 1)
	}
	return query
}

func (z *table) exec(query string, args ...any) {
	z.Helper()
	db := z.connect()
	defer db.Close()
	_, err := db.ExecContext(z.Context(), z.spell(query), args...)
	require.NoError(z, err)
}

// row has defaults for all but its ID.
type row struct {
	namespace, id, topic, identity, tags string
	timestamp, expiration                time.Time
	// data is the column, by default an envelope around the ID.
	data string
}

func envelope(compression, body, expiration string) string {
	if compression = `"` + compression + `"`; compression == `""` {
		compression = "null"
	}
	return fmt.Sprintf(`{"Version":"1.0","Compression":%s,"Data":"%s","Expiration":"%s"}`,
		compression, base64.StdEncoding.EncodeToString([]byte(body)), expiration)
}

// column is a time as .NET's driver for the engine writes it.
func (z *table) column(at time.Time) sql.NullString {
	layout := "2006-01-02 15:04:05.999999" + map[testserver.Engine]string{dialects.SQLite: "9-07:00", testserver.Postgres: "-07:00"}[z.engine]
	return sql.NullString{String: at.UTC().Format(layout), Valid: !at.IsZero()}
}

func (z *table) insert(rows ...row) {
	z.Helper()
	var args []any
	for _, r := range rows {
		args = append(args, cmp.Or(r.namespace, namespace), r.id, r.topic, cmp.Or(r.identity, "till"), sql.NullString{String: r.tags, Valid: r.tags != ""},
			z.column(cmp.Or(r.timestamp, morning)), z.column(r.expiration), []byte(cmp.Or(r.data, envelope("", r.id, noExpiry))))
	}
	z.exec("INSERT INTO "+z.name+" VALUES "+strings.Repeat(",(?,?,?,?,?,?,?,?)", len(rows))[1:], args...)
}

// dump returns all that the table holds.
func (z *table) dump() string {
	db := z.connect()
	defer db.Close()
	rows, err := db.QueryContext(z.Context(), z.spell("SELECT * FROM "+z.name+" ORDER BY 1, 2"))
	require.NoError(z, err)
	defer rows.Close()
	var all [][8]sql.NullString
	for rows.Next() {
		var r [8]sql.NullString
		require.NoError(z, rows.Scan(&r[0], &r[1], &r[2], &r[3], &r[4], &r[5], &r[6], &r[7]))
		all = append(all, r)
	}
	require.NoError(z, rows.Err())
	text, err := json.Marshal(all)
	require.NoError(z, err)
	return string(text)
}

// copyAs runs the command with an identity in Zongsoft's variable, and returns its exit code and what it says.
func (z *table) copyAs(identity string, flags ...string) (code int, said string) {
	z.Helper()
	temp := z.TempDir()
	command := exec.CommandContext(z.Context(), program, append([]string{"copy-zongsoft", "--dsn", z.dsn}, flags...)...)
	command.Env = append(os.Environ(), "ZONGSOFT_MESSAGING_STORAGE_IDENTIFIER="+identity, "TZ=Asia/Shanghai", "TMPDIR="+temp)
	output, err := command.CombinedOutput()
	require.NotNil(z, command.ProcessState, err)
	require.Empty(z, namesIn(z.T, temp))
	return command.ProcessState.ExitCode(), string(output)
}

// copy runs the command, which must end with that code and say that.
func (z *table) copy(code int, saying string, flags ...string) string {
	z.Helper()
	got, said := z.copyAs(identity, flags...)
	require.Equal(z, code, got, said)
	require.Contains(z, said, saying)
	return said
}

func namesIn(t *testing.T, folder string) []string {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(folder, "*"))
	require.NoError(t, err)
	return names
}

func openStore(t *testing.T, dsn string) *storage.Store {
	t.Helper()
	store, err := storage.Open(t.Context(), builtin.EngineOf(dsn).Open, dsn, storage.Options{Identity: storage.Identity{Name: identity}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

// drain acknowledges and returns all that a topic's queue holds.
func drain(t *testing.T, store *storage.Store, topic string) (all []*storage.Delivery) {
	t.Helper()
	for {
		got, err := store.Receive(t.Context(), "zeromq/"+topic, storage.Max(storage.MaxReceive))
		require.NoError(t, err)
		if len(got) == 0 {
			return all
		}
		var acks storage.Batch
		acks.Ack(got...)
		_, err = store.Apply(t.Context(), &acks)
		require.NoError(t, err)
		all = append(all, got...)
	}
}

func idsOf(deliveries []*storage.Delivery) (ids []string) {
	for _, d := range deliveries {
		ids = append(ids, d.ID)
	}
	return ids
}
