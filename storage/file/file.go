// Package file keeps a store in a folder, with Pebble. The folder belongs to one
// process at a time.
//
// # How it works
//
// The driver is that of package ordered, and this package is its engine. Each
// commit is one synced Pebble batch. Six things make up for how Pebble behaves:
//
//   - It panics, exits or retries for ever when a write fails. So disk.go hides the failure and lets
//     no further write through, as in a crash. The engine reports it, and opens the folder again.
//   - It drops whatever follows damage in its log or manifest. So inspect.go first opens a folder
//     read-only, and checks that no confirmed commit is missing.
//   - Deletions alone bring on no compaction, so space.go asks for one. It also refuses sends
//     before the disk is full, to leave room for acknowledgements.
//   - A queue's head lies behind all the keys deleted since the last compaction, which
//     [ordered.Extents] lets a scan skip.
//   - A read of one key searches every level, so [ordered.Recent] keeps the rows last written.
//   - Its compactions would rewrite a backlog that nobody touches, so its files end at each [ordered.TableEnd].
package file

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/restante-mq/restante/internal/inplace"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/full"
	"github.com/restante-mq/restante/storage/internal/location"
	"github.com/restante-mq/restante/storage/internal/ordered"
)

// Open is the opener for a store that has a folder to itself. A folder that is
// open already is [driver.ErrInUse]. The DSN is dir:PATH, or just the path, and
// may end in options, as in dir:messages?cache=64MiB&log=32MiB:
//
//   - cache is the memory for blocks that have been read, 16MiB by default.
//   - log is the size of one log file and of the memory that mirrors it, 16MiB by default.
//   - archive=true moves old logs to the subfolder archive, instead of reusing them.
//   - sync=100ms confirms writes at once and syncs that often, so a crash may lose as much.
func Open(ctx context.Context, config driver.Config) (driver.Driver, error) {
	return Shared()(ctx, config)
}

// Shared returns an opener like [Open] whose stores can share a folder, such as
// those of several brokers in one program.
func Shared() driver.Opener {
	return (&registry{fs: vfs.Default, byPath: map[string]*sharedEngine{}, resolve: realPath}).open
}

type settings struct {
	cache, log int64
	archive    bool
	// sync is zero to sync each commit.
	sync time.Duration
}

func parse(dsn string) (path string, s settings, err error) {
	s = settings{cache: 16 << 20, log: 16 << 20}
	path, err = location.Parse(dsn, "dir:", location.Options{
		"cache": location.Size(&s.cache, 1<<20, 1<<40), "log": location.Size(&s.log, 256<<10, 1<<30),
		"archive": location.Flag(&s.archive), "sync": location.Duration(&s.sync, time.Minute),
	})
	return path, s, err
}

// realPath gives a folder one name however it is reached. Pebble goes by the name to tell whether this process has it locked.
func realPath(path string, create bool) (string, error) {
	if create {
		if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
			return "", err
		}
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if !create && errors.Is(err, os.ErrNotExist) {
		return path, nil
	}
	return resolved, err
}

// registry has the folders that one opener has open.
type registry struct {
	fs      vfs.FS
	resolve func(path string, create bool) (string, error)

	mu     sync.Mutex
	byPath map[string]*sharedEngine
}

// sharedEngine is an engine that closes with the last of its drivers.
type sharedEngine struct {
	ordered.Engine
	folder
	// writer is the engine, unless that only reads.
	writer   *engine
	registry *registry
	users    int
}

func (r *registry) open(ctx context.Context, config driver.Config) (driver.Driver, error) {
	if config.Schema != "" {
		return nil, fmt.Errorf("%w: the file store has no schemas, but %q was given", driver.ErrInvalid, config.Schema)
	}
	s, err := r.join(config)
	if err != nil {
		return nil, err
	}
	d, err := ordered.Open(ctx, s, config)
	if err != nil {
		return nil, err
	}
	return fileDriver{Driver: d, engine: s.writer, folder: s.folder}, nil
}

func (r *registry) join(config driver.Config) (*sharedEngine, error) {
	path, settings, err := parse(config.DSN)
	if err == nil {
		path, err = r.resolve(path, !config.ReadOnly)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the file store: %w", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.byPath[path]
	if s == nil {
		s = &sharedEngine{registry: r, folder: folder{fs: r.fs, path: path, settings: settings, log: config.Logger, held: &inplace.Files{}}}
		if config.ReadOnly {
			s.Engine, err = openReadOnly(s.folder)
		} else {
			s.writer, err = openEngine(s.folder)
			s.Engine = s.writer
		}
		if err != nil {
			return nil, err
		}
		r.byPath[path] = s
	}
	if s.settings != settings {
		return nil, fmt.Errorf("the folder %s is %w with other options", path, driver.ErrInUse)
	}
	if s.writer == nil && !config.ReadOnly {
		return nil, fmt.Errorf("the folder %s is %w by a read-only store", path, driver.ErrInUse)
	}
	s.users++
	return s, nil
}

func (s *sharedEngine) Close() error {
	s.registry.mu.Lock()
	defer s.registry.mu.Unlock()
	s.users--
	if s.users > 0 {
		return nil
	}
	delete(s.registry.byPath, s.path)
	return s.Engine.Close()
}

type fileDriver struct {
	*ordered.Driver
	// engine is nil in a folder that is only read.
	engine *engine
	folder folder
}

func (d fileDriver) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	if d.engine == nil {
		return driver.CommitResult{}, driver.ErrReadOnly
	}
	if err := d.engine.checkRoom(full.Size(commit)); err != nil {
		return full.Apply(ctx, commit, err, d.Driver.Apply)
	}
	return d.Driver.Apply(ctx, commit)
}

func (d fileDriver) Examine(context.Context, int) ([]driver.Finding, error) {
	if d.folder.sync == 0 {
		return nil, nil
	}
	return []driver.Finding{{
		Serious: true, Chosen: true, Setting: "sync", Value: d.folder.sync.String(),
		Risk: "a crash loses the messages confirmed in that time", Remedy: "take sync out of the DSN",
	}}, nil
}
