package outbox

import (
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/storage/driver"
)

func TestSqlx(t *testing.T) {
	onEachEngine(t, func(s *shop) {
		db := sqlx.NewDb(s.db, string(s.engine))
		s.requireAtomic(func(id int, work func(driver.Transaction) error) error {
			tx := db.MustBeginTx(s.ctx, nil)
			tx.MustExecContext(s.ctx, insertOrder(id))
			var held sqlx.ExtContext = tx
			return finish(tx, work(database.Tx(held)))
		})
		s.requireRefused("*sqlx.Tx, ", map[string]driver.Transaction{
			"a pool":       database.Tx(db),
			"a connection": database.Tx(&sqlx.Conn{Conn: s.conn()}),
			"a typed nil":  database.Tx((*sqlx.Tx)(nil)),
			"a zero value": database.Tx(&sqlx.Tx{}),
		})
	})
}
