package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/factory/builtin"
	"github.com/restante-mq/restante/internal/connstring"
	"github.com/restante-mq/restante/internal/remedy"
	"github.com/restante-mq/restante/storage"
)

const (
	defaultDSN  = "sqlite:restante.db"
	dsnVariable = remedy.DSNVariable
)

// storeFlags choose the store.
type storeFlags struct {
	dsn, config, broker, identity, schema nonEmpty
	noMigrate, acceptDataLoss             bool
	maxBody                               bodyLimit
	// configText is kept, since a file that is a pipe can be read only once.
	configText []byte
}

func (f *storeFlags) addTo(flags *pflag.FlagSet) {
	f.broker, f.maxBody = storage.DefaultBroker, storage.DefaultMaxBody
	flags.Var(&f.dsn, "dsn", "the store's `URL`: "+schemeList()+" (default $"+dsnVariable+", else "+defaultDSN+")")
	flags.Var(&f.config, "config", "a YAML, JSON or .option `FILE` of connection settings, instead of --dsn")
	flags.Var(&f.broker, "broker", "the broker's `NAME`, which is also that of its connection")
	flags.Var(&f.identity, "identity", "the storage identity's `NAME` (default $"+string(storage.FromEnvironment)+", else the connection's, else the one in use, else the host name)")
	flags.Var(&f.schema, "schema", "the `NAME` of the SQL schema that holds the tables, on a server")
	flags.BoolVar(&f.noMigrate, "no-migrate", false, "fail on an old schema instead of upgrading it")
	flags.BoolVar(&f.acceptDataLoss, "accept-data-loss", false, "write to a database whose settings may lose confirmed messages")
	flags.Var(&f.maxBody, "max-body", "the largest body to accept: a `SIZE` of up to 64MiB")
}

// connection returns the chosen connection, whose driver is a builtin factory.
func (f *storeFlags) connection() (factory.Connection, error) {
	if f.config == "" {
		return connectionOf(cmp.Or(string(f.dsn), strings.TrimSpace(os.Getenv(dsnVariable)), defaultDSN), f.broker, f.schema)
	}
	if f.dsn != "" {
		return factory.Connection{}, misuse("--dsn and --config cannot be used together")
	}
	text, err := f.readConfig()
	if err != nil {
		return factory.Connection{}, err
	}
	var connection factory.Connection
	settings, err := factory.ParseSettings(text)
	if err == nil {
		connection, err = settings.Find(string(f.broker))
	}
	if err == nil { // its driver must be a factory's name
		connection, err = builtin.NewRegistry(settings).Connection(connection.Driver, connection.Name)
	}
	if err != nil {
		return factory.Connection{}, fmt.Errorf("%s: %w", f.config, err)
	}
	connection.Schema = cmp.Or(string(f.schema), connection.Schema)
	return connection, nil
}

// connectionOf finds the factory by the DSN's scheme. It keeps the DSN out of its error, since it may hold a password.
func connectionOf(dsn string, broker, schema nonEmpty) (factory.Connection, error) {
	engine := builtin.EngineOf(dsn)
	if engine.Name == "" && connstring.IsList(dsn) {
		return factory.Connection{}, misuse("a list of settings does not say which engine it is for; " +
			"put sqlite:, postgres:, mysql:, sqlserver: or redis: before it, as in 'postgres:Host=db;Database=post'")
	} else if engine.Name == "" {
		return factory.Connection{}, misuse("the DSN must begin with one of %s (as in %s)", schemeList(), defaultDSN)
	}
	return factory.Connection{Name: string(broker), Driver: engine.Name, Value: dsn, Schema: string(schema)}, nil
}

func schemeList() string {
	var schemes []string
	for _, engine := range builtin.Engines() {
		schemes = append(schemes, engine.Schemes[0])
	}
	return strings.Join(schemes, " ")
}

func (f *storeFlags) readConfig() ([]byte, error) {
	if f.configText == nil {
		text, err := os.ReadFile(string(f.config))
		if err != nil {
			return nil, fmt.Errorf("reading the settings: %w", err)
		}
		f.configText = text
	}
	return f.configText, nil
}

// target writes migrate commands for the user to paste. They work on the schema, so it leaves out the identity.
func (a *app) target(connection factory.Connection) remedy.Target {
	return remedy.Target{DSN: connection.Value, SettingsFile: string(a.flags.config), Schema: connection.Schema, Broker: connection.Name}
}
