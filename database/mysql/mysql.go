// Package mysql keeps a store in MySQL 8 or MariaDB 10.6, or later, through
// go-sql-driver/mysql.
package mysql

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"embed"
	"errors"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/storage/driver"
)

//go:embed migrations/*.sql
var migrations embed.FS

// Open is the opener for a store. The DSN is the driver's own, as in
// user:password@tcp(host:3306)/database?tls=true, a URL or an ADO.NET string.
// Each may name PEM files in ssl-ca, ssl-cert and ssl-key.
// With commas between several hosts, the store follows the one that takes writes.
func Open(ctx context.Context, config driver.Config) (driver.Driver, error) {
	return Dialect().Open(ctx, config)
}

// Use returns an opener for a store in the caller's own pool, which the store
// never closes. It is slower than [Open], since each statement then takes a round
// trip, or three without interpolateParams=true. While the pool has no connection
// free, the store opens up to three beside it.
func Use(db *sql.DB) driver.Opener {
	return database.NewDialect(spec(nil, func(ctx context.Context, _ string) (engine.Pool, error) { return borrowPool(ctx, db) })).Open
}

// Dialect gives access to the migrations.
func Dialect() *database.Dialect { return database.NewDialect(spec(checkDSN, connect)) }

func spec(check func(string) (string, error), connect func(context.Context, string) (engine.Pool, error)) engine.Spec {
	return engine.Spec{
		Name:           "MySQL",
		Syntax:         syntax(),
		ReadsBackKeys:  true,
		LocksGaps:      true,
		OverrunsRanges: true,
		SlowLook:       2 * time.Millisecond,
		Replication:    replication,
		Migrations:     migrations,
		CheckDSN:       check,
		Connect:        connect,
		Inspect:        engine.Require("autocommit", "1", "autocommit=1"),
		Hazards:        hazards(),
		Classify:       classify,
	}
}

// syntax keeps lists short: from 1,000 values on, MariaDB turns one into a subquery, which may scan the table.
func syntax() statement.Syntax {
	return statement.Syntax{Folder: "mysql", Quotes: "``", MaxRows: 500, MaxArgs: 65535}
}

func classify(err error) engine.Fault {
	failure, answered := errors.AsType[*mysql.MySQLError](err)
	switch {
	case errors.Is(err, sqldriver.ErrBadConn), errors.Is(err, errReadOnly):
		return engine.Unsent
	case errors.Is(err, mysql.ErrPktTooLarge), errors.Is(err, driver.ErrInvalid):
		return engine.Refused
	case !answered:
		return engine.Lost
	}
	switch failure.Number {
	case 1062, 1213, 1020: // duplicate key, deadlock, record changed since read
		return engine.Raced
	case 1060, 1061: // a column or an index that another node's migration has just added
		return engine.Raced
	case 1690: // out of range, by which a check of keys fails
		return engine.StaleKey
	case 1205, 3572: // lock wait timeout, NOWAIT
		return engine.Busy
	case 1053, 1317, 1927, 4031, 1158, 1159, 1160, 1161: // shutdown, killed, idle, network
		return engine.Lost
	case 1180, 1598, 1026, 3100: // a failure of the commit, its binary log or its replication, which recovery may yet complete
		return engine.Lost
	case 1290, 1792, 1836, 1047: // read only or not ready: a demoted primary, whose connections are no use any more
		return engine.Unsent
	case 3, 1021, 1030, 1114, 1037, 1038, 1041, 1969, 3024: // disk, memory, time limits
		return engine.Unavailable
	case 1040, 1135, 1203, 1226, 1461, 1637, 3032: // too many connections, threads, statements or transactions; offline
		return engine.Unavailable
	default:
		return engine.Refused
	}
}
