package remedy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/internal/remedy"
)

func TestAShellReadsAQuotedWordAsItWas(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip(err)
	}
	for _, word := range []string{"", "a", "a b", "it's", "~", "=a", "$HOME `id` \\ !! * {a,b}", "é", "a\n", "\x1b[2J'\\1\xff", "\u202e"} {
		output, err := exec.CommandContext(t.Context(), "bash", "-c", "printf '[%s]' "+remedy.Quote(word)).Output()
		require.NoError(t, err)
		require.Equal(t, "["+word+"]", string(output))
	}
}

func TestNoPasswordIsPrinted(t *testing.T) {
	const whole, part = "RESTANTE_DSN=${RESTANTE_DSN:?} restante stats", remedy.Password
	for dsn, want := range map[string]string{
		"postgres://a@h:1/db":                 "restante stats --dsn postgres://a@h:1/db",
		"postgres://a:hunter2@h/db?x=1":       "RESTANTE_DSN=postgres://a:" + part + "'@h/db?x=1' restante stats",
		"redis://:hunter2@h":                  "RESTANTE_DSN=redis://:" + part + "@h restante stats",
		"postgres://a:hunter2@h:1,i:2/db":     "RESTANTE_DSN=postgres://a:" + part + "@h:1,i:2/db restante stats",
		"postgres://a:hun@ter2@h/db":          whole,
		"postgres://a:12/hunter2@h/db":        whole,
		"postgres://h/db?password=hunter2":    whole,
		"postgres://h/db?%70assword=hunter2":  whole,
		"sqlserver://h?database=a;PWD=x":      whole,
		"postgres:Host=h;Password=hunter2":    whole,
		"jdbc:sqlserver://h;password=hunter2": whole,
		"redis:h:1,password=hunter2":          whole,
		"jdbc:postgresql://h/db":              "restante stats --dsn jdbc:postgresql://h/db",
		"a://hunter2@tcp(h)/db":               whole,
		"other://hunter2@h/db":                whole,
		"host=h password=hunter2":             whole,
		"a:hunter2@tcp(h)/db":                 whole,
		"journal:j,host=h password=hunter2":   whole,
		"":                                    whole,
	} {
		require.Equal(t, want, remedy.Target{DSN: dsn}.Command("stats"), dsn)
	}
	require.NotContains(t, remedy.Target{DSN: "journal:j,mysql://a:hunter2@h/db"}.Command("stats"), "hunter2")
}

func TestAProgramsOwnPathGetsItsSchemeAndFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("folder", 0o700))
	require.NoError(t, os.WriteFile("a.db", nil, 0o600))
	here, err := os.Getwd()
	require.NoError(t, err)
	for dsn, want := range map[string]string{
		"sqlite3:a.db": "sqlite:./a.db", "Data Source=a.db;Cache=Shared": "sqlite:./a.db", "sqlite:Filename=a.db": "sqlite:./a.db",
		"a.db": "sqlite:./a.db", "folder?cache=1MiB": "dir:./folder?cache=1MiB", "folder,sqlite:a.db": "journal:./folder,sqlite:./a.db",
	} {
		want = strings.ReplaceAll(want, "./", here+string(filepath.Separator))
		require.Equal(t, "restante stats --dsn "+remedy.Quote(want), remedy.Target{DSN: dsn}.Command("stats"))
	}
}
