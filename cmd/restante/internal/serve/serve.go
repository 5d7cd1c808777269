// Package serve runs a broker's protocols on a store, while it holds the broker lock.
package serve

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/adapters/socket"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

// Protocol is one way for clients to reach the broker.
type Protocol struct {
	// Name is its URL scheme without TLS.
	Name string
	// Insecure says that it has neither logins nor TLS.
	Insecure bool
	// lockless says that it is served with or without the broker lock.
	lockless bool
	// usesTemp says that it uses the temporary store.
	usesTemp bool
	// overWebSocket is nil if it has no such form.
	overWebSocket func(listener net.Listener, origins ...string) (net.Listener, error)
	// start serves the listener until stop is called, which returns once nothing
	// uses the store any more. ctx ends before that call.
	start func(ctx context.Context, g *group, listener net.Listener) (stop func(), err error)
}

// Endpoint is a protocol at an address.
type Endpoint struct {
	Protocol  Protocol
	Address   Address
	WebSocket bool
	// Optional says that the broker goes on without it if it cannot listen. Its protocol must have another.
	Optional bool
}

// Name is that of its flag.
func (e Endpoint) Name() string {
	if e.WebSocket {
		return e.Protocol.Name + "-ws"
	}
	return e.Protocol.Name
}

// Broker is what all protocols share.
type Broker struct {
	Store *storage.Store
	// Endpoints has those of one protocol together.
	Endpoints []Endpoint
	Gate      Gate
	// Origins are the other sites whose pages may open a WebSocket.
	Origins []string
	MaxBody int
	// MaxConnections is shared by all the endpoints. Zero is the default of [socket.NewLimit].
	MaxConnections int
	// MaxKeepAlive, unless zero, is the longest keep-alive of an MQTT 5 client, in seconds.
	MaxKeepAlive uint16
	LockLease    time.Duration
	Delivery     Delivery
	Web          Web
	Log          *slog.Logger
	// Tell reports a change between standby and active.
	Tell func(format string, args ...any)
	// Listening is given each endpoint's URL once all of them are served.
	Listening func(url string)

	// active is 1 while it serves under the lock, and otherwise 0.
	active atomic.Int32
	limit  *socket.Limit
}

func (b *Broker) endpoints(lockless bool) []Endpoint {
	return slices.DeleteFunc(slices.Clone(b.Endpoints), func(e Endpoint) bool { return e.Protocol.lockless != lockless })
}

// Run serves whenever it holds the lock, and otherwise waits for it. It returns
// nil once ctx has ended and the clients are gone. Closing the store then
// releases the lock. With only lockless protocols it never asks for the lock.
func (b *Broker) Run(ctx context.Context) error {
	// An interrupt must not be reported as a fault of the folder.
	if err := b.checkTemp(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	b.limit = socket.NewLimit(b.MaxConnections)
	ctx, end := context.WithCancel(b.limit.Share(ctx))
	lockless := &group{Broker: b}
	defer lockless.close()
	defer end()

	urls, err := lockless.startAll(ctx, b.endpoints(true))
	locked := b.endpoints(false)
	switch {
	case err == nil:
		b.announce(urls)
	case len(locked) == 0:
		return err
	default: // the active instance on this host may have the port
		b.Log.WarnContext(ctx, "will try again once this instance is active", "error", err)
		locked = b.Endpoints
	}
	if len(locked) == 0 {
		<-ctx.Done()
		return nil
	}
	return b.serveWhenActive(ctx, locked)
}

func (b *Broker) announce(urls []string) {
	for _, url := range urls {
		b.Listening(url)
	}
}

// serveWhenActive waits for the lock, serves until it is lost, and starts over.
func (b *Broker) serveWhenActive(ctx context.Context, endpoints []Endpoint) error {
	for {
		b.tellStandby(ctx)
		lock, err := b.Store.Lock(ctx, storage.LockOptions{Lease: b.LockLease})
		if err == nil {
			err = b.serveUnderLock(ctx, lock, endpoints)
		}
		if ctx.Err() != nil {
			return nil
		}
		if !errors.Is(err, storage.ErrLockLost) {
			return err
		}
		b.Log.WarnContext(ctx, "lost the broker lock, and stopped serving")
	}
}

// tellStandby says that this instance waits for the lock, and who holds it if that is known.
func (b *Broker) tellStandby(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	own := b.Store.Partition()
	partitions, _ := b.Store.Partitions(ctx) // only for the holder's name
	if i := slices.IndexFunc(partitions, func(p storage.PartitionInfo) bool { return p.Partition == own && p.LockOwner != "" }); i >= 0 {
		b.Tell("Standing by: %q holds the broker lock of %q.", partitions[i].LockOwner, own)
		return
	}
	b.Tell("Asking for the broker lock of %q.", own)
}

// serveUnderLock serves until the lock is lost or ctx ends, and returns why it stopped.
// If the database is down as the endpoints start, it tries again while the lock lasts.
func (b *Broker) serveUnderLock(ctx context.Context, lock *storage.Lock, endpoints []Endpoint) error {
	ctx, end := context.WithCancelCause(ctx)
	go func() {
		if async.Wait(ctx, lock.Lost()) {
			end(storage.ErrLockLost)
		}
	}()
	defer end(nil)

	for {
		err := b.serve(ctx, endpoints)
		if ctx.Err() != nil || !storage.IsTransient(err) && !errors.Is(err, context.DeadlineExceeded) {
			return cmp.Or(context.Cause(ctx), err)
		}
		b.Log.WarnContext(ctx, "cannot start serving; will keep trying", "error", err)
		if !async.Sleep(ctx, min(b.LockLease/4, time.Second)) {
			return context.Cause(ctx)
		}
	}
}

// serve runs the endpoints as one group until ctx ends. It fails only if they cannot start.
func (b *Broker) serve(ctx context.Context, endpoints []Endpoint) error {
	ctx, end := context.WithCancel(ctx)
	g := &group{Broker: b}
	defer g.close()
	defer end()

	urls, err := g.startAll(ctx, endpoints)
	if err != nil {
		return err
	}
	b.active.Store(1)
	defer b.active.Store(0)
	b.Tell("Active on %q.", b.Store.Partition())
	b.announce(urls)
	<-ctx.Done()
	return nil
}
