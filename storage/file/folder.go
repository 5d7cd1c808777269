package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/restante-mq/restante/internal/inplace"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/ordered"
)

const lockName = "LOCK"

// folder is where a store's files are, and how they are kept.
type folder struct {
	fs   vfs.FS
	path string
	settings
	log *slog.Logger
	// held watches the LOCK and CONFIRMED files, to notice when the path no longer leads to this folder.
	held *inplace.Files
}

// lock refuses a folder with someone else's files, which Pebble might take for its own and delete.
func (f folder) lock() (*pebble.Lock, error) {
	names, err := f.fs.List(f.path)
	if err != nil {
		return nil, fmt.Errorf("opening the file store: %w", err)
	}
	foreign := slices.IndexFunc(names, func(name string) bool { return name != "lost+found" && name[0] != '.' })
	if foreign >= 0 && !slices.Contains(names, lockName) && !slices.Contains(names, confirmedName) {
		return nil, fmt.Errorf("%w: the folder %s holds %q and no store; give the store a folder of its own",
			driver.ErrInvalid, f.path, names[foreign])
	}
	lock, err := pebble.LockDirectory(f.path, f.fs)
	if _, unwritable := errors.AsType[*fs.PathError](err); err == nil || unwritable {
		return lock, err
	}
	return nil, fmt.Errorf("the folder %s is %w: another process or store has it open (%w)", f.path, driver.ErrInUse, err)
}

func (f folder) options(disk *disk, lock *pebble.Lock, readOnly bool) *pebble.Options {
	options := &pebble.Options{
		FS: disk, Lock: lock, ReadOnly: readOnly, Logger: logger{f.log, disk}, FormatMajorVersion: pebble.FormatTableFormatV6,
		// Pebble takes the memory of its two memtables out of the cache.
		CacheSize: f.cache + 2*f.settings.log, MemTableSize: uint64(f.settings.log),
		MaxOpenFiles: mostOpenTables(),
		// On a disk that has failed, a commit that waited for compaction would wait for ever.
		L0StopWritesThreshold: math.MaxInt32,
		// The read that met the damage reports it. By default the process would exit.
		EventListener: &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}},
	}
	options.Experimental.SpanPolicyFunc = func(first []byte) (pebble.SpanPolicy, []byte, error) {
		return pebble.SpanPolicy{}, []byte(ordered.TableEnd(string(first))), nil
	}
	options.Levels[0].BlockSize = 32 << 10
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	return options
}

// open changes nothing until it has seen that the folder is whole.
func (f folder) open(lock *pebble.Lock) (*database, error) {
	db := &database{disk: &disk{FS: f.fs, folder: f}}
	commits, err := f.inspect(db.disk, lock)
	if err != nil {
		return nil, f.explain(db.disk, err)
	}
	db.commits = slices.Max(append(commits, 0))
	db.DB, err = pebble.Open(f.path, f.options(db.disk, lock, false))
	if err != nil {
		return nil, f.explain(db.disk, err)
	}
	db.garbage.ctx, db.garbage.stop = context.WithCancel(context.Background())
	db.confirmedFile, _ = db.disk.OpenReadWrite(f.fs.PathJoin(f.path, confirmedName), vfs.WriteCategoryUnspecified) // the disk keeps the error
	if f.fs == vfs.Default {                                                                                        // nobody else can touch a folder in memory
		for _, name := range []string{lockName, confirmedName} {
			_ = db.disk.change(func() error { return f.held.Watch(f.fs.PathJoin(f.path, name)) })
		}
	}
	db.disk.fail(db.markFormat())
	for _, accepted := range commits[:max(0, len(commits)-1)] {
		db.disk.fail(db.Delete(commitKey(accepted), pebble.Sync))
	}
	if db.disk.failure() != nil {
		return nil, f.explain(db.disk, db.close())
	}
	return db, nil
}

// explain returns a failure of the disk in place of err, since nothing read after one can be trusted.
func (f folder) explain(disk *disk, err error) error {
	switch failure := disk.failure(); {
	case errors.Is(failure, inplace.ErrGone):
		return failure
	case failure != nil:
		return fmt.Errorf("%w: writing to the folder %s: %w", driver.ErrUnavailable, f.path, failure)
	case pebble.IsCorruptionError(err):
		return fmt.Errorf("the folder %s is damaged: %w", f.path, err)
	default:
		return err
	}
}

// logger keeps Pebble from printing, and from ending the process.
type logger struct {
	log  *slog.Logger
	disk *disk
}

func (logger) Infof(string, ...any) {}

func (l logger) Errorf(format string, args ...any) {
	if l.disk.failure() == nil {
		l.log.Warn("the file store met an error in the background", "error", fmt.Sprintf(format, args...))
	}
}

func (l logger) Fatalf(format string, args ...any) { l.disk.fail(fmt.Errorf(format, args...)) }
