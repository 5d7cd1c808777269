package sqlite_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/storage"
)

func run(ctx context.Context, file string) error {
	store, err := storage.Open(ctx, sqlite.Open, file, storage.Options{})
	if err != nil {
		return err
	}
	defer store.Close()

	if _, err := store.Send(ctx, "orders", storage.Message{Body: []byte("one tea")}); err != nil {
		return err
	}
	for d, err := range store.Consume(ctx, "orders") {
		if err != nil {
			return err
		}
		fmt.Printf("%s, attempt %d\n", d.Body, d.Attempt)
		return d.Ack(ctx) // a worker would go on to the next
	}
	return ctx.Err()
}

func Example() {
	folder, err := os.MkdirTemp("", "restante")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	if err := run(context.Background(), filepath.Join(folder, "restante.db")); err != nil {
		fmt.Println(err)
	}
	// Output: one tea, attempt 1
}
