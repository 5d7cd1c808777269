package file

import (
	"errors"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/restante-mq/restante/storage/internal/ordered"
)

// database is one opening of a folder.
type database struct {
	*pebble.DB
	disk    *disk
	extents ordered.Extents
	recent  ordered.Recent
	// users counts the open views and the running compaction, which close waits for.
	users   sync.WaitGroup
	garbage garbage
	// commits counts those since the folder was made.
	commits int64
	// confirmedFile records how many of them were synced.
	confirmedFile vfs.File
}

// commit writes an update. The disk hides a failed write, so the caller must also ask it for its failure.
func (db *database) commit(w *writer, synced bool) error {
	batch := w.newBatch(db.DB)
	defer batch.Close()
	db.commits++
	err := errors.Join(batch.Delete(commitKey(db.commits-1), nil), batch.Set(commitKey(db.commits), nil, nil), w.fill(batch))
	if err == nil {
		err = batch.Commit(&pebble.WriteOptions{Sync: synced})
	}
	db.disk.fail(err)
	return err
}

// writeConfirmed needs no sync: an older count is still true, and only detects less damage.
func (db *database) writeConfirmed() {
	_, _ = db.confirmedFile.WriteAt(fmt.Appendf(nil, "%020d\n", db.commits), 0) // the disk keeps the error
}

func (db *database) close() error {
	db.garbage.stop()
	db.users.Wait()
	db.disk.fail(db.Close())
	db.writeConfirmed()
	return errors.Join(db.confirmedFile.Sync(), db.confirmedFile.Close(), db.disk.failure())
}
