package builtin_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/factory/builtin"
	"github.com/restante-mq/restante/internal/remedy"
	"github.com/restante-mq/restante/storage"
)

func TestRegisteringTwiceIsAnError(t *testing.T) {
	registry := builtin.NewRegistry(factory.Settings{})
	require.ElementsMatch(t, registry.Names(), []string{"Sqlite", "PostgreSql", "MySql", "MsSql", "Memory", "File", "Redis", "Journal"})
	require.ErrorIs(t, builtin.Register(registry), factory.ErrRegistered)
}

func TestBrokersOfOneRegistryShareAFolder(t *testing.T) {
	for name, dsn := range map[string]string{
		"File": "dir:" + t.TempDir(), "Journal": "journal:" + t.TempDir() + ",sqlite:" + filepath.Join(t.TempDir(), "messages.db"),
	} {
		registry := builtin.NewRegistry(factory.Settings{Data: []factory.Connection{
			{Name: "One", Driver: name, Value: dsn}, {Name: "Two", Driver: name, Value: dsn},
		}})
		for _, broker := range []string{"One", "Two"} {
			store, err := registry.Open(t.Context(), name, broker)
			require.NoError(t, err)
			defer store.Close()
			receipt, err := store.Send(t.Context(), "orders", storage.Message{ID: "a"})
			require.NoError(t, err)
			require.False(t, receipt.Duplicate)
		}
	}
}

func TestBrokersOnOneFileKeepTheirOwnMessages(t *testing.T) {
	path := filepath.Join(t.TempDir(), "messages.db")
	registry := builtin.NewRegistry(factory.Settings{Data: []factory.Connection{
		{Name: "One", Driver: "Sqlite", Value: path}, {Name: "Two", Driver: "Sqlite", Value: path},
	}})
	store, err := registry.Open(t.Context(), "Sqlite", "One")
	require.NoError(t, err)
	_, err = store.Send(t.Context(), "orders", storage.Message{})
	require.NoError(t, err)
	require.NoError(t, store.Close())

	for broker, want := range map[string]int{"One": 1, "Two": 0} {
		store, err := registry.Open(t.Context(), "Sqlite", broker)
		require.NoError(t, err)
		got, err := store.Receive(t.Context(), "orders")
		require.NoError(t, err)
		require.Len(t, got, want, broker)
		require.NoError(t, store.Close())
	}
}

func TestEveryEngineIsFoundByEachOfItsSchemes(t *testing.T) {
	for _, engine := range builtin.Engines() {
		require.NotEmpty(t, engine.Schemes, engine.Name)
		for _, scheme := range engine.Schemes {
			require.Equal(t, engine.Name, builtin.EngineOf(scheme).Name)
			command := remedy.Target{DSN: scheme}.Command("stats")
			if engine.Name != "Journal" { // whose DSN is incomplete without a database
				require.Contains(t, command, scheme, "a printed command must name the store")
			}
		}
	}
}

func TestOnlyASQLDatabaseGoesBehindAJournal(t *testing.T) {
	connection := factory.Connection{Name: "One", Driver: "Journal", Value: "journal:" + t.TempDir() + ",memory:"}
	_, err := builtin.NewRegistry(factory.Settings{Data: []factory.Connection{connection}}).Open(t.Context(), "Journal", "One")
	require.ErrorContains(t, err, "must go on with sqlite:, postgres://, mysql:// or sqlserver://")
}

func TestMigrateCreatesTheTablesAndNoPartition(t *testing.T) {
	for name, prefix := range map[string]string{"Sqlite": "", "Journal": "journal:" + t.TempDir() + ","} {
		dsn := "sqlite:" + filepath.Join(t.TempDir(), "messages.db")
		registry := builtin.NewRegistry(factory.Settings{Data: []factory.Connection{{Name: "One", Driver: name, Value: prefix + dsn}}})
		require.ErrorIs(t, registry.Migrate(t.Context(), name, "Other"), factory.ErrNoConnection)
		for range 2 {
			require.NoError(t, registry.Migrate(t.Context(), name, "One"))
		}
		store, err := registry.OpenWith(t.Context(), name, "One", storage.Options{SkipMigrations: true, Identity: storage.Identity{Name: "shop"}})
		require.NoError(t, err)
		partitions, err := store.Partitions(t.Context())
		require.NoError(t, err)
		require.Len(t, partitions, 1)
		require.NoError(t, store.Close())
	}
}

func TestMigrateReportsADatabaseThatCannotBeOpened(t *testing.T) {
	registry := builtin.NewRegistry(factory.Settings{Data: []factory.Connection{{Name: "One", Driver: "Sqlite", Value: t.TempDir()}}})
	require.ErrorContains(t, registry.Migrate(t.Context(), "Sqlite", "One"), `connection "One" (Sqlite)`)
}

func TestADSNThatIsNotUnderstoodMakesNoFile(t *testing.T) {
	t.Chdir(t.TempDir())
	for dsn, driver := range map[string]string{
		"DataSource=broker.db;Colour=red":                              "Sqlite",
		"journal:folder,sqlite:DataSource=broker.db;Colour=red":        "Journal",
		"journal:folder,postgres:Host=127.0.0.1;Port=1;Colour=red":     "Journal",
		"journal:folder,jdbc:mysql://127.0.0.1:1/post?Colour=red":      "Journal",
		"journal:folder,sqlserver://127.0.0.1:1?database=a&Colour=red": "Journal",
	} {
		registry := builtin.NewRegistry(factory.Settings{Data: []factory.Connection{{Name: "One", Driver: driver, Value: dsn}}})
		_, err := registry.Open(t.Context(), driver, "One")
		require.ErrorIs(t, err, storage.ErrInvalid, dsn)
		require.ErrorContains(t, err, `"Colour"`, dsn)
		files, err := os.ReadDir(".")
		require.NoError(t, err)
		require.Empty(t, files, dsn)
	}
}
