// Package postgres keeps a store in PostgreSQL, through pgx.
package postgres

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/storage/driver"
)

//go:embed migrations/*.sql
var migrations embed.FS

// Open is the opener for a store. The DSN is a URL, libpq's keyword=value settings
// or an ADO.NET string. It may lead to PgBouncer.
// Of several hosts the store uses the primary, and follows it through a failover.
func Open(ctx context.Context, config driver.Config) (driver.Driver, error) {
	return Dialect().Open(ctx, config)
}

// Use returns an opener for a store in the caller's own pool, which the store
// never closes. The pool must be of pgx's stdlib package. The store borrows a
// connection for each call, and opens one more to listen for notifications. While
// the pool has none free, it opens up to three beside it. If the pool has
// several hosts and leads to another than the primary, the store connects by itself.
func Use(db *sql.DB) driver.Opener {
	return database.NewDialect(spec(nil, func(ctx context.Context, _ string) (engine.Pool, error) { return borrow(ctx, db) })).Open
}

// Dialect gives access to the migrations.
func Dialect() *database.Dialect { return database.NewDialect(spec(checkDSN, connect)) }

func spec(check func(string) (string, error), connect func(context.Context, string) (engine.Pool, error)) engine.Spec {
	return engine.Spec{
		Name:             "PostgreSQL",
		Syntax:           syntax(),
		Migrations:       migrations,
		DefaultSchema:    "public",
		Amend:            amend,
		Citus:            citus(),
		AtomicSend:       true,
		CommitChecksLock: true,
		TracelessCommit:  true,
		DirectAcks:       true,
		IndexesVersions:  true,
		SlowLook:         2 * time.Millisecond,
		CheckDSN:         check,
		Connect:          connect,
		Hazards:          hazards(),
		Replication:      replication,
		Classify:         classify,
	}
}

// syntax limits only the few lists that do not travel as arrays.
func syntax() statement.Syntax {
	return statement.Syntax{Folder: "postgres", Numbered: "$", Quotes: `""`, MaxRows: 512, MaxArgs: math.MaxUint16}
}

func isRefusal(err error) bool { return err != nil && classify(err) == engine.Refused }

func classify(err error) engine.Fault {
	if errors.Is(err, errMisplaced) {
		return engine.Unsent
	}
	failure, answered := errors.AsType[*pgconn.PgError](err)
	if !answered {
		if pgconn.SafeToRetry(err) {
			return engine.Unsent
		}
		return engine.Lost
	}
	switch failure.Code {
	case "23505", "40001", "40P01": // unique violation, serialization failure, deadlock
		return engine.Raced
	case "22P02": // not a number, by which a check of keys fails
		return engine.StaleKey
	case "55P03": // lock not available
		return engine.Busy
	case "25006": // read only: a demoted primary, whose connections are no use any more
		return engine.Unsent
	}
	switch class := failure.Code[:min(2, len(failure.Code))]; {
	case class == "28" || class == "3D" || refusesSetting(err): // authorization, no such database
		return engine.Refused
	case class == "08" || failure.Severity != "ERROR" && failure.SeverityUnlocalized != "ERROR":
		// The session has ended, perhaps after its commit.
		return engine.Lost
	case class == "53" || class == "57" || class == "58": // resources, an operator, the system
		return engine.Unavailable
	default:
		return engine.Refused
	}
}
