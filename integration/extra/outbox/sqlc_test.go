package outbox

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/database/postgres"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage/driver"
)

// These are not generated. They mirror the DBTX interfaces that sqlc 1.31 writes for database/sql and for
// pgx/v5, the latter without the methods that only some queries add. Its Queries type holds a DBTX as it was given.
type (
	DBTX interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		PrepareContext(context.Context, string) (*sql.Stmt, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
		QueryRowContext(context.Context, string, ...any) *sql.Row
	}
	PgxDBTX interface {
		Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
		Query(context.Context, string, ...any) (pgx.Rows, error)
		QueryRow(context.Context, string, ...any) pgx.Row
	}
)

// These are a program's own wrappers, as for tracing.
type (
	traced      struct{ DBTX }
	tracedTwice struct{ *traced }
	tracedPgx   struct{ PgxDBTX }
)

func TestSqlcOnDatabaseSQL(t *testing.T) {
	onEachEngine(t, func(s *shop) {
		for _, hold := range []func(DBTX) DBTX{
			func(tx DBTX) DBTX { return tx },
			func(tx DBTX) DBTX { return tracedTwice{&traced{tx}} },
		} {
			s.requireAtomic(func(id int, work func(driver.Transaction) error) error {
				tx := fixture.Must(s.db.BeginTx(s.ctx, nil))
				_, err := hold(tx).ExecContext(s.ctx, insertOrder(id))
				return finish(tx, errors.Join(err, work(database.Tx(hold(tx)))))
			})
		}
		circle := &traced{}
		circle.DBTX = circle
		s.requireRefused("pass a *sql.Tx", map[string]driver.Transaction{
			"a pool":         database.Tx(DBTX(s.db)),
			"a wrapped pool": database.Tx(traced{s.db}),
			"a connection":   database.Tx(DBTX(s.conn())),
			"nil":            database.Tx(nil),
			"a typed nil":    database.Tx((*sql.Tx)(nil)),
			"a wrapped nil":  database.Tx(traced{(*sql.Tx)(nil)}),
			"a circle":       database.Tx(circle),
		})
	})
}

func TestSqlcOnPgx(t *testing.T) {
	t.Parallel()
	s := openShop(t, testserver.Postgres)
	pool, err := pgxpool.New(s.ctx, s.dsn)
	s.must.NoError(err)
	defer pool.Close()
	in := func(db interface {
		Begin(context.Context) (pgx.Tx, error)
	}, hold func(PgxDBTX) PgxDBTX) transact {
		return func(id int, work func(driver.Transaction) error) error {
			return pgx.BeginFunc(s.ctx, db, func(tx pgx.Tx) error {
				_, err := hold(tx).Exec(s.ctx, insertOrder(id))
				return errors.Join(err, work(postgres.Tx(hold(tx))))
			})
		}
	}
	bare := func(tx PgxDBTX) PgxDBTX { return tx }
	s.requireAtomic(in(pool, bare))
	s.requireAtomic(in(pool, func(tx PgxDBTX) PgxDBTX { return tracedPgx{tx} }))
	s.requireAtomic(func(id int, work func(driver.Transaction) error) (nested error) {
		s.must.NoError(pgx.BeginFunc(s.ctx, pool, func(outer pgx.Tx) error {
			nested = in(outer, bare)(id, work)
			return nil
		}))
		return nested
	})

	conn, err := pool.Acquire(s.ctx)
	s.must.NoError(err)
	defer conn.Release()
	s.requireRefused("pass the pgx.Tx", map[string]driver.Transaction{
		"a pool":              postgres.Tx(PgxDBTX(pool)),
		"a wrapped pool":      postgres.Tx(tracedPgx{pool}),
		"a pool's connection": postgres.Tx(conn),
		"a connection":        postgres.Tx(conn.Conn()),
		"nil":                 postgres.Tx(nil),
		"a typed nil":         postgres.Tx((*pgxpool.Tx)(nil)),
	})
}
