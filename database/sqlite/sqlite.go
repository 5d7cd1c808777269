// Package sqlite keeps a store in a SQLite file, through modernc.org/sqlite. The
// file is in WAL mode and fully synced, and processes of one host may share it.
package sqlite

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"runtime"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/internal/inplace"
	"github.com/restante-mq/restante/storage/driver"
)

//go:embed migrations/*.sql
var migrations embed.FS

// Open is the opener for a store. The DSN is a file's path, with or without
// "sqlite:" before it, a "file:" URI with the driver's parameters, or an ADO.NET string.
// The file is created if it is missing, but its folder is not.
func Open(ctx context.Context, config driver.Config) (driver.Driver, error) {
	return Dialect().Open(ctx, config)
}

// Use returns an opener for a store in the caller's own pool, which the store
// never closes. It writes on one connection beside it. The pool's DSN must have
// _pragma=journal_mode(WAL), _pragma=synchronous(FULL) and a _pragma=busy_timeout,
// and on macOS _pragma=fullfsync(1).
func Use(db *sql.DB) driver.Opener { return borrowing(db, runtime.GOOS).Open }

func borrowing(db *sql.DB, system string) *database.Dialect {
	return dialect(nil, func(context.Context, string) (engine.Pool, error) {
		borrowed, err := engine.BorrowPool(db)
		if err != nil {
			return nil, err
		}
		if borrowed.Spare == nil {
			return newPool(borrowed, db), nil
		}
		// The writer keeps its connection for good, so a few stores would use up a small pool.
		return newPool(borrowed, engine.Beside(borrowed.Spare)), nil
	}, nil, system)
}

// Dialect gives access to the migrations.
func Dialect() *database.Dialect { return dialect(checkDSN, connect, connectReadOnly, runtime.GOOS) }

func dialect(
	check func(string) (string, error), connect func(context.Context, string) (engine.Pool, error),
	readOnly func(string) (engine.Pool, error), system string,
) *database.Dialect {
	spec := engine.Spec{
		Name: "SQLite",
		// Each number of rows makes a statement of its own to prepare and keep.
		Syntax:          statement.Syntax{Folder: "sqlite", Quotes: `""`, MaxRows: 32, MaxArgs: 32766},
		Migrations:      migrations,
		Embedded:        true,
		CheckDSN:        check,
		Connect:         connect,
		ConnectReadOnly: readOnly,
		Inspect:         inspect,
		Hazards:         hazards(system),
		Classify:        classify,
	}
	if readOnly != nil {
		spec.ConnectForTrial = connectForTrial
	}
	return database.NewDialect(spec)
}

// code returns an error's extended result code, or 0.
func code(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code()
	}
	return 0
}

func isLocked(err error) bool { return code(err)&0xff == codes.SQLITE_BUSY }

func isReadOnly(err error) bool { return code(err)&0xff == codes.SQLITE_READONLY }

func classify(err error) engine.Fault {
	if errors.Is(err, inplace.ErrGone) {
		return engine.Refused
	}
	extended := code(err)
	if extended == codes.SQLITE_CONSTRAINT_UNIQUE || extended == codes.SQLITE_CONSTRAINT_PRIMARYKEY {
		return engine.Raced
	}
	switch extended & 0xff {
	case 0, codes.SQLITE_IOERR, codes.SQLITE_INTERRUPT:
		return engine.Lost
	case codes.SQLITE_BUSY, codes.SQLITE_LOCKED, codes.SQLITE_FULL, codes.SQLITE_NOMEM, codes.SQLITE_PROTOCOL:
		// The one write lock stops all writes alike, so there is nothing to gain by trying them apart.
		return engine.Unavailable
	default:
		return engine.Refused
	}
}
