package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"

	"github.com/restante-mq/restante/storage"
)

// engine is a kind of database.
type engine struct {
	name, title string
	// opener is Restante's way in.
	opener storage.Opener
	start  func(ctx context.Context) (host, error)
	// sizes returns the space that a database takes, by table or file.
	sizes func(ctx context.Context, dsn string) (map[string]int64, error)
	// keepsOldRows says that writers go on beside a long transaction, for which the server keeps what they delete.
	keepsOldRows bool
	// sql is nil unless the engine speaks it.
	sql     *sqlDialect
	targets []target
}

func engineNamed(name string) (engine, error) {
	for _, e := range allEngines() {
		if e.name == name {
			return e, nil
		}
	}
	return engine{}, fmt.Errorf("no engine is named %q", name)
}

// host makes empty databases.
type host interface {
	CreateDatabase(ctx context.Context) (dsn string, drop func() error, err error)
	Close() error
}

// sqlDialect is how the peers use an engine.
type sqlDialect struct {
	// connect returns a pool whose connections are open already.
	connect func(ctx context.Context, dsn string, connections int) (*sql.DB, error)
	// createTable makes messages (id, queue, body), with id as its only index.
	createTable string
	// numbered says that parameters are $1, $2 and so on, and not question marks.
	numbered bool
	// settle, unless empty, waits for the work that the server has put off.
	settle string
}

// site is an engine that has been started.
type site struct {
	engine
	host host
}

// withDatabase lends use an empty database.
func (s site) withDatabase(ctx context.Context, use func(dsn string) error) error {
	dsn, drop, err := s.host.CreateDatabase(ctx)
	if err != nil {
		return err
	}
	runtime.GC() // no run pays for the garbage of the one before
	return errors.Join(use(dsn), drop())
}

// withSettledDatabase is withDatabase on a server that has finished clearing up after the run before.
func (s site) withSettledDatabase(ctx context.Context, use func(dsn string) error) error {
	return s.withDatabase(ctx, func(dsn string) error {
		if s.sql != nil && s.sql.settle != "" {
			db, err := s.sql.connect(ctx, dsn, 1)
			if err != nil {
				return err
			}
			_, err = db.ExecContext(ctx, s.sql.settle)
			if err = errors.Join(err, db.Close()); err != nil {
				return err
			}
		}
		return use(dsn)
	})
}

// openAll opens every connection of a pool, so that no run is charged for logging in.
func openAll(ctx context.Context, db *sql.DB, connections int) (*sql.DB, error) {
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	for range connections {
		conn, err := db.Conn(ctx)
		if err != nil {
			return nil, errors.Join(err, db.Close())
		}
		defer conn.Close()
	}
	return db, nil
}

// querySizes runs a query for names and bytes, and closes db.
func querySizes(ctx context.Context, db *sql.DB, query string) (map[string]int64, error) {
	defer db.Close()
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	sizes := map[string]int64{}
	for rows.Next() {
		var name string
		var bytes int64
		if err := rows.Scan(&name, &bytes); err != nil {
			return nil, err
		}
		sizes[name] = bytes
	}
	return sizes, rows.Err()
}
