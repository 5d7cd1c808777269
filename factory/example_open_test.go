package factory_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/restante-mq/restante/database/postgres"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/storage"
)

// The settings file chooses among the engines that the program links.
func ExampleOpen() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "restante")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	file := folder + "/settings.yaml"
	settings := "data: {connectionSettings: [{name: QueueServer, driver: Sqlite, value: '" + folder + "/broker.db'}]}"
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		log.Print(err)
		return
	}

	engines := factory.Factories{"Sqlite": sqlite.Open, "PostgreSql": postgres.Open}
	store, err := factory.Open(ctx, file, "QueueServer", engines, storage.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer store.Close()
	fmt.Println(store.Partition().Broker)
	// Output: QueueServer
}
