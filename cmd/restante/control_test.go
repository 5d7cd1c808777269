package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
)

// open returns the scratch store's partition of an identity, or with none the one in use.
func (s scratch) open(identity string) *storage.Store {
	s.Helper()
	store, err := storage.Open(s.Context(), sqlite.Open, s.path("restante.db"), storage.Options{Identity: storage.Identity{Name: identity}})
	require.NoError(s, err)
	s.Cleanup(func() { require.NoError(s, store.Close()) })
	return store
}

// fail runs a command that must exit with 1, and returns its standard error.
func (s scratch) fail(args ...string) string {
	s.Helper()
	got := s.try("", args...)
	require.Equal(s, exitFailure, got.code, "%v: %s", args, got.stderr)
	return got.stderr
}

func (s scratch) sendDead(queue, id string) {
	s.Helper()
	s.do("send", queue, id, "--id", id)
	require.NoError(s, fixture.Must(s.open("").Receive(s.Context(), queue))[0].Reject(s.Context(), "bad"))
}

func TestAKeyOrdersItsMessagesAndIsShown(t *testing.T) {
	s := newScratch(t)
	s.do("subscribe", "q", "t")
	s.pipe("1\n2\n3\n", "publish", "t", "--lines", "--key", "ann")
	require.Regexp(t, `KEY +BODY\n.* ann +1\n`, s.do("peek", "q"))
	require.Equal(t, "ann", decodeLines[messageJSON](s, s.do("receive", "q", "--json", "--max", "1"))[0].Key)
	s.do("send", "q", "free")
	require.Equal(t, "2\nfree\n", s.do("receive", "q", "--no-ack"))
	require.Regexp(t, ` blocked .* ann +3\n`, s.do("peek", "q"))

	s.pipe(numberedLines(20), "send", "whole", "--lines", "--key", "bob")
	require.Equal(t, numberedLines(20), s.do("receive", "whole"))
}

func TestOneMessageIsFoundRescheduledAndCancelled(t *testing.T) {
	s := newScratch(t)
	at := time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	find := func(id string) entryJSON {
		return decodeLines[entryJSON](s, s.do("peek", "q", "--id", id, "--json"))[0]
	}
	s.sendDead("q", "dead")
	s.do("send", "q", "out", "--id", "out")
	s.do("receive", "q", "--no-ack", "--lease", "1h")
	s.do("send", "other", "elsewhere", "--id", "elsewhere")
	for _, id := range []string{"a", "z"} {
		s.do("send", "q", id, "--id", id, "--at", at.Format(time.RFC3339))
	}
	require.Equal(t, at, find("z").Due)
	require.Equal(t, storage.Dead, find("dead").State)
	require.Contains(t, s.fail("peek", "q", "--id", "elsewhere"), `it is in "other"`)
	require.Contains(t, s.try("", "send", "q", "dead", "--id", "dead").stderr, "as a dead letter")

	s.do("reschedule", "q", "z", "--at", at.Add(time.Hour).Format(time.RFC3339))
	require.Equal(t, at.Add(time.Hour), find("z").Due)
	s.do("reschedule", "q", "a", "--delay", "0")
	require.Equal(t, "a\n", s.do("receive", "q"))

	answers := map[string]string{"out": `"out" is out with a consumer`, "dead": `"dead" is a dead letter`, "typo": `no message "typo"`}
	said := s.fail("cancel", "q", "out", "dead", "typo", "z")
	require.Contains(t, said, "Cancelled 1 message.")
	for id, answer := range answers {
		require.Contains(t, said, answer)
		require.Contains(t, s.fail("reschedule", "q", id, "--delay", "1s"), answer)
	}
	require.Equal(t, counts{Leased: 1, Dead: 1}, s.counts("q"))
}

