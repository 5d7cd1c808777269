package storage_test

import (
	"context"
	"fmt"
	"log"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	store, err := storage.Open(ctx, memory.Open, "", storage.Options{})
	check(err)
	defer store.Close()

	_, err = store.Send(ctx, "orders", storage.Message{Body: []byte("two pizzas")})
	check(err)

	// Without Wait, the work goes on until ctx ends.
	check(store.Work(ctx, "orders", func(ctx context.Context, d *storage.Delivery) error {
		fmt.Println(string(d.Body))
		return nil // which acknowledges it
	}, storage.WorkOptions{Receive: []storage.ReceiveOption{storage.Wait(0)}}))
	// Output: two pizzas
}

func ExampleStore_Consume() {
	ctx := context.Background()
	store, err := storage.Open(ctx, memory.Open, "", storage.Options{})
	check(err)
	defer store.Close()
	_, err = store.Send(ctx, "orders", storage.Message{Body: []byte("two pizzas")})
	check(err)

	// Without Wait, the loop runs until ctx ends.
	for d, err := range store.Consume(ctx, "orders", storage.Wait(0)) {
		check(err)
		fmt.Println(string(d.Body))
		check(d.Ack(ctx))
	}
	// Output: two pizzas
}

func ExampleStore_Publish() {
	ctx := context.Background()
	store, err := storage.Open(ctx, memory.Open, "", storage.Options{})
	check(err)
	defer store.Close()

	check(store.Subscribe(ctx, "billing", "orders.*.paid"))
	check(store.Subscribe(ctx, "audit", "orders.>"))
	for _, topic := range []string{"orders.eu.paid", "orders.eu.cancelled", "stock.low"} {
		receipt, err := store.Publish(ctx, topic, storage.Message{})
		check(err)
		fmt.Println(topic, receipt.Queues)
	}
	// Output:
	// orders.eu.paid 2
	// orders.eu.cancelled 1
	// stock.low 0
}

func ExampleStore_Replay() {
	ctx := context.Background()
	store, err := storage.Open(ctx, memory.Open, "", storage.Options{})
	check(err)
	defer store.Close()

	check(store.SetPolicy(ctx, "orders", storage.Policy{MaxAttempts: 1}))
	_, err = store.Send(ctx, "orders", storage.Message{ID: "order-1"})
	check(err)
	for d, err := range store.Consume(ctx, "orders", storage.Wait(0)) {
		check(err)
		check(d.Nack(ctx, "out of dough"))
	}
	for dead, err := range store.DeadLetters(ctx, "orders") {
		check(err)
		fmt.Printf("%s: %s\n", dead.ID, dead.Reason)
	}
	fmt.Println(store.ReplayAll(ctx, "orders"))
	// Output:
	// order-1: attempt limit reached: out of dough
	// 1 <nil>
}

// A batch moves work from one queue to the next, never leaving it in both or in neither.
func ExampleBatch() {
	ctx := context.Background()
	store, err := storage.Open(ctx, memory.Open, "", storage.Options{})
	check(err)
	defer store.Close()

	_, err = store.Send(ctx, "orders", storage.Message{Body: []byte("two pizzas")})
	check(err)
	for d, err := range store.Consume(ctx, "orders", storage.Wait(0)) {
		check(err)
		var b storage.Batch
		b.Ack(d)
		b.Send("kitchen", storage.Message{Body: d.Body})
		_, err = store.Apply(ctx, &b)
		check(err)
	}

	stats, err := store.Stats(ctx)
	check(err)
	for _, queue := range stats {
		fmt.Println(queue.Name, queue.Ready)
	}
	// Output:
	// kitchen 1
	// orders 0
}

func ExampleStore_Set() {
	ctx := context.Background()
	store, err := storage.Open(ctx, memory.Open, "", storage.Options{})
	check(err)
	defer store.Close()

	for _, reading := range []string{"19 °C", "21 °C"} {
		_, err = store.Set(ctx, "retained", storage.Message{ID: "kitchen", Body: []byte(reading)})
		check(err)
	}
	for record, err := range store.Get(ctx, "retained") {
		check(err)
		fmt.Println(record.ID, string(record.Body))
	}
	// Output: kitchen 21 °C
}
