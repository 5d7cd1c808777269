package outbox

import (
	"errors"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// gorm uses PostgreSQL's dialector on SQLite too, which understands what these tests have it write.
// GORM's own for SQLite needs cgo, and a dialector has no part in how a transaction is held.
func (s *shop) gorm(prepare bool) *gorm.DB {
	dialector := postgres.New(postgres.Config{Conn: s.db})
	if s.engine == testserver.MariaDB {
		dialector = mysql.New(mysql.Config{Conn: s.db})
	}
	db, err := gorm.Open(dialector, &gorm.Config{PrepareStmt: prepare, Logger: logger.Discard})
	s.must.NoError(err)
	return db
}

func inGORM(db *gorm.DB) transact {
	return func(id int, work func(driver.Transaction) error) error {
		return db.Transaction(func(tx *gorm.DB) error {
			return errors.Join(tx.Create(&order{id}).Error, work(database.Tx(tx.Statement.ConnPool)))
		})
	}
}

// hookedOrder does its work in the transaction that GORM begins for a Create.
type hookedOrder struct {
	ID   int
	work func(driver.Transaction) error
}

func (*hookedOrder) TableName() string { return "orders" }

func (o *hookedOrder) AfterCreate(tx *gorm.DB) error {
	return o.work(database.Tx(tx.Statement.ConnPool))
}

func TestGORM(t *testing.T) {
	for name, prepare := range map[string]bool{"plain": false, "prepared": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onEachEngine(t, func(s *shop) {
				db := s.gorm(prepare)
				s.requireAtomic(inGORM(db))
				s.requireAtomic(func(id int, work func(driver.Transaction) error) error {
					return db.Create(&hookedOrder{id, work}).Error
				})
				s.requireAtomic(func(id int, work func(driver.Transaction) error) (nested error) {
					outer := db.Begin()
					nested = inGORM(outer.Session(&gorm.Session{PrepareStmt: prepare}))(id, work) // which wraps it once more
					s.must.NoError(outer.Commit().Error)
					return nested
				})

				s.must.NoError(db.Connection(func(conn *gorm.DB) error {
					s.requireRefused("inside GORM's Transaction", map[string]driver.Transaction{
						"a pool":       database.Tx(db.Statement.ConnPool),
						"a connection": database.Tx(conn.Statement.ConnPool),
						"a typed nil":  database.Tx((*gorm.PreparedStmtTX)(nil)),
						"a zero value": database.Tx(&gorm.PreparedStmtTX{}),
					})
					return nil
				}))
				s.must.ErrorIs(db.Session(&gorm.Session{SkipDefaultTransaction: true}).Create(&hookedOrder{1, func(tx driver.Transaction) error {
					_, err := s.store.Outbox(tx).Send(s.ctx, queue, storage.Message{})
					return err
				}}).Error, storage.ErrInvalid)
			})
		})
	}
}

func TestGORMsPreparedStatementsStayItsOwn(t *testing.T) {
	onEachEngine(t, func(s *shop) {
		db := s.gorm(true)
		cache := db.ConnPool.(*gorm.PreparedStmtDB).Stmts
		s.must.ErrorIs(inGORM(db)(1, func(driver.Transaction) error { return errUndo }), errUndo)
		own := cache.Keys()
		s.must.Len(own, 1)
		s.requireAtomic(inGORM(db))
		s.must.Equal(own, cache.Keys())
	})
}
