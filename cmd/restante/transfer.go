package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/restante-mq/restante/cmd/restante/internal/stream"
	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/storage"
)

const toDSNVariable = "RESTANTE_TO_DSN"

// addExportFlags adds the flags of a command that reads a partition.
func addExportFlags(flags *pflag.FlagSet, options *storage.TransferOptions) {
	flags.BoolVar(&options.Force, "force", false, "read a source that has a live broker lock or leases; what changes meanwhile may be missed or repeated")
}

// addImportFlags adds the flags of a command that fills a partition.
func addImportFlags(flags *pflag.FlagSet, options *storage.TransferOptions) {
	flags.BoolVar(&options.Restart, "restart", false, "start from the beginning, though an earlier run was interrupted or has finished")
	flags.BoolVar(&options.SkipMissing, "skip-missing", false, "pass over a stored message even if some of its queues lack it")
}

func (a *app) exportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "export",
		Short: "Write the whole partition to standard output",
		Long: `Write the partition as JSON Lines: queues, subscriptions, messages with their attempts,
delays and expiry, dead letters, remembered IDs and records. Nothing is removed.

An export is not a snapshot, so stop the broker, producers and consumers first.`,
		Example: "  restante export > messages.jsonl\n  restante export | gzip > messages.jsonl.gz",
	}
	var options storage.TransferOptions
	addExportFlags(command.Flags(), &options)
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx := command.Context()
		return a.transfer(ctx, "Exported", a.readOptions(), &options, func(store *storage.Store) (storage.Transfer, error) {
			if err := refuseEmpty(ctx, store); err != nil {
				return storage.Transfer{}, err
			}
			if isTerminal(a.stdout) {
				options.Progress = nil // the bar would be drawn over the output
			}
			done, err := store.Export(ctx, stream.Writer(ctx, a.stdout), options)
			if hasFinished(err) {
				err = cmp.Or(syncIfFile(a.stdout), err)
			}
			return done, offerForce(err)
		})
	}
	return command
}

func (a *app) importCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "import",
		Short: "Store an export from standard input",
		Long: `Store what 'restante export' wrote, behind what the partition holds. Messages that are
there already are passed over. An interrupted import resumes when it is run again.`,
		Example: "  restante import --dsn sqlite:new.db < messages.jsonl",
	}
	var options storage.TransferOptions
	addImportFlags(command.Flags(), &options)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if isTerminal(a.stdin) {
			return misuse("give the export on standard input, as in: restante import < messages.jsonl")
		}
		ctx := command.Context()
		// PowerShell redirects to UTF-16.
		input := transform.NewReader(bufio.NewReaderSize(stream.Reader(ctx, a.stdin), 256<<10), unicode.BOMOverride(transform.Nop))
		return a.transfer(ctx, "Imported", a.options(), &options, func(store *storage.Store) (storage.Transfer, error) {
			return store.Import(ctx, input, options)
		})
	}
	return command
}

// targetFlags choose the store that copy writes to.
type targetFlags struct{ dsn, broker, identity, schema nonEmpty }

func (f *targetFlags) addTo(flags *pflag.FlagSet, byDefault string) {
	flags.Var(&f.dsn, "to", "the `URL` of the store to write to (default "+byDefault+")")
	flags.Var(&f.broker, "to-broker", "the broker's `NAME` there (default the source's)")
	flags.Var(&f.identity, "to-identity", "the storage identity's `NAME` there (default the source's)")
	flags.Var(&f.schema, "to-schema", "the `NAME` of the SQL schema there")
}

func (a *app) copyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "copy",
		Short: "Copy the whole partition into another store",
		Long: `Export the partition straight into another store. The source is not changed, and an
interrupted copy resumes when it is run again.

A copy is not a snapshot, so stop the broker, producers and consumers first.`,
		Example: `  restante copy --dsn sqlite:messages.db --to postgres://broker@db/messages
  restante copy --to sqlite:other.db --to-identity shop`,
	}
	var options storage.TransferOptions
	var to targetFlags
	flags := command.Flags()
	to.addTo(flags, "$"+toDSNVariable)
	addExportFlags(flags, &options)
	addImportFlags(flags, &options)
	command.RunE = func(command *cobra.Command, _ []string) error {
		connection, err := to.connection(a.flags.broker)
		if err != nil {
			return err
		}
		ctx, targetOptions := command.Context(), a.options()
		return a.transfer(ctx, "Copied", a.readOptions(), &options, func(source *storage.Store) (storage.Transfer, error) {
			if err := refuseEmpty(ctx, source); err != nil {
				return storage.Transfer{}, err
			}
			targetOptions.Identity, targetOptions.SettingsFile = to.identityFor(source.Identity()), ""
			target, err := openConnection(ctx, connection, targetOptions)
			if err != nil {
				return storage.Transfer{}, fmt.Errorf("the store to copy to: %w", err)
			}
			done, err := source.CopyTo(ctx, target, options)
			return done, errors.Join(offerForce(err), target.Close())
		})
	}
	return command
}

