package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/storage/driver"
)

// Querier is what a pgx.Tx has in common with the interfaces that programs hold one in, such as sqlc's DBTX.
type Querier interface {
	Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, query string, args ...any) (pgx.Rows, error)
}

// Tx is a caller's transaction, for the Outbox method of a store on the same
// database. It must be a pgx.Tx or embed one. With anything else, such as a pool,
// each call of the outbox fails with ErrInvalid. For a *sql.Tx, see [database.Tx].
func Tx(tx Querier) driver.Transaction {
	inner, found := engine.Unwrap[pgx.Tx](tx)
	if !found {
		return database.NoTransaction(tx, "the pgx.Tx that Begin returns")
	}
	return database.NewTransaction(pgxSender{inner})
}
