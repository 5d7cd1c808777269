package main

import (
	"encoding/base64"
	"errors"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/restante-mq/restante/integration/fixture"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

func TestABodyComesBackExactlyInEachFormat(t *testing.T) {
	s := newScratch(t)
	const body = "\x00\xff\x1b[2J\r\n"
	for range 3 {
		s.pipe(body, "send", "q", "--header", "a=b=c,d", "--header", "binary=\xff")
	}
	require.Equal(t, body+"\n", s.do("receive", "q", "--max", "1"))
	require.Equal(t, body, s.do("receive", "q", "--max", "1", "--raw"))
	id := decodeLines[entryJSON](s, s.do("peek", "q", "--json"))[0].ID
	require.JSONEq(t, `{"id":"`+id+`","topic":"","attempt":1,"headers":{"a":"b=c,d"},"headers_base64":{"binary":"/w=="},
		"body_base64":"`+base64.StdEncoding.EncodeToString([]byte(body))+`"}`, s.do("receive", "q", "--json"))
	require.Empty(t, s.do("receive", "q"))
}

func TestSendingAnIDAgainAddsNothing(t *testing.T) {
	s := newScratch(t)
	require.Equal(t, "a\n", s.do("send", "q", "one", "--id", "a"))
	require.Equal(t, "a\n", s.do("send", "q", "one", "--id", "a"))
	require.Equal(t, exitFailure, s.try("", "send", "q", "two", "--id", "a").code)
	require.Equal(t, "one\n", s.do("receive", "q"))
}

func TestPriorityDelayAndExpiry(t *testing.T) {
	s := newScratch(t)
	s.do("send", "q", "low", "--priority", "0")
	s.do("send", "q", "normal")
	s.do("send", "q", "high", "--priority", "9")
	s.do("send", "q", "later", "--delay", "1h")
	s.do("send", "q", "gone", "--ttl", "1us")
	fixture.Until(s, "it has expired", func() bool { return s.counts("q").Ready == 3 })
	require.Contains(t, s.try("", "sweep").stderr, "1 expired message")
	require.Equal(t, "high\nnormal\nlow\n", s.do("receive", "q"))
	s.do("receive", "q", "--identity", "me")
	require.JSONEq(t, `{"partition":"QueueServer:me","queues":[]}`, s.do("stats", "--json", "--identity", "me"))
	require.Equal(t, counts{Delayed: 1}, s.counts("q"))
	s.do("purge", "q", "--yes")
	require.Zero(t, s.counts("q"))
}

func TestStatsShowSizeAndAge(t *testing.T) {
	s := newScratch(t)
	s.do("send", "later", "body", "--delay", "1h")
	s.do("send", "now", strings.Repeat("x", 1000))
	require.Regexp(t, `DEAD +BYTES +OLDEST\nlater +0 +0 +1 +0 +\d\d +-\nnow +1 +0 +0 +0 +10\d\d +\w+s\n$`, s.do("stats"))
	require.Regexp(t, `"dead":0,"bytes":\d\d,"oldest_seconds":0},.*"bytes":10\d\d,`, s.do("stats", "--json"))
	fixture.Until(s, "it has an age", func() bool { return decodeLines[statsJSON](s, s.do("stats", "--json"))[0].Queues[1].OldestSeconds > 0 })
}

func TestPublishReachesTheSubscribedQueues(t *testing.T) {
	s := newScratch(t)
	unrouted := s.try("", "publish", "orders.eu", "lost")
	require.Equal(t, outcome{stderr: unrouted.stderr}, unrouted)
	require.Contains(t, unrouted.stderr, "no subscription matches")
	require.Equal(t, exitFailure, s.try("", "publish", "orders.eu", "lost", "--mandatory").code)

	s.do("subscribe", "all", "orders.>")
	s.do("subscribe", "paid", "orders.*.paid")
	s.pipe("a\nb\n", "publish", "orders.eu", "--lines")
	s.do("publish", "orders.eu.paid", "c")
	require.Equal(t, "c\n", s.do("receive", "paid"))
	require.Equal(t, counts{Ready: 3}, s.counts("all"))
	require.Contains(t, s.do("policy", "all"), "orders.>")

	s.do("unsubscribe", "all", "--yes")
	s.do("publish", "orders.eu", "d")
	require.Zero(t, s.counts("all"))
}

// watchedWriter calls seen before each write, and fails the write with its error.
type watchedWriter struct {
	strings.Builder
	seen func() error
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	if err := w.seen(); err != nil {
		return 0, err
	}
	return w.Builder.Write(p)
}

func TestReceiveNeverHoldsMoreThanMax(t *testing.T) {
	s := newScratch(t)
	left := 1500
	s.pipe(numberedLines(left), "send", "q", "--lines")
	for _, most := range []int{1, 5, 100, 1100} {
		left -= most
		fewestReady := left
		out := &watchedWriter{seen: func() error {
			fewestReady = min(fewestReady, s.counts("q").Ready)
			return nil
		}}
		require.Zero(t, run(t.Context(), []string{"receive", "q", "--max", strconv.Itoa(most), "--dsn", s.dsn()}, nil, out, t.Output()))
		require.Equal(t, most, strings.Count(out.String(), "\n"))
		require.Equal(t, left, fewestReady)
		require.Equal(t, counts{Ready: left}, s.counts("q"))
	}
}

func TestAFailedWriteAcknowledgesOnlyWhatWentBefore(t *testing.T) {
	s := newScratch(t)
	lines := numberedLines(2000)
	s.pipe(lines, "send", "q", "--lines")
	out := &watchedWriter{}
	out.seen = func() error {
		if out.Len() > 10_000 {
			return errors.New("no space left")
		}
		return nil
	}
	require.Equal(t, exitFailure, run(t.Context(), []string{"receive", "q", "--dsn", s.dsn()}, nil, out, t.Output()))
	require.Equal(t, lines, out.String()+s.do("receive", "q"))
}

func TestNoAckLeavesMessagesLeased(t *testing.T) {
	s := newScratch(t)
	s.pipe("a\nb\nc\n", "send", "q", "--lines")
	require.Equal(t, "a\nb\n", s.do("receive", "q", "--no-ack", "--max", "2", "--lease", "1h"))
	require.Equal(t, counts{Ready: 1, Leased: 2}, s.counts("q"))
	require.Equal(t, "c\n", s.do("receive", "q", "--no-ack", "--max", "1", "--lease", "10ms"))
	require.Equal(t, 1, decodeLines[messageJSON](s, s.do("receive", "q", "--json", "--follow", "--max", "1"))[0].Attempt)
}

func TestNoAckPrintsEveryMessageEachTime(t *testing.T) {
	s := newScratch(t)
	s.do("policy", "q", "--max-attempts", "2")
	s.pipe("a\nb\nc\n", "send", "q", "--lines")
	for range 3 {
		require.Equal(t, "a\nb\nc\n", s.do("receive", "q", "--no-ack", "--lease", "1us"))
	}
}

func TestAStrictQueueIsReceivedToItsEnd(t *testing.T) {
	s := newScratch(t)
	s.do("policy", "q", "--strict")
	s.pipe(numberedLines(20), "send", "q", "--lines")
	require.Equal(t, numberedLines(20), s.do("receive", "q"))
}

func TestPolicyFlagsChangeOnlyTheirOwnPart(t *testing.T) {
	s := newScratch(t)
	s.do("policy", "q", "--strict", "--dead-letter-expired", "--max-attempts", "unlimited")
	s.do("policy", "q", "--strict=false", "--backoff", "5m")
	require.Equal(t, "max-attempts unlimited backoff 5m0s max-backoff 5m0s dead-letter-expired true strict false hold-on-dead false paused false",
		strings.Join(strings.Fields(s.do("policy", "q")), " "))
}

func TestAFormerIdentityIsJoinedOrAdopted(t *testing.T) {
	t.Setenv("RESTANTE_STORAGE_IDENTIFIER", "")
	t.Setenv("ZONGSOFT_MESSAGING_STORAGE_IDENTIFIER", "")
	s := newScratch(t)
	s.do("send", "q", "stranded", "--identity", "old-host")
	require.Equal(t, counts{Ready: 1}, s.counts("q"))
	require.Regexp(t, `QueueServer +old-host +yes +- +1 +1 `, s.do("partitions", "list"))
	require.Contains(t, s.try("", "partitions", "adopt", "old-host").stderr, "Nothing was moved")
	require.Equal(t, exitFailure, s.try("", "partitions", "adopt", "other-host").code)

	s.do("send", "q", "too", "--identity", "older-host")
	require.NotContains(t, s.do("partitions", "list"), "yes")
	s.do("partitions", "adopt", "old-host")
	s.do("partitions", "adopt", "older-host")
	require.Equal(t, outcome{stdout: "stranded\ntoo\n"}, s.try("", "receive", "q"))
}

func TestMigrateReportsAppliesAndPrints(t *testing.T) {
	s := newScratch(t)
	require.Contains(t, s.do("migrate", "print"), "CREATE TABLE")
	require.Contains(t, s.do("migrate", "status"), "pending")
	require.NoFileExists(t, s.path("restante.db"))
	require.Contains(t, s.try("", "send", "q", "a", "--no-migrate").stderr, "migrate up")
	require.Contains(t, s.do("migrate", "up"), "up to date")
	s.do("stats", "--no-migrate")
}

func TestTablesCarryNoControlSequences(t *testing.T) {
	s := newScratch(t)
	const hostile = "\x1b]0;x\a\u009b2J\r"
	s.do("subscribe", hostile, hostile)
	s.do("publish", hostile, hostile, "--id", hostile)
	s.do("receive", "q", "--identity", hostile)
	for _, args := range [][]string{
		{"peek", hostile}, {"peek", hostile, "--json"}, {"stats"}, {"stats", "--json"}, {"policy", hostile}, {"partitions", "list"},
		{"--" + hostile}, {"peek", "other"}, {"stats", "--identity", "other" + hostile},
	} {
		got := s.try("", args...)
		require.Contains(t, got.stdout+got.stderr, "2J", args)
		require.False(t, strings.ContainsAny(got.stdout+got.stderr, "\x1b\a\u009b\r"), args)
	}
}

func TestWrongUsageExitsWithTwo(t *testing.T) {
	s := newScratch(t)
	s.do("send", "q", "kept")
	for line, want := range map[string]string{
		"":                                    "name a command",
		"recieve q":                           "did you mean receive?",
		"help recieve":                        "did you mean receive?",
		"dead bury q":                         "list, purge, replay",
		"completion cmd":                      "bash",
		"send":                                "QUEUE is missing",
		"send q a b":                          "too many arguments",
		"send q a --id=":                      "empty",
		"send q --id a --lines":               "cannot be used together",
		"send q a --priority 10":              "between 0 and 9",
		"send q a --header a":                 "NAME=VALUE",
		"send q a --ttl 5":                    "needs its unit",
		"send q a --ttl -5s":                  "TTL",
		"send q a --max-body 1GiB":            "64MiB",
		"publish a.* b":                       "wildcard",
		"receive q --max 0":                   "at least 1",
		"receive q --raw --json":              "cannot be used together",
		"receive q --lease 0s":                "lease",
		"policy q --max-backoff 1ms":          "shorter",
		"send q a --at 2030-01-01 --delay 1s": "cannot be used together",
		"send q a --at 01/02/2030":            "either order",
		"send q a --delay 2h --ttl 1h":        "would expire",
		"send q a --key=":                     "empty",
		"cancel q":                            "ID is missing",
		"reschedule q a":                      "--delay or --at",
		"records list --topic a":              "COLLECTION",
		"delete q":                            "--yes",
		"purge q":                             "--yes",
		"unsubscribe q":                       "--yes",
		"dead purge q":                        "--yes",
		"stats --dsn=":                        "empty",
		"stats --dsn messages.db":             "sqlite:",
		"stats --config a.yaml":               "cannot be used together",
		"migrate up --dsn memory:":            "no SQL schema",
		"stats -dsn=a://u:hunter2@db":         "unknown shorthand",
	} {
		got := s.try("y\n", strings.Fields(line)...)
		require.Equal(t, outcome{code: exitUsage, stderr: got.stderr}, got, line)
		require.Contains(t, got.stderr, want, line)
		require.NotContains(t, got.stderr, "hunter2")
	}
	require.Equal(t, counts{Ready: 1}, s.counts("q"))
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	s := newScratch(t)
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		if command.Hidden || command.Name() == "completion" || command.Name() == "help" {
			return
		}
		require.Contains(t, s.do(append(strings.Fields(command.CommandPath())[1:], "--help")...), "Examples:", command.Name())
		for _, child := range command.Commands() {
			visit(child)
		}
	}
	visit(new(app).rootCommand())
	require.Contains(t, s.do("completion", "bash"), "restante")
	require.Equal(t, s.do("version"), s.do("--version"))
}

