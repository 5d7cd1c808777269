package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/display"
	"github.com/restante-mq/restante/storage"
)

// isTerminal takes a standard stream, which is an [io.Reader] or an [io.Writer].
func isTerminal(standard any) bool {
	file, ok := standard.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// askFirst gives a command that deletes its --yes flag. The function that it returns asks
// a question unless that flag was given, and returns nil only if the user agrees.
func (a *app) askFirst(command *cobra.Command) func(ctx context.Context, format string, args ...any) error {
	yes := command.Flags().BoolP("yes", "y", false, "delete without asking")
	command.PreRunE = func(*cobra.Command, []string) error {
		if !*yes && !isTerminal(a.stdin) {
			return misuse("this deletes messages, and standard input is not a terminal to ask on; pass --yes")
		}
		return nil
	}
	return func(ctx context.Context, format string, args ...any) error {
		if *yes {
			return nil
		}
		if _, err := fmt.Fprintf(a.stderr, "%s [y/N] ", display.Line(fmt.Sprintf(format, args...))); err != nil {
			return err
		}
		answer, err := async.Await(ctx, func() (string, error) { return bufio.NewReader(a.stdin).ReadString('\n') })
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if word := strings.ToLower(strings.TrimSpace(answer)); word != "y" && word != "yes" {
			return errors.New("nothing was deleted")
		}
		return nil
	}
}

// progressBar redraws one line of a terminal. Without one it does nothing.
type progressBar struct {
	out io.Writer
	// drawn is the width of the longest line so far.
	drawn int
	// columns, unless zero, is the terminal's width.
	columns int
}

func (a *app) newProgressBar() *progressBar {
	if file, ok := a.stderr.out.(*os.File); ok && isTerminal(file) {
		columns, _, _ := term.GetSize(int(file.Fd())) // zero if it is not known
		return &progressBar{out: a.stderr, columns: columns}
	}
	return &progressBar{out: io.Discard}
}

func (b *progressBar) show(t storage.Transfer) {
	line := count(t.Messages, "message")
	if t.Records > 0 {
		line += ", " + count(t.Records, "record")
	}
	b.draw(line, t.Deliveries, t.Expected)
}

// draw puts a bar before the line, unless total is zero.
func (b *progressBar) draw(line string, done, total int) {
	const width = 30
	if total > 0 {
		percent := min(100*done/total, 100)
		line = fmt.Sprintf("[%-*s] %3d%%  %s", width, strings.Repeat("=", width*percent/100), percent, line)
	}
	if b.columns > 0 { // a line that wraps cannot be drawn over
		line = line[:min(len(line), b.columns-1)]
	}
	fmt.Fprintf(b.out, "\r%-*s\r", b.drawn, line) // a warning then starts at the margin
	b.drawn = max(b.drawn, len(line))
}

func (b *progressBar) clear() {
	if b.drawn > 0 {
		fmt.Fprintf(b.out, "\r%*s\r", b.drawn, "")
	}
}