func TestAQueueIsPausedResumedAndDeleted(t *testing.T) {
	s := newScratch(t)
	s.sendDead("q", "dead")
	s.do("pause", "q")
	s.do("send", "q", "a")
	s.do("policy", "q", "--hold-on-dead")
	require.Empty(t, s.do("receive", "q"))
	require.Regexp(t, `PAUSED\nq .* yes\n`, s.do("stats"))
	require.Contains(t, s.do("stats", "--json"), `"paused":true`)
	require.Regexp(t, `hold-on-dead +true\npaused +true\n`, s.do("policy", "q"))
	s.do("resume", "q")
	require.Equal(t, "a\n", s.do("receive", "q"))
	require.Contains(t, s.try("", "resume", "typo").stderr, "not paused")

	s.do("subscribe", "q", "t")
	s.do("publish", "t", "b")
	require.Contains(t, s.try("", "delete", "q", "--yes").stderr, "2 messages")
	require.Empty(t, decodeLines[statsJSON](s, s.do("stats", "--json"))[0].Queues)
}

func TestOnePatternIsRemovedAndTheMessagesStay(t *testing.T) {
	s := newScratch(t)
	for _, topic := range []string{"a", "b"} {
		s.do("subscribe", "q", topic)
	}
	s.do("publish", "a", "before")
	require.Contains(t, s.fail("unsubscribe", "q", ""), `it has "a", "b"`)
	s.do("unsubscribe", "q", "a")
	s.do("publish", "a", "after")
	s.do("publish", "b", "other")
	require.Equal(t, "before\nother\n", s.do("receive", "q"))
}

func TestASelectorIsAppliedAndShown(t *testing.T) {
	s := newScratch(t)
	s.do("subscribe", "q", "t", "--selector", "total > 100")
	require.Contains(t, s.try("", "subscribe", "q", "t", "--selector", "total != 1").stderr, "character 7: write <> for !=")
	require.Regexp(t, `subscription +t where total > 100\n`, s.do("policy", "q"))
	s.do("publish", "t", "small", "--header", "total=99")
	s.do("publish", "t", "large", "--header", "total=1000")
	s.do("subscribe", "q", "t")
	s.do("publish", "t", "any")
	require.Equal(t, "large\nany\n", s.do("receive", "q"))
}

func TestRecordsAreCountedReadAndRemoved(t *testing.T) {
	s := newScratch(t)
	store := s.open("shop")
	for _, id := range []string{"a", "b", "c"} {
		fixture.Must(store.Set(t.Context(), "pending", storage.Message{ID: id, Topic: id, Body: []byte("\x00\xff" + id)}))
	}
	stats := s.try("", "stats")
	require.Regexp(t, `COLLECTION +RECORDS +BYTES\npending +3 `, stats.stdout)
	require.Empty(t, stats.stderr)
	require.Equal(t, 3, decodeLines[statsJSON](s, s.do("stats", "--json"))[0].Collections[0].Records)
	require.Equal(t, 3, decodeLines[[]partitionJSON](s, s.do("partitions", "list", "--json"))[0][0].Records)
	require.Contains(t, s.do("doctor"), "3 records in 1 collection")
	require.Contains(t, s.do("doctor", "--identity", "new"), "holds 3 records")

	require.Equal(t, 3, decodeLines[collectionJSON](s, s.do("records", "list", "--json"))[0].Records)
	require.Equal(t, 3, strings.Count(s.do("records", "list", "pending", "--max", "2"), "\n"))
	require.Equal(t, s.do("records", "get", "pending", "b", "--json"), s.do("records", "list", "pending", "--topic", "b", "--json"))
	require.Equal(t, "\x00\xffb", s.do("records", "get", "pending", "b"))
	require.Contains(t, s.fail("records", "get", "pendng", "b"), `which has "pending"`)
	require.Regexp(t, `Removed 2 records.\n.*no record "b2"`, s.fail("records", "remove", "pending", "a", "b2", "c"))
	require.Equal(t, 1, fixture.Must(store.Count(t.Context(), "pending")))
}

func TestDoctorDoesNotCallAPartitionWithAConsumerAbandoned(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.do("send", "q", "a", "--delay", "1h", "--identity", "other")
	require.Equal(t, exitFailure, s.try("", "doctor", "--identity", "new").code)
	consumer := fixture.Must(s.open("other").Consumer("q"))
	go consumer.Next(t.Context()) //nolint:errcheck // it ends with the test
	fixture.Until(t, "the consumer is seen", func() bool { return s.try("", "doctor", "--identity", "new").code == exitSuccess })
}
