//go:build unix

package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func settingsWith(connection string) string {
	return "data:\n  connectionSettings:\n    - {" + connection + "}\n"
}

func TestTheStoreIsChosenByFlagsThenTheEnvironment(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.write("settings.yaml", settingsWith(`name: Shop, driver: Sqlite, value: "${NAME}.db"`))
	for file, flags := range map[string]string{
		"flag.db": "--dsn sqlite:flag.db", "settings.db": "--config settings.yaml --broker Shop", "variable.db": "",
	} {
		command := s.command(strings.Fields("send q a " + flags)...)
		command.Env = append(command.Env, dsnVariable+"=sqlite:variable.db", "NAME=settings")
		require.Zero(t, s.finish(command, "").code)
		require.FileExists(t, s.path(file))
	}
	require.NoFileExists(t, s.path("restante.db"))
}

func TestBadSettingsAreNamedAndCreateNothing(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	for settings, want := range map[string]string{
		"": `named "QueueServer", but /Data/ConnectionSettings has none; /Messaging/Storages/ConnectionSettings has none`,
		settingsWith("name: QueueSever, driver: Sqlite, value: hunter2"):           `has "QueueSever" (Sqlite)`,
		settingsWith("name: QueueServer, driver: sqlite3, value: hunter2"):         "Go driver key, not a factory name (use Sqlite); registered: ",
		settingsWith("name: QueueServer, driver: Sqlite, valeu: hunter2"):          `line 3: unknown key "valeu"`,
		settingsWith(`name: QueueServer, driver: Sqlite, value: "hunter2${NONE}"`): "line 3: value: the environment variable NONE is not set",
	} {
		got := s.finish(s.command("send", "q", "a", "--config", s.write("settings.yaml", settings)), "")
		require.Equal(t, outcome{code: exitFailure, stderr: got.stderr}, got)
		require.Contains(t, got.stderr, "settings.yaml")
		require.Contains(t, got.stderr, want)
		require.NotContains(t, got.stderr, "hunter2")
	}
	files, err := os.ReadDir(s.dir)
	require.NoError(t, err)
	require.Len(t, files, 1)
}

func TestAnOversizedBodyOrLineIsRefused(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	huge := strings.Repeat("x", 4<<20+1)
	got := s.finish(s.command("send", "q"), huge)
	require.Equal(t, outcome{code: exitFailure, stderr: got.stderr}, got)
	require.Contains(t, got.stderr, "4194304 bytes, which --max-body sets")

	got = s.finish(s.command("send", "q", "--lines"), "a\nb\n"+huge+"\nc\n")
	require.Equal(t, exitFailure, got.code)
	require.Contains(t, got.stderr, "line 3 is longer")
	require.Len(t, strings.Fields(got.stdout), 2)

	s.runBinary(huge, "send", "q", "--max-body", "5MiB")
	requireSameText(t, "a\nb\n"+huge+"\n", s.runBinary("", "receive", "q"))
}

func TestABadPatternIsRefused(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	for _, pattern := range []string{"a.>.b", "a..b", "a*"} {
		got := s.finish(s.command("subscribe", "q", pattern), "")
		require.Equal(t, exitUsage, got.code)
		require.Contains(t, got.stderr, `pattern "`+pattern+`"`)
	}
}

func TestAReadOnlyDatabaseRefusesWritesAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.do("send", "q", "kept")
	// File permissions would not bind a test that runs as root.
	const readOnly = "--dsn=sqlite:file:restante.db?mode=ro"
	for _, args := range [][]string{{"send", "q", "a", readOnly}, {"receive", "q", readOnly}, {"verify", readOnly}} {
		got := s.finish(s.command(args...), "")
		require.Equal(t, outcome{code: exitFailure, stderr: got.stderr}, got)
		require.Regexp(t, "restante.db.*read-?only", got.stderr)
	}
	require.Equal(t, "kept\n", s.do("receive", "q"))
}

func TestAFileThatIsNotADatabaseIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	text := numberedLines(500)
	path := s.write("restante.db", text)
	for _, args := range [][]string{{"send", "q", "a"}, {"migrate", "up"}} {
		got := s.finish(s.command(args...), "")
		require.Equal(t, outcome{code: exitFailure, stderr: got.stderr}, got)
		require.Regexp(t, "not an? (SQLite )?database", got.stderr)
	}
	after, err := os.ReadFile(path)
	require.NoError(t, err)
	requireSameText(t, text, string(after))
}
