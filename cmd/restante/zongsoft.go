package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/cmd/restante/internal/zongsoft"
	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/factory/builtin"
	"github.com/restante-mq/restante/storage"
)

func (a *app) copyZongsoftCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "copy-zongsoft",
		Short: "Copy the pending messages of Zongsoft's QueueServer",
		Long: `Copy a partition of Zongsoft's Messaging_Message table, oldest first, into the queues
that 'restante serve --zeromq' delivers from. Stop Zongsoft's server first.

--config or --dsn names the table's database, and the store is in the same one unless
--to names another. The table is not changed, and running this again doubles nothing.
A row that cannot be copied is reported, and the exit code is then 1.`,
		Example: `  restante copy-zongsoft --config broker.option
  restante copy-zongsoft --dsn sqlite:broker.db --identity OLD-HOST --to postgres://broker@db/messages`,
	}
	var to targetFlags
	to.addTo(command.Flags(), "$"+toDSNVariable+", else the source")
	command.RunE = a.onConnection(func(ctx context.Context, source factory.Connection) error {
		target, options, err := a.zongsoftTarget(source, to)
		if err != nil {
			return err
		}
		if !command.Flags().Changed("max-body") {
			options.MaxBody = storage.MaxBody // which is Zongsoft's limit
		}
		return a.withZongsoftBacklog(ctx, source, func(backlog *zongsoft.Backlog) error {
			store, err := openConnection(ctx, target, options)
			if err != nil {
				return fmt.Errorf("the store to copy to: %w", err)
			}
			return errors.Join(a.copyBacklog(ctx, backlog, store), store.Close())
		})
	})
	return command
}

// zongsoftTarget chooses the store that serve would open with the same flags, but for what the target's flags change.
func (a *app) zongsoftTarget(source factory.Connection, to targetFlags) (target factory.Connection, _ storage.Options, err error) {
	options := a.options()
	options.Identity.Name = cmp.Or(string(to.identity), options.Identity.Name)
	if to.dsn == "" && strings.TrimSpace(os.Getenv(toDSNVariable)) == "" {
		target = source
		target.Name, target.Schema = cmp.Or(string(to.broker), source.Name), cmp.Or(string(to.schema), source.Schema)
	} else {
		target, err = to.connection(a.flags.broker)
		target.Identity = source.Identity
	}
	if target.Name != source.Name || target.Value != source.Value {
		options.SettingsFile = ""
	}
	return target, options, err
}

// withZongsoftBacklog calls use if there are rows to copy. So a mistyped source creates no store.
func (a *app) withZongsoftBacklog(ctx context.Context, source factory.Connection, use func(*zongsoft.Backlog) error) (err error) {
	dialect, dsn := builtin.DialectOf(source)
	if dialect == nil {
		return misuse("the source is a %s store, but Zongsoft's table is in SQLite, PostgreSQL, MySQL or SQL Server", source.Driver)
	}
	partition := zongsoft.Partition{Broker: source.Name, Identity: string(a.flags.identity)}
	if partition.Identity == "" {
		if partition.Identity, err = zongsoft.DefaultIdentity(source.Identity); err != nil {
			return fmt.Errorf("no storage identity; give --identity: %w", err)
		}
	}
	table, err := dialect.OpenZongsoft(ctx, dsn, source.Schema)
	if err != nil {
		return fmt.Errorf("the database to copy from: %w", err)
	}
	defer func() { err = errors.Join(err, table.Close()) }()
	backlog, err := zongsoft.List(ctx, table, partition)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, backlog.Close()) }()
	if backlog.Rows == 0 {
		a.tell("Messaging_Message in %v is empty, so there is nothing to copy.", table)
		return nil
	}
	return use(backlog)
}

func (a *app) copyBacklog(ctx context.Context, backlog *zongsoft.Backlog, store *storage.Store) error {
	bar := a.newProgressBar()
	done, err := backlog.CopyTo(ctx, store, zongsoft.Observer{
		Failed: func(id string, reason error) {
			bar.clear()
			a.tell("Row %q was not copied: %v", id, withRemedy(reason))
		},
		Progress: func(r zongsoft.Result) {
			bar.show(storage.Transfer{Messages: r.Copied, Deliveries: r.Rows(), Expected: backlog.Rows})
		},
	})
	bar.clear()
	summary := fmt.Sprintf("Copied %d of %s to %q", done.Copied, count(backlog.Rows, "row"), store.Partition())
	if done.Known > 0 {
		summary += fmt.Sprintf("; passed over %d that it has had", done.Known)
	}
	if done.Expired > 0 {
		summary += fmt.Sprintf("; left out %d expired", done.Expired)
	}
	a.tell("%s.", summary)
	switch {
	case err != nil:
		return fmt.Errorf("%w; run this again to copy the rest", err)
	case done.Failed > 0:
		return fmt.Errorf("%s could not be copied", count(done.Failed, "row"))
	}
	return nil
}
