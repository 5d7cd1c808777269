package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/internal/mappings"
	"github.com/restante-mq/restante/internal/statement"
)

// lockPatience is how long a write waits for another process's transaction.
const lockPatience = 30 * time.Second

// pool reads on any connection, and writes on one that it keeps with its
// prepared statements.
type pool struct {
	*engine.SQLPool
	writers *sql.DB
	// writer holds the writer while nobody uses it.
	writer chan *writer
}

func newPool(readers *engine.SQLPool, writers *sql.DB) *pool {
	p := &pool{SQLPool: readers, writers: writers, writer: make(chan *writer, 1)}
	p.writer <- &writer{pool: p}
	return p
}

func (p *pool) Acquire(ctx context.Context, purpose engine.Purpose) (engine.Conn, error) {
	if purpose == engine.ForReading {
		return p.SQLPool.Acquire(ctx, purpose)
	}
	select {
	case w := <-p.writer:
		if err := w.connect(ctx); err != nil {
			p.writer <- w
			return nil, err
		}
		return w, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *pool) Close() error {
	(<-p.writer).disconnect(false)
	if p.Borrowed {
		return nil
	}
	return errors.Join(p.SQLPool.Close(), p.writers.Close())
}

type writer struct {
	pool     *pool
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
}

func (w *writer) connect(ctx context.Context) error {
	if w.conn != nil {
		return nil
	}
	w.prepared = map[string]*sql.Stmt{}
	return whileLocked(ctx, func() (err error) {
		w.conn, err = w.pool.writers.Conn(ctx)
		return err
	})
}

func (w *writer) disconnect(broken bool) {
	if w.conn == nil {
		return
	}
	for _, prepared := range w.prepared {
		_ = prepared.Close() // nothing depends on it
	}
	engine.Release(w.conn, broken)
	w.conn, w.prepared = nil, nil
}

func (w *writer) Release(broken bool) {
	if broken {
		w.disconnect(true)
	}
	w.pool.writer <- w
}

func (w *writer) Batches() bool { return false }

// Send names a file that is read-only, which shows only at the first write.
func (w *writer) Send(ctx context.Context, statements []statement.Statement) error {
	err := w.send(ctx, statements)
	if isReadOnly(err) {
		return fmt.Errorf("writing to %s: %w", w.pool.Location, err)
	}
	return err
}

// send lets ctx end only the wait for the write lock. The statements after that
// are short, and the driver starts a goroutine for each one that it must watch.
func (w *writer) send(ctx context.Context, statements []statement.Statement) error {
	sender := engine.OneByOne{Querier: w}
	switch statements[0].Command.(type) {
	case *mappings.Begin, *mappings.ReadSettings:
		if !w.pool.Borrowed {
			return whileLocked(ctx, func() error { return sender.Send(context.WithoutCancel(ctx), statements) })
		}
		return whileLocked(ctx, func() error { return sender.Send(ctx, statements) }) // their busy timeout may be long
	default:
		return sender.Send(context.WithoutCancel(ctx), statements)
	}
}

func whileLocked(ctx context.Context, try func() error) error {
	for deadline := time.Now().Add(lockPatience); ; time.Sleep(time.Millisecond) {
		if err := try(); !isLocked(err) || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

func (w *writer) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if prepared := w.prepared[query]; prepared != nil {
		return prepared, nil
	}
	prepared, err := w.conn.PrepareContext(ctx, query) //nolint:sqlclosecheck // kept until disconnect
	if err == nil {
		w.prepared[query] = prepared
	}
	return prepared, err
}

func (w *writer) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	prepared, err := w.prepare(ctx, query) //nolint:sqlclosecheck // kept until disconnect
	if err != nil {
		return nil, err
	}
	return prepared.ExecContext(ctx, args...)
}

func (w *writer) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	prepared, err := w.prepare(ctx, query) //nolint:sqlclosecheck // kept until disconnect
	if err != nil {
		return nil, err
	}
	return prepared.QueryContext(ctx, args...)
}
