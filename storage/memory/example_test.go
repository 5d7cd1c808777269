package memory_test

import (
	"context"
	"fmt"
	"log"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

// Stores on one engine see the same data, as processes do on one database.
func ExampleNew() {
	ctx := context.Background()
	engine := memory.New()

	producer, err := storage.Open(ctx, engine.Open, "", storage.Options{})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := producer.Send(ctx, "orders", storage.Message{Body: []byte("two pizzas")}); err != nil {
		log.Fatal(err)
	}
	if err := producer.Close(); err != nil {
		log.Fatal(err)
	}

	consumer, err := storage.Open(ctx, engine.Open, "", storage.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer consumer.Close()
	deliveries, err := consumer.Receive(ctx, "orders")
	fmt.Println(string(deliveries[0].Body), err)
	// Output: two pizzas <nil>
}
