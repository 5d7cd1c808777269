package factory

import (
	"cmp"
	"context"
	"fmt"

	"github.com/restante-mq/restante/storage"
)

// Factories are openers by their factory names, as in Factories{"Sqlite": sqlite.Open}.
type Factories map[string]storage.Opener

// Open reads a settings file, and opens the store of the connection that has the broker's name.
// That connection's driver chooses among the factories. An empty name means [storage.DefaultBroker].
// The caller closes the store. For several stores, use one [Registry].
func Open(ctx context.Context, file, broker string, factories Factories, options storage.Options) (*storage.Store, error) {
	settings, err := LoadSettings(file)
	if err != nil {
		return nil, err
	}
	registry := NewRegistry(settings)
	for name, open := range factories {
		if err := registry.Register(name, open); err != nil {
			return nil, err
		}
	}
	connection, err := settings.Find(cmp.Or(broker, options.Broker))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return registry.OpenWith(ctx, connection.Driver, connection.Name, options)
}
