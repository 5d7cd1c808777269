package mochi

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/listeners"

	"github.com/restante-mq/restante/adapters/socket"
)

const (
	// connectTimeout is how long a client has to send its CONNECT.
	connectTimeout = 10 * time.Second
	// closeGrace is how long a shutdown waits for clients that do not read.
	closeGrace = 2 * time.Second
)

// listener wraps one of the server's, so that mochi reads its connections through a [reader].
type listener struct {
	listeners.Listener
	hook *hook
	// open ends when Close begins. grace ends closeGrace later, which closes the remaining sockets.
	open, grace     context.Context
	close, endGrace context.CancelFunc
	// admitting orders each admission before or after the end of open.
	admitting sync.Mutex
}

func (h *hook) wrapListeners() {
	h.server.Listeners.Lock()
	defer h.server.Listeners.Unlock()
	for id, inner := range *h.listenersByID {
		l := &listener{Listener: inner, hook: h}
		l.open, l.close = context.WithCancel(h.ctx)
		l.grace, l.endGrace = context.WithCancel(h.ctx)
		(*h.listenersByID)[id] = l
	}
}

func (l *listener) Serve(establish listeners.EstablishFn) {
	l.Listener.Serve(func(id string, conn net.Conn) error { return l.handle(establish, id, conn) })
}

// handle serves one connection. A panic in mochi ends only that connection.
func (l *listener) handle(establish listeners.EstablishFn, id string, conn net.Conn) (err error) {
	if !l.admit() {
		socket.Cut(conn)
		return nil
	}
	defer l.hook.server.Listeners.ClientsWg.Done()
	r := newReader(l, conn)
	defer r.end()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("handling a packet panicked: %v", cause)
		}
	}()
	defer context.AfterFunc(l.grace, func() { socket.Cut(conn) })()
	if err := conn.SetDeadline(time.Now().Add(connectTimeout)); err != nil {
		socket.Cut(conn)
		return err
	}
	return establish(id, r)
}

// admit counts a connection among those that a shutdown waits for, unless that has begun. mochi itself counts it too late.
func (l *listener) admit() bool {
	l.admitting.Lock()
	defer l.admitting.Unlock()
	open := l.open.Err() == nil
	if open {
		l.hook.server.Listeners.ClientsWg.Add(1)
	}
	return open
}

// Close also ends the clients that are silent or do not read, for which mochi would wait.
func (l *listener) Close(closeClients listeners.CloseFn) {
	l.admitting.Lock()
	l.close()
	l.admitting.Unlock()
	time.AfterFunc(closeGrace, l.endGrace)
	l.Listener.Close(closeClients)
}
