package mochi

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/adapters/socket"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/internal/async"
)

// stallGrace is how long a last write may take before its connection is closed.
const stallGrace = time.Second

// connection is the hook's state for a connected client, with or without a persistent session.
type connection struct {
	hook   *hook
	client *mqtt.Client
	// reader is nil if the client came by none of the server's listeners.
	reader *reader
	// user is who it logged in as, or empty.
	user string
	// ctx ends with the connection. peerCtx ends sooner, if reading ahead finds that the client has closed it.
	ctx, peerCtx       context.Context
	cancel, peerClosed context.CancelFunc
	// connecting ends at the CONNACK, or with the connection.
	connecting context.Context
	connected  context.CancelFunc
	// will is nil if it has none, or has dealt with it. settledWill is true in the second case.
	will        atomic.Pointer[will]
	settledWill atomic.Bool

	intake  *delivery.Intake
	backlog *backlog
	// subscribing has the filters of the SUBSCRIBE being handled, as the client sent them.
	subscribing packets.Subscriptions
	// payloadChecksum is that of the QoS 2 PUBLISH being handled, before other hooks can change it.
	payloadChecksum checksum
	// subscriptionBytes is an upper bound on the memory of its subscriptions, or zero until they are counted.
	subscriptionBytes int64

	// admitted is true once it may use its client ID, and stored once it has a session in the store.
	admitted, stored bool
	// established is true once its client ID's messages are routed to it, and connacked once it has had its CONNACK.
	established, connacked atomic.Bool
	// dropped is true once the hook has closed the socket. The read loop may still have packets buffered.
	dropped atomic.Bool
	// evicted is true once it is to be sent a DISCONNECT and nothing else.
	evicted atomic.Bool

	// written counts the bytes of messages written to it, and writing is true during such a write.
	written atomic.Int64
	writing atomic.Bool
	// reservations counts its reservations of [sendMemory].
	reservations atomic.Int64
	progress     progress
}

func (h *hook) newConnection(client *mqtt.Client, r *reader) *connection {
	c := &connection{hook: h, client: client, reader: r}
	c.ctx, c.cancel = context.WithCancel(h.ctx)
	c.peerCtx, c.peerClosed = context.WithCancel(c.ctx)
	c.connecting, c.connected = context.WithCancel(c.ctx)
	c.backlog = &backlog{connection: c, ready: async.NewSignal(), inflight: map[uint16]byte{}, paused: true}
	c.intake = h.budget.Intake(delivery.Peer{CutOff: c.evictSlowSender, Holding: c.acksBlocked})
	h.connections.Store(client, c)
	return c
}

// unwrap gives a client back its own net.Conn, in which other hooks may look for
// a certificate. mochi's buffered reader still reads through the [reader].
func (h *hook) unwrap(client *mqtt.Client) {
	if r, wrapped := client.Net.Conn.(*reader); wrapped {
		client.Net.Conn, r.connection = r.Conn, h.newConnection(client, r)
	}
}

// connectionOf returns nil for an inline client, and for one that has left.
func (h *hook) connectionOf(client *mqtt.Client) *connection {
	found, _ := h.connections.Load(client)
	c, _ := found.(*connection)
	return c
}

// ensureConnection is connectionOf for a connecting client, which has none yet if it came by no listener.
func (h *hook) ensureConnection(client *mqtt.Client) *connection {
	if c := h.connectionOf(client); c != nil {
		return c
	}
	return h.newConnection(client, nil)
}

func (h *hook) allConnections(yield func(*connection) bool) {
	h.connections.Range(func(_, found any) bool {
		c, _ := found.(*connection)
		return yield(c)
	})
}

// currentConnection returns the connection that gets a client ID's messages, or nil.
func (h *hook) currentConnection(clientID string) *connection {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, c := range slices.Backward(h.admitted[clientID]) {
		if c.established.Load() && !c.ended() {
			return c
		}
	}
	return nil
}

func (c *connection) ended() bool { return c.client.Closed() || c.dropped.Load() || c.evicted.Load() }

// end frees all that the hook holds for the connection.
func (c *connection) end() {
	h, id := c.hook, c.client.ID
	c.cancel()
	c.backlog.close()
	c.intake.Close()
	h.connections.Delete(c.client)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.admitted[id] = slices.DeleteFunc(h.admitted[id], func(each *connection) bool { return each == c })
	if len(h.admitted[id]) == 0 {
		delete(h.admitted, id)
	}
}

// endIfAbandoned ends a connection that mochi has left without an OnDisconnect, as it
// does when the CONNACK cannot be written.
func (c *connection) endIfAbandoned() {
	h, client := c.hook, c.client
	if h.connectionOf(client) == nil {
		return
	}
	expire := !persistent(client)
	h.OnDisconnect(client, nil, expire)
	if listed, _ := h.server.Clients.Get(client.ID); listed == client && expire {
		h.server.UnsubscribeClient(client)
		h.server.Clients.Delete(client.ID)
	}
}

