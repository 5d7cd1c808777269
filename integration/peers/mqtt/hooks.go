package main

import (
	"context"
	"errors"

	badgerdb "github.com/dgraph-io/badger/v4"
	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/hooks/storage/badger"
	"github.com/mochi-mqtt/server/v2/hooks/storage/bolt"
	"github.com/mochi-mqtt/server/v2/hooks/storage/pebble"

	"github.com/restante-mq/restante/adapters/mochi"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/storage"
)

// hook makes a server store at a path, with a sync for each commit.
type hook struct {
	title string
	// attach returns what closes the server and its storage.
	attach func(ctx context.Context, server *mqtt.Server, path string) (stop func() error, err error)
}

// allHooks begins with Restante's, and then the one that the target names.
func allHooks() []hook {
	return []hook{
		{"Restante on SQLite", attachRestante},
		{"bolt", func(_ context.Context, server *mqtt.Server, path string) (func() error, error) {
			return server.Close, server.AddHook(new(bolt.Hook), &bolt.Options{Path: path})
		}},
		{"pebble, sync", func(_ context.Context, server *mqtt.Server, path string) (func() error, error) {
			return server.Close, server.AddHook(new(pebble.Hook), &pebble.Options{Path: path, Mode: pebble.Sync})
		}},
		{"badger, sync", func(_ context.Context, server *mqtt.Server, path string) (func() error, error) {
			options := badgerdb.DefaultOptions(path).WithSyncWrites(true)
			return server.Close, server.AddHook(new(badger.Hook), &badger.Options{Path: path, Options: &options})
		}},
	}
}

func attachRestante(ctx context.Context, server *mqtt.Server, path string) (func() error, error) {
	store, err := storage.Open(ctx, sqlite.Open, path, storage.Options{})
	if err != nil {
		return server.Close, err
	}
	return func() error { return errors.Join(server.Close(), store.Close()) }, mochi.Attach(ctx, server, store, mochi.Options{Bridge: true})
}
