package sqlitedisk

import (
	"errors"
	"path/filepath"
	"sync"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"
)

const vfsName = "sqlitedisk"

type (
	openFunc = func(tls *libc.TLS, vfs, name, file uintptr, flags int32, outFlags uintptr) int32
	readFunc = func(tls *libc.TLS, file, buffer uintptr, size int32, offset int64) int32
	syncFunc = func(tls *libc.TLS, file uintptr, flags int32) int32
)

type watchedFile struct {
	disk *Disk
	path string
	read readFunc
}

var (
	// system is the default VFS, of which ours is a copy.
	system uintptr
	// files maps a file's address to its watchedFile.
	files sync.Map
)

var register = sync.OnceValue(func() error {
	tls := libc.NewTLS()
	defer tls.Close()
	name, err := libc.CString(vfsName)
	if err != nil {
		return err
	}
	system = lib.Xsqlite3_vfs_find(tls, 0)
	address := libc.Xmalloc(tls, libc.Tsize_t(unsafe.Sizeof(lib.Tsqlite3_vfs{})))
	vfs := cast[*lib.Tsqlite3_vfs](address)
	*vfs = *cast[*lib.Tsqlite3_vfs](system)
	vfs.FzName, vfs.FxOpen = name, cast[uintptr, openFunc](open)
	// Each file is followed by its own table of methods.
	vfs.FszOsFile += int32(unsafe.Sizeof(lib.Tsqlite3_io_methods{}))
	if lib.Xsqlite3_vfs_register(tls, address, 0) != lib.SQLITE_OK {
		return errors.New("SQLite refuses the VFS")
	}
	return nil
})

func open(tls *libc.TLS, _, name, file uintptr, flags int32, outFlags uintptr) int32 {
	vfs := cast[*lib.Tsqlite3_vfs](system)
	result := cast[openFunc](vfs.FxOpen)(tls, system, name, file, flags, outFlags)
	path := libc.GoString(name)
	disk, ours := disks.Load(filepath.Dir(path))
	if result != lib.SQLITE_OK || !ours {
		return result
	}
	header, table := cast[*lib.Tsqlite3_file](file), file+uintptr(vfs.FszOsFile)
	methods := cast[*lib.Tsqlite3_io_methods](table)
	*methods = *cast[*lib.Tsqlite3_io_methods](header.FpMethods)
	files.Store(file, watchedFile{disk: disk.(*Disk), path: path, read: cast[readFunc](methods.FxRead)})
	methods.FxRead, methods.FxSync = cast[uintptr, readFunc](read), cast[uintptr, syncFunc](syncFile)
	header.FpMethods = table
	return result
}

func watched(file uintptr) watchedFile {
	f, _ := files.Load(file)
	return f.(watchedFile)
}

func read(tls *libc.TLS, file, buffer uintptr, size int32, offset int64) int32 {
	f := watched(file)
	f.disk.reads.Add(1)
	return f.read(tls, file, buffer, size, offset)
}

func syncFile(_ *libc.TLS, file uintptr, _ int32) int32 {
	if f := watched(file); !f.disk.sync(f.path) {
		return lib.SQLITE_IOERR_FSYNC
	}
	return lib.SQLITE_OK
}

// cast converts between the library's addresses and Go's pointers or top-level functions.
func cast[To, From any](word From) To { return *(*To)(unsafe.Pointer(&word)) }
