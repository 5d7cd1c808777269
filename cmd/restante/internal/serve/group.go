package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"sync"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/internal/safelog"
	"github.com/restante-mq/restante/storage"
)

// Delivery configures the limits of all protocols, and what STOMP and ZeroMQ share.
type Delivery struct {
	// If Limits.Temp is zero, there is no temporary store.
	Limits    delivery.Limits
	Recovery  []delivery.Recovery
	Admission delivery.Admission
	// TempFolder is by default under the user's cache folder.
	TempFolder string
	// ZeroMQPorts are the control, incoming and outgoing ports. Zero takes a free one.
	ZeroMQPorts [3]uint16
}

// group is a set of endpoints that start and stop together, with what they share. A broker has one
// for the endpoints that need no lock, and a new one each time it takes the lock. Messages that are
// not persistent end with their group.
type group struct {
	*Broker
	stopping sync.WaitGroup

	// These are nil until an endpoint needs them.
	limits          *delivery.Budget
	stopMemoryLimit func()
	temp            *tempStore
	shared          *delivery.Broker
}

// startAll serves the endpoints until ctx ends, and returns their URLs. Those of one protocol share its server.
func (g *group) startAll(ctx context.Context, endpoints []Endpoint) (urls []string, err error) {
	for len(endpoints) > 0 {
		protocol := endpoints[0].Protocol
		n := slices.IndexFunc(endpoints, func(e Endpoint) bool { return e.Protocol.Name != protocol.Name })
		if n < 0 {
			n = len(endpoints)
		}
		started, err := g.start(ctx, protocol, endpoints[:n])
		if err != nil {
			return nil, fmt.Errorf("serving %s: %w", protocol.Name, err)
		}
		urls, endpoints = append(urls, started...), endpoints[n:]
	}
	return urls, nil
}

func (g *group) start(ctx context.Context, protocol Protocol, endpoints []Endpoint) (urls []string, err error) {
	var listeners []net.Listener
	for _, endpoint := range endpoints {
		switch listener, url, err := g.listen(ctx, endpoint); {
		case err == nil:
			listeners, urls = append(listeners, listener), append(urls, url)
		case endpoint.Optional:
			g.Log.WarnContext(ctx, "cannot listen at a usual port, and goes on without it", "protocol", endpoint.Name(), "error", err)
		default:
			return nil, errors.Join(err, closeAll(listeners))
		}
	}
	listener := merge(listeners)
	stop, err := protocol.start(ctx, g, listener)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	g.stopping.Go(func() {
		<-ctx.Done()
		stop()
	})
	return urls, nil
}

// budget returns the limits that all protocols share, and creates them on the first call.
func (g *group) budget() (*delivery.Budget, error) {
	if g.limits != nil {
		return g.limits, nil
	}
	budget, err := delivery.NewBudget(g.Store, g.Delivery.Limits, g.clientLog())
	if err == nil {
		g.limits, g.stopMemoryLimit = budget, limitMemory(budget.Limits().Memory)
	}
	return budget, err
}

// deliveryBroker returns the broker that STOMP and ZeroMQ share, and opens it on the first call.
func (g *group) deliveryBroker(ctx context.Context) (*delivery.Broker, error) {
	if g.shared != nil {
		return g.shared, nil
	}
	budget, err := g.budget()
	if err == nil {
		g.temp, err = g.openTemp(ctx)
	}
	if err != nil {
		return nil, err
	}
	options := delivery.Options{
		Budget: budget, Recovery: g.Delivery.Recovery, Logger: g.clientLog(),
		Lease: g.LockLease * 3 / 4, // leases lapse before the lock does, so the next active instance finds every message ready
	}
	if g.temp != nil {
		options.Temp, options.TempFolder = g.temp.Store, filepath.Dir(g.temp.path)
	}
	g.shared, err = delivery.Open(ctx, g.Store, options)
	return g.shared, err
}

// clientLog is for what clients cause, which must not flood the log.
func (g *group) clientLog() *slog.Logger { return safelog.Logger(g.Log) }

// close waits for the endpoints to stop, and frees what they shared. Their context must have ended.
func (g *group) close() {
	g.stopping.Wait()
	var err error
	if g.shared != nil {
		err = g.shared.Close()
	}
	if g.limits != nil {
		g.limits.Close()
		g.stopMemoryLimit()
	}
	if g.temp != nil {
		err = errors.Join(err, g.temp.remove())
	}
	if err != nil && !errors.Is(err, storage.ErrLockLost) {
		g.Log.Warn("cannot close the broker cleanly", "error", err)
	}
}

// background runs an adapter that stops when its context ends. The result waits until it has.
func (g *group) background(serve func() error) (wait func()) {
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := serve(); err != nil {
			g.Log.Error("cannot serve", "error", err)
		}
	})
	return serving.Wait
}
