package storage_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

func ExampleStore_Work() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store, err := storage.Open(ctx, memory.Open, "", storage.Options{})
	check(err)
	defer store.Close()
	_, err = store.Send(ctx, "orders", storage.Message{Body: []byte(`{"item": "tea"}`)})
	check(err)
	ship := func(_ context.Context, item string) error {
		fmt.Println("shipping", item)
		stop()
		return nil
	}

	type order struct{ Item string }
	handler := storage.JSON(func(ctx context.Context, d *storage.Delivery, o order) error {
		if o.Item == "" {
			return d.Reject(ctx, "no item")
		}
		return ship(ctx, o.Item)
	})
	err = store.Work(ctx, "orders", handler, storage.WorkOptions{Concurrency: 8, Timeout: time.Minute})
	check(err)
	// Output: shipping tea
}

func logged(next storage.Handler) storage.Handler {
	return func(ctx context.Context, d *storage.Delivery) error {
		err := next(ctx, d)
		fmt.Println(d.ID, "ended with", err)
		return err
	}
}

func ExampleMiddleware() {
	ctx := context.Background()
	store, err := storage.Open(ctx, memory.Open, "", storage.Options{})
	check(err)
	defer store.Close()
	_, err = store.Send(ctx, "orders", storage.Message{ID: "order-1"})
	check(err)

	options := storage.WorkOptions{Middleware: []storage.Middleware{logged}, Receive: []storage.ReceiveOption{storage.Wait(0)}}
	check(store.Work(ctx, "orders", func(context.Context, *storage.Delivery) error { return nil }, options))
	// Output: order-1 ended with <nil>
}

func TestAReminderComesADayLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		store, err := storage.Open(ctx, memory.Open, "", storage.Options{})
		require.NoError(t, err)
		defer store.Close()

		sent := time.Now()
		_, err = store.Send(ctx, "reminders", storage.Message{Delay: 24 * time.Hour})
		require.NoError(t, err)
		require.NoError(t, store.Work(ctx, "reminders", func(context.Context, *storage.Delivery) error {
			stop()
			return nil
		}, storage.WorkOptions{}))
		require.Equal(t, 24*time.Hour, time.Since(sent))
	})
}
