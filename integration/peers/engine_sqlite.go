package main

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/restante-mq/restante/database/sqlite"
)

func sqliteEngine() engine {
	return engine{
		name: "sqlite", title: "SQLite",
		opener: sqlite.Open,
		start:  func(context.Context) (host, error) { return folders{}, nil },
		sizes:  sqliteSizes,
		sql: &sqlDialect{
			connect:     connectSQLite,
			createTable: `CREATE TABLE messages (id INTEGER PRIMARY KEY, queue TEXT NOT NULL, body BLOB NOT NULL)`,
		},
		targets: append([]target{
			{workload: "one", system: "goqite", ratio: 0.9},
			{workload: "many", system: "goqite", ratio: 8},
			{workload: "through", system: "goqite", ratio: 12},
			{workload: "drain", system: "goqite", ratio: 20},
			{workload: "wake", system: "goqite", ratio: 1},
		}, batchingTargets()...),
	}
}

// folders hosts each database in a temporary folder of its own.
type folders struct{}

func (folders) CreateDatabase(context.Context) (string, func() error, error) {
	folder, err := os.MkdirTemp("", "restante-peers-")
	return filepath.Join(folder, "store"), func() error { return os.RemoveAll(folder) }, err
}

func (folders) Close() error { return nil }

// connectSQLite gives the peers Restante's durability, cache and checkpoints. They
// get one connection, as goqite advises: more would only fight for the write lock.
func connectSQLite(ctx context.Context, path string, _ int) (*sql.DB, error) {
	settings := url.Values{"_pragma": {
		"busy_timeout(30000)", "journal_mode(WAL)", "synchronous(FULL)", "fullfsync(1)",
		"wal_autocheckpoint(10000)", "cache_size(-16384)",
	}}
	db, err := sql.Open("sqlite", path+"?"+settings.Encode())
	if err != nil {
		return nil, err
	}
	return openAll(ctx, db, 1)
}

func sqliteSizes(_ context.Context, path string) (map[string]int64, error) {
	sizes := map[string]int64{}
	for name, file := range map[string]string{"file": path, "WAL": path + "-wal"} {
		switch info, err := os.Stat(file); {
		case err == nil:
			sizes[name] = info.Size()
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
	}
	return sizes, nil
}
