package journal_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"testing"

	"github.com/restante-mq/restante/database/postgres"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/journal"
	"github.com/restante-mq/restante/storage/storagetest"
)

// restless has a checkpoint before half of its writes, so that queues straddle the tiers.
type restless struct {
	driver.Driver
	toss func() bool
}

func (r restless) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	if r.toss() {
		if err := journal.Checkpoint(context.WithoutCancel(ctx), r.Driver); err != nil {
			return driver.CommitResult{}, errors.New("checkpoint: " + err.Error())
		}
	}
	return r.Driver.Apply(ctx, commit)
}

func runConformance(t *testing.T, database driver.Opener, dsn string) {
	t.Helper()
	open := journal.New(database)
	dsn = "journal:" + t.TempDir() + "?checkpoint=1h&timeout=5m," + dsn
	var mu sync.Mutex
	coin := rand.New(rand.NewPCG(1, 1))
	toss := func() bool {
		mu.Lock()
		defer mu.Unlock()
		return coin.IntN(2) == 0
	}
	storagetest.Run(t, func(*testing.T) storagetest.Database {
		return storagetest.Database{DSN: dsn, Open: func(ctx context.Context, config driver.Config) (driver.Driver, error) {
			d, err := open(ctx, config)
			return restless{d, toss}, err
		}}
	})
}

func TestConformanceOnSQLite(t *testing.T) {
	runConformance(t, sqlite.Open, filepath.Join(t.TempDir(), "store.db"))
}

func TestConformanceOnPostgres(t *testing.T) {
	if !testing.Short() && !fixture.Large() {
		t.Skip("the whole suite runs here only in a large run")
	}
	runConformance(t, postgres.Open, testserver.Shared(t, testserver.Postgres).NewDatabase(t))
}
