//go:build unix

package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAHandlerGetsTheMessageAsDataOnly(t *testing.T) {
	s := newScratch(t)
	const text = `$(echo ran); "'`
	s.do("send", "q", text, "--id", text, "--header", "content-type="+text)
	require.Equal(t, text+"|"+text+"|q|1|"+text, s.do("receive", "q", "--exec",
		`printf '%s|' "$RESTANTE_MESSAGE_ID" "$RESTANTE_HEADER_CONTENT_TYPE" $RESTANTE_MESSAGE_QUEUE $RESTANTE_MESSAGE_ATTEMPT; cat`))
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
