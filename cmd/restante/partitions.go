package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/storage"
)

type partitionJSON struct {
	Broker    string `json:"broker"`
	Identity  string `json:"identity"`
	Current   bool   `json:"current"`
	LockOwner string `json:"lock_owner,omitempty"`
	Queues    int    `json:"queues"`
	counts
	Records int `json:"records"`
}

func (p partitionJSON) cells() []string {
	return append(p.appendTo(p.Broker, p.Identity, yesOrNo(p.Current), orDash(p.LockOwner), strconv.Itoa(p.Queues)), figure(p.Records, p.Estimated.Records))
}

func (a *app) partitionsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "partitions",
		Short: "List partitions, or take over a former identity's messages",
		Long: `A partition is one broker's share of a database, named by the broker and the storage
identity. When a given identity changes, the messages stay behind in the former
partition. Processes that are given none share the partition that is in use.`,
		Example: `  restante partitions list
  restante partitions adopt old-host`,
	}
	command.AddCommand(a.partitionsListCommand(), a.partitionsAdoptCommand())
	return command
}

func (a *app) partitionsListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "Show every partition of the database with its counts",
		Example: "  restante partitions list --json",
	}
	asJSON := command.Flags().Bool("json", false, "print one JSON array")
	command.RunE = func(command *cobra.Command, _ []string) error {
		store, ambiguous, err := a.openToInspect(command.Context())
		if err != nil {
			return err
		}
		partitions, err := countPartitions(command.Context(), store, ambiguous == nil)
		if err := errors.Join(err, store.Close()); err != nil {
			return err
		}
		if *asJSON {
			return writeJSON(a.stdout, partitions)
		}
		return printTable(a.stdout, partitions, partitionJSON.cells, "BROKER", "IDENTITY", "CURRENT", "LOCK", "QUEUES", "READY", "LEASED", "DELAYED", "DEAD", "RECORDS")
	}
	return command
}

func countPartitions(ctx context.Context, store *storage.Store, markCurrent bool) ([]partitionJSON, error) {
	partitions, err := store.Partitions(ctx)
	if err != nil {
		return nil, err
	}
	counted := make([]partitionJSON, 0, len(partitions))
	for _, p := range partitions {
		queues, collections, err := contentsOf(ctx, store, p.Partition)
		if errors.Is(err, storage.ErrNotFound) {
			continue // removed since it was listed
		} else if err != nil {
			return nil, err
		}
		row := partitionJSON{
			Broker: p.Broker, Identity: p.Identity, Current: markCurrent && p.Partition == store.Partition(), LockOwner: p.LockOwner,
			Queues: len(queues), counts: countsOf(queues...),
		}
		row.Records, row.Estimated.Records = recordsIn(collections)
		counted = append(counted, row)
	}
	return counted, nil
}

func (a *app) partitionsAdoptCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "adopt IDENTITY",
		Short: "Take over the messages of a former identity",
		Long: `Move all that this broker stored under a former identity into the current partition,
in one transaction. It is refused while that partition holds a live lease or lock.`,
		Example: "  restante partitions adopt old-host --identity shop",
		RunE:    func(command *cobra.Command, args []string) error { return a.adopt(command.Context(), args[0]) },
	}
}

// adopt checks read-only that the former partition exists, so that a mistake creates nothing.
func (a *app) adopt(ctx context.Context, former string) error {
	store, _, err := a.openToInspect(ctx)
	if err != nil {
		return err
	}
	from, identity := storage.Partition{Broker: store.Partition().Broker, Identity: former}, store.Identity()
	partitions, err := store.Partitions(ctx)
	if err := errors.Join(err, store.Close()); err != nil {
		return err
	}
	if !slices.ContainsFunc(partitions, func(p storage.PartitionInfo) bool { return p.Partition == from }) {
		return fmt.Errorf("there is no partition %q; the database has %s\nTo count their messages, run: %s",
			from, cmp.Or(someOf(partitions, storage.PartitionInfo.String), "none"), commandOn(store, "partitions list"))
	}
	if identity.Source == storage.FromDatabase && identity.Name == former {
		a.tell("Nothing was moved: processes that are given no identity use %q already.", from)
		return nil
	}
	options := a.options()
	options.Identity = storage.Identity{Name: identity.Name}
	return a.withStore(ctx, options, func(ctx context.Context, store *storage.Store, _ []string) error {
		adopted, err := store.Adopt(ctx, from)
		if err == nil {
			a.tell("Moved %s from %q to %q.", count(adopted, "message"), from, store.Partition())
		}
		return err
	}, nil)
}
