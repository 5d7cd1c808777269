// Package builtin registers every engine that comes with Restante. Importing it
// links all of their database drivers; a program that needs one engine can
// register just that with [factory.Registry.Register].
package builtin

import (
	"errors"

	"github.com/restante-mq/restante/database/mssql"
	"github.com/restante-mq/restante/database/mysql"
	"github.com/restante-mq/restante/database/postgres"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/storage/memory"
)

// Register adds every engine under its factory name. If a name is taken, it
// keeps its factory, the others are added, and the error is [factory.ErrRegistered].
func Register(registry *factory.Registry) error {
	return errors.Join(
		registry.Register("Sqlite", sqlite.Open),
		registry.Register("PostgreSql", postgres.Open),
		registry.Register("MySql", mysql.Open),
		registry.Register("MsSql", mssql.Open),
		registry.Register("Memory", memory.Open),
	)
}

// NewRegistry returns a registry that has every engine.
func NewRegistry(settings factory.Settings) *factory.Registry {
	registry := factory.NewRegistry(settings)
	_ = Register(registry) // no name is taken in a new registry
	return registry
}
