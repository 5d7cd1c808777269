//go:build unix

package main

import (
	"io"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

func TestFollowAcknowledgesOnceAnOutageHasPassed(t *testing.T) {
	ran := newScratch(t).path("ran")
	var refusals atomic.Int64
	store := teststore.Open(t, faultdriver.Hooked(memory.Open, func(method string, call func() error) error {
		if _, err := os.Stat(ran); err == nil && method == "Apply" && refusals.Add(1) <= 3 {
			return storage.ErrUnavailable
		}
		return call()
	}), "")
	require.NoError(t, fixture.ErrorOf(store.Send(t.Context(), "q", storage.Message{})))
	t.Setenv("RAN", ran)
	r := &receiver{
		app:  &app{stdout: io.Discard, stderr: &lockedWriter{out: io.Discard}, log: new(fixture.Log).Logger()},
		exec: `: > "$RAN"`, follow: true, max: 1, concurrency: 1, lease: storage.DefaultLease,
	}
	require.NoError(t, r.work(t.Context(), store, "q"))
	require.Empty(t, fixture.Collect(t, store.Peek(t.Context(), "q")))
}
