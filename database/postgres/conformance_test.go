package postgres_test

import (
	"testing"

	"github.com/restante-mq/restante/database/postgres"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage/storagetest"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestConformance(t *testing.T) {
	url := testserver.Shared(t, testserver.Postgres).NewDatabase(t)
	storagetest.Run(t, func(*testing.T) storagetest.Database {
		return storagetest.Database{Open: postgres.Open, DSN: url}
	})
}

func TestConformanceWithSurveysBehindPgBouncerInASchema(t *testing.T) {
	url := testserver.PgBouncer(t, testserver.Shared(t, testserver.Postgres).NewDatabase(t))
	storagetest.Run(t, func(*testing.T) storagetest.Database {
		return storagetest.Database{Open: postgres.Surveying().Open, DSN: url, Schema: "Post-Office"}
	})
}
