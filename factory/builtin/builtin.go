// Package builtin is the table of the engines that come with Restante: their
// factory names, URL schemes and openers. Importing it links all of their database
// drivers; a program that needs one engine can register just that with
// [factory.Registry.Register].
package builtin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/database/mssql"
	"github.com/restante-mq/restante/database/mysql"
	"github.com/restante-mq/restante/database/postgres"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/internal/connstring"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/file"
	"github.com/restante-mq/restante/storage/journal"
	"github.com/restante-mq/restante/storage/memory"
	"github.com/restante-mq/restante/storage/redis"
)

// Engine is a row of [Engines].
type Engine struct {
	// Name is its factory's name.
	Name string
	// Schemes are the usual prefixes of its DSNs. Help texts and errors show the first.
	Schemes []string
	Open    storage.Opener
	// Dialect is nil unless the engine is a SQL database.
	Dialect func() *database.Dialect
}

const journalName = "Journal"

// Engines returns every engine. A row here is all that a new one needs to reach
// [Register] and the restante command, with its --dsn, help and migrations.
func Engines() []Engine {
	return []Engine{
		{"Sqlite", []string{"sqlite:"}, sqlite.Open, sqlite.Dialect},
		{"PostgreSql", []string{"postgres://", "postgresql://"}, postgres.Open, postgres.Dialect},
		{"MySql", []string{"mysql://", "mariadb://"}, mysql.Open, mysql.Dialect},
		{"MsSql", []string{"sqlserver://"}, mssql.Open, mssql.Dialect},
		{"Redis", []string{"redis://", "rediss://"}, redis.Open, nil},
		{"File", []string{"dir:"}, file.Shared(), nil},
		{journalName, []string{"journal:"}, journal.New(openSQL), nil},
		{"Memory", []string{"memory:"}, memory.Open, nil},
	}
}

// EngineOf returns the engine whose scheme begins the DSN, or the zero Engine. It knows other libraries' schemes too.
func EngineOf(dsn string) Engine {
	name := string(connstring.EngineOf(dsn))
	for _, engine := range Engines() {
		if engine.Name == name || slices.ContainsFunc(engine.Schemes, func(scheme string) bool { return strings.HasPrefix(dsn, scheme) }) {
			return engine
		}
	}
	return Engine{}
}

// DialectOf returns the dialect and the DSN of a connection's SQL database, which
// may be behind a journal. The dialect is nil if there is no such database.
func DialectOf(connection factory.Connection) (*database.Dialect, string) {
	name, dsn := connection.Driver, connection.Value
	if strings.EqualFold(name, journalName) {
		_, dsn = journal.SplitDSN(dsn)
		name = EngineOf(dsn).Name
	}
	for _, engine := range Engines() {
		if strings.EqualFold(engine.Name, name) && engine.Dialect != nil {
			return engine.Dialect(), dsn
		}
	}
	return nil, ""
}

// openSQL opens the database behind a journal, which its DSN's scheme chooses.
func openSQL(ctx context.Context, config driver.Config) (driver.Driver, error) {
	if engine := EngineOf(config.DSN); engine.Dialect != nil {
		return engine.Open(ctx, config)
	}
	var schemes []string
	for _, engine := range Engines() {
		if engine.Dialect != nil {
			schemes = append(schemes, engine.Schemes[0])
		}
	}
	return nil, fmt.Errorf("%w: after the comma, the DSN must go on with %s; a list of settings goes after its scheme, as in postgres:Host=db;…",
		driver.ErrInvalid, english.WordSeries(schemes, "or"))
}

// Register adds every engine under its factory name. If a name is taken, it
// keeps its factory, the others are added, and the error is [factory.ErrRegistered].
func Register(registry *factory.Registry) error {
	var errs []error
	for _, engine := range Engines() {
		errs = append(errs, registry.Register(engine.Name, engine.Open))
	}
	return errors.Join(errs...)
}

// NewRegistry returns a registry that has every engine.
func NewRegistry(settings factory.Settings) *factory.Registry {
	registry := factory.NewRegistry(settings)
	_ = Register(registry) // no name is taken in a new registry
	return registry
}

// Open is [factory.Open] with every engine.
func Open(ctx context.Context, file, broker string, options storage.Options) (*storage.Store, error) {
	factories := factory.Factories{}
	for _, engine := range Engines() {
		factories[engine.Name] = engine.Open
	}
	return factory.Open(ctx, file, broker, factories, options)
}
