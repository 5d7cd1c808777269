package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/internal/dialects"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const (
	queue = "picking"
	// body has what a library that formats statements would take for placeholders and quotes.
	body = "? ?0 $1 :name @p1 ' \\ \x00\xff"
)

var errUndo = errors.New("roll back")

// shop is an application's database, with a store in it.
type shop struct {
	*testing.T
	must   *require.Assertions
	ctx    context.Context
	engine testserver.Engine
	dsn    string
	db     *sql.DB
	store  *storage.Store
}

func onEachEngine(t *testing.T, test func(*shop)) {
	t.Helper()
	for _, engine := range []testserver.Engine{dialects.SQLite, testserver.Postgres, testserver.MariaDB} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			test(openShop(t, engine))
		})
	}
}

func openShop(t *testing.T, engine testserver.Engine) *shop {
	s := &shop{T: t, must: require.New(t), ctx: t.Context(), engine: engine}
	if engine == dialects.SQLite {
		s.dsn = filepath.Join(t.TempDir(), "shop.db")
		s.db = fixture.Must(sql.Open("sqlite", s.dsn+"?_txlock=immediate&_pragma=busy_timeout(60000)&_pragma=fullfsync(1)"))
		t.Cleanup(func() { s.db.Close() })
	} else {
		s.dsn = testserver.Shared(t, engine).NewDatabase(t)
		s.db = testserver.OpenDB(t, s.dsn)
	}
	s.store = teststore.Open(t, dialects.Of(engine).Open, s.dsn)
	_, err := s.db.ExecContext(s.ctx, "CREATE TABLE orders (id INT PRIMARY KEY)")
	s.must.NoError(err)
	return s
}

func insertOrder(id int) string { return fmt.Sprintf("INSERT INTO orders VALUES (%d)", id) }

// order is a row, for the libraries that have models.
type order struct{ ID int }

// transact inserts an order through a library, and calls work in the same transaction. It commits if work returns nil.
type transact func(id int, work func(driver.Transaction) error) error

// requireAtomic checks that a send, an acknowledgement and a record roll back and commit with an order. It leaves the shop empty.
func (s *shop) requireAtomic(transact transact) {
	s.Helper()
	_, err := s.store.Send(s.ctx, "incoming", storage.Message{})
	s.must.NoError(err)
	incoming, err := s.store.Receive(s.ctx, "incoming", storage.Lease(time.Hour))
	s.must.NoError(err)
	s.must.Len(incoming, 1)

	for committed, outcome := range []error{errUndo, nil} {
		s.must.ErrorIs(transact(1, func(tx driver.Transaction) error {
			outbox := s.store.Outbox(tx)
			s.must.NoError(outbox.Ack(s.ctx, incoming...))
			s.must.NoError(fixture.ErrorOf(outbox.Send(s.ctx, queue, storage.Message{Key: "customer", Body: []byte(body)})))
			s.must.NoError(fixture.ErrorOf(outbox.Set(s.ctx, "notes", storage.Message{ID: "note"})))
			s.must.Empty(s.bodies(queue), "before the commit")
			return outcome
		}), outcome)
		s.must.Equal(committed, s.count("orders"))
		s.must.Len(s.bodies(queue), committed)
		s.must.Len(s.bodies("incoming"), 1-committed)
		s.must.Len(fixture.Collect(s, s.store.Get(s.ctx, "notes")), committed)
	}
	s.must.Equal([]string{body}, s.bodies(queue))

	s.must.NoError(fixture.ErrorOf(s.store.Purge(s.ctx, queue)))
	s.must.NoError(fixture.ErrorOf(s.store.Remove(s.ctx, "notes", "note")))
	s.must.NoError(fixture.ErrorOf(s.db.ExecContext(s.ctx, "DELETE FROM orders")))
}

// requireRefused checks that each kind of call is refused with the advice, and that nothing is written.
func (s *shop) requireRefused(advice string, transactions map[string]driver.Transaction) {
	s.Helper()
	s.must.NoError(s.store.Subscribe(s.ctx, queue, "orders"))
	for name, tx := range transactions {
		outbox, m := s.store.Outbox(tx), storage.Message{ID: "m"}
		for _, err := range []error{
			fixture.ErrorOf(outbox.Send(s.ctx, queue, m)),
			fixture.ErrorOf(outbox.Publish(s.ctx, "orders", m)),
			fixture.ErrorOf(outbox.Set(s.ctx, "notes", m)),
			outbox.Cancel(s.ctx, queue, m.ID),
		} {
			s.must.ErrorIs(err, storage.ErrInvalid, name)
			s.must.ErrorContains(err, advice, name)
		}
	}
	s.must.Zero(s.count("restante_messages"))
	s.must.Empty(fixture.Collect(s, s.store.Get(s.ctx, "notes")))
}

func (s *shop) count(table string) (n int) {
	s.Helper()
	s.must.NoError(s.db.QueryRowContext(s.ctx, "SELECT COUNT(*) FROM "+table).Scan(&n))
	return n
}

func (s *shop) bodies(queue string) (bodies []string) {
	s.Helper()
	for _, entry := range fixture.Collect(s, s.store.Peek(s.ctx, queue)) {
		bodies = append(bodies, string(entry.Body))
	}
	return bodies
}

func (s *shop) conn() *sql.Conn {
	conn, err := s.db.Conn(s.ctx)
	s.must.NoError(err)
	s.Cleanup(func() { conn.Close() })
	return conn
}

// finish commits, unless there is an error.
func finish(tx interface {
	Commit() error
	Rollback() error
}, err error) error {
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
