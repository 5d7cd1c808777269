package mssql_test

import (
	"testing"

	"github.com/restante-mq/restante/database/mssql"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage/storagetest"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func newDatabase(t *testing.T) string {
	t.Helper()
	return testserver.Shared(t, testserver.MSSQL).NewDatabase(t)
}

func TestConformance(t *testing.T) {
	url := newDatabase(t)
	storagetest.Run(t, func(*testing.T) storagetest.Database {
		return storagetest.Database{Open: mssql.Open, DSN: url}
	})
}

func TestConformanceOnTheCallersPoolInASchema(t *testing.T) {
	db := testserver.OpenDB(t, newDatabase(t))
	db.SetMaxIdleConns(16) // Babelfish is slow to parse on a new connection
	open := mssql.Use(db)
	storagetest.Run(t, func(*testing.T) storagetest.Database {
		return storagetest.Database{Open: open, Schema: "Post-Office"}
	})
}
