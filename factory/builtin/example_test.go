package builtin_test

import (
	"context"
	"fmt"
	"log"

	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/factory/builtin"
)

// The settings file chooses the engine.
func ExampleNewRegistry() {
	settings, err := factory.LoadSettings("testdata/settings.yaml")
	if err != nil {
		log.Fatal(err)
	}
	connection, err := settings.Find("QueueServer")
	if err != nil {
		log.Fatal(err)
	}
	store, err := builtin.NewRegistry(settings).Open(context.Background(), connection.Driver, connection.Name)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	fmt.Println(connection)
	// Output: "QueueServer" (Memory)
}
