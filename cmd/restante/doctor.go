package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/internal/display"
	"github.com/restante-mq/restante/storage"
)

// verdict is how a check came out.
type verdict string

const (
	healthy verdict = "ok"
	warning verdict = "warning"
	serious verdict = "serious"
)

type finding struct {
	Verdict verdict `json:"verdict"`
	Check   string  `json:"check"`
	Text    string  `json:"text"`
	Remedy  string  `json:"remedy,omitempty"`
}

// doctor runs the checks, and collects their findings in order.
type doctor struct {
	*app
	connection factory.Connection
	findings   []finding
}

func (d *doctor) note(v verdict, check, text, remedy string) {
	d.findings = append(d.findings, finding{v, check, hidePasswords(text), remedy})
}

func (a *app) doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the store's settings and durability",
		Long: `Check that the store can be reached, its schema, the storage identity, other
identities' partitions, the server's durability and packet limits, how it is
replicated and what a failover could lose, that it takes a write, the records,
the sweep, and orphaned messages. Each finding has its remedy. A serious one
gives exit code 1.

Its trial write leaves nothing behind. Run it with the broker's own settings.`,
		Example: "  restante doctor --config settings.yaml",
	}
	asJSON := command.Flags().Bool("json", false, "print one JSON array")
	timeout := command.Flags().Duration("timeout", time.Minute, "when to give up on the database")
	command.RunE = a.onConnection(func(ctx context.Context, connection factory.Connection) error {
		if *timeout <= 0 {
			return misuse("--timeout must be positive")
		}
		limited, cancel := context.WithTimeout(ctx, *timeout)
		defer cancel()
		d := &doctor{app: a, connection: connection}
		err := d.run(limited)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			d.note(serious, "connection", err.Error(), remedyFor(err))
		}
		return d.report(*asJSON)
	})
	return command
}

func remedyFor(err error) string {
	if errors.Is(err, storage.ErrInUse) {
		return "this store belongs to one process: stop that first, or look at its dashboard"
	}
	if errors.Is(err, storage.ErrNotFound) {
		return "unless it is new, check the DSN; the first command that writes creates the store"
	}
	return "check the DSN, that the server is running and reachable, and the user's privileges"
}

func (d *doctor) report(asJSON bool) (err error) {
	seriousCount, text := 0, ""
	for _, f := range d.findings {
		if f.Verdict == serious {
			seriousCount++
		}
		text += fmt.Sprintf("%-8s %-11s %s\n", f.Verdict, f.Check, display.Line(f.Text))
		if f.Remedy != "" {
			text += fmt.Sprintf("%-20s Remedy: %s\n", "", display.Line(f.Remedy))
		}
	}
	if asJSON {
		err = writeJSON(d.stdout, d.findings)
	} else {
		_, err = io.WriteString(d.stdout, text)
	}
	if err == nil && seriousCount > 0 {
		err = errors.New(count(seriousCount, "serious finding"))
	}
	return err
}
