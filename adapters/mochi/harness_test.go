package mochi_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/hooks/auth"
	"github.com/mochi-mqtt/server/v2/listeners"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/mochi"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

func newServer() *mqtt.Server {
	return mqtt.New(&mqtt.Options{Logger: slog.New(slog.DiscardHandler), InlineClient: true})
}

// serve returns the server's address. Unless it has a hook that lets clients in, all may do all.
func serve(ctx context.Context, server *mqtt.Server, store *storage.Store, options mochi.Options, hooks ...mqtt.Hook) (string, error) {
	if len(hooks) == 0 || !hooks[0].Provides(mqtt.OnConnectAuthenticate) {
		hooks = append(hooks, new(auth.AllowHook))
	}
	for _, hook := range hooks {
		if err := server.AddHook(hook, nil); err != nil {
			return "", err
		}
	}
	if err := mochi.Attach(ctx, server, store, options); err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	if err := server.AddListener(listeners.NewNet("tcp", listener)); err != nil {
		return "", err
	}
	return listener.Addr().String(), server.Serve()
}

// broker is a server in this process, on an engine that outlives it.
type broker struct {
	t *testing.T
	// These may be set before it starts.
	options mochi.Options
	limits  delivery.Limits
	maxBody int
	hooks   []mqtt.Hook
	tune    func(*mqtt.Capabilities)

	open   driver.Opener
	wire   *wire
	store  *storage.Store
	server *mqtt.Server
	addr   string
	stop   func()
}

// start also makes the test parallel.
func start(t *testing.T, settings ...func(*broker)) *broker {
	t.Helper()
	t.Parallel()
	b := &broker{t: t, open: memory.New().Open, tune: func(*mqtt.Capabilities) {}}
	for _, set := range settings {
		set(b)
	}
	b.start()
	t.Cleanup(func() { b.stop() })
	return b
}

func (b *broker) start() {
	b.t.Helper()
	w, options := &wire{}, teststore.Options()
	options.MaxBody = b.maxBody
	store, err := storage.Open(b.t.Context(), func(ctx context.Context, config driver.Config) (_ driver.Driver, err error) {
		w.Driver, err = b.open(ctx, config)
		w.Driver = faultdriver.New(w.Driver, w.carry)
		return w, err
	}, "", options)
	require.NoError(b.t, err)
	server, attaching := newServer(), b.options
	b.tune(server.Options.Capabilities)
	attaching.Budget, err = delivery.NewBudget(store, b.limits, options.Logger)
	require.NoError(b.t, err)
	b.addr, err = serve(b.t.Context(), server, store, attaching, b.hooks...)
	require.NoError(b.t, err)
	b.wire, b.store, b.server = w, store, server
	b.stop = sync.OnceFunc(func() {
		_ = server.Close()
		attaching.Budget.Close()
		_ = store.Close()
	})
}

// crash leaves the engine as kill -9 would, since nothing more reaches it, and starts anew.
func (b *broker) crash() {
	b.t.Helper()
	b.wire.setDown(true)
	b.stop()
	b.start()
}

func (b *broker) stats(clientID string) storage.QueueStats {
	b.t.Helper()
	all, err := b.store.Stats(b.t.Context())
	require.NoError(b.t, err)
	for _, stats := range all {
		if stats.Name == "mqtt/"+clientID {
			return stats
		}
	}
	return storage.QueueStats{}
}

func (b *broker) pending(clientID string) int {
	b.t.Helper()
	stats := b.stats(clientID)
	return stats.Ready + stats.Leased
}

func (b *broker) awaitPending(clientID string, n int) {
	b.t.Helper()
	fixture.Until(b.t, fmt.Sprintf("%s has %d messages", clientID, n), func() bool { return b.pending(clientID) == n })
}

func (b *broker) records(collection string) []storage.Record {
	b.t.Helper()
	return fixture.Collect(b.t, b.store.Get(b.t.Context(), "mqtt/"+collection))
}

func (b *broker) awaitRecords(collection string, n int) {
	b.t.Helper()
	fixture.Until(b.t, fmt.Sprintf("there are %d %s", n, collection), func() bool { return len(b.records(collection)) == n })
}

// wire is the way to an engine, which a test can cut or hold up.
type wire struct {
	driver.Driver
	mu   sync.RWMutex
	down bool
	hold atomic.Pointer[func()]
	// loseAnswer makes the next commit of a write seem to fail, after it has happened.
	loseAnswer atomic.Bool
}

// setDown returns once the calls in progress have ended.
func (w *wire) setDown(down bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.down = down
}

// holdNextWrite stops the next commit of a write before it reaches the engine.
func (w *wire) holdNextWrite(t *testing.T) (held <-chan struct{}, release func()) {
	reached, released := make(chan struct{}), make(chan struct{})
	w.hold.Store(new(func() {
		close(reached)
		<-released
	}))
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return reached, release
}

func (w *wire) carry(_ string, call func() error) error {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.down {
		return driver.ErrUnavailable
	}
	return call()
}

func (w *wire) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	if len(commit.Batches) > 0 {
		if hold := w.hold.Swap(nil); hold != nil {
			(*hold)()
		}
	}
	result, err := w.Driver.Apply(ctx, commit)
	if len(commit.Batches) > 0 && w.loseAnswer.Swap(false) {
		return driver.CommitResult{}, driver.ErrOutcomeUnknown
	}
	return result, err
}
