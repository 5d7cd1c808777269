package integration

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// buildWorker leaves out the race detector, under which the bulk of these tests
// would take minutes.
var buildWorker = sync.OnceValues(func() (string, error) {
	program := filepath.Join(scratch, "worker.exe")
	build := exec.Command("go", "build", "-race=false", "-buildvcs=false", "-o", program, "./internal/worker")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the worker: %w\n%s", err, output)
	}
	return program, nil
})

// worker is a running internal/worker. Its standard error goes to the test's log.
type worker struct {
	site  *site
	cmd   *exec.Cmd
	cues  io.Writer
	lines *bufio.Scanner
}

func (s *site) start(role string, args ...any) *worker {
	s.Helper()
	program, err := buildWorker()
	s.must.NoError(err)
	cmd := exec.CommandContext(s.ctx, program, string(s.engine), role)
	for _, arg := range args {
		cmd.Args = append(cmd.Args, fmt.Sprint(arg))
	}
	cmd.Env, cmd.Stderr = append(os.Environ(), "WORKER_DSN="+s.dsn), s.Output()
	cues, err := cmd.StdinPipe()
	s.must.NoError(err)
	out, err := cmd.StdoutPipe()
	s.must.NoError(err)
	s.must.NoError(cmd.Start())
	s.Cleanup(func() {
		_ = cmd.Process.Kill() // both fail if it has finished
		_ = cmd.Wait()
	})
	return &worker{site: s, cmd: cmd, cues: cues, lines: bufio.NewScanner(out)}
}

func (w *worker) line() string {
	w.site.Helper()
	w.site.must.True(w.lines.Scan(), "the worker has ended")
	return w.lines.Text()
}

func (w *worker) expect(line string) {
	w.site.Helper()
	w.site.must.Equal(line, w.line())
}

func (w *worker) cue() {
	w.site.Helper()
	_, err := fmt.Fprintln(w.cues)
	w.site.must.NoError(err)
}

func (w *worker) kill() {
	w.site.Helper()
	w.site.must.NoError(w.cmd.Process.Kill())
	w.site.must.Error(w.cmd.Wait())
}

func (w *worker) finish() {
	w.site.Helper()
	w.site.must.NoError(w.cmd.Wait())
}

// fill adds messages that are ready, delayed, leased, dead, expired or acknowledged.
func (s *site) fill(count int, state string, bodySize int) {
	s.Helper()
	s.start("fill", count, state, bodySize).finish()
}
