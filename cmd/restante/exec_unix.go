//go:build unix

package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/restante-mq/restante/internal/async"
)

// shellCommand runs text in a process group of its own, so that an interrupt
// reaches all of a pipeline, and reaches it only after this process knows of it.
func shellCommand(text string) *exec.Cmd {
	command := exec.Command("/bin/sh", "-c", text)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return command
}

// endProcessGroup asks a shell and all that it has started to end, and kills what is left when grace ends.
func endProcessGroup(grace context.Context, shell *os.Process) {
	const poll = 10 * time.Millisecond
	// Sending fails once the group is empty. Signal 0 only checks that.
	for signal := syscall.SIGTERM; syscall.Kill(-shell.Pid, signal) == nil; signal = 0 {
		if !async.Sleep(grace, poll) {
			_ = syscall.Kill(-shell.Pid, syscall.SIGKILL)
			return
		}
	}
}

// unlinkedFile returns a temporary file that only this user can open, with its name already removed.
func unlinkedFile() (*os.File, error) {
	file, err := os.CreateTemp("", "restante-body-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// readerIsGone reports whether out is a pipe that nobody reads any more.
func readerIsGone(out io.Writer) bool {
	file, ok := out.(*os.File)
	if !ok {
		return false
	}
	state := []unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLOUT}}
	_, err := unix.Poll(state, 0)
	return err == nil && state[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}
