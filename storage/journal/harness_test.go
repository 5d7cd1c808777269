package journal_test

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/enginetest"
	"github.com/restante-mq/restante/storage/internal/tier"
	"github.com/restante-mq/restante/storage/journal"
)

// site is a folder and a database.
type site struct {
	*testing.T
	folder, dsn string
	database    driver.Opener
}

func onSQLite(t *testing.T) site {
	return site{T: t, folder: t.TempDir(), dsn: filepath.Join(t.TempDir(), "store.db"), database: sqlite.Open}
}

// journalDSN has no checkpoints but the test's, unless the options say.
func (s site) journalDSN(options string) string {
	return "journal:" + s.folder + "?" + cmp.Or(options, "checkpoint=1h&timeout=5m") + "," + s.dsn
}

// plain opens the database without the journal.
func (s site) plain() enginetest.Rig { return enginetest.Open(s, s.database, s.dsn) }

// rig is a journaled store whose chunks a test can interfere with.
type rig struct {
	enginetest.Rig
	site
	driver driver.Driver
	// unpack, if set, stands in for the database's part of a chunk.
	writeChunk atomic.Pointer[func(do func() error) error]
	// claiming, if set, is called before each claim in the database.
	claiming atomic.Pointer[func()]
	// applied counts the batches that reach the database.
	applied atomic.Int64
	// polled counts the heads and the queues' settings that are read from the database.
	polled atomic.Int64
	// ahead is added to the readings of the database's clock.
	ahead time.Duration
}

type tappedSink struct {
	tier.Sink
	rig *rig
}

func (t tappedSink) Now(ctx context.Context) (time.Time, error) {
	now, err := t.Sink.Now(ctx)
	return now.Add(t.rig.ahead), err
}

func (t tappedSink) Heads(ctx context.Context, queues []string) ([]driver.Head, error) {
	heads, err := t.Sink.Heads(ctx, queues)
	t.rig.polled.Add(int64(len(heads)))
	return heads, err
}

func (t tappedSink) Catalog(ctx context.Context, filter driver.QueueFilter) (driver.Catalog, error) {
	catalog, err := t.Sink.Catalog(ctx, filter)
	t.rig.polled.Add(int64(len(catalog.Queues)))
	return catalog, err
}

func (t tappedSink) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	t.rig.applied.Add(1)
	if claiming := t.rig.claiming.Load(); claiming != nil && len(commit.Claims) > 0 {
		(*claiming)()
	}
	return t.Sink.Apply(ctx, commit)
}

func (t tappedSink) Checkpoint(ctx context.Context, s driver.Chunk, skew time.Duration, fence driver.Fence) (keys map[int64]int64, err error) {
	writeChunk := t.rig.writeChunk.Load()
	if writeChunk == nil {
		return t.Sink.Checkpoint(ctx, s, skew, fence)
	}
	err = (*writeChunk)(func() (err error) {
		keys, err = t.Sink.Checkpoint(context.WithoutCancel(ctx), s, skew, fence)
		return err
	})
	return keys, err
}

func (s site) open(options string) *rig {
	s.Helper()
	r := &rig{site: s}
	open := journal.New(func(ctx context.Context, config driver.Config) (driver.Driver, error) {
		d, err := s.database(ctx, config)
		if err != nil {
			return nil, err
		}
		return tappedSink{d.(tier.Sink), r}, nil
	})
	r.Rig = enginetest.Open(s, func(ctx context.Context, config driver.Config) (_ driver.Driver, err error) {
		r.driver, err = open(ctx, config)
		return r.driver, err
	}, s.journalDSN(options))
	return r
}

// tryMoving has two checkpoints, which move all that is there.
func (r *rig) tryMoving() error {
	return errors.Join(journal.Checkpoint(r.Context(), r.driver), journal.Checkpoint(r.Context(), r.driver))
}

func (r *rig) move() {
	r.Helper()
	require.NoError(r, r.tryMoving())
}

// crash closes the store without its last checkpoint.
func (r *rig) crash() {
	r.Helper()
	r.writeChunk.Store(new(func(func() error) error { return errors.New("the process is dead") }))
	_ = r.Close() // it fails if anything was left to move
}

// inDatabase counts the queue's messages there.
func (s site) inDatabase() (count int) {
	s.Helper()
	plain := s.plain()
	defer plain.Close()
	stats, err := plain.Stats(s.Context())
	require.NoError(s, err)
	for _, q := range stats {
		count += q.Ready + q.Leased + q.Delayed + q.Dead
	}
	return count
}
