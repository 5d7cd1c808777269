// Package mssql keeps a store in SQL Server 2016 or later, or Azure SQL, through
// go-mssqldb. It has been run on Babelfish, a stand-in, and not on either of those.
package mssql

import (
	"context"
	"database/sql"
	"embed"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/storage/driver"
)

//go:embed migrations/*.sql
var migrations embed.FS

// Open is the opener for a store. The DSN is a URL, as in
// sqlserver://user:password@host:1433?database=name&encrypt=true, or a string of ADO.NET,
// ODBC or JDBC. It must name the server and the database.
func Open(ctx context.Context, config driver.Config) (driver.Driver, error) {
	return Dialect().Open(ctx, config)
}

// Use returns an opener for a store in the caller's own pool, which the store
// never closes. The pool must be of go-mssqldb's sqlserver or azuresql driver,
// or of one of its connectors. While it has no connection free, the store opens
// up to three beside it.
func Use(db *sql.DB) driver.Opener {
	return dialect(nil, func(context.Context, string) (engine.Pool, error) {
		pool, err := engine.BorrowPool(db)
		if err != nil {
			return nil, err
		}
		return pipelineLocks(pool), nil
	}).Open
}

// Dialect gives access to the migrations.
func Dialect() *database.Dialect { return dialect(checkDSN, connect) }

func dialect(check func(string) (string, error), connect func(context.Context, string) (engine.Pool, error)) *database.Dialect {
	return database.NewDialect(engine.Spec{
		Name:            "SQL Server",
		Syntax:          syntax(),
		TracelessCommit: true,
		Migrations:      migrations,
		DefaultSchema:   "dbo",
		CheckDSN:        check,
		Connect:         connect,
		Inspect:         inspect(),
		Shield:          func(callers engine.Sender) engine.Sender { return unlimited{callers} },
		Hazards:         hazards(),
		Replication:     replication,
		Classify:        classify,
	})
}

// syntax leaves two of a call's 2,100 parameters for the text and the declarations.
func syntax() statement.Syntax {
	return statement.Syntax{
		Folder: "mssql", Numbered: placeholder, Quotes: "[]", MaxRows: 256, MaxArgs: 2098, Padded: true, Bind: bind,
	}
}
