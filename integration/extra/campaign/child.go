package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// child is a process that is meant to run until the campaign ends it.
type child struct {
	process *os.Process
	// dismiss makes its end expected.
	dismiss context.CancelFunc
	// ended is closed once exit is set.
	ended   chan struct{}
	exit    error
	logPath string
}

// spawn starts cmd, with its standard error in the file logPath, and has read
// take its output to the end. If the process ends by itself, fail is told.
func spawn(cmd *exec.Cmd, logPath string, read func(life context.Context, output io.Reader), fail func(error)) (*child, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stderr = log
	tether(cmd)
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	life, dismiss := context.WithCancel(context.Background())
	c := &child{process: cmd.Process, dismiss: dismiss, ended: make(chan struct{}), logPath: logPath}
	go func() {
		defer close(c.ended)
		read(life, output)
		if c.exit = cmd.Wait(); life.Err() == nil {
			fail(fmt.Errorf("a process ended by itself (%v); %s", cmd.ProcessState, c.logEnd()))
		}
	}()
	return c, nil
}

func (c *child) logEnd() string {
	text, _ := os.ReadFile(c.logPath) // only to explain a failure
	return fmt.Sprintf("%s ends:\n%s", c.logPath, text[max(0, len(text)-8192):])
}

// kill sends SIGKILL, and waits for the end.
func (c *child) kill() {
	c.dismiss()
	_ = c.process.Kill() // fails only if it has ended
	<-c.ended
}

// terminate sends SIGTERM, and waits for an exit with 0.
func (c *child) terminate(ctx context.Context) error {
	c.dismiss()
	if err := c.process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-c.ended:
		if c.exit != nil {
			return fmt.Errorf("%w; %s", c.exit, c.logEnd())
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *child) pause(ctx context.Context, length time.Duration) error {
	if err := suspend(c.process); err != nil {
		return err
	}
	sleep(ctx, length)
	return resume(c.process)
}
