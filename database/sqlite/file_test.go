package sqlite_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/integration/smalldisk"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// sendTo returns the first error of opening, sending and closing.
func sendTo(t *testing.T, dsn string) error {
	store, err := storage.Open(t.Context(), sqlite.Open, dsn, storage.Options{})
	if err != nil {
		return err
	}
	defer func() { require.NoError(t, store.Close()) }()
	_, err = store.Send(t.Context(), "work", storage.Message{})
	return err
}

func TestEachFormOfDSNFindsTheFileAndStatusNeverCreatesIt(t *testing.T) {
	for _, form := range []func(folder string) string{
		func(string) string { return "my store.db" },
		func(string) string { return "sqlite:my store.db" },
		func(string) string { return "sqlite3:my store.db?pool=5&timeout=5000" },
		func(string) string { return "jdbc:sqlite:my store.db" },
		func(string) string { return "sqlite+aiosqlite:///my store.db" },
		func(string) string { return "Database=my store.db" },
		func(string) string {
			return "DataSource=my store.db;PRAGMA:optimize;PRAGMA:journal_mode=WAL;PRAGMA:synchronous=NORMAL;"
		},
		func(string) string { return `sqlite:Data Source="my store.db"; Version=3` },
		func(string) string { return "file:my%20store.db?_pragma=cache_size(100)" },
		func(folder string) string { return "sqlite://" + folder + "/my store.db" },
		func(folder string) string { return "sqlite:file:" + folder + "/my%20store.db" },
		func(string) string { return "sqlite:file:my%20store.db?_pragma=cache_size(100)" },
	} {
		folder := t.TempDir()
		t.Chdir(folder)
		config := driver.Config{DSN: form(filepath.ToSlash(folder))}
		status, err := sqlite.Dialect().Status(t.Context(), config)
		require.NoError(t, err, config.DSN)
		require.Zero(t, status.Current)
		require.Positive(t, status.Latest)
		files, err := os.ReadDir(folder)
		require.NoError(t, err)
		require.Empty(t, files, config.DSN)

		require.NoError(t, sendTo(t, config.DSN))
		require.FileExists(t, "my store.db", config.DSN)
		status, err = sqlite.Dialect().Status(t.Context(), config)
		require.NoError(t, err)
		require.Equal(t, status.Latest, status.Current, config.DSN)
	}
}

func TestADSNThatNamesNoUsableFileIsExplained(t *testing.T) {
	t.Chdir(t.TempDir())
	for dsn, want := range map[string]string{
		"":                             "path of a file",
		":memory:":                     "Memory factory",
		"file::memory:":                "journal_mode(WAL)",
		"file:100%.db":                 "percent-encode",
		"store.db?colour=red":          `"colour" is unknown`,
		"sqlite:///restante-test.db":   "write sqlite:restante-test.db or sqlite:/restante-test.db",
		"postgres://me:hunter2@db/app": "a URL or a connection string",
		"missing/store.db":             "the folder of",
	} {
		err := sendTo(t, dsn)
		require.ErrorContains(t, err, want, dsn)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAReadOnlyFileIsNamed(t *testing.T) {
	file := filepath.Join(t.TempDir(), "store.db")
	require.NoError(t, sendTo(t, file))
	// File permissions would not bind a test that runs as root.
	err := sendTo(t, "file:"+filepath.ToSlash(file)+"?mode=ro")
	require.ErrorContains(t, err, file)
	require.ErrorContains(t, err, "readonly")
}

func TestAFileInAReadOnlyFolderIsNamed(t *testing.T) {
	disk := smalldisk.Mount(t, 4<<20)
	require.NoError(t, sendTo(t, disk.Path("old.db")))
	disk.SetReadOnly(true)
	for _, file := range []string{disk.Path("old.db"), disk.Path("new.db")} {
		require.ErrorContains(t, sendTo(t, file), file)
	}
}

func TestStatusLeavesAnApplicationsFileAsItIs(t *testing.T) {
	file := filepath.Join(t.TempDir(), "application.db")
	db, err := sql.Open("sqlite", file)
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), "CREATE TABLE orders (id)")
	require.NoError(t, err)
	require.NoError(t, db.Close())
	before, err := os.ReadFile(file)
	require.NoError(t, err)

	status, err := sqlite.Dialect().Status(t.Context(), driver.Config{DSN: file})
	require.NoError(t, err)
	require.Zero(t, status.Current)
	after, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, before, after)
}

func TestAConnectionStringIsNoFileName(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dsn := range []string{
		"app:hunter2@tcp(127.0.0.1:3306)/m", "app:hunter2@/m", "host=127.0.0.1 password=hunter2", "Data Source=broker.db;Pwd=hunter2",
	} {
		err := sendTo(t, dsn)
		require.ErrorIs(t, err, storage.ErrInvalid)
		require.NotContains(t, err.Error(), "hunter2")
	}
	created, err := os.ReadDir(".")
	require.NoError(t, err)
	require.Empty(t, created)
}
