package database

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/storage/driver"
)

// Querier is what a transaction has in common with the interfaces that libraries
// hold one in, such as GORM's ConnPool, bun's IDB and sqlc's DBTX.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Tx is a caller's transaction, for the Outbox method of a store on the same
// database. On SQLite it holds the one write lock, so the store's other writes
// wait until it ends.
//
// It must be a *sql.Tx or embed one, as those of sqlx, GORM and bun do. The outbox uses
// that directly, so a library neither rewrites, caches nor logs its statements. With
// anything else, such as a pool, each call of the outbox fails with ErrInvalid.
func Tx(tx Querier) driver.Transaction {
	inner, found := engine.Unwrap[*sql.Tx](tx)
	if !found {
		return NoTransaction(tx, "a *sql.Tx or a value that embeds one, such as a *sqlx.Tx, a bun.Tx, "+
			"or tx.Statement.ConnPool inside GORM's Transaction")
	}
	return NewTransaction(engine.OneByOne{Querier: inner})
}

// NewTransaction is for the dialects' packages.
func NewTransaction(sender engine.Sender) driver.Transaction { return callerTx{sender: sender} }

// NoTransaction is for the dialects' packages. An outbox refuses it, and says what was wanted in the place of given.
func NoTransaction(given any, wanted string) driver.Transaction {
	return callerTx{refusal: fmt.Errorf("%w: the outbox was given %T, which is nil or not a transaction; begin one, and pass %s",
		driver.ErrInvalid, given, wanted)}
}

// callerTx has a sender or a refusal.
type callerTx struct {
	sender  engine.Sender
	refusal error
}

func (callerTx) IsTransaction() {}
