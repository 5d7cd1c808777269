package database

import (
	"context"
	"database/sql"
	"sync"
)

// turns maps a *sql.DB to a channel that is closed when the present turn on it ends.
var turns sync.Map

// takeTurn lets the stores of one pool migrate one at a time. Waiting for the
// schema lock together, they could leave its holder no connection to work on.
func takeTurn(ctx context.Context, pool *sql.DB) (done func(), err error) {
	mine := make(chan struct{})
	for {
		present, taken := turns.LoadOrStore(pool, mine)
		if !taken {
			return func() {
				turns.Delete(pool)
				close(mine)
			}, nil
		}
		select {
		case <-present.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