// checkConnections frees what closed connections hold, and evicts slow subscribers.
func (h *hook) checkConnections() {
	now := time.Now()
	for c := range h.allConnections {
		if c.client.Closed() {
			c.cancel()
			c.backlog.close() // its read loop may be waiting for room in it
		}
		if c.reader == nil && c.client.Closed() && !c.connacked.Load() {
			h.spawn(func() { h.releaseWill(c) })
			c.end() // mochi gave up on it without an OnDisconnect
		} else if c.connacked.Load() {
			c.evictIfSlow(now)
		}
	}
}

// drop closes a connection without a reply, so that the client tries again. It is called on the
// client's read loop.
func (h *hook) drop(client *mqtt.Client, err error) {
	h.logDrop(client, err)
	switch c := h.connectionOf(client); {
	case client.Net.Inline:
	case c == nil, client.Closed(), errors.Is(err, packets.ErrSessionTakenOver):
		client.Stop(err)
	default:
		c.closeSocket()
	}
}

func (h *hook) logDrop(client *mqtt.Client, err error) {
	if client.Net.Inline {
		h.Log.Error("cannot store an inline client's message, so it is not published", "error", err)
	} else if !client.Closed() && !errors.Is(err, packets.ErrSessionTakenOver) {
		h.Log.Warn("closing a connection, since a change was not stored", "client", client.ID, "error", err)
	}
}

// closeSocket makes the read loop end.
func (c *connection) closeSocket() {
	c.dropped.Store(true)
	c.cancel()
	c.backlog.close()
	socket.Cut(c.client.Net.Conn)
}

// fail closes the connection after a write to it or to the store has failed. The next one starts from what the store has.
func (c *connection) fail(err error) {
	if c.evicted.Load() {
		return
	}
	if !errors.As(err, new(connectionError)) {
		c.hook.logDrop(c.client, err)
	}
	c.backlog.close()
	if !isPeerGone(err) {
		socket.Cut(c.client.Net.Conn)
	}
}

// isPeerGone reports whether a write found that the client has closed the connection. Its read
// loop then ends by itself, after the packets that came first, which may include a DISCONNECT.
func isPeerGone(err error) bool {
	return errors.As(err, new(connectionError)) && (errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET))
}

// sendDisconnect tells an MQTT 5 client why its connection is about to end, if it reads within stallGrace.
func (c *connection) sendDisconnect(reason packets.Code) {
	if c.client.Properties.ProtocolVersion == 5 {
		defer time.AfterFunc(stallGrace, c.closeSocket).Stop()
		c.sendPacket(disconnectPacket(reason))
	}
}

// stopSoon stops a client after stallGrace, unless cancelled. That ends a write which the client does not read.
func stopSoon(client *mqtt.Client, reason packets.Code) (cancel func() bool) {
	return time.AfterFunc(stallGrace, func() { client.Stop(reason) }).Stop
}

// sendPacket writes a packet, and closes the connection if that fails.
func (c *connection) sendPacket(pk packets.Packet) {
	if err := c.client.WritePacket(pk); err != nil {
		c.fail(connectionError{err})
	}
}

// blockReadLoop runs a wait on the client's read loop. Meanwhile the keep-alive is
// suspended, and the [reader] reads ahead. c is nil for an inline client.
func (c *connection) blockReadLoop(wait func()) {
	if c == nil {
		wait()
		return
	}
	c.setDeadline(time.Time{})
	if c.reader != nil {
		defer c.reader.readAhead()()
	}
	wait()
	c.resetKeepAlive()
}

// resetKeepAlive moves the socket's deadline, as mochi does before each packet.
func (c *connection) resetKeepAlive() {
	if keepalive := time.Duration(c.client.State.Keepalive) * time.Second; keepalive > 0 {
		c.setDeadline(time.Now().Add(keepalive * 3 / 2))
	}
}

func (c *connection) setDeadline(at time.Time) {
	if err := c.client.Net.Conn.SetDeadline(at); err != nil {
		c.cancel() // the socket is closed
	}
}

// acksBlocked reports whether the client has stored messages to acknowledge while nothing reads its packets.
func (c *connection) acksBlocked() bool {
	sc := c.hook.sessionConnOf(c.client)
	return sc != nil && sc.window.inUse() && (c.reader == nil || !c.reader.isReadingAhead())
}

// handleAck takes a PUBACK, PUBREC or PUBCOMP. It reports false if mochi should have the packet.
func (c *connection) handleAck(pk *packets.Packet) bool {
	if !c.stored {
		c.backlog.handleAck(pk)
		return true
	}
	sc := c.hook.sessionConnOf(c.client)
	return sc == nil || sc.window.handleAck(pk.FixedHeader.Type, pk.PacketID, pk.ReasonCode)
}
