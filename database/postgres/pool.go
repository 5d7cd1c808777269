package postgres

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/storage/driver"
)

const connectTimeout = 10 * time.Second

// pool lends connections to the primary.
type pool struct {
	engine.Pool
	follower *follower
}

// listeningPool is a pool with no pooler before the server, so LISTEN works.
type listeningPool struct{ pool }

func connect(ctx context.Context, dsn string) (engine.Pool, error) {
	config, _, err := readDSN(dsn)
	if err != nil {
		return nil, err
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "restante")
	f, err := follow(ctx, config)
	if err != nil {
		return nil, err
	}
	own := ownPool(f, location(config), config.DefaultQueryExecMode)
	p := pool{Pool: own, follower: f}
	var found connection
	err = f.retryInEachTerm(ctx, func(ctx context.Context) (err error) {
		found, err = examine(ctx, own.Pool)
		return err
	})
	if refusesSetting(err) {
		return nil, errors.Join(engine.BadDSN(err), p.Close())
	} else if err != nil {
		return nil, errors.Join(engine.Unreachable(ctx, err, classify), p.Close())
	}
	if !found.pooled {
		return listeningPool{p}, nil
	}
	// A pooler hands each transaction another server connection, with neither our
	// prepared statements nor our LISTEN.
	p.Pool = ownPool(f, own.Location, pgx.QueryExecModeExec)
	return p, own.Close()
}

func ownPool(f *follower, location string, mode pgx.QueryExecMode) *engine.SQLPool {
	own := engine.OwnPool(connector{follower: f, mode: mode}, location)
	w := &wire{prepares: mode == pgx.QueryExecModeCacheStatement}
	own.Pipeline = func(ctx context.Context, conn *sql.Conn, statements []statement.Statement) error {
		return withPgx(conn, func(conn *pgx.Conn) error {
			return f.guard(conn.PgConn(), func() error { return w.send(ctx, conn.PgConn(), statements) })
		})
	}
	return own
}

// Acquire turns to a new primary if it is still waiting for the old one.
func (p pool) Acquire(ctx context.Context, purpose engine.Purpose) (conn engine.Conn, err error) {
	defer p.follower.expectAnswer()()
	err = p.follower.retryInEachTerm(ctx, func(ctx context.Context) error {
		conn, err = p.Pool.Acquire(ctx, purpose)
		return err
	})
	return conn, err
}

func (p pool) Close() error {
	p.follower.close()
	return p.Pool.Close()
}

// Listen turns to each new primary, and loses what is announced meanwhile.
func (p listeningPool) Listen(ctx context.Context, statements []statement.Statement, heard func(string)) error {
	return p.follower.retryInEachTerm(ctx, func(ctx context.Context) error {
		config, err := p.follower.target()
		if err != nil {
			return err
		}
		conn, err := pgx.ConnectConfig(ctx, config)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		if err := (pgxSender{conn}).Send(ctx, statements); err != nil {
			return err
		}
		for {
			notification, err := conn.WaitForNotification(ctx)
			if err != nil {
				return err
			}
			heard(notification.Payload)
		}
	})
}

// connector makes connections to the server in use.
type connector struct {
	follower *follower
	mode     pgx.QueryExecMode
}

func (connector) Driver() sqldriver.Driver { return stdlib.GetDefaultDriver() }

func (c connector) Connect(ctx context.Context) (conn sqldriver.Conn, err error) {
	err = c.follower.retryInEachTerm(ctx, func(ctx context.Context) error {
		config, err := c.follower.target()
		if err != nil {
			return err
		}
		config.DefaultQueryExecMode = c.mode
		conn, err = stdlib.GetConnector(*config, stdlib.OptionAfterConnect(c.admit), stdlib.OptionResetSession(c.reuse)).Connect(ctx)
		return err
	})
	return conn, c.follower.explain(err)
}

// admit ties a connection's life to its term, so that no ping or migration waits for an old primary.
func (c connector) admit(ctx context.Context, made *pgx.Conn) error {
	conn := made.PgConn()
	if err := c.follower.admit(ctx, conn, false); err != nil {
		hangUp(ctx, conn)
		return err
	}
	t, socket, closed := c.follower.termOf(conn), conn.Conn(), conn.CleanupDone()
	go func() {
		select {
		case <-t.Done():
			_ = socket.Close() // its next use fails either way
		case <-closed:
		}
	}()
	return nil
}

// reuse has the pool drop an idle connection whose term has ended.
func (c connector) reuse(_ context.Context, conn *pgx.Conn) error {
	if c.follower.termOf(conn.PgConn()).Err() != nil {
		return sqldriver.ErrBadConn
	}
	return nil
}

// connection is what a pool's connections are like.
type connection struct {
	// config makes another such connection, outside the pool.
	config *pgx.ConnConfig
	pooled bool
	// hexBytes is true if the server writes bytes as text in the one form that pgx reads.
	hexBytes bool
}

func examine(ctx context.Context, db *sql.DB) (found connection, err error) {
	queries, err := newServerQueries()
	if err != nil {
		return found, err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return found, err
	}
	defer conn.Close()
	err = withPgx(conn, func(conn *pgx.Conn) error {
		if _, err := liveConfig(conn.PgConn()); err != nil {
			return err
		}
		settings, err := readValues(ctx, conn.PgConn(), queries.settings)
		if err != nil {
			return err
		}
		found = connection{config: conn.Config(), pooled: isPooled(conn.PgConn(), settings), hexBytes: settings["bytea_output"] == "hex"}
		found.config.OnNotification = nil // the copied handler would collect notifications for the pool's connection
		if found.pooled {
			return nil
		}
		// A hook of the pool's may have set these.
		found.config.RuntimeParams["search_path"] = settings["search_path"]
		if role := settings["role"]; role != "none" {
			found.config.RuntimeParams["role"] = role
		}
		return nil
	})
	return found, err
}

func withPgx(conn *sql.Conn, use func(*pgx.Conn) error) error {
	return conn.Raw(func(raw any) error {
		wrapped, ok := raw.(*stdlib.Conn)
		if !ok {
			return fmt.Errorf("%w: the connection is a %T, not one of pgx", driver.ErrInvalid, raw)
		}
		return use(wrapped.Conn())
	})
}
