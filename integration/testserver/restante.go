package testserver

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Restante is the real command, on a SQLite file of its own.
type Restante struct {
	t testing.TB
	// Program is its path, and File that of the store.
	Program, File string
	// Config, unless empty, is a settings file that chooses the store instead.
	Config  string
	serving *exec.Cmd
}

// BuildCommand builds the command into folder as it is released: in its own
// module, and without cgo.
func BuildCommand(ctx context.Context, folder string) (program string, err error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/restante-mq/restante").Output()
	if err != nil {
		return "", fmt.Errorf("find Restante's source: %w", err)
	}
	program = filepath.Join(folder, "restante")
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", program, "./cmd/restante")
	build.Dir, build.Env = strings.TrimSpace(string(root)), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build restante: %w\n%s", err, output)
	}
	return program, nil
}

// BuildRestante builds the command, and gives it a store.
func BuildRestante(t testing.TB) *Restante {
	t.Helper()
	program, err := BuildCommand(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return NewRestante(t, program)
}

// NewRestante gives a store to a command that has been built.
func NewRestante(t testing.TB, program string) *Restante {
	r := &Restante{t: t, Program: program, File: filepath.Join(t.TempDir(), "store.db")}
	t.Cleanup(r.Kill)
	return r
}

// Command returns a subcommand on the store.
func (r *Restante) Command(args ...string) *exec.Cmd {
	store := "--dsn=sqlite:" + r.File
	if r.Config != "" {
		store = "--config=" + r.Config
	}
	command := exec.CommandContext(r.t.Context(), r.Program, append(args, store)...) //nolint:gosec // the test's own
	command.Stderr = r.t.Output()
	return command
}

// Serve kills the broker if it is running, starts another, and returns the first HOST:PORT that it prints.
func (r *Restante) Serve(flags ...string) string {
	r.t.Helper()
	r.Kill()
	process := r.Command(append([]string{"serve", "--temp-dir", filepath.Dir(r.File)}, flags...)...)
	output, err := process.StdoutPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		r.t.Fatal(err)
	}
	r.serving = process

	defer time.AfterFunc(time.Minute, func() { _ = process.Process.Kill() }).Stop()
	line, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		r.t.Fatalf("the broker did not listen: %v", err)
	}
	_, address, _ := strings.Cut(strings.TrimSpace(line), "://")
	return address
}

// Kill ends the broker with kill -9, if it is running.
func (r *Restante) Kill() {
	if r.serving != nil {
		_ = r.serving.Process.Kill() // fails only if it has exited
		_ = r.serving.Wait()
		r.serving = nil
	}
}
