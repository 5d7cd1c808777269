package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
)

// detourTime is how long a caller's pool is left alone once it has led to another host than the primary.
const detourTime = 5 * time.Second

// borrowedPool is a caller's pool. It connects to the first host that answers, which may be a standby.
type borrowedPool struct {
	*engine.SQLPool
	follower *follower
	// detour is a pool of the store's own, used while the store opens and until detourUntil. It is nil with one host.
	detour      *engine.SQLPool
	detourUntil atomic.Pointer[time.Time]
}

func borrow(ctx context.Context, db *sql.DB) (engine.Pool, error) {
	borrowed, err := engine.BorrowPool(db)
	if err != nil {
		return nil, err
	}
	if _, ok := db.Driver().(*stdlib.Driver); !ok {
		return nil, fmt.Errorf("%w: the pool's driver is %T, and the store needs that of pgx/v5/stdlib", driver.ErrInvalid, db.Driver())
	}
	found, err := examine(ctx, db)
	if err != nil {
		return nil, engine.Unreachable(ctx, err, classify)
	}
	mode := found.config.DefaultQueryExecMode
	if !found.hexBytes && (mode == pgx.QueryExecModeExec || mode == pgx.QueryExecModeSimpleProtocol) {
		return nil, fmt.Errorf("%w: in the query mode %q, pgx needs connections with bytea_output = hex", driver.ErrInvalid, mode)
	}
	found.config.ConnectTimeout = cmp.Or(found.config.ConnectTimeout, connectTimeout)
	f, err := follow(ctx, found.config)
	if err != nil {
		return nil, err
	}
	b := &borrowedPool{SQLPool: borrowed, follower: f}
	// The pool's own connector may draw on a pgxpool.Pool, which would be as exhausted.
	b.Pipeline, b.Spare = b.send, connector{follower: f, mode: mode}
	if f.several {
		b.detour = ownPool(f, b.Location, mode)
	}
	p := pool{Pool: b, follower: f}
	if found.pooled {
		return p, nil
	}
	return listeningPool{p}, nil
}

func (b *borrowedPool) current() *engine.SQLPool {
	if until := b.detourUntil.Load(); b.detour != nil && (until == nil || time.Now().Before(*until)) {
		return b.detour
	}
	return b.SQLPool
}

// DB is for migrations. It avoids the caller's pool, since nothing checks that their connections lead to the primary.
func (b *borrowedPool) DB() *sql.DB { return cmp.Or(b.detour, b.SQLPool).DB() }

func (b *borrowedPool) Acquire(ctx context.Context, purpose engine.Purpose) (engine.Conn, error) {
	return b.current().Acquire(ctx, purpose)
}

func (b *borrowedPool) Start(renderer *statement.Renderer) {
	b.SQLPool.Start(renderer)
	if b.detour != nil {
		b.detour.Start(renderer)
		b.detourUntil.Store(&time.Time{})
	}
}

func (b *borrowedPool) Close() error {
	if b.detour == nil {
		return b.SQLPool.Close()
	}
	return errors.Join(b.SQLPool.Close(), b.detour.Close())
}

func (b *borrowedPool) send(ctx context.Context, conn *sql.Conn, statements []statement.Statement) error {
	err := withPgx(conn, func(conn *pgx.Conn) error {
		if err := b.admit(ctx, conn.PgConn()); err != nil {
			return err
		}
		return b.follower.guard(conn.PgConn(), func() error { return pgxSender{conn}.Send(ctx, statements) })
	})
	if errors.Is(err, errMisplaced) {
		b.detourUntil.Store(new(time.Now().Add(detourTime)))
	}
	return err
}

// admit checks a connection the first time that the pool lends it.
func (b *borrowedPool) admit(ctx context.Context, conn *pgconn.PgConn) error {
	if b.follower.termOf(conn) != nil {
		return nil
	}
	defer b.follower.expectAnswer()()
	ctx, cancel := async.Until(ctx, b.follower.term.Load())
	defer cancel()
	// The check needs a timeout too, since its server may have been cut off before the term began.
	timeout := connectTimeout
	if b.detour != nil {
		timeout = stallTime
	}
	ctx, cancel = context.WithTimeout(ctx, timeout)
	defer cancel()
	err := b.follower.admit(ctx, conn, true)
	if err != nil && !errors.Is(err, errMisplaced) {
		return fmt.Errorf("%w: %w", errMisplaced, err)
	}
	return err
}
