//go:build unix

package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAHandlerGetsTheMessageAsDataOnly(t *testing.T) {
	s := newScratch(t)
	const text = `$(echo ran); "'`
	s.do("send", "q", text, "--id", text, "--key", "k", "--header", "content-type="+text)
	require.Equal(t, text+"|"+text+"|q|k|1|"+text, s.do("receive", "q", "--exec",
		`printf '%s|' "$RESTANTE_MESSAGE_ID" "$RESTANTE_HEADER_CONTENT_TYPE" $RESTANTE_MESSAGE_QUEUE $RESTANTE_MESSAGE_KEY $RESTANTE_MESSAGE_ATTEMPT; cat`))
	require.Zero(t, s.counts("q"))
}

func TestAFailingHandlerMakesDeadLettersThatCanBeReplayed(t *testing.T) {
	s := newScratch(t)
	s.do("policy", "q", "--max-attempts", "2", "--backoff", "1ms")
	s.do("send", "q", "one", "--id", "a")
	s.do("send", "q", "two", "--id", "b")
	s.do("receive", "q", "--follow", "--max", "4", "--exec", "echo out of stock >&2; exit 3")
	dead := decodeLines[entryJSON](s, s.do("dead", "list", "q", "--json"))
	require.Len(t, dead, 2)
	require.Contains(t, dead[0].Reason, "exit status 3: out of stock")
	require.Contains(t, s.do("dead", "list", "q"), "out of stock")

	require.Equal(t, exitFailure, s.try("", "dead", "replay", "q", "c").code)
	s.do("dead", "replay", "q", "b", "b")
	s.do("dead", "purge", "q", "--yes")
	require.Equal(t, "two\n", s.do("receive", "q"))
	require.Zero(t, s.counts("q"))
}

func TestAMistypedHandlerStopsAtTheFirstMessage(t *testing.T) {
	s := newScratch(t)
	s.do("policy", "q", "--backoff", "1h")
	s.pipe("a\nb\nc\n", "send", "q", "--lines")
	require.Equal(t, exitFailure, s.try("", "receive", "q", "--exec", s.path("absent")).code)
	require.Equal(t, counts{Ready: 2, Delayed: 1}, s.counts("q"))
}

