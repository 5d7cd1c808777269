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
	// Until ctx ends. Returning nil acknowledges; an error or a panic means a retry.
	return store.Work(ctx, "orders", func(ctx context.Context, d *storage.Delivery) error {
		log.Printf("%s, attempt %d", d.Body, d.Attempt)
		return nil
	}, storage.WorkOptions{Concurrency: 8})
}

// reader prints what is logged, and then plays the user's Ctrl-C.
type reader struct{ stop func() }

func (r reader) Write(line []byte) (int, error) {
	defer r.stop()
	return os.Stdout.Write(line[len("2006/01/02 15:04:05 "):])
}

func Example() {
	folder, err := os.MkdirTemp("", "restante")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	file := filepath.Join(folder, "restante.db")
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	defer log.SetOutput(log.Writer())
	log.SetOutput(reader{stop})
	if err := run(ctx, file); err != nil {
		fmt.Println(err)
	}
	// Output: one tea, attempt 1
}
