package factory_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

const optionFile = `<?xml version="1.0" encoding="utf-8" ?>
<options>
	<!-- <option path="/Data"><connectionSettings><connectionSetting connectionSetting.name="Old" /> -->
	<option path="/Data">
		<connectionSettings default="Shop">
			<connectionSetting connectionSetting.name="Shop" driver="ClickHouse" mode="All" />
			<connectionSetting connectionSetting.name="QueueServer" driver="PostgreSql"
			                   value="Server=db;Password=a&amp;b$$${C}" />
		</connectionSettings>
	</option>
	<option path="/Messaging">
		<connectionSettings>
			<connectionSetting connectionSetting.name="Telemetry" driver="ZeroMQ" value="server=elsewhere" />
		</connectionSettings>
		<storages>
			<connectionSettings>
				<connectionSetting connectionSetting.name="Telemetry" driver="MySql" schema="mq" value="Password='it\'s';Server=a\b" />
			</connectionSettings>
		</storages>
	</option>
</options>
`

func TestEveryWayOfSavingAnOptionFileGivesTheSameConnections(t *testing.T) {
	for way, save := range map[string]func(string) string{
		"clean":        strings.Clone,
		"CRLF and BOM": func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
		"blank rows":   func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", "\n\t\n") },
		"letter case":  strings.NewReplacer("connectionSetting", "ConnectionSetting", "/Data", "data/", "driver", "Driver").Replace,
		"other root":   strings.NewReplacer("options>", "configuration>", ".name", ".key").Replace,
		"UTF-16": func(s string) string {
			return "\xff\xfe" + strings.Join(strings.Split(strings.Replace(s, "utf-8", "utf-16", 1), ""), "\x00") + "\x00"
		},
	} {
		settings, err := factory.ParseSettings([]byte(save(optionFile)))
		require.NoError(t, err, way)
		for _, want := range []factory.Connection{
			{Name: "QueueServer", Driver: "PostgreSql", Value: "Server=db;Password=a&b$$${C}"},
			{Name: "Telemetry", Driver: "MySql", Value: `Password="it's";Server=a\b`, Schema: "mq"},
		} {
			got, err := settings.Find(want.Name)
			require.NoError(t, err, way)
			require.Equal(t, want, got, way)
			require.Equal(t, want.Value, got.Value, way)
		}
		_, err = settings.Find("Old")
		require.ErrorIs(t, err, factory.ErrNoConnection, way)
		_, err = settings.Find("Shop")
		require.ErrorContains(t, err, "value is missing", way)
	}
}

func TestAnOptionFilesFaultsNameTheirLineButNoPassword(t *testing.T) {
	for element, want := range map[string]string{
		`<a value="x&hunter2;" />`:     "&amp;",
		`<a value="x<hunter2" />`:      "&lt;",
		`<a value="x"hunter2" />`:      "&quot;",
		"<a value='hunter2\xe9' />":    "UTF-8",
		`<a value="1" Value="2" />`:    "twice",
		`<a value="hunter2"></b>`:      "not closed",
		`</option><connectionStrings>`: "<option path=",
		strings.Repeat("<a>", 100):     "too deeply",
	} {
		_, err := factory.ParseSettings([]byte("<options>\r<option path='/Data'>\r\n" + element + "\n</option></options>"))
		var fault *factory.SettingsError
		require.ErrorAs(t, err, &fault, element)
		require.Equal(t, 3, fault.Line, element)
		require.Contains(t, fault.Problem, want, element)
		require.NotContains(t, fault.Problem, "hunter2")
	}
}

func TestOneCallOpensTheStoreOfAnOptionFile(t *testing.T) {
	file, err := filepath.Abs("testdata/broker.option")
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	_, err = factory.Open(t.Context(), file, "QueueServer", factory.Factories{"Memory": memory.Open}, storage.Options{})
	require.ErrorIs(t, err, factory.ErrNoFactory)
	_, err = factory.Open(t.Context(), file, "Other", factory.Factories{"Sqlite": sqlite.Open}, storage.Options{})
	require.ErrorIs(t, err, factory.ErrNoConnection)

	store, err := factory.Open(t.Context(), file, "QueueServer", factory.Factories{"Sqlite": sqlite.Open}, storage.Options{})
	require.NoError(t, err)
	require.NoError(t, store.Close())
	files, err := os.ReadDir(".")
	require.NoError(t, err)
	require.Equal(t, "broker.db", files[0].Name())
}

func FuzzParseSettings(f *testing.F) {
	for _, text := range []string{optionFile, cleanYAML, cleanJSON, "{ // a\n}"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := factory.ParseSettings(text); err != nil {
			require.ErrorIs(t, err, factory.ErrSettings)
		}
	})
}
