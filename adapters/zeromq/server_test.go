package zeromq_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/zeromq"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

const maxBody = 1 << 20

// server runs on pipes and a memory store inside a synctest bubble, so the protocol's seconds cost nothing.
type server struct {
	t      *testing.T
	engine *engine
	store  *storage.Store
	broker *delivery.Broker
	log    fixture.Log

	discovery, control, incoming, outgoing *port
	stop                                   func()
}

// simulate runs a test against a new server.
func simulate(t *testing.T, test func(*testing.T, *server)) {
	t.Helper()
	simulateWith(t, delivery.Limits{}, test)
}

func simulateWith(t *testing.T, limits delivery.Limits, test func(*testing.T, *server)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &server{t: t, engine: &engine{}}
		log := s.log.Logger()
		var err error
		s.store, err = storage.Open(t.Context(), s.engine.open, "", storage.Options{Logger: log})
		require.NoError(t, err)
		defer s.store.Close()
		s.broker, err = delivery.Open(t.Context(), s.store, delivery.Options{Limits: limits, Logger: log})
		require.NoError(t, err)
		defer s.broker.Close()
		s.start()
		defer func() { s.stop() }()
		test(t, s)
		assert.NotContains(t, s.log.String(), "panicked")
	})
}

func (s *server) start() {
	s.discovery, s.control, s.incoming, s.outgoing = newPort(7969), newPort(32100), newPort(32101), newPort(32102)
	listeners := zeromq.Listeners{Discovery: s.discovery, Control: s.control, Incoming: s.incoming, Outgoing: s.outgoing}
	options := zeromq.Options{MaxBody: maxBody, Logger: s.log.Logger()}
	ctx, cancel := context.WithCancel(s.t.Context())
	served := make(chan error)
	go func() { served <- zeromq.Serve(ctx, s.broker, listeners, options) }()
	s.stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(s.t, <-served)
	})
}

// stored returns the IDs in a topic's queue, once the server has done what it can.
func (s *server) stored(topic string) (ids []string) {
	s.t.Helper()
	synctest.Wait()
	for entry, err := range s.store.Peek(s.t.Context(), "zeromq/"+topic) {
		require.NoError(s.t, err)
		ids = append(ids, entry.ID)
	}
	return ids
}

// engine is a memory driver whose calls can be delayed or failed.
type engine struct {
	driver.Driver
	beforeInsert               atomic.Pointer[func() error]
	refuseSettings, hideQueues atomic.Bool
}

func (e *engine) open(ctx context.Context, config driver.Config) (_ driver.Driver, err error) {
	e.Driver, err = memory.Open(ctx, config)
	e.Driver = faultdriver.New(e.Driver, e.guardSettings)
	return e, err
}

func (e *engine) onInsert(do func() error) { e.beforeInsert.Store(&do) }

func (e *engine) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	inserts := slices.ContainsFunc(commit.Batches, func(g driver.Batch) bool { return len(g.Inserts) > 0 })
	if do := e.beforeInsert.Load(); inserts && do != nil {
		if err := (*do)(); err != nil {
			return driver.CommitResult{}, err
		}
	}
	return e.Driver.Apply(ctx, commit)
}

func (e *engine) guardSettings(method string, call func() error) error {
	if e.refuseSettings.Load() && (method == "UpdateQueue" || method == "Subscribe" || method == "Unsubscribe") {
		return errors.New("the settings are read-only")
	}
	return call()
}

func (e *engine) Catalog(ctx context.Context, filter driver.QueueFilter) (driver.Catalog, error) {
	if e.hideQueues.Load() {
		return driver.Catalog{}, storage.ErrUnavailable
	}
	return e.Driver.Catalog(ctx, filter)
}

// port is a listener whose connections are pipes.
type port struct {
	number int
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newPort(number int) *port {
	return &port{number: number, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (p *port) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: p.number} }

func (p *port) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *port) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *port) dial() net.Conn {
	near, far := net.Pipe()
	p.conns <- far
	return near
}
