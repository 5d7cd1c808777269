package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func runPlainly(t *testing.T, args ...string) (code int, output string) {
	var out strings.Builder
	return run(t.Context(), args, strings.NewReader(""), &out, &out), out.String()
}

func TestOtherLibrariesSettingsReachOneStore(t *testing.T) {
	folder := t.TempDir()
	file, options := filepath.Join(folder, "broker.db"), filepath.Join(folder, "broker.option")
	require.NoError(t, os.WriteFile(options, []byte(`<options><option path="/Data"><connectionSettings>
		<connectionSetting connectionSetting.name="QueueServer" driver="SQLite" value="DataSource=`+file+`;PRAGMA:journal_mode=WAL;" />
		</connectionSettings></option></options>`), 0o600))
	for _, flag := range []string{
		"--config=" + options, "--dsn=sqlite3:" + file, "--dsn=jdbc:sqlite:" + file, "--dsn=sqlite:Data Source=" + file,
		"--dsn=journal:" + filepath.Join(folder, "journal") + ",sqlite:Data Source=" + file,
	} {
		code, output := runPlainly(t, "send", "q", "letter", flag)
		require.Zero(t, code, output)
		_, output = runPlainly(t, "receive", "q", "--dsn=sqlite:"+file)
		require.Contains(t, output, "letter", flag)
	}
}

func TestAListOfSettingsInTheWrongPlaceKeepsItsPassword(t *testing.T) {
	for _, password := range []string{"my hunter2", `"a;hunter2"`, "'a;hunter2'"} {
		for flag, want := range map[string]string{"--dsn": "put sqlite:, postgres:", "--config": "Password=xxxxx"} {
			code, output := runPlainly(t, "stats", flag, "Host=db.test;Password="+password+";Database=post")
			require.NotZero(t, code)
			require.Contains(t, output, want)
			require.NotContains(t, output, "hunter2")
		}
	}
}

func TestPrintedSQLIsForTheDSNsSchema(t *testing.T) {
	code, output := runPlainly(t, "migrate", "print", "--dsn", "postgresql://db.test/app?schema=post")
	require.Zero(t, code, output)
	require.Contains(t, output, `"post".`)
}
