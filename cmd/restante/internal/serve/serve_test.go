package serve

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

func TestOnlyAStartThatMeetsAnOutageIsRepeated(t *testing.T) {
	for failure, repeated := range map[error]bool{
		storage.ErrUnavailable: true, storage.ErrOutcomeUnknown: true, context.DeadlineExceeded: true, storage.ErrInvalid: false,
	} {
		t.Run(failure.Error(), func(t *testing.T) {
			t.Parallel()
			store := teststore.Open(t, memory.Open, "")
			address, err := ParseAddress("0")
			require.NoError(t, err)

			var starts, stops int
			steady := Protocol{Name: "steady", start: func(_ context.Context, _ *group, listener net.Listener) (func(), error) {
				require.Equal(t, starts, stops, "what an earlier start began has stopped")
				starts++
				return func() { stops++; listener.Close() }, nil
			}}
			failingOnce := Protocol{start: func(_ context.Context, _ *group, listener net.Listener) (func(), error) {
				if starts == 1 {
					return nil, failure
				}
				return func() { listener.Close() }, nil
			}}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			broker := Broker{
				Store: store, Endpoints: []Endpoint{{Protocol: steady, Address: address}, {Protocol: failingOnce, Address: address}}, LockLease: time.Minute,
				Log: slog.New(slog.DiscardHandler), Tell: t.Logf, Listening: func(string) { cancel() },
			}

			if err := broker.Run(ctx); repeated {
				require.NoError(t, err)
				require.Equal(t, 2, starts)
			} else {
				require.ErrorIs(t, err, failure)
			}
		})
	}
}
