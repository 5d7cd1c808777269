package factory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// Registry opens stores from named factories and connections. It is safe for
// concurrent use.
type Registry struct {
	settings Settings

	mu        sync.Mutex
	factories map[string]storage.Opener
	// identity has no name until the first use.
	identity storage.Identity
}

// NewRegistry returns a registry with a copy of settings and no factories.
func NewRegistry(settings Settings) *Registry {
	settings.Data, settings.Messaging = slices.Clone(settings.Data), slices.Clone(settings.Messaging)
	return &Registry{settings: settings}
}

// Register adds a factory. A name that is taken, in any letter case, is [ErrRegistered].
func (r *Registry) Register(name string, open storage.Opener) error {
	if name == "" || open == nil {
		return fmt.Errorf("%w: a factory needs a name and an opener", storage.ErrInvalid)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.registered(name) != "" {
		return fmt.Errorf("%w: %q", ErrRegistered, name)
	}
	if r.factories == nil {
		r.factories = map[string]storage.Opener{}
	}
	r.factories[name] = open
	return nil
}

// registered returns a factory's name as it was registered, or "". The caller holds the mutex.
func (r *Registry) registered(name string) string {
	for known := range r.factories {
		if strings.EqualFold(known, name) {
			return known
		}
	}
	return ""
}

// Names returns the names of the registered factories, sorted.
func (r *Registry) Names() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.factories))
}

// String lists the factories and connections, without any connection's value.
func (r *Registry) String() string {
	return fmt.Sprintf("factories: %s; %v", listOrNone(r.Names()), r.settings)
}

// GoString keeps the connections' values out of the %#v format.
func (r *Registry) GoString() string { return "&factory.Registry{" + r.String() + "}" }

// Identity returns the storage identity that the environment gives the registry's
// stores. The first call, or the first open, finds it with [storage.Identity.Resolve].
// Later changes to the environment or the host name do not move it.
//
// If it is only the host name, a store takes its connection's identity instead, or
// joins the partition that is in use. [storage.Store.Identity] tells which.
func (r *Registry) Identity() (storage.Identity, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var err error
	r.identity, err = r.identity.Resolve()
	return r.identity, err
}

// Connection returns the connection that [Registry.Open] would use, without
// connecting. Its driver is spelled as the factory was registered. It fails with [ErrNoFactory] or [ErrNoConnection].
func (r *Registry) Connection(factoryName, broker string) (Connection, error) {
	r.mu.Lock()
	name := r.registered(factoryName)
	r.mu.Unlock()
	if name == "" {
		return Connection{}, unknownFactory(factoryName, r.Names())
	}
	connection, err := r.settings.find(name, broker)
	if err == nil {
		connection.Driver = name
	}
	return connection, err
}

func (r *Registry) opener(factoryName string) storage.Opener {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.factories[factoryName]
}

// Migrate creates or upgrades the tables of a broker's connection, and stores nothing in them.
// Any number of processes may do so at once. Opening a store migrates too, unless
// [storage.Options.SkipMigrations] is set.
func (r *Registry) Migrate(ctx context.Context, factoryName, broker string) error {
	connection, err := r.Connection(factoryName, broker)
	if err != nil {
		return err
	}
	// An opener asks for the identity once the schema is ready, and before it creates the partition. Stop it there.
	migrated := errors.New("migrated")
	opened, err := r.opener(connection.Driver)(ctx, driver.Config{
		DSN: connection.Value, Schema: connection.Schema, Partition: driver.Partition{Broker: connection.Name}, Logger: slog.Default(),
		Hooks: &driver.Hooks{Choose: func(context.Context, driver.Directory) (string, error) { return "", migrated }},
	})
	switch {
	case err == nil:
		return opened.Close()
	case errors.Is(err, migrated):
		return nil
	}
	return fmt.Errorf("connection %v: %w", connection, err)
}

// Open returns a broker's store, on the connection that has exactly the broker's
// name and the factory's name as its driver. There is no default connection. An
// empty broker name means [storage.DefaultBroker]. The caller closes the store.
func (r *Registry) Open(ctx context.Context, factoryName, broker string) (*storage.Store, error) {
	return r.OpenWith(ctx, factoryName, broker, storage.Options{})
}

// OpenWith is [Registry.Open] with options. For this store, an identity or a
// schema that they give replaces the registry's or the connection's.
func (r *Registry) OpenWith(ctx context.Context, factoryName, broker string, options storage.Options) (*storage.Store, error) {
	broker = cmp.Or(broker, options.Broker)
	if options.Broker != "" && options.Broker != broker {
		return nil, fmt.Errorf("%w: the broker is %q, but its options say %q", storage.ErrInvalid, broker, options.Broker)
	}
	identity, unresolved := r.Identity()
	connection, err := r.Connection(factoryName, broker)
	switch {
	case err != nil:
		return nil, err
	case options.Identity.Name != "": // the caller's comes first
	case connection.Identity != "" && (unresolved != nil || identity.Source == storage.FromHostName):
		options.Identity = storage.Identity{Name: connection.Identity, Source: storage.FromSettings}
	case unresolved != nil:
		return nil, unresolved
	default:
		options.Identity = identity
	}
	options.SettingsFile = cmp.Or(options.SettingsFile, r.settings.file)
	options.Broker = connection.Name
	options.Schema = cmp.Or(options.Schema, connection.Schema)
	options.AcceptDataLoss = options.AcceptDataLoss || connection.AcceptDataLoss
	store, err := storage.Open(ctx, r.opener(connection.Driver), connection.Value, options)
	if err != nil {
		return nil, fmt.Errorf("connection %v: %w", connection, err)
	}
	return store, nil
}
