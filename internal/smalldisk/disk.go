// Package smalldisk gives a test a small file system of its own, which it may
// fill or make read-only without harm to the machine's disks.
package smalldisk

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// MaxSize is the largest disk, in bytes. A disk's contents take up memory.
const MaxSize = 1 << 30

const ballastName = ".ballast"

// Disk is a mounted tmpfs. Its methods fail the test on an error.
type Disk struct {
	t        testing.TB
	folder   string
	size     int64
	readOnly bool
}

// Mount mounts a disk of size bytes, and unmounts it at cleanup. Where mounting
// is not permitted it skips the test, or with CI=true fails it.
func Mount(t testing.TB, size int64) *Disk {
	t.Helper()
	d := &Disk{t: t, folder: t.TempDir(), size: size}
	d.checkSize(size)
	err := mount(d.folder, size)
	refused := errors.Is(err, os.ErrPermission) || errors.Is(err, errors.ErrUnsupported)
	if refused && os.Getenv("CI") != "true" {
		t.Skipf("a small disk needs Linux and the right to mount a tmpfs (run as root): %v", err)
	}
	d.check("mount", err)
	t.Cleanup(func() { d.check("unmount", unmount(d.folder)) })
	return d
}

// Dir returns the disk's top folder.
func (d *Disk) Dir() string { return d.folder }

// Path returns the path of a file on the disk.
func (d *Disk) Path(name string) string { return filepath.Join(d.folder, name) }

// Resize changes the size, which may not be less than what is stored.
func (d *Disk) Resize(size int64) {
	d.t.Helper()
	d.checkSize(size)
	d.check("resize", remount(d.folder, size, d.readOnly))
	d.size = size
}

// SetReadOnly remounts the disk read-only, or writable again. The kernel
// refuses the former while any file on the disk is open for writing.
func (d *Disk) SetReadOnly(readOnly bool) {
	d.t.Helper()
	d.check("remount", remount(d.folder, d.size, readOnly))
	d.readOnly = readOnly
}

// Fill takes up all the free space, until [Disk.Free].
func (d *Disk) Fill() {
	d.t.Helper()
	ballast, err := os.OpenFile(d.Path(ballastName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	d.check("fill", err)
	defer ballast.Close()
	// The bound protects the disk beneath, should ours have been unmounted.
	block := make([]byte, 64<<10)
	for written := int64(0); written <= d.size; written += int64(len(block)) {
		if _, err = ballast.Write(block); errors.Is(err, syscall.ENOSPC) {
			return
		}
		d.check("fill", err)
	}
	d.check("fill", errors.New("it holds more than its size"))
}

// Free gives back the space that [Disk.Fill] took.
func (d *Disk) Free() {
	d.t.Helper()
	d.check("free", os.RemoveAll(d.Path(ballastName)))
}

// checkSize refuses zero, which tmpfs takes for no limit.
func (d *Disk) checkSize(size int64) {
	d.t.Helper()
	if size < 1 || size > MaxSize {
		d.t.Fatalf("a small disk holds 1 to %d bytes, not %d", MaxSize, size)
	}
}

func (d *Disk) check(action string, err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatalf("%s the small disk at %s: %v", action, d.folder, err)
	}
}
