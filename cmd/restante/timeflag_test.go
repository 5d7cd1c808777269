package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDurationFlagsTakeDaysAndWeeks(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.do("send", "q", "a", "--ttl", "7d")
	m := decodeLines[entryJSON](s, s.do("peek", "q", "--json"))[0]
	require.Equal(t, 7*24*time.Hour, time.Until(m.Expires).Round(time.Hour))
	require.Regexp(t, `(?s)\b24h.*\b168h`, s.do("policy", "q", "--backoff", "1d", "--max-backoff", "1w"))
	require.Contains(t, s.try("", "send", "q", "a", "--at", "1d").stderr, "which --delay takes")
	require.NotContains(t, s.do("send", "--help"), "(default 0")
}
