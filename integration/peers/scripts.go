package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/restante-mq/restante/cmd/restante/workload"
	"github.com/restante-mq/restante/storage"
)

// scriptJob is a call whose longest script is measured.
type scriptJob struct {
	name string
	run  func() error
}

// measureScripts reads from Redis's slow log how long each job held up the server at one go.
func (b *bench) measureScripts(ctx context.Context, s site) error {
	const mostMilliseconds = 50
	rows := [][]string{{"Job", "In all, ms", "Longest command, ms", "Target", "Met"}}
	err := s.withStore(ctx, func(store *storage.Store, dsn string) (err error) {
		client, err := connectRedis(dsn, 1)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, client.Close()) }()
		heir, err := storage.Open(ctx, s.opener, dsn, storage.Options{Identity: storage.Identity{Name: "heir"}})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, heir.Close()) }()
		if err := client.Do(ctx, "config", "set", "slowlog-log-slower-than", 1000, "slowlog-max-len", 1<<20).Err(); err != nil {
			return err
		}
		for _, job := range b.scriptJobs(ctx, store, heir) {
			elapsed, longest, err := timeScripts(ctx, client, job.run)
			if err != nil {
				return fmt.Errorf("%s: %w", job.name, err)
			}
			row := []string{job.name, number(milliseconds(elapsed)), number(milliseconds(longest))}
			b.progress("%s scripts: %s: %s ms, the longest %s ms", s.name, row[0], row[1], row[2])
			rows = append(rows, append(row, atMost(milliseconds(longest), mostMilliseconds, " ms")...))
		}
		return nil
	})
	if err != nil {
		return err
	}
	b.print("\n## The longest script on %s\n\n%s messages of %d bytes in one queue, and %s queues with a subscription and a message each. ",
		s.title, number(float64(b.pile)), countedBody, number(float64(b.subscriptions)))
	b.print("A command of under 1 ms shows as 0.\n")
	b.printTable(1, rows)
	return nil
}

func timeScripts(ctx context.Context, client *goredis.Client, run func() error) (elapsed, longest time.Duration, _ error) {
	if err := client.Do(ctx, "slowlog", "reset").Err(); err != nil {
		return 0, 0, err
	}
	started := time.Now()
	if err := run(); err != nil {
		return 0, 0, err
	}
	elapsed = time.Since(started)
	entries, err := client.SlowLogGet(ctx, -1).Result()
	for _, entry := range entries {
		if entry.Args[0] != "slowlog" {
			longest = max(longest, entry.Duration)
		}
	}
	return elapsed, longest, err
}

// scriptJobs run in order, each on what those before have left.
func (b *bench) scriptJobs(ctx context.Context, store, heir *storage.Store) []scriptJob {
	tenth := b.pile / 10
	send := func(template storage.Message, count int) func() error {
		return func() error { return fillTogether(ctx, store, template, count, countedBody) }
	}
	stats := func() error { return dropResult(store.Stats(ctx)) }
	return []scriptJob{
		{"Send a tenth", send(storage.Message{}, tenth)},
		{"Lease them", func() error { return leaseMany(ctx, store, tenth) }},
		{"Stats of the tenth", stats},
		{"Send the rest", send(storage.Message{}, b.pile-tenth)},
		{"Stats of all", stats},
		{"Recall", func() error { return dropResult(store.Recall(ctx, workload.Queue)) }},
		{"Subscribe", func() error { return subscribeMany(ctx, store, b.subscriptions) }},
		{"Publish one message to every queue", func() error { return dropResult(store.Publish(ctx, "news", storage.Message{})) }},
		{"Stats with the queues", stats},
		{"List the queues", func() error { return dropResult(store.Queues(ctx)) }},
		{"Send a tenth that expires", send(storage.Message{TTL: time.Microsecond}, tenth)},
		{"Stats with the expired", stats},
		{"Sweep", func() error { return dropResult(store.Sweep(ctx)) }},
		{"Export", func() error { return dropResult(store.Export(ctx, io.Discard, storage.TransferOptions{})) }},
		{"Adopt", func() error { return dropResult(heir.Adopt(ctx, store.Partition())) }},
		{"Purge", func() error { return dropResult(heir.Purge(ctx, workload.Queue)) }},
	}
}

func dropResult[T any](_ T, err error) error { return err }

func leaseMany(ctx context.Context, store *storage.Store, count int) error {
	for count > 0 {
		deliveries, err := store.Receive(ctx, workload.Queue, storage.Max(min(count, storage.MaxReceive)), storage.Lease(time.Hour))
		if err != nil || len(deliveries) == 0 {
			return errors.Join(err, fmt.Errorf("%d messages were not leased", count))
		}
		count -= len(deliveries)
	}
	return nil
}

func subscribeMany(ctx context.Context, store *storage.Store, queues int) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i := range queues {
		group.Go(func() error { return store.Subscribe(ctx, "subscriber-"+strconv.Itoa(i), "news") })
	}
	return group.Wait()
}
