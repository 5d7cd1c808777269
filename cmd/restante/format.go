package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/restante-mq/restante/internal/display"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// count returns "1 message" or "2 messages".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// about is count for what may be an estimate.
func about(n int, estimated bool, noun string) string {
	if estimated {
		return "about " + count(n, noun)
	}
	return count(n, noun)
}

// someOf quotes the names of the first few items.
func someOf[T any](items []T, name func(T) string) string {
	const atMost = 10
	var names []string
	for _, item := range items[:min(len(items), atMost)] {
		names = append(names, fmt.Sprintf("%q", name(item)))
	}
	if len(items) > atMost {
		names = append(names, fmt.Sprintf("and %d more", len(items)-atMost))
	}
	return strings.Join(names, ", ")
}

func quoteSome(names []string) string { return someOf(names, func(name string) string { return name }) }

func orDash(cell string) string { return cmp.Or(cell, "-") }

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

// commandOn returns a shell command that runs restante on the store.
func commandOn(store *storage.Store, name string, args ...string) string {
	return storage.Internal(private.Key{}).Command(store, name, args...)
}

// alignedRows is how many rows are held back to be aligned with each other.
const alignedRows = 1000

// tableWriter writes rows in aligned columns, with flat memory however many there are.
type tableWriter struct {
	out     *bufio.Writer
	columns *tabwriter.Writer
	rows    int
	// err is the first failure to write.
	err error
}

// newTable starts a table, with a heading unless there are no titles.
func newTable(out io.Writer, titles ...string) *tableWriter {
	t := &tableWriter{out: bufio.NewWriter(out)}
	t.columns = tabwriter.NewWriter(t.out, 0, 0, 2, ' ', 0)
	if len(titles) > 0 {
		t.Row(titles...)
	}
	return t
}

// Row adds a row, with each cell escaped by [display.Line].
func (t *tableWriter) Row(cells ...string) {
	if t.err != nil {
		return
	}
	safe := make([]string, len(cells))
	for i, cell := range cells {
		safe[i] = display.Line(cell)
	}
	_, t.err = io.WriteString(t.columns, strings.Join(safe, "\t")+"\n")
	t.rows++
	if t.rows%alignedRows == 0 {
		t.err = t.Flush()
	}
}

// Flush writes the rows held back, and returns the first failure to write.
func (t *tableWriter) Flush() error {
	if t.err == nil {
		t.err = t.columns.Flush()
	}
	if t.err == nil {
		t.err = t.out.Flush()
	}
	return t.err
}

// printTable prints a row for each item, with the cells that the function gives.
func printTable[T any](out io.Writer, items []T, cells func(T) []string, titles ...string) error {
	table := newTable(out, titles...)
	for _, item := range items {
		table.Row(cells(item)...)
	}
	return table.Flush()
}
