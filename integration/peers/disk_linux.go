package main

import "syscall"

// inMemory reports whether a sync in the folder reaches no disk.
func inMemory(folder string) bool {
	const tmpfs, ramfs = 0x01021994, 0x858458f6
	var stat syscall.Statfs_t
	return syscall.Statfs(folder, &stat) == nil && (uint32(stat.Type) == tmpfs || uint32(stat.Type) == ramfs)
}
