package serve

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

// fullDisk opens, but cannot delete.
type fullDisk struct{ driver.Driver }

func (fullDisk) Purge(context.Context, driver.Target, driver.Step) (driver.StepResult, error) {
	return driver.StepResult{}, driver.ErrUnavailable
}

func TestATemporaryStoreThatCannotBeEmptiedIsNoOutage(t *testing.T) {
	store, err := storage.Open(t.Context(), memory.Open, "", storage.Options{})
	require.NoError(t, err)
	defer store.Close()
	temp, err := storage.Open(t.Context(), func(ctx context.Context, config driver.Config) (driver.Driver, error) {
		d, err := memory.Open(ctx, config)
		return fullDisk{d}, err
	}, "", storage.Options{})
	require.NoError(t, err)
	defer temp.Close()
	_, err = temp.Send(t.Context(), "left", storage.Message{})
	require.NoError(t, err)
	address, err := ParseAddress("0")
	require.NoError(t, err)

	starts := 0
	spilling := Protocol{start: func(ctx context.Context, _ *group, _ net.Listener) (func(), error) {
		starts++
		require.Equal(t, 1, starts, "it keeps the lock and tries again")
		_, err := delivery.Open(ctx, store, delivery.Options{Temp: temp})
		return nil, err
	}}
	broker := Broker{
		Store: store, Endpoints: []Endpoint{{Protocol: spilling, Address: address}}, LockLease: time.Minute, Log: slog.New(slog.DiscardHandler), Tell: t.Logf,
	}
	require.ErrorContains(t, broker.Run(t.Context()), "emptying the temporary store")
}
