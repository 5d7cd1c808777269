package mysql_test

import (
	"testing"

	"github.com/restante-mq/restante/database/mysql"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage/storagetest"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// MariaDB has a run without surveys too, on a caller's pool.
func TestConformance(t *testing.T) {
	for _, engine := range []testserver.Engine{testserver.MariaDB, testserver.MySQL} {
		t.Run(string(engine), func(t *testing.T) {
			url := testserver.Shared(t, engine).NewDatabase(t)
			open := mysql.Open
			if engine == testserver.MariaDB {
				open = mysql.Surveying().Open
			}
			storagetest.Run(t, func(*testing.T) storagetest.Database {
				return storagetest.Database{Open: open, DSN: url}
			})
		})
	}
}
