package outbox

import (
	"context"
	"errors"
	"testing"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/mysqldialect"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/dialect/sqlitedialect"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage/driver"
)

func (s *shop) bun() *bun.DB {
	switch s.engine {
	case testserver.Postgres:
		return bun.NewDB(s.db, pgdialect.New())
	case testserver.MariaDB:
		return bun.NewDB(s.db, mysqldialect.New())
	default:
		return bun.NewDB(s.db, sqlitedialect.New())
	}
}

func TestBun(t *testing.T) {
	onEachEngine(t, func(s *shop) {
		db := s.bun()
		in := func(db bun.IDB, hold func(bun.Tx) bun.IDB) transact {
			return func(id int, work func(driver.Transaction) error) error {
				return db.RunInTx(s.ctx, nil, func(ctx context.Context, tx bun.Tx) error {
					_, err := tx.NewInsert().Model(&order{id}).Exec(ctx)
					return errors.Join(err, work(database.Tx(hold(tx))))
				})
			}
		}
		byValue := func(tx bun.Tx) bun.IDB { return tx }
		s.requireAtomic(in(db, byValue))
		s.requireAtomic(in(db, func(tx bun.Tx) bun.IDB { return &tx }))
		s.requireAtomic(func(id int, work func(driver.Transaction) error) (nested error) {
			s.must.NoError(db.RunInTx(s.ctx, nil, func(_ context.Context, outer bun.Tx) error {
				nested = in(outer, byValue)(id, work)
				return nil
			}))
			return nested
		})
		s.requireRefused("a bun.Tx", map[string]driver.Transaction{
			"a pool":       database.Tx(db),
			"a connection": database.Tx(bun.Conn{Conn: s.conn()}),
			"a typed nil":  database.Tx((*bun.Tx)(nil)),
			"a zero value": database.Tx(bun.Tx{}),
		})
	})
}
