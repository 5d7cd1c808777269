package engine

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/mappings"
)

// SQLPool is a [Pool] on database/sql.
type SQLPool struct {
	Pool *sql.DB
	// Borrowed says that the pool is the user's.
	Borrowed bool
	// Location is the result of String.
	Location string
	// Pipeline, unless nil, sends statements in one round trip.
	Pipeline func(ctx context.Context, conn *sql.Conn, statements []statement.Statement) error
	// StartsPipeline, unless nil, confines Pipeline to the round trips that begin with these commands.
	StartsPipeline func(mappings.Command) bool
	// Spare, unless nil, makes connections like the pool's, for when that has none free.
	Spare driver.Connector
	// Recompile, unless nil, is given a connection that has refused the BorrowSession command. It returns
	// the scripts for that connection's server, which are used from then on, even if it also fails.
	Recompile func(ctx context.Context, conn Sender, refusal error) (*statement.Renderer, error)

	// reads, unless nil, limits the reads under way.
	reads   async.Semaphore
	spares  map[Purpose]*spare
	session atomic.Pointer[session]
}

// OwnPool makes a pool of the store's own. Slow reads cannot take the two connections that commit.
func OwnPool(connector driver.Connector, location string) *SQLPool {
	const size = 8
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(4)
	db.SetConnMaxIdleTime(5 * time.Minute)
	return &SQLPool{Pool: db, Location: location, Spare: connector, reads: make(async.Semaphore, size-2)}
}

// BorrowPool wraps a pool of the user's.
func BorrowPool(db *sql.DB) (*SQLPool, error) {
	if db == nil {
		return nil, errors.New("the *sql.DB is nil")
	}
	return &SQLPool{Pool: db, Borrowed: true, Location: "the given *sql.DB", Spare: connectorOf(db)}, nil
}

func (p *SQLPool) DB() *sql.DB { return p.Pool }

func (p *SQLPool) String() string { return p.Location }

func (*SQLPool) Traits() Traits { return Traits{} }

// Adapt has a borrowed pool's connections take the AdaptSession command until Start.
func (p *SQLPool) Adapt(renderer *statement.Renderer) {
	p.session.Store(&session{borrow: renderer.Render(nil, &mappings.AdaptSession{}), restore: renderer.Render(nil, &mappings.RestoreSession{})})
}

// Start gives the broker lock a spare connection, and a borrowed pool's reads and writes one each.
func (p *SQLPool) Start(renderer *statement.Renderer) {
	purposes := []Purpose{forLocking}
	if p.Borrowed {
		purposes = append(purposes, ForReading, ForWriting)
		p.session.Store(newSession(renderer))
	}
	if p.Spare == nil {
		return
	}
	p.spares = map[Purpose]*spare{}
	for _, purpose := range purposes {
		p.spares[purpose] = newSpare(p.Pool, p.Spare)
	}
}

func (p *SQLPool) Acquire(ctx context.Context, purpose Purpose) (Conn, error) {
	if ctx.Value(lockingKey{}) != nil {
		purpose = forLocking
	}
	c := pooled{pool: p}
	if purpose == ForReading && p.reads != nil {
		if err := p.reads.Lock(ctx); err != nil {
			return nil, err
		}
		c.reads = p.reads
	}
	var err error
	if spare := p.spares[purpose]; spare != nil {
		c.conn, err = spare.connect(ctx)
	} else {
		c.conn, err = p.Pool.Conn(ctx)
	}
	if err != nil {
		c.endRead()
		return nil, err
	}
	if s := p.session.Load(); s != nil && len(s.borrow) > 0 {
		return &borrowedConn{pooled: c, session: s}, nil
	}
	return c, nil
}

// Close closes the spare connections, and the pool unless it is the user's.
func (p *SQLPool) Close() (err error) {
	for _, spare := range p.spares {
		err = errors.Join(err, async.UnlessSocket(spare.own.Close()))
	}
	if p.Borrowed {
		return err
	}
	return errors.Join(err, async.UnlessSocket(p.Pool.Close()))
}

type pooled struct {
	pool *SQLPool
	conn *sql.Conn
	// reads is the pool's semaphore, if this connection counts against it.
	reads async.Semaphore
}

func (c pooled) Pipelines(first mappings.Command) bool {
	return c.pool.Pipeline != nil && (c.pool.StartsPipeline == nil || c.pool.StartsPipeline(first))
}

