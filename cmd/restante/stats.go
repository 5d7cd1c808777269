package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// counts is the number of messages in each state.
type counts struct {
	Ready     int           `json:"ready"`
	Leased    int           `json:"leased"`
	Delayed   int           `json:"delayed"`
	Dead      int           `json:"dead"`
	Estimated estimatedJSON `json:"estimated,omitzero"`
}

// estimatedJSON marks the figures beside it that are estimates.
type estimatedJSON struct {
	Ready   bool `json:"ready,omitempty"`
	Leased  bool `json:"leased,omitempty"`
	Delayed bool `json:"delayed,omitempty"`
	Dead    bool `json:"dead,omitempty"`
	Bytes   bool `json:"bytes,omitempty"`
	Oldest  bool `json:"oldest_seconds,omitempty"`
	Records bool `json:"records,omitempty"`
}

func countsOf(queues ...storage.QueueStats) counts {
	var c counts
	var e storage.Estimated
	for _, q := range queues {
		c, e = counts{Ready: c.Ready + q.Ready, Leased: c.Leased + q.Leased, Delayed: c.Delayed + q.Delayed, Dead: c.Dead + q.Dead}, e.Or(q.Estimated)
	}
	c.Estimated = estimatedJSON{Ready: e.Ready, Leased: e.Leased, Delayed: e.Delayed, Dead: e.Dead}
	return c
}

// figure puts a tilde before an estimate.
func figure[T int | int64 | time.Duration](value T, estimated bool) string {
	if estimated {
		return fmt.Sprint("~", value)
	}
	return fmt.Sprint(value)
}

// appendTo returns the cells followed by the counts.
func (c counts) appendTo(cells ...string) []string {
	e := c.Estimated
	return append(cells, figure(c.Ready, e.Ready), figure(c.Leased, e.Leased), figure(c.Delayed, e.Delayed), figure(c.Dead, e.Dead))
}

type statsJSON struct {
	Partition   string           `json:"partition"`
	Queues      []queueJSON      `json:"queues"`
	Collections []collectionJSON `json:"collections,omitempty"`
}

type queueJSON struct {
	Name string `json:"name"`
	counts
	Bytes         int64   `json:"bytes"`
	OldestSeconds float64 `json:"oldest_seconds"`
	Paused        bool    `json:"paused,omitempty"`
}

// contentsOf counts a partition's messages and records.
func contentsOf(ctx context.Context, store *storage.Store, partition storage.Partition) ([]storage.QueueStats, []collectionJSON, error) {
	queues, err := store.StatsOf(ctx, partition)
	if err != nil {
		return nil, nil, err
	}
	collections, err := collectionsOf(ctx, store, partition)
	return queues, collections, err
}

// countAgain counts the store's messages exactly, and the records of the collections that were estimated.
func countAgain(ctx context.Context, store *storage.Store, collections []collectionJSON) ([]storage.QueueStats, []collectionJSON, error) {
	queues, err := storage.Internal(private.Key{}).ExactStats(ctx, store)
	for i := 0; i < len(collections) && err == nil; i++ {
		if c := &collections[i]; c.Estimated.Records {
			c.Records, err = store.Count(ctx, c.Name)
			c.Estimated.Records = false
		}
	}
	return queues, collections, err
}

func queueCells(queue storage.QueueStats) []string {
	oldest := figure(queue.Oldest.Truncate(time.Second), queue.Estimated.Oldest)
	if queue.Ready+queue.Leased == 0 && queue.Oldest == 0 {
		oldest = "-"
	}
	return append(countsOf(queue).appendTo(queue.Name), figure(queue.Bytes, queue.Estimated.Bytes), oldest)
}

func (a *app) statsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "stats",
		Short: "Count each queue's messages, and each collection's records",
		Long: `Count each queue's messages. Ready ones can be received now, leased ones are held
by a consumer, delayed ones wait for a delay or a back-off to end, and dead ones
wait to be replayed or purged.

BYTES is the size of all that a queue still stores, and OLDEST is the age, by its
timestamp, of the ready, leased or retrying message that was sent first. The column
PAUSED appears if any queue is paused, and a second table if there are records.

Beyond 100,000 messages or records, large figures may be estimates. They have a ~ before
them, or in JSON are named under "estimated". Zero always means none.`,
		Example: `  restante stats
  restante stats --json | jq '.queues[] | select(.dead > 0)'`,
	}
	asJSON := command.Flags().Bool("json", false, "print one JSON object")
	exact := command.Flags().Bool("exact", false, "estimate no count, however long that takes")
	command.RunE = a.onReadOnly(func(ctx context.Context, store *storage.Store, _ []string) error {
		return a.showStats(ctx, store, *asJSON, *exact)
	})
	return command
}

func (a *app) showStats(ctx context.Context, store *storage.Store, asJSON, exact bool) error {
	queues, collections, err := contentsOf(ctx, store, store.Partition())
	if err == nil && exact {
		queues, collections, err = countAgain(ctx, store, collections)
	}
	if errors.Is(err, storage.ErrNotFound) && a.isUnused(ctx, store) {
		err = nil
	}
	if err == nil && len(queues)+len(collections) == 0 {
		err = a.tellEmpty(ctx, store)
	}
	if err != nil {
		return err
	}
	if !asJSON {
		return a.printStats(queues, collections)
	}
	stats := statsJSON{Partition: store.Partition().String(), Queues: []queueJSON{}, Collections: collections}
	for _, q := range queues {
		queue := queueJSON{q.Name, countsOf(q), q.Bytes, q.Oldest.Truncate(time.Millisecond).Seconds(), q.Paused}
		queue.Estimated.Bytes, queue.Estimated.Oldest = q.Estimated.Bytes, q.Estimated.Oldest
		stats.Queues = append(stats.Queues, queue)
	}
	return writeJSON(a.stdout, stats)
}

func (a *app) printStats(queues []storage.QueueStats, collections []collectionJSON) error {
	cells, titles := queueCells, []string{"QUEUE", "READY", "LEASED", "DELAYED", "DEAD", "BYTES", "OLDEST"}
	if slices.ContainsFunc(queues, func(q storage.QueueStats) bool { return q.Paused }) {
		cells = func(q storage.QueueStats) []string { return append(queueCells(q), yesOrNo(q.Paused)) }
		titles = append(titles, "PAUSED")
	}
	if err := printTable(a.stdout, queues, cells, titles...); err != nil || len(collections) == 0 {
		return err
	}
	if _, err := io.WriteString(a.stdout, "\n"); err != nil {
		return err
	}
	return printCollections(a.stdout, collections)
}
