package builtin_test

import (
	"context"
	"fmt"
	"log"

	"github.com/restante-mq/restante/factory/builtin"
	"github.com/restante-mq/restante/storage"
)

// The settings file chooses among all engines.
func ExampleOpen() {
	store, err := builtin.Open(context.Background(), "testdata/settings.yaml", "QueueServer", storage.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	fmt.Println(store.Partition().Broker)
	// Output: QueueServer
}
