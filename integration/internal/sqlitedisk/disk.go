// Package sqlitedisk stands between SQLite and a folder, so that a test can
// lose what was not synced, make syncs fail, and count reads.
package sqlitedisk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

const fileName = "store.db"

// disks maps a folder to its *Disk.
var disks sync.Map

// Disk is a folder with one database, which only this process may open: reading
// its files at each sync gives up their locks.
type Disk struct {
	t       testing.TB
	folder  string
	failing atomic.Bool
	reads   atomic.Int64

	mu sync.Mutex
	// synced holds each file as it was at its last sync.
	synced map[string][]byte
}

// New returns an empty disk.
func New(t testing.TB) *Disk {
	t.Helper()
	require.NoError(t, register())
	folder, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	d := &Disk{t: t, folder: folder, synced: map[string][]byte{}}
	disks.Store(folder, d)
	t.Cleanup(func() { disks.Delete(folder) })
	return d
}

// Path leads to the database directly, unwatched.
func (d *Disk) Path() string { return filepath.Join(d.folder, fileName) }

// DSN leads to the database through the disk.
func (d *Disk) DSN() string { return "file:" + filepath.ToSlash(d.Path()) + "?vfs=" + vfsName }

// FailSyncs makes every sync fail, or work again.
func (d *Disk) FailSyncs(failing bool) { d.failing.Store(failing) }

// Reads returns the number of reads so far, which is about one for each page.
func (d *Disk) Reads() int { return int(d.reads.Load()) }

// AfterPowerLoss returns the path of a copy of the database without its unsynced bytes.
func (d *Disk) AfterPowerLoss() string {
	d.t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	folder := d.t.TempDir()
	for path, content := range d.synced {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			require.NoError(d.t, os.WriteFile(filepath.Join(folder, filepath.Base(path)), content, 0o600))
		}
	}
	return filepath.Join(folder, fileName)
}

func (d *Disk) sync(path string) (succeeded bool) {
	if d.failing.Load() {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	content, err := os.ReadFile(path)
	d.synced[path] = content
	return err == nil
}
