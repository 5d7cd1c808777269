package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

func (a *app) purgeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "purge QUEUE",
		Short: "Delete a queue's messages",
		Long: `Delete a queue's messages, delayed and leased ones too. It deletes no more than it has
counted. Its dead letters, policy and subscriptions stay.`,
		Example: "  restante purge orders --yes",
	}
	confirm := a.askFirst(command)
	command.RunE = a.onExisting(func(ctx context.Context, store *storage.Store, args []string) error {
		counted, err := countQueue(ctx, store, args[0])
		if err != nil || counted.Messages == 0 {
			return a.tellCount("Deleted", 0, "message", err)
		}
		if err := confirm(ctx, "Delete %s in queue %q of %s?", count(counted.Messages, "message"), args[0], store.Partition()); err != nil {
			return err
		}
		deleted, err := storage.Internal(private.Key{}).PurgeCounted(ctx, store, counted)
		return a.tellCount("Deleted", deleted, "message", err)
	})
	return command
}

// countQueue takes an unknown queue for an empty one.
func countQueue(ctx context.Context, store *storage.Store, queue string) (storage.Snapshot, error) {
	counted, err := storage.Internal(private.Key{}).Snapshot(ctx, store, queue)
	if errors.Is(err, storage.ErrNotFound) {
		return storage.Snapshot{}, nil
	}
	return counted, err
}

func (a *app) sweepCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sweep",
		Short: "Reclaim the space of expired messages",
		Long: `Reclaim the space of the partition's expired messages and records. They are
invisible already, and any process that keeps the store open sweeps by itself.`,
		Example: "  restante sweep",
		RunE: a.onExisting(func(ctx context.Context, store *storage.Store, _ []string) error {
			swept, err := store.Sweep(ctx)
			if err == nil {
				a.tell("Removed %s and %s; dead-lettered %d.",
					count(swept.Messages, "expired message"), count(swept.Records, "expired record"), swept.DeadLettered)
			}
			return err
		}),
	}
}
