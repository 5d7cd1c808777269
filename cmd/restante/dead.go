package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/internal/display"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

func (a *app) deadCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "dead",
		Short: "List, replay or delete dead letters",
		Long:  "A message that has used all its attempts becomes a dead letter. It stays, with the\nreason, until it is replayed or purged.",
		Example: `  restante dead list orders
  restante dead replay orders`,
	}
	command.AddCommand(a.deadListCommand(), a.deadReplayCommand(), a.deadPurgeCommand())
	return command
}

func (a *app) deadListCommand() *cobra.Command {
	const reasonWidth = 120
	command := &cobra.Command{
		Use:     "list QUEUE",
		Short:   "Show a queue's dead letters, and why each died",
		Example: "  restante dead list orders --json",
	}
	l := a.entryListing(command, []string{"ID", "ATTEMPTS", "TOPIC", "KEY", "REASON", "BODY"}, func(e *storage.Entry) []string {
		return []string{e.ID, strconv.Itoa(e.Attempts), orDash(e.Topic), orDash(e.Key), display.Excerpt(e.Reason, reasonWidth), bodyExcerpt(e.Body)}
	})
	command.RunE = a.onReadOnly(func(ctx context.Context, store *storage.Store, args []string) error {
		if err := a.checkQueue(ctx, store, args); err != nil {
			return err
		}
		return l.print(store.DeadLetters(ctx, args[0]))
	})
	return command
}

func (a *app) deadReplayCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "replay QUEUE [ID...]",
		Short: "Put dead letters back in their queue",
		Long:  "Put the named dead letters, or all of the queue's, back in their own places. They\nhave all their attempts again.",
		Example: `  restante dead replay orders
  restante dead replay orders order-7`,
		RunE: a.onExisting(func(ctx context.Context, store *storage.Store, args []string) error {
			return a.changeDead(ctx, "Replayed", args[0], distinct(args[1:]), store.Replay, store.ReplayAll)
		}),
	}
}

func (a *app) deadPurgeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "purge QUEUE [ID...]",
		Short:   "Delete the named dead letters, or all of a queue's",
		Long:    "Delete the named dead letters, or all of a queue's. Any that dies after they have been\ncounted stays.",
		Example: "  restante dead purge orders order-7 --yes",
	}
	confirm := a.askFirst(command)
	command.RunE = a.onExisting(func(ctx context.Context, store *storage.Store, args []string) error {
		queue, ids := args[0], distinct(args[1:])
		var counted storage.Snapshot
		if len(ids) == 0 {
			var err error
			if counted, err = countQueue(ctx, store, queue); err != nil || counted.Dead == 0 {
				return a.tellCount("Deleted", 0, "dead letter", err)
			}
		}
		if err := confirm(ctx, "Delete %s in queue %q of %s?", count(cmp.Or(len(ids), counted.Dead), "dead letter"), queue, store.Partition()); err != nil {
			return err
		}
		return a.changeDead(ctx, "Deleted", queue, ids, store.PurgeDead, func(ctx context.Context, _ string) (int, error) {
			return storage.Internal(private.Key{}).PurgeDeadCounted(ctx, store, counted)
		})
	})
	return command
}

// changeDead changes the named dead letters, or all if none is named. It fails if an ID was not found.
func (a *app) changeDead(
	ctx context.Context, verb, queue string, ids []string,
	changeNamed func(context.Context, string, ...string) (int, error), changeAll func(context.Context, string) (int, error),
) error {
	if len(ids) == 0 {
		n, err := changeAll(ctx, queue)
		return a.tellCount(verb, n, "dead letter", err)
	}
	n, err := changeNamed(ctx, queue, ids...)
	if err == nil && n < len(ids) {
		err = fmt.Errorf("%s not among the queue's dead letters", count(len(ids)-n, "ID"))
	}
	return a.tellCount(verb, n, "dead letter", err)
}

func distinct(ids []string) []string { return slices.Compact(slices.Sorted(slices.Values(ids))) }
