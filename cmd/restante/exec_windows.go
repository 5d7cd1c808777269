package main

import (
	"context"
	"io"
	"os/exec"
	"syscall"
)

// shellCommand passes text as it is, since cmd.exe has its own rules for quotes.
func shellCommand(ctx context.Context, text string) *exec.Cmd {
	command := exec.CommandContext(ctx, "cmd.exe")
	command.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /D /S /C "` + text + `"`}
	return command
}

// readerIsGone cannot tell without writing.
func readerIsGone(io.Writer) bool { return false }
