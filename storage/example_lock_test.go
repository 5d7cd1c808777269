package storage_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/storage"
)

func serveWhenActive(ctx context.Context, store *storage.Store, serve func(context.Context) error) error {
	lock, err := store.Lock(ctx, storage.LockOptions{}) // a standby waits here
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		<-lock.Lost()
		stop()
	}()
	return serve(ctx)
}

// Two brokers share a database. The standby serves once the active one has gone.
func ExampleStore_Lock() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "restante")
	check(err)
	defer os.RemoveAll(folder)
	open := func() *storage.Store {
		store, err := storage.Open(ctx, sqlite.Open, filepath.Join(folder, "restante.db"), storage.Options{})
		check(err)
		return store
	}
	active, standby := open(), open()
	defer standby.Close()

	_, err = active.Lock(ctx, storage.LockOptions{})
	check(err)
	served := make(chan error)
	go func() {
		served <- serveWhenActive(ctx, standby, func(ctx context.Context) error {
			for d, err := range standby.Consume(ctx, "orders") {
				check(err)
				fmt.Println("the standby delivers", string(d.Body))
				return d.Ack(ctx)
			}
			return ctx.Err()
		})
	}()

	_, err = active.Send(ctx, "orders", storage.Message{Body: []byte("one tea")})
	check(err)
	fmt.Println("the active broker stops")
	check(active.Close())
	check(<-served)
	// Output:
	// the active broker stops
	// the standby delivers one tea
}
