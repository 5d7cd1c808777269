package sqlite_test

import (
	"path/filepath"
	"testing"

	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/storage/storagetest"
)

func TestConformance(t *testing.T) {
	storagetest.Run(t, func(t *testing.T) storagetest.Database {
		return storagetest.Database{Open: sqlite.Open, DSN: filepath.Join(t.TempDir(), "store.db")}
	})
}
