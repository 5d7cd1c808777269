package engine

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/scripts"
)

// server hands out connections that can do nothing, up to a limit.
type server struct {
	// closing is what closing a connection gives.
	closing error
	driver.Connector
	limit  int64
	open   atomic.Int64
	closed atomic.Bool
}

func (s *server) Connect(context.Context) (driver.Conn, error) {
	if s.open.Load() == s.limit {
		return nil, errors.New("too many connections")
	}
	s.open.Add(1)
	return connection{server: s}, nil
}

func (s *server) Close() error {
	s.closed.Store(true)
	return nil
}

type connection struct {
	driver.Conn
	server *server
}

func (c connection) Close() error {
	c.server.open.Add(-1)
	return c.server.closing
}

func TestClosingFailsOnlyIfSomethingMayBeLost(t *testing.T) {
	unsynced := errors.New("cannot sync the file")
	for closing, want := range map[error]error{&net.OpError{Op: "close", Err: net.ErrClosed}: nil, unsynced: unsynced} {
		p := OwnPool(&server{limit: 100, closing: closing}, "")
		conn, err := p.Acquire(t.Context(), ForWriting)
		require.NoError(t, err)
		conn.Release(false)
		require.ErrorIs(t, p.Close(), want)
	}
}

func start(t *testing.T, p *SQLPool) {
	t.Helper()
	renderer, err := statement.Compile(scripts.Files(), statement.Syntax{Folder: "sqlite"}, "")
	require.NoError(t, err)
	p.Start(renderer)
}

// takeAll acquires until the pool makes it wait.
func takeAll(ctx context.Context, p *SQLPool, purpose Purpose) (taken []Conn) {
	for {
		limited, cancel := context.WithTimeout(ctx, time.Minute)
		conn, err := p.Acquire(limited, purpose)
		cancel()
		if err != nil {
			return taken
		}
		taken = append(taken, conn)
	}
}

func release(conns ...[]Conn) {
	for _, some := range conns {
		for _, conn := range some {
			conn.Release(false)
		}
	}
}

func TestReadsLeaveConnectionsForCommitsAndBothLeaveOneForTheLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{limit: 100}
		p := OwnPool(s, "")
		start(t, p)
		for range 2 {
			reads, writes := takeAll(t.Context(), p, ForReading), takeAll(t.Context(), p, ForWriting)
			locks := takeAll(ForLock(t.Context()), p, ForReading)
			require.Equal(t, []int{6, 2, 1}, []int{len(reads), len(writes), len(locks)})
			release(reads, writes, locks)
		}
		require.NoError(t, p.Close())
		require.Zero(t, s.open.Load())
	})
}

// exhausted returns a borrowed pool whose one connection the user holds.
func exhausted(t *testing.T, s *server) (*SQLPool, *sql.Conn) {
	t.Helper()
	db := sql.OpenDB(s)
	t.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(1)
	held, err := db.Conn(t.Context())
	require.NoError(t, err)
	p, err := BorrowPool(db)
	require.NoError(t, err)
	start(t, p)
	return p, held
}

func TestEachKindOfWorkHasOneConnectionBesideAnExhaustedPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{limit: 100}
		p, held := exhausted(t, s)
		reads, writes := takeAll(t.Context(), p, ForReading), takeAll(t.Context(), p, ForWriting)
		locks := takeAll(ForLock(t.Context()), p, ForWriting)
		require.Equal(t, []int{1, 1, 1}, []int{len(reads), len(writes), len(locks)})
		release(reads, writes, locks)
		time.Sleep(time.Minute)
		require.EqualValues(t, 1, s.open.Load(), "idle spares are closed")

		require.NoError(t, errors.Join(held.Close(), p.Close()))
		require.False(t, s.closed.Load(), "the connector is the user's")
		require.Zero(t, p.DB().Stats().InUse)
	})
}

func TestAtTheServersLimitTheStoreWaitsForThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, held := exhausted(t, &server{limit: 1})
		limited, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := p.Acquire(limited, ForWriting)
		require.ErrorContains(t, err, "too many connections")

		time.AfterFunc(time.Minute, func() { held.Close() })
		conn, err := p.Acquire(t.Context(), ForWriting)
		require.NoError(t, err)
		conn.Release(false)
		require.NoError(t, p.Close())
	})
}
