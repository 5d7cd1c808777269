package main

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alarm lets one goroutine sleep to within microseconds, without spinning or holding
// a thread. Go's own timers may be a millisecond late in a process that is mostly idle.
type alarm struct {
	*os.File
	descriptor int
}

func newAlarm() (alarm, error) {
	descriptor, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return alarm{}, os.NewSyscallError("timerfd_create", err)
	}
	return alarm{os.NewFile(uintptr(descriptor), "alarm"), descriptor}, nil
}

func (a alarm) sleepUntil(moment time.Time) error {
	wait := time.Until(moment)
	if wait <= 0 {
		return nil
	}
	if err := unix.TimerfdSettime(a.descriptor, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(wait))}, nil); err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	var expirations [8]byte
	_, err := a.Read(expirations[:])
	return err
}

// shareMemory maps a file, which it creates if need be, for all processes to write.
func shareMemory(path string, size int) (memory []byte, unmap func() error, err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, nil, err
	}
	if err = file.Truncate(int64(size)); err == nil {
		memory, err = unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	return memory, func() error { return unix.Munmap(memory) }, errors.Join(err, file.Close())
}

// ownCPUTime leaves out this process's children.
func ownCPUTime() (time.Duration, error) {
	var used unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used)
	return time.Duration(used.Nano()), err
}
