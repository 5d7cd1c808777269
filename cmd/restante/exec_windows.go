package main

import (
	"context"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/windows"
)

// shellCommand passes text as it is, since cmd.exe has its own rules for quotes.
func shellCommand(text string) *exec.Cmd {
	command := exec.Command("cmd.exe")
	command.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /D /S /C "` + text + `"`}
	return command
}

// endProcessGroup kills a shell and all that it has started. Windows has no signal to ask with.
func endProcessGroup(grace context.Context, shell *os.Process) {
	// Either fails if the shell has ended already.
	_ = exec.CommandContext(grace, "taskkill.exe", "/T", "/F", "/PID", strconv.Itoa(shell.Pid)).Run()
	_ = shell.Kill()
}

// namelessFile does have a name here, but nobody can open it, and it goes with its last handle.
func namelessFile() (*os.File, error) {
	const unshared = 0
	path := filepath.Join(os.TempDir(), "restante-body-"+rand.Text())
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(name, windows.GENERIC_READ|windows.GENERIC_WRITE, unshared, nil,
		windows.CREATE_NEW, windows.FILE_ATTRIBUTE_TEMPORARY|windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
	if err != nil {
		return nil, &os.PathError{Op: "create", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

// readerIsGone is always false, since Windows cannot tell without writing.
func readerIsGone(io.Writer) bool { return false }
