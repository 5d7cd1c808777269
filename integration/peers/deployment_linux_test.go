package main

import (
	"crypto/rand"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDeployments(t *testing.T) {
	t.Parallel()
	for _, args := range []string{
		"-measure round-trip -engines postgres -systems restante,river",
		"-measure processes -engines redis",
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			tables := peers(t, "-processes 2 -duration 30ms "+args)
			assert.Regexp(t, `\| Restante +\| +[\d,.]+ \| +[\d,.]+ \| +[\d,.]+ \| +0 \|`, tables)
			assert.Regexp(t, `(?s)\| Through +\|.* ≥ 1x .*\| p99 +\|.* ≤ 1x`, tables)
		})
	}
}

func TestTheProxyDelaysBytesAndKeepsThemWhole(t *testing.T) {
	const delay = 20 * time.Millisecond
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer echo.Close()
	sent := make([]byte, 1<<20)
	rand.Read(sent)
	go func() {
		if conn, err := echo.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.CopyN(conn, conn, int64(len(sent)))
		}
	}()
	require.NoError(t, withDelay(t.Context(), "echo://"+echo.Addr().String(), delay, func(dsn string) error {
		conn, err := net.Dial("tcp", strings.TrimPrefix(dsn, "echo://"))
		require.NoError(t, err)
		defer conn.Close()
		started := time.Now()
		_, err = conn.Write(sent)
		require.NoError(t, err)
		received, err := io.ReadAll(conn)
		assert.Equal(t, sent, received)
		assert.GreaterOrEqual(t, time.Since(started), delay)
		return err
	}))
}

func TestAStallCountsAgainstEveryMessageThatItHeldUp(t *testing.T) {
	s, start := newSchedule(1, 3*time.Second), time.Unix(100, 0)
	arrivals := make([]atomic.Int64, s.Messages)
	for message := range 3 { // the fourth never arrives
		arrivals[message].Store(start.Add(5 * time.Second).UnixNano())
	}
	latencies, unhandled := s.latencies(start, start.Add(time.Minute), arrivals)
	assert.Equal(t, []time.Duration{4 * time.Second, 3 * time.Second, 57 * time.Second}, latencies)
	assert.Equal(t, 1, unhandled)
}
