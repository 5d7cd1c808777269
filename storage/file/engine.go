package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/ordered"
)

// confirmDelay lets commits share a write of the CONFIRMED file. One for each would slow them by a tenth.
const confirmDelay = 50 * time.Millisecond

// These suit a commit of some hundreds of small messages. A larger one allocates what more it needs.
const (
	valuesSize  = 1 << 20
	changesSize = 4096
)

// engine is an [ordered.Engine] on a folder. After a failed write it opens the
// folder again, which recovers it as after a crash.
type engine struct {
	folder
	lock *pebble.Lock

	// mu is held through each update and its sync, so no view sees what is not durable.
	mu sync.Mutex
	// db is nil while the folder cannot be opened again.
	db *database
	// confirmTimer is set while some commits are not yet counted in the CONFIRMED file.
	confirmTimer *time.Timer
	// flushedAt is the number of commits at the last flush made to free space.
	flushedAt int64
	// values and changes are the room that each update reuses for what it reads and writes.
	values  []byte
	changes []change
}

func openEngine(f folder) (*engine, error) {
	lock, err := f.lock()
	if err != nil {
		return nil, markShortage(err)
	}
	e := &engine{folder: f, lock: lock, values: make([]byte, 0, valuesSize), changes: make([]change, 0, changesSize)}
	if _, err := e.current(); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return e, nil
}

// current returns the open database, and first opens it anew if the disk has failed. It needs mu.
func (e *engine) current() (db *database, err error) {
	if err := e.held.Gone(); err != nil {
		return nil, err
	}
	if e.db != nil && e.db.disk.failure() != nil {
		e.log.Warn("the file store has failed; opening the folder again", "folder", e.path, "error", e.db.disk.failure())
		_ = e.db.close() // it reports the same failure
		e.db = nil
	}
	if e.db != nil {
		return e.db, nil
	}
	if err := cmp.Or(e.held.Check(), e.checkDescriptors()); err != nil {
		return nil, err
	}
	e.db, err = e.open(e.lock)
	return e.db, markShortage(err)
}

func (e *engine) View(ctx context.Context, read func(ordered.Reader) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	e.mu.Lock()
	db, err := e.current()
	if err != nil {
		e.mu.Unlock()
		return err
	}
	snapshot := db.NewSnapshot()
	db.users.Add(1)
	e.mu.Unlock()
	defer db.users.Done()
	defer snapshot.Close()
	err = read(&reader{from: snapshot})
	return e.checkAndExplain(db, err)
}

func (e *engine) Update(ctx context.Context, write func(ordered.Writer) error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	db, err := e.current()
	if err != nil {
		return err
	}
	w := &writer{reader: reader{from: db.DB, values: e.values}, folder: &e.folder, log: e.changes}
	defer func() { clear(e.changes[:min(len(w.log), changesSize)]) }() // so as to keep no caller's body
	err = write(db.recent.Wrap(db.extents.Wrap(w)))
	if w.changes.Len() == 0 {
		return e.checkAndExplain(db, err)
	}
	if err := e.explain(db.disk, err); err != nil {
		db.extents, db.recent = ordered.Extents{}, ordered.Recent{}
		return err
	}
	if err := e.checkAndExplain(db, db.commit(w, e.sync == 0)); err != nil {
		return fmt.Errorf("%w: %w", driver.ErrOutcomeUnknown, err)
	}
	db.noteFreed(w.freed)
	if e.confirmTimer == nil {
		e.confirmTimer = time.AfterFunc(cmp.Or(e.sync, confirmDelay), e.confirm)
	}
	return nil
}

// checkAndExplain ends each call, so that nothing is confirmed in a folder that was deleted or replaced.
func (e *engine) checkAndExplain(db *database, err error) error {
	db.disk.fail(e.held.Check())
	return e.explain(db.disk, err)
}

// confirm syncs the commits if they were not synced, and updates the CONFIRMED file. The next call reports any failure.
func (e *engine) confirm() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.confirmTimer = nil
	if e.db == nil {
		return
	}
	if e.sync > 0 {
		e.db.disk.fail(e.db.LogData(nil, pebble.Sync))
	}
	e.db.writeConfirmed()
}

func (e *engine) Close() (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.confirmTimer != nil {
		e.confirmTimer.Stop()
	}
	if e.db != nil {
		err = e.explain(e.db.disk, e.db.close())
		e.db = nil
	}
	return errors.Join(err, e.lock.Close())
}
