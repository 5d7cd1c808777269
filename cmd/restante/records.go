package main

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/internal/display"
	"github.com/restante-mq/restante/storage"
)

type collectionJSON struct {
	Name      string        `json:"name"`
	Records   int           `json:"records"`
	Bytes     int64         `json:"bytes"`
	Estimated estimatedJSON `json:"estimated,omitzero"`
}

func collectionsOf(ctx context.Context, store *storage.Store, partition storage.Partition) ([]collectionJSON, error) {
	stored, err := store.CollectionsOf(ctx, partition)
	var collections []collectionJSON
	for _, c := range stored {
		collections = append(collections, collectionJSON{Name: c.Name, Records: c.Records, Bytes: c.Bytes, Estimated: estimatedJSON{Records: c.Estimated, Bytes: c.Estimated}})
	}
	return collections, err
}

func recordsIn(collections []collectionJSON) (records int, estimated bool) {
	for _, c := range collections {
		records, estimated = records+c.Records, estimated || c.Estimated.Records
	}
	return records, estimated
}

func printCollections(out io.Writer, collections []collectionJSON) error {
	return printTable(out, collections, func(c collectionJSON) []string {
		return []string{c.Name, figure(c.Records, c.Estimated.Records), figure(c.Bytes, c.Estimated.Bytes)}
	}, "COLLECTION", "RECORDS", "BYTES")
}

// recordJSON is a line of records list --json or records get --json.
type recordJSON struct {
	contentJSON
	Version   int64     `json:"version"`
	Timestamp time.Time `json:"timestamp"`
	Expires   time.Time `json:"expires,omitzero"`
}

func newRecordJSON(r *storage.Record) recordJSON {
	return recordJSON{contentJSON: newContentJSON(&r.Message), Version: r.Version, Timestamp: r.Timestamp, Expires: r.Expires.UTC()}
}

func recordCells(r *storage.Record) []string {
	expires := "-"
	if !r.Expires.IsZero() {
		expires = r.Expires.UTC().Format(time.RFC3339)
	}
	return []string{r.ID, orDash(r.Topic), expires, bodyExcerpt(r.Body)}
}

func (a *app) recordsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "records",
		Short: "List, read or remove records",
		Long:  "A record is a value that a broker keeps by collection and ID, outside any queue.",
		Example: `  restante records list
  restante records get mqtt/sessions sensor-7`,
	}
	command.AddCommand(a.recordsListCommand(), a.recordsGetCommand(), a.recordsRemoveCommand())
	return command
}

func (a *app) recordsListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "list [COLLECTION]",
		Short: "Show the collections, or the records of one, oldest first",
		Example: `  restante records list
  restante records list mqtt/subscriptions --topic sensor-7 --json`,
	}
	l := &listing[storage.Record, recordJSON]{out: a.stdout, titles: []string{"ID", "TOPIC", "EXPIRES", "BODY"}, cells: recordCells, line: newRecordJSON}
	l.addFlags(command, "print a line of JSON for each")
	topic := command.Flags().String("topic", "", "show only the records of exactly this `TOPIC`")
	command.RunE = a.onReadOnly(func(ctx context.Context, store *storage.Store, args []string) error {
		var filters []storage.Filter
		if command.Flags().Changed("topic") {
			filters = append(filters, storage.WithTopic(*topic))
		}
		if len(args) == 0 && len(filters) > 0 {
			return misuse("--topic needs a COLLECTION")
		}
		if len(args) == 0 {
			return a.listCollections(ctx, store, l.json, l.max)
		}
		if err := a.checkCollection(ctx, store, args); err != nil {
			return err
		}
		return l.print(store.Get(ctx, args[0], filters...))
	})
	return command
}

func (a *app) listCollections(ctx context.Context, store *storage.Store, asJSON bool, most int) error {
	collections, err := collectionsOf(ctx, store, store.Partition())
	if err != nil {
		return err
	}
	if len(collections) == 0 {
		a.tell("There are no records in %q.", store.Partition())
	}
	collections = collections[:min(len(collections), most)]
	if !asJSON {
		return printCollections(a.stdout, collections)
	}
	for _, c := range collections {
		if err := writeJSON(a.stdout, c); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) recordsGetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "get COLLECTION ID",
		Short:   "Print a record's body",
		Long:    "Print a record's body as exact bytes. On a terminal, control characters are shown as\nescapes, and a newline follows.",
		Example: "  restante records get mqtt/sessions sensor-7 --json",
	}
	asJSON := command.Flags().Bool("json", false, "print the whole record as a line of JSON")
	command.RunE = a.onReadOnly(func(ctx context.Context, store *storage.Store, args []string) error {
		record, err := store.GetOne(ctx, args[0], args[1])
		switch {
		case errors.Is(err, storage.ErrNotFound):
			if err := a.checkCollection(ctx, store, args); err != nil {
				return err
			}
			return refuseRecord(args[0], args[1])
		case err != nil:
		case *asJSON:
			err = writeJSON(a.stdout, newRecordJSON(&record))
		case isTerminal(a.stdout):
			_, err = io.WriteString(a.stdout, display.Text(string(record.Body))+"\n")
		default:
			_, err = a.stdout.Write(record.Body)
		}
		return err
	})
	return command
}

func (a *app) recordsRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove COLLECTION ID...",
		Short: "Delete records by their IDs",
		Long: `Delete records. An unknown one is reported, and gives exit code 1 once the others
are done. A running broker that has a record in memory does not notice.`,
		Example: "  restante records remove pending order-7",
		RunE: a.onChecked(a.checkCollection, func(ctx context.Context, store *storage.Store, args []string) error {
			return a.changeEach("Removed", "record", args[1:], func(id string) error {
				if removed, err := store.Remove(ctx, args[0], id); removed || err != nil {
					return err
				}
				return refuseRecord(args[0], id)
			})
		}),
	}
}

func refuseRecord(collection, id string) error {
	return refuse("there is no record %q in collection %q", id, collection)
}

// checkCollection fails if the partition does not exist. If only the collection named by args[0] is empty, it tells the user.
func (a *app) checkCollection(ctx context.Context, store *storage.Store, args []string) error {
	for _, err := range store.Get(ctx, args[0]) {
		return err
	}
	collections, err := collectionsOf(ctx, store, store.Partition())
	switch {
	case err != nil:
	case len(collections) == 0:
		a.tell("There are no records in %q.", store.Partition())
	default:
		a.tell("There is no collection %q in %q, which has %s.", args[0], store.Partition(),
			mostLike(args[0], collections, func(c collectionJSON) string { return c.Name }))
	}
	return err
}
