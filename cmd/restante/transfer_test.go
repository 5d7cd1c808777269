package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/restante-mq/restante/storage"
)

func TestExportAndImportCarryMessages(t *testing.T) {
	from := newScratch(t)
	from.pipe("one\ntwo\n", "send", "q", "--lines")
	exported := from.try("", "export")
	require.Equal(t, "Exported 2 messages, 1 queue, 0 records and 0 remembered IDs.\n", exported.stderr)
	asPowerShellSaves, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(exported.stdout)
	require.NoError(t, err)

	to := newScratch(t)
	require.Empty(t, to.pipe(asPowerShellSaves, "import"))
	require.Contains(t, to.try(exported.stdout, "import").stderr, "done already, so nothing was stored; --restart")
	require.Equal(t, "one\ntwo\n", to.do("receive", "q"))
}

func TestImportSaysWhatToDo(t *testing.T) {
	from, to := newScratch(t), newScratch(t)
	from.pipe(numberedLines(1500), "send", "q", "--lines")
	exported := from.do("export")
	fails := func(stdin, want string, flags ...string) {
		t.Helper()
		got := to.try(stdin, append(flags, "import")...)
		require.Equal(t, exitFailure, got.code, got.stderr)
		require.Regexp(t, want, got.stderr)
	}
	fails(exported, "line 3: .* raise --max-body", "--max-body", "10")
	fails(exported[:len(exported)-200], "only a part: 1000 messages.*\n.*line 1502: .* cut short")
	fails(strings.Replace(exported, "line", "edit", 1), "--restart")
	require.Contains(t, to.try(exported, "import").stderr, "resumed after the 1000")
	require.Contains(t, to.try(exported, "import", "--restart").stderr, "passed over 1500")
}

func TestImportOffersToSkipAMissingDelivery(t *testing.T) {
	const exported = `{"restante_export":{"version":1}}
{"message":{"id":"m","deliveries":[{"queue":"a"},{"queue":"b"}]}}
{"end":{}}`
	to := newScratch(t)
	to.pipe(exported, "import")
	to.do("receive", "a")
	require.Regexp(t, `message "m" .* queue "a".* --skip-missing`, to.try(exported, "import", "--restart").stderr)
	require.Contains(t, to.try(exported, "import", "--restart", "--skip-missing").stderr, "left out 1")
}

func TestAMistypedSourceIsAnError(t *testing.T) {
	from, to := newScratch(t), newScratch(t)
	from.pipe(`{"restante_export":{"version":1}}
{"record":{"collection":"c"}}
{"end":{}}`, "import")
	require.Contains(t, from.do("export"), `"records":1`)
	for _, source := range [][]string{{"--dsn", "sqlite:" + from.path("typo.db")}, {"--dsn", "dir:" + from.path("typo")}, {"--identity", "typo"}} {
		for _, command := range [][]string{{"export"}, {"copy", "--to", to.dsn()}} {
			got := from.try("", append(command, source...)...)
			require.Equal(t, exitFailure, got.code, source)
			require.Regexp(t, `no store .*typo|"QueueServer:typo" is not found`, got.stderr)
			require.Empty(t, got.stdout)
		}
	}
	require.NoFileExists(t, to.path("restante.db"))
	require.NoFileExists(t, from.path("typo.db"))
}

func TestCopy(t *testing.T) {
	from, to := newScratch(t), newScratch(t)
	from.do("receive", "q")
	require.Contains(t, from.try("", "copy", "--to", to.dsn()).stderr, "the source is empty")
	from.do("send", "q", "held")
	from.do("receive", "q", "--no-ack", "--lease", "1h")
	t.Setenv(toDSNVariable, "")
	require.Equal(t, exitUsage, from.try("", "copy").code)
	require.Contains(t, from.try("", "copy", "--to", "sqlite:"+from.dir+"/./restante.db").stderr, "onto itself")
	require.Contains(t, from.try("", "export").stderr, "--force")

	t.Setenv(toDSNVariable, to.dsn())
	require.Contains(t, from.try("", "copy").stderr, "--force")
	from.do("copy", "--force", "--to-identity", "new", "--to-broker", "Other")
	require.Equal(t, "held\n", to.do("receive", "q", "--identity", "new", "--broker", "Other"))
	require.Equal(t, 1, from.counts("q").Leased)
}

func TestProgressBarRedrawsOneLine(t *testing.T) {
	var out strings.Builder
	bar := &progressBar{out: &out}
	bar.show(storage.Transfer{Messages: 5, Deliveries: 5, Expected: 10})
	bar.clear()
	const line = "[===============               ]  50%  5 messages"
	require.Equal(t, "\r"+line+"\r\r"+strings.Repeat(" ", len(line))+"\r", out.String())

	out.Reset()
	narrow := &progressBar{out: &out, columns: 40}
	narrow.show(storage.Transfer{Messages: 5, Deliveries: 5, Expected: 10})
	require.Equal(t, "\r"+line[:39]+"\r", out.String())
}
