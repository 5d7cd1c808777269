package main

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/restante-mq/restante/cmd/restante/workload"
	"github.com/restante-mq/restante/storage"
)

// fill adds messages like the template to the workload's queue.
func fill(ctx context.Context, store *storage.Store, template storage.Message, count int) error {
	return fillWith(ctx, store, template, count, workload.DefaultBodySize)
}

// fillTogether has several senders, so that the server never waits for the next batch.
func fillTogether(ctx context.Context, store *storage.Store, template storage.Message, count, bodySize int) error {
	const senders = 4
	group, ctx := errgroup.WithContext(ctx)
	for i := range min(senders, count) {
		group.Go(func() error { return fillWith(ctx, store, template, (count-i+senders-1)/senders, bodySize) })
	}
	return group.Wait()
}

func fillWith(ctx context.Context, store *storage.Store, template storage.Message, count, bodySize int) error {
	system := restante{Restante: workload.Restante{Store: store}, template: template}
	return workload.Fill(ctx, system, workload.Settings{Backlog: count, BodySize: bodySize})
}
