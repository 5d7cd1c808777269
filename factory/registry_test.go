package factory_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

// newRegistry has the factories Sqlite and PostgreSql, which both use open.
func newRegistry(t *testing.T, settings factory.Settings, open storage.Opener) *factory.Registry {
	t.Helper()
	registry := factory.NewRegistry(settings)
	require.NoError(t, registry.Register("Sqlite", open))
	require.NoError(t, registry.Register("PostgreSql", open))
	return registry
}

func oneConnection() factory.Settings {
	return factory.Settings{Data: []factory.Connection{{Name: "QueueServer", Driver: "Sqlite", Value: "u:hunter2@db"}}}
}

func mustOpen(t *testing.T, registry *factory.Registry, options storage.Options) *storage.Store {
	t.Helper()
	store, err := registry.OpenWith(t.Context(), "Sqlite", "", options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func TestRegisterRefusesATakenNameAndNothing(t *testing.T) {
	registry := newRegistry(t, factory.Settings{}, memory.Open)
	require.ErrorIs(t, registry.Register("Sqlite", memory.Open), factory.ErrRegistered)
	require.ErrorIs(t, registry.Register("", memory.Open), storage.ErrInvalid)
	require.ErrorIs(t, registry.Register("Other", nil), storage.ErrInvalid)
}

func TestTheConnectionIsTheFirstThatHasTheNameAndSuitsTheFactory(t *testing.T) {
	var opened driver.Config
	registry := newRegistry(t, factory.Settings{
		Data: []factory.Connection{
			{Name: "Both", Driver: "Sqlite", Value: "data", Schema: "mq"}, {Name: "Mixed", Driver: "PostgreSql", Value: "data"},
		},
		Messaging: []factory.Connection{
			{Name: "Both", Driver: "Sqlite", Value: "messaging"}, {Name: "Mixed", Driver: "Sqlite", Value: "messaging"},
		},
	}, func(ctx context.Context, config driver.Config) (driver.Driver, error) {
		opened = config
		return memory.Open(ctx, config)
	})
	for _, c := range []struct{ broker, schema, wantDSN, wantSchema string }{
		{"Both", "", "data", "mq"}, {"Both", "other", "data", "other"}, {"Mixed", "", "messaging", ""},
	} {
		store, err := registry.OpenWith(t.Context(), "Sqlite", c.broker, storage.Options{Schema: c.schema, SkipMigrations: true})
		require.NoError(t, err)
		require.NoError(t, store.Close())
		require.Equal(t, c.wantDSN, opened.DSN)
		require.Equal(t, c.wantSchema, opened.Schema)
		require.Equal(t, c.broker, opened.Partition.Broker)
		require.True(t, opened.SkipMigrations)
	}
}

func TestAFailedSearchSaysWhatWasSoughtWhereAndWhatExists(t *testing.T) {
	settings := oneConnection()
	settings.Messaging = []factory.Connection{
		{Name: "Keyed", Driver: "pgx"}, {Name: "Twice", Driver: "Sqlite"}, {Name: "Twice", Driver: "Sqlite"},
	}
	registry := newRegistry(t, settings, memory.Open)
	for _, c := range []struct {
		factory, broker string
		kind            error
		want            string
	}{
		{"Sqlite", "Queue", factory.ErrNoConnection, `looked for one named "Queue" with driver Sqlite, but /Data/ConnectionSettings has ` +
			`"QueueServer" (Sqlite); /Messaging/Storages/ConnectionSettings has "Keyed" (pgx)`},
		{"Sqlite", "queueserver", factory.ErrNoConnection, "letter case"},
		{"Sqlite", "QueueServer ", factory.ErrNoConnection, "spaces"},
		{"PostgreSql", "QueueServer", factory.ErrNoConnection, "with driver PostgreSql"},
		{"PostgreSql", "Keyed", factory.ErrNoConnection, `write PostgreSql for "pgx"`},
		{"Sqlite", "Twice", factory.ErrSettings, "twice"},
		{"pgx", "QueueServer", factory.ErrNoFactory, `"pgx" is a Go driver key, not a factory name (use PostgreSql); registered: PostgreSql, Sqlite`},
		{"sqlite3", "QueueServer", factory.ErrNoFactory, "(use Sqlite)"},
		{"", "QueueServer", factory.ErrNoFactory, "registered: PostgreSql, Sqlite"},
	} {
		_, err := registry.Open(t.Context(), c.factory, c.broker)
		require.ErrorIs(t, err, c.kind)
		require.ErrorContains(t, err, c.want)
		require.NotContains(t, err.Error(), "hunter2")
	}
	_, err := registry.OpenWith(t.Context(), "Sqlite", "QueueServer", storage.Options{Broker: "Other"})
	require.ErrorIs(t, err, storage.ErrInvalid)
}

func TestPrintingAndLoggingShowNoPassword(t *testing.T) {
	settings := oneConnection()
	registry := factory.NewRegistry(settings)
	var out strings.Builder
	for _, format := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
		fmt.Fprintf(&out, strings.Repeat(format, 5), settings, &settings, settings.Data, settings.Data[0], registry)
	}
	for _, handler := range []slog.Handler{slog.NewTextHandler(&out, nil), slog.NewJSONHandler(&out, nil)} {
		slog.New(handler).Info("opening", "settings", settings, "connection", settings.Data[0], "registry", registry)
	}
	require.Contains(t, out.String(), "QueueServer")
	require.NotContains(t, out.String(), "hunter2")
}

func TestTheIdentityIsFrozenAtFirstUse(t *testing.T) {
	t.Setenv(string(storage.FromEnvironment), "before use")
	registry := newRegistry(t, oneConnection(), memory.Open)
	t.Setenv(string(storage.FromEnvironment), " first ")
	require.Equal(t, "first", mustOpen(t, registry, storage.Options{}).Partition().Identity)

	t.Setenv(string(storage.FromEnvironment), "second")
	require.Equal(t, "given", mustOpen(t, registry, storage.Options{Identity: storage.Identity{Name: "given"}}).Partition().Identity)
	require.Equal(t, "first", mustOpen(t, registry, storage.Options{}).Partition().Identity)
}

func TestAHostNameIdentityWarnsOfAStrandedPartition(t *testing.T) {
	t.Setenv(string(storage.FromEnvironment), "")
	t.Setenv(string(storage.FromZongsoft), "")
	registry := newRegistry(t, oneConnection(), memory.New().Open)
	warnings := func(identity string) string {
		var log strings.Builder
		mustOpen(t, registry, storage.Options{Identity: storage.Identity{Name: identity}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		return log.String()
	}
	former := mustOpen(t, registry, storage.Options{Identity: storage.Identity{Name: "old-host"}})
	require.Empty(t, warnings(""), "an empty partition strands nothing")

	_, err := former.Send(t.Context(), "orders", storage.Message{})
	require.NoError(t, err)
	require.Contains(t, warnings(""), "QueueServer:old-host")
	require.Contains(t, warnings(""), "partitions adopt")

	host, err := os.Hostname()
	require.NoError(t, err)
	require.Empty(t, warnings(host), "an identity given outright is deliberate")
}

func TestAConnectionsIdentityComesAfterTheOptionsAndTheEnvironment(t *testing.T) {
	t.Setenv(string(storage.FromZongsoft), "")
	settings := oneConnection()
	settings.Data[0].Identity = "shop"
	for _, c := range []struct {
		option, variable string
		want             storage.Identity
	}{
		{"", "", storage.Identity{Name: "shop", Source: storage.FromSettings}},
		{"", "variable", storage.Identity{Name: "variable", Source: storage.FromEnvironment}},
		{"option", "variable", storage.Identity{Name: "option"}},
	} {
		t.Setenv(string(storage.FromEnvironment), c.variable)
		store := mustOpen(t, newRegistry(t, settings, memory.Open), storage.Options{Identity: storage.Identity{Name: c.option}})
		require.Equal(t, c.want, store.Identity())
	}
}

func TestAStoresCommandsNameTheFileThatItsSettingsCameFrom(t *testing.T) {
	path := filepath.Join(t.TempDir(), "settings.yaml")
	text := "data: {connectionSettings: [{name: QueueServer, driver: Sqlite, value: password=hunter2}]}"
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	settings, err := factory.LoadSettings(path)
	require.NoError(t, err)
	store := mustOpen(t, newRegistry(t, settings, memory.Open), storage.Options{Identity: storage.Identity{Name: "shop"}})
	require.Regexp(t, `^restante stats --config .*settings.yaml'? --broker QueueServer --identity shop$`, storage.Internal(private.Key{}).Command(store, "stats"))
}