func TestAHandlerGetsTheWholeBodyThoughReceiveIsKilled(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.pipe(strings.Repeat("x", 1_000_000), "send", "q")
	require.NoError(t, os.Mkdir(s.path("temp"), 0o700))
	receive := s.command("receive", "q", "--exec", `kill -9 $PPID; while kill -0 $PPID 2>/dev/null; do sleep 0.01; done; wc -c`)
	receive.Env = append(receive.Env, "TMPDIR="+s.path("temp"))
	require.Equal(t, "1000000", strings.TrimSpace(s.finish(receive, "").stdout))
	left, err := os.ReadDir(s.path("temp"))
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestABodysFileHasNoName(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	file, err := unlinkedFile()
	require.NoError(t, err)
	defer file.Close()
	left, err := os.ReadDir(folder)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestAnInterruptWithinALongMessageIsAFailureEvenWithFollow(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.pipe("first line\n"+strings.Repeat("x", 1_000_000), "send", "q")
	receive := s.start("receive", "q", "--follow", "--raw")
	receive.readLines(1)
	code, _ := receive.stop(os.Interrupt)
	require.Equal(t, exitFailure, code)
	require.Equal(t, counts{Ready: 1}, s.counts("q"))
}

func TestAFileThatFillsUpIsLeftWithWholeMessages(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	first, long := strings.Repeat("a", 100)+"\n", strings.Repeat("b", 2<<20)+"\n"
	s.pipe(first+long, "send", "q", "--lines")
	// The limit is 4 MiB or 8 MiB, by the shell, and leaves room for the store's own files.
	const fill = `ulimit -f 8192; head -c 9000000 /dev/zero > out 2>/dev/null; size=$(($(wc -c < out) - 1000000))
		head -c $size /dev/zero > out; "$0" receive q >> out`
	receive := s.command()
	receive.Path, receive.Args = "/bin/sh", []string{"sh", "-c", fill, binary}
	require.Equal(t, exitFailure, s.finish(receive, "").code)
	out, err := os.ReadFile(s.path("out"))
	require.NoError(t, err)
	requireSameText(t, first, strings.TrimLeft(string(out), "\x00"))
	requireSameText(t, long, s.do("receive", "q"))
}

func TestKillsOfAReceiveThatOnlyPrintsCostNoAttempts(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.do("policy", "q", "--max-attempts", "1")
	body := "first line\n" + strings.Repeat("x", 1_000_000)
	s.pipe(body, "send", "q")
	receive := s.start("receive", "q", "--lease", "1s")
	receive.readLines(1)
	receive.stop(os.Kill)
	requireSameText(t, body, s.do("receive", "q", "--raw", "--max", "1", "--wait", "20s"))
}

func TestAHeaderThatTheHandlerDoesNotGetIsNamed(t *testing.T) {
	s := newScratch(t)
	s.do("send", "q", "body", "--header", "trace-id=lost", "--header", "trace_id=kept")
	got := s.try("", "receive", "q", "--exec", `printf %s "$RESTANTE_HEADER_TRACE_ID"`)
	require.Equal(t, "kept", got.stdout)
	require.Contains(t, got.stderr, "trace-id")
}

func TestConcurrentHandlersRunTogetherAndKeepTheirLinesWhole(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.pipe("a\nb\nc\nd\n", "send", "q", "--lines")
	// Each ends its line only when all three have begun theirs.
	const meet = `m=$(cat); printf $m; printf $m >&2; : > began-$m
		until [ -e began-a -a -e began-b -a -e began-c ]; do sleep 0.01; done; echo $m; echo $m >&2`
	got := s.finish(s.command("receive", "q", "--concurrency", "4", "--max", "3", "--timeout", "1m", "--exec", meet), "")
	require.Zero(t, got.code, got.stderr)
	require.ElementsMatch(t, []string{"aa", "bb", "cc"}, strings.Fields(got.stdout))
	require.ElementsMatch(t, []string{"aa", "bb", "cc"}, strings.Fields(got.stderr))
	require.Equal(t, counts{Ready: 1}, s.counts("q"))
}

func TestConcurrentHandlersLoseNoOutput(t *testing.T) {
	s := newScratch(t)
	body := strings.Repeat("x", 3*longestWholeLine)
	s.pipe(body, "send", "q")
	requireSameText(t, body, s.do("receive", "q", "--concurrency", "2", "--exec", "cat"))
}

func TestATimeoutEndsAllThatTheHandlerStartedAndIsToldOnce(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.do("policy", "q", "--max-attempts", "1")
	s.do("send", "q", "a")
	// The child outlives the shell, and holds standard output open, which is read to its end.
	const stubborn = `(trap '' TERM; exec sleep 3600) 2>/dev/null & wait`
	got := s.finish(s.command("receive", "q", "--timeout", "500ms", "--exec", stubborn), "")
	require.Zero(t, got.code, got.stderr)
	require.Equal(t, 1, strings.Count(got.stderr, "\n"), got.stderr)
	require.Contains(t, s.do("dead", "list", "q", "--json"), "timeout of 500ms")
}

func TestAnInterruptStopsEveryHandler(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.pipe("a\nb\nc\n", "send", "q", "--lines")
	receive := s.start("receive", "q", "--concurrency", "2", "--exec", "echo started; exec sleep 3600")
	receive.readLines(2)
	code, _ := receive.stop(os.Interrupt)
	require.Equal(t, exitFailure, code)
	messages := decodeLines[messageJSON](s, s.do("receive", "q", "--json"))
	require.Len(t, messages, 3)
	for _, m := range messages {
		require.Equal(t, 1, m.Attempt)
	}
}

func TestConcurrentHandlersAcknowledgeNothingOnAClosedPipe(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	receive := s.start("receive", "q", "--follow", "--concurrency", "2", "--exec", "cat")
	require.NoError(t, receive.pipe.Close())
	s.pipe("a\nb\nc\n", "send", "q", "--lines")
	require.Equal(t, exitFailure, receive.exitCode())
	require.Equal(t, counts{Ready: 3}, s.counts("q"))
}

func TestTheFlagsOfHandlersAreChecked(t *testing.T) {
	s := newScratch(t)
	for flags, complaint := range map[string]string{
		"--concurrency=1":                "--concurrency needs --exec",
		"--timeout=1s":                   "--timeout needs --exec",
		"--exec=cat --concurrency=0":     "between 1 and",
		"--exec=cat --concurrency=10001": "between 1 and",
		"--exec=cat --timeout=0":         "must be positive",
		"--exec=cat --timeout=-1ns":      "must be positive",
	} {
		got := s.try("", append([]string{"receive", "q"}, strings.Fields(flags)...)...)
		require.Equal(t, exitUsage, got.code, flags)
		require.Contains(t, got.stderr, complaint)
	}
}