func (c pooled) Send(ctx context.Context, statements []statement.Statement) error {
	if c.Pipelines(statements[0].Command) {
		return c.pool.Pipeline(ctx, c.conn, statements)
	}
	return OneByOne{c.conn}.Send(ctx, statements)
}

func (c pooled) Release(broken bool) {
	Release(c.conn, broken)
	c.endRead()
}

func (c pooled) endRead() {
	if c.reads != nil {
		c.reads.Unlock()
	}
}

// Release returns a connection to its pool, or closes it if it is broken.
func Release(conn *sql.Conn, broken bool) {
	if broken {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // the way to have the pool drop it
	}
	_ = conn.Close() // fails only if it is closed already
}

// Querier is a connection or a transaction.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// OneByOne is a [Sender] that works on every engine, with a round trip for each statement.
type OneByOne struct{ Querier }

func (OneByOne) Pipelines(mappings.Command) bool { return false }

func (q OneByOne) Send(ctx context.Context, statements []statement.Statement) error {
	for i := range statements {
		if err := q.send(ctx, &statements[i]); err != nil {
			return err
		}
	}
	return nil
}

func (q OneByOne) send(ctx context.Context, s *statement.Statement) error {
	if !s.Query {
		_, err := q.ExecContext(ctx, s.SQL, s.Args...)
		return err
	}
	rows, err := q.QueryContext(ctx, s.SQL, s.Args...) //nolint:rowserrcheck // the command checks
	if err != nil {
		return err
	}
	defer rows.Close()
	return s.Command.Scan(bareRows{rows})
}

// SendScript runs a text that holds all of the statements, and scans the rows of
// those that give any. The driver must pass over the results of the others.
func SendScript(ctx context.Context, conn *sql.Conn, statements []statement.Statement, text string, args ...any) error {
	if !slices.ContainsFunc(statements, func(s statement.Statement) bool { return s.Query }) {
		_, err := conn.ExecContext(ctx, text, args...)
		return err
	}
	rows, err := conn.QueryContext(ctx, text, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for _, s := range statements {
		if !s.Query {
			continue
		}
		if err := s.Command.Scan(rows); err != nil {
			return err
		}
		// After the last query, this reads the outcome of the commit.
		if !rows.NextResultSet() && rows.Err() != nil {
			return rows.Err()
		}
	}
	return rows.Err()
}

// bareRows drops the table's name that a user's MySQL pool may put before a column's.
type bareRows struct{ *sql.Rows }

func (r bareRows) Columns() ([]string, error) {
	names, err := r.Rows.Columns()
	if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, ".") }) {
		return names, err
	}
	bare := make([]string, len(names))
	for i, name := range names {
		bare[i] = name[strings.LastIndexByte(name, '.')+1:]
	}
	return bare, err
}

// returnTimeout bounds putting a session's settings back.
const returnTimeout = 5 * time.Second

// session holds the statements that give a connection of a user's pool our settings, and those that restore the user's.
type session struct{ borrow, restore []statement.Statement }

func newSession(renderer *statement.Renderer) *session {
	return &session{borrow: renderer.Render(nil, &mappings.BorrowSession{}), restore: renderer.Render(nil, &mappings.ReturnSession{})}
}

// borrowedConn is a connection of a user's pool. It changes the settings at the first send, so that a dead connection fails as any send does.
type borrowedConn struct {
	pooled
	*session
	changed bool
	// failure is the error from changing the settings, after which the session is in an unknown state.
	failure error
}

func (c *borrowedConn) Send(ctx context.Context, statements []statement.Statement) error {
	if !c.changed {
		c.changed = true
		c.failure = c.change(ctx)
	}
	if c.failure != nil {
		return c.failure
	}
	return c.pooled.Send(ctx, statements)
}

func (c *borrowedConn) change(ctx context.Context) error {
	conn := OneByOne{c.conn}
	err := conn.Send(ctx, c.borrow)
	if err == nil || c.pool.Recompile == nil {
		return err
	}
	renderer, err := c.pool.Recompile(ctx, conn, err)
	if renderer != nil {
		c.session = newSession(renderer)
		c.pool.session.Store(c.session)
	}
	if err != nil {
		return err
	}
	return conn.Send(ctx, c.borrow)
}

// Release closes a connection whose settings cannot be put back.
func (c *borrowedConn) Release(broken bool) {
	if !broken && c.changed {
		ctx, cancel := context.WithTimeout(context.Background(), returnTimeout)
		defer cancel()
		broken = errors.Join(c.failure, OneByOne{c.conn}.Send(ctx, c.restore)) != nil
	}
	c.pooled.Release(broken)
}
