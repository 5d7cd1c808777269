package gocloud_test

import (
	"context"
	"fmt"
	"log"

	"gocloud.dev/pubsub"

	"github.com/restante-mq/restante/adapters/gocloud"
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

	mux := new(pubsub.URLMux) // or pubsub.DefaultURLMux()
	check(gocloud.Register(mux, store))

	billing, err := mux.OpenSubscription(ctx, "restante://subscription/billing?topic=orders")
	check(err)
	defer func() { check(billing.Shutdown(context.Background())) }()
	orders, err := mux.OpenTopic(ctx, "restante://topic/orders")
	check(err)
	defer func() { check(orders.Shutdown(context.Background())) }()

	check(orders.Send(ctx, &pubsub.Message{Body: []byte("tea")}))
	m, err := billing.Receive(ctx)
	check(err)
	fmt.Println("billing for", string(m.Body))
	m.Ack()
	// Output: billing for tea
}