func TestAnExpiredIDCanBeSentAgain(t *testing.T) {
	s := newScratch(t)
	for _, body := range []string{"first", "another"} {
		s.do("send", "q", "first", "--id", "A", "--ttl", "1us")
		fixture.Until(s, "it has expired", func() bool { return s.do("peek", "q", "--json") == "" })
		s.do("send", "q", body, "--id", "A")
		require.Equal(t, body+"\n", s.do("receive", "q"))
	}
}

func TestNoAckStopsBeforeItWouldTakeItsOwnMessagesAgain(t *testing.T) {
	s := newScratch(t)
	s.pipe("a\nb\nc\n", "send", "q", "--lines")
	require.Equal(t, "a\nb\nc\n", s.do("receive", "q", "--no-ack", "--lease", "1us"))
	require.Zero(t, s.counts("q").Dead)
}

func TestAMySQLDSNInTheWrongPlaceKeepsItsPassword(t *testing.T) {
	var stderr strings.Builder
	code := run(t.Context(), []string{"stats", "--config", "app:hunter2@tcp(127.0.0.1)/m"}, strings.NewReader(""), io.Discard, &stderr)
	require.Equal(t, exitFailure, code)
	require.Contains(t, stderr.String(), "app:xxxxx@tcp(")
	require.NotContains(t, stderr.String(), "hunter2")
}
