package file

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
)

// How much of the disk a send, the blocking of deliveries and a compaction each leave free, in log
// files. So there is always room for the acknowledgements that will free more.
const (
	leftBySends      = 5
	leftByBlocking   = 4
	leftByCompaction = 3
)

// checkFree fails unless there is room for some log files and more bytes. It passes if the system gives no figure.
func (f folder) checkFree(logs, more int64) error {
	needed := uint64(logs*f.settings.log + more)
	if usage, err := f.fs.GetDiskUsage(f.path); err == nil && usage.AvailBytes < needed {
		return fmt.Errorf("%w: the disk of %s is nearly full: %s is free, and the store needs %s",
			driver.ErrUnavailable, f.path, humanize.IBytes(usage.AvailBytes), humanize.IBytes(needed))
	}
	return nil
}

func (w *writer) Cramped() bool { return w.folder.checkFree(leftByBlocking, 0) != nil }

// checkRoom refuses to store so many bytes on a disk that is nearly full.
func (e *engine) checkRoom(size int) error {
	if size == 0 {
		return nil
	}
	err := e.checkFree(leftBySends, 2*int64(size))
	if err == nil {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	// Deletions free nothing until they leave the log, and no send will now push them out.
	if e.db != nil && e.flushedAt != e.db.commits {
		e.flushedAt = e.db.commits
		_, _ = e.db.AsyncFlush() // it fails only if read-only
	}
	return err
}

// compaction is the category that Pebble gives the files of a compaction.
const compaction vfs.DiskWriteCategory = "pebble-compaction"

// compactionFile fails before it fills the disk. Pebble handles that failure: it
// deletes the file and tries again, perhaps with less left to keep.
type compactionFile struct {
	vfs.File
	folder    folder
	unchecked int
}

func (f *compactionFile) Write(p []byte) (int, error) {
	const checkEvery, pause = 256 << 10, time.Second
	f.unchecked += len(p)
	if f.unchecked >= checkEvery {
		if err := f.folder.checkFree(leftByCompaction, int64(len(p))); err != nil {
			time.Sleep(pause) // since it tries again at once
			return 0, err
		}
		f.unchecked = 0
	}
	return f.File.Write(p)
}

// garbage counts the bytes of messages deleted since the last full compaction. Deletions
// are so small that they may never fill the log, so Pebble would not compact by itself.
type garbage struct {
	bytes      atomic.Int64
	reclaiming atomic.Bool
	ctx        context.Context
	stop       context.CancelFunc
}

func (db *database) noteFreed(bytes int64) {
	if db.garbage.bytes.Add(bytes) >= db.disk.settings.log && db.garbage.reclaiming.CompareAndSwap(false, true) {
		db.users.Go(db.reclaim)
	}
}

// reclaim compacts only if that should halve the tables, which bounds its cost by the traffic's.
func (db *database) reclaim() {
	const pause = 2 * time.Second
	defer db.garbage.reclaiming.Store(false)
	first, last := []byte{0}, []byte{0xff}
	for db.garbage.bytes.Load() >= db.disk.settings.log {
		if !async.Sleep(db.garbage.ctx, pause) {
			return
		}
		freed := db.garbage.bytes.Load()
		if size, err := db.EstimateDiskUsage(first, last); err != nil || size > 2*uint64(freed) {
			return
		}
		// Pebble panics if a compaction is cancelled while it waits for its turn.
		if db.Compact(context.WithoutCancel(db.garbage.ctx), first, last, false) == nil {
			db.garbage.bytes.Add(-freed)
		}
	}
}