func (f *targetFlags) connection(sourceBroker nonEmpty) (factory.Connection, error) {
	dsn := cmp.Or(string(f.dsn), strings.TrimSpace(os.Getenv(toDSNVariable)))
	if dsn == "" {
		return factory.Connection{}, misuse("name the store to copy to with --to URL or $%s", toDSNVariable)
	}
	connection, err := connectionOf(dsn, cmp.Or(f.broker, sourceBroker), f.schema)
	if err != nil {
		return connection, fmt.Errorf("--to: %w", err)
	}
	return connection, nil
}

// identityFor returns the target's identity, which is by default the source's. If the source was given
// none, neither is the target: it joins a partition in use there, or else takes the source's name.
func (f *targetFlags) identityFor(source storage.Identity) storage.Identity {
	switch {
	case f.identity != "":
		return storage.Identity{Name: string(f.identity)}
	case source.Source == storage.FromDatabase:
		return storage.Identity{Name: source.Name, Source: storage.FromHostName}
	default:
		return source
	}
}

// refuseEmpty fails if the source holds nothing, since that is most likely the wrong store.
func refuseEmpty(ctx context.Context, source *storage.Store) error {
	if queues, err := source.Stats(ctx); err != nil || len(queues) > 0 {
		return err
	}
	// It may still have records or remembered IDs. Only an export reads both, so start one and stop at its first find.
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	found := false
	_, err := source.Export(ctx, io.Discard, storage.TransferOptions{Force: true, Progress: func(t storage.Transfer) {
		found = t.Records+t.Remembered > 0
		if found {
			stop()
		}
	}})
	if found || errors.Is(err, storage.ErrDamaged) {
		return nil
	}
	return cmp.Or(err, fmt.Errorf("the source is empty: partition %q has no queue and no record\nTo list the others, run: %s",
		source.Partition(), commandOn(source, "partitions list")))
}

// transfer runs work on the chosen store and sums it up. It sets options.Progress, which work passes on to the store.
func (a *app) transfer(
	ctx context.Context, verb string, storeOptions storage.Options, options *storage.TransferOptions,
	work func(*storage.Store) (storage.Transfer, error),
) error {
	store, err := a.open(ctx, storeOptions)
	if err != nil {
		return err
	}
	bar := a.newProgressBar()
	options.Progress = bar.show
	done, err := work(store)
	bar.clear()
	closeErr := store.Close()
	switch finished := hasFinished(err) && closeErr == nil; {
	case finished && done.AlreadyDone:
		a.tell("This was done already, so nothing was stored; --restart repeats it, and brings back what has been acknowledged since.")
	case finished:
		a.tell("%s %s.", verb, summarise(done))
	case done.Messages+done.Records > 0:
		a.tell("%s only a part: %s.", verb, summarise(done))
	}
	return errors.Join(withRemedy(err), closeErr)
}

// hasFinished reports whether a transfer has carried all that can be carried.
func hasFinished(err error) bool { return err == nil || errors.Is(err, storage.ErrDamaged) }

func summarise(t storage.Transfer) string {
	summary := fmt.Sprintf("%s, %s, %s and %s",
		count(t.Messages, "message"), count(t.Queues, "queue"), count(t.Records, "record"), count(t.Remembered, "remembered ID"))
	if t.Resumed > 0 {
		summary += fmt.Sprintf("; resumed after the %d that an interrupted run had stored", t.Resumed)
	}
	if t.Present > 0 {
		summary += fmt.Sprintf("; passed over %d already there", t.Present)
	}
	if t.Skipped > 0 {
		summary += fmt.Sprintf("; left out %d missing from their queues", t.Skipped)
	}
	return summary
}

func withRemedy(err error) error {
	limit, overLimit := errors.AsType[*storage.LimitError](err)
	switch {
	case overLimit && limit.What == "body bytes", !overLimit && errors.Is(err, storage.ErrTooLarge) && errors.Is(err, storage.ErrInvalid):
		return fmt.Errorf("%w; raise --max-body", err)
	case errors.Is(err, storage.ErrMissingDelivery):
		return fmt.Errorf("%w; or, if that queue has had it, add --skip-missing", err)
	case errors.Is(err, storage.ErrDamaged):
		return fmt.Errorf("%w; all else was carried, so running this again gains nothing", err)
	case errors.Is(err, storage.ErrCannotResume):
		return fmt.Errorf("%w; --restart begins again, and brings back what has been acknowledged since", err)
	}
	return err
}

// offerForce adds the remedy to an error which says that the source is in use.
func offerForce(err error) error {
	if errors.Is(err, storage.ErrInUse) {
		return fmt.Errorf("%w; stop it and let its lease run out, or pass --force", err)
	}
	return err
}
