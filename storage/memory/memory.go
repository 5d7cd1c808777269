// Package memory keeps a store's data in this process, for tests and for
// brokers that may forget. It keeps every promise but durability.
package memory

import (
	"context"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/ordered"
)

// Open is a storage.Opener onto a new, empty engine. It ignores the DSN.
func Open(ctx context.Context, config driver.Config) (driver.Driver, error) {
	return New().Open(ctx, config)
}

// Engine is a database that several stores and partitions can share. Its data
// outlives the stores, and goes when the engine is garbage-collected.
type Engine struct {
	tree  tree
	users ordered.Users
}

// New returns an empty engine.
func New() *Engine { return &Engine{} }

// Open is a storage.Opener onto this engine. It ignores the DSN.
func (e *Engine) Open(ctx context.Context, config driver.Config) (driver.Driver, error) {
	d, err := e.users.Open(ctx, &e.tree, config)
	if err != nil {
		return nil, err
	}
	return d, nil
}
