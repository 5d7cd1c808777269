package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/adapters/mochi"
	"github.com/restante-mq/restante/storage"
)

func (a *app) subscribeCommand() *cobra.Command {
	var selector string
	command := &cobra.Command{
		Use:   "subscribe QUEUE PATTERN",
		Short: "Make a queue keep what is published to matching topics",
		Long: `Make a queue keep every message published from now on to a matching topic.

In a pattern "." separates segments, "*" stands for one segment, and a final ">"
for zero or more. Quote it, or the shell will act on * and >. A queue may have
many patterns; "restante policy QUEUE" lists them.

With --selector the queue keeps only the messages whose headers meet a condition,
in the syntax of JMS. Subscribing to a pattern again replaces or removes its selector.`,
		Example: `  restante subscribe billing 'orders.*.paid'
  restante subscribe audit '>'
  restante subscribe north 'orders.>' --selector "region = 'north' AND total > 100"`,
		RunE: a.onStore(func(ctx context.Context, store *storage.Store, args []string) error {
			return store.SubscribeWhere(ctx, args[0], args[1], selector)
		}),
	}
	command.Flags().StringVar(&selector, "selector", "", "keep only the messages that meet this `condition`")
	return command
}

func (a *app) unsubscribeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "unsubscribe QUEUE [PATTERN]",
		Short: "Remove one subscription, or all of a queue's with its messages",
		Long: `With PATTERN, remove that one subscription, and keep the queue's messages.

Without it, remove all of the queue's subscriptions and delete its messages. Its dead
letters stay. For the queue of an MQTT session that also ends the session, which
frees the client ID for any user.`,
		Example: `  restante unsubscribe billing 'orders.*.paid'
  restante unsubscribe billing --yes
  restante unsubscribe mqtt/sensor-7`,
	}
	confirm := a.askFirst(command)
	requireConfirmation := command.PreRunE
	command.PreRunE = func(command *cobra.Command, args []string) error {
		if len(args) > 1 {
			return nil
		}
		return requireConfirmation(command, args)
	}
	command.RunE = a.onExisting(func(ctx context.Context, store *storage.Store, args []string) error {
		if len(args) > 1 {
			return a.removePattern(ctx, store, args[0], args[1])
		}
		if err := confirm(ctx, "Unsubscribe queue %q of %s, and delete its messages?", args[0], store.Partition()); err != nil {
			return err
		}
		if err := mochi.EndSession(ctx, store, args[0]); err == nil {
			a.tell("Its MQTT session ends within seconds, or when the broker next starts.")
		} else if !errors.Is(err, storage.ErrNotFound) {
			return err
		}
		deleted, err := store.Unsubscribe(ctx, args[0])
		return a.tellCount("Deleted", deleted, "message", err)
	})
	return command
}

func (a *app) removePattern(ctx context.Context, store *storage.Store, name, pattern string) error {
	queue, err := store.Queue(ctx, name)
	if err != nil {
		return err
	}
	if !slices.Contains(queue.Patterns, pattern) {
		return fmt.Errorf("queue %q has no subscription to %q; it has %s", name, pattern, cmp.Or(quoteSome(queue.Patterns), "none"))
	}
	if err := store.RemovePattern(ctx, name, pattern); err != nil {
		return err
	}
	a.tell("Removed the subscription to %q. The queue keeps its messages.", pattern)
	return nil
}
