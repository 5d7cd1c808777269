package work_test

import (
	"context"
	"fmt"
	"log"

	"golang.org/x/time/rate"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

func Example_rateLimit() {
	ctx := context.Background()
	store, err := storage.Open(ctx, memory.Open, "", storage.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	_, err = store.SendMany(ctx, "mail", []storage.Message{{ID: "first"}, {ID: "second"}})
	fmt.Println(err)

	options := storage.WorkOptions{Receive: []storage.ReceiveOption{storage.Wait(0)}}
	options.Limiter = rate.NewLimiter(100, 1) // 100 a second, with no bursts
	fmt.Println(store.Work(ctx, "mail", func(_ context.Context, d *storage.Delivery) error {
		fmt.Println(d.ID)
		return nil
	}, options))
	// Output:
	// <nil>
	// first
	// second
	// <nil>
}
