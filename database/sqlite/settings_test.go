package sqlite

import (
	"database/sql"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/storage"
)

func TestOnMacOSEveryConnectionNeedsFullfsync(t *testing.T) {
	file := filepath.Join(t.TempDir(), "store.db")
	options := storage.Options{Logger: slog.New(slog.DiscardHandler)}
	pool := func(more string) *sql.DB {
		db, err := sql.Open("sqlite", "file:"+file+"?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=busy_timeout(5000)"+more)
		require.NoError(t, err)
		t.Cleanup(func() { db.Close() })
		return db
	}
	open := func(dialect *database.Dialect) (*storage.Store, error) {
		store, err := storage.Open(t.Context(), dialect.Open, file, options)
		if err == nil {
			t.Cleanup(func() { store.Close() })
		}
		return store, err
	}

	_, err := open(borrowing(pool(""), "darwin"))
	require.ErrorIs(t, err, storage.ErrNotDurable)
	require.ErrorContains(t, err, "_pragma=fullfsync(1)")
	_, err = open(borrowing(pool(""), "linux"))
	require.NoError(t, err)
	_, err = open(borrowing(pool("&_pragma=fullfsync(1)"), "darwin"))
	require.NoError(t, err)

	store, err := open(dialect(checkDSN, connect, connectReadOnly, "darwin"))
	require.NoError(t, err)
	tx, err := pool("").BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer tx.Rollback()
	_, err = store.Outbox(database.Tx(tx)).Send(t.Context(), "work", storage.Message{})
	require.ErrorIs(t, err, storage.ErrNotDurable)
}
