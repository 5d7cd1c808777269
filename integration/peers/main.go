// Peers measures Restante beside other durable queues, on private database
// servers, and prints Markdown tables. Run it with -h for its flags.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop, and a second one ends the process.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run is the whole program, and returns its exit code.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	if serve := roleFor(args); serve != nil {
		return exitCode(serve(ctx, json.NewDecoder(os.Stdin), json.NewEncoder(stdout)), stderr)
	}
	c, err := parseFlags(args, stderr)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	}
	b := &bench{config: c, stdout: stdout, stderr: stderr, profiler: profiler{path: c.cpuProfile}}
	return exitCode(errors.Join(b.measureAll(ctx), b.profiler.write()), stderr)
}

func exitCode(err error, stderr io.Writer) int {
	if err != nil {
		fmt.Fprintln(stderr, "peers:", err)
		return 1
	}
	return 0
}

// bench is what the measurements share.
type bench struct {
	config
	stdout, stderr io.Writer
	profiler       profiler
	// rounds is for the measurement in progress.
	rounds int
}

// measurement prints its tables for one engine.
type measurement struct {
	name string
	// engines are where it runs unless the flags say. Nil means on all.
	engines []string
	// rounds is its default number of them.
	rounds int
	run    func(b *bench, ctx context.Context, s site) error
}

func (b *bench) measureAll(ctx context.Context) error {
	b.print("%d cores, %s/%s, %s.\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
	if inMemory(os.TempDir()) {
		b.print("\n**The temporary folder is in memory, so nothing here was durable. Set TMPDIR to a folder on a disk.**\n")
	}
	for _, m := range b.measurements {
		b.rounds = cmp.Or(b.chosenRounds, m.rounds)
		for _, e := range b.enginesOf(m) {
			if err := b.measure(ctx, m, e); err != nil {
				return fmt.Errorf("%s on %s: %w", m.name, e.name, err)
			}
		}
	}
	return nil
}

// measure runs one server at a time, so that another's background work takes nothing from it.
func (b *bench) measure(ctx context.Context, m measurement, e engine) error {
	h, err := e.start(ctx)
	if err != nil {
		return err
	}
	return errors.Join(m.run(b, ctx, site{engine: e, host: h}), h.Close())
}

func (b *bench) print(format string, args ...any) { fmt.Fprintf(b.stdout, format, args...) }

func (b *bench) progress(format string, args ...any) { fmt.Fprintf(b.stderr, format+"\n", args...) }
