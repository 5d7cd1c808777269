//go:build !linux

package main

// inMemory can tell only on Linux.
func inMemory(string) bool { return false }
