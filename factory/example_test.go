package factory_test

import (
	"context"
	"fmt"
	"log"

	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

func Example() {
	ctx := context.Background()
	registry := factory.NewRegistry(factory.Settings{
		Data: []factory.Connection{{Name: "QueueServer", Driver: "Memory", Value: "memory:"}},
	})
	if err := registry.Register("Memory", memory.Open); err != nil {
		log.Fatal(err)
	}
	store, err := registry.Open(ctx, "Memory", "QueueServer")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	fmt.Println(store.Partition().Broker)
	// Output: QueueServer
}

func ExampleRegistry_OpenWith() {
	registry := factory.NewRegistry(factory.Settings{
		Messaging: []factory.Connection{{Name: "Telemetry", Driver: "Memory", Value: "memory:"}},
	})
	if err := registry.Register("Memory", memory.Open); err != nil {
		log.Fatal(err)
	}
	store, err := registry.OpenWith(context.Background(), "Memory", "Telemetry", storage.Options{
		Identity: storage.Identity{Name: "plant-7"},
		MaxBody:  16 << 20,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	fmt.Println(store.Partition())
	// Output: Telemetry:plant-7
}

func ExampleParseSettings() {
	settings, err := factory.ParseSettings([]byte(`
data:
  connectionSettings:
    - {name: QueueServer, driver: Sqlite, value: messages.db}
`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(settings.Data)
	// Output: ["QueueServer" (Sqlite)]
}
