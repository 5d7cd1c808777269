package mochi

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/storage"
)

// session is a client ID that has, or may have, a persistent session in the store.
//
// Successive sessions of one client ID share a queue, and may belong to different users. After a restore that
// queue may hold messages of an ended session. So each session has a rising number, each message
// carries the highest number at the time it was queued, and a session dead-letters a message with a lower one.
type session struct {
	// name is the client ID in a form that the store accepts.
	clientID, name, queue string
	// live is true while new messages are to be queued for it.
	live   atomic.Bool
	number atomic.Uint64
	// owner is the user that it belongs to, or empty. hook.mu guards it.
	owner string
	// excess is [excessOf] its last CONNECT. hook.mu guards it.
	excess int64
	// conn is nil while its client is offline.
	conn atomic.Pointer[sessionConn]
	// shares names the shared subscriptions of which its queue may hold messages. holders.mu guards it.
	shares map[string]bool

	// mu is held through each change to the session in the store, and guards the rest.
	mu sync.Mutex
	// stored is true until the store is known to have nothing of it.
	stored bool
	// client represents it in the server, connected or not.
	client *mqtt.Client
	// expiry is its Session Expiry Interval, in seconds.
	expiry        uint32
	subscriptions map[string]packets.Subscription
	// unacknowledged maps the ID of each QoS 1 message that its last connection left in flight to its packet ID.
	unacknowledged map[string]uint16
	// record is what was last saved.
	record sessionRecord
	// These have the packet IDs of the QoS 2 exchanges that this process knows to be open, from the
	// client and to it. After a failover or a restore, the database may list other ones.
	openInbound  map[uint16]bool
	openOutbound []uint16
}

func persistent(client *mqtt.Client) bool {
	if client.Properties.ProtocolVersion == 5 {
		return client.Properties.Props.SessionExpiryInterval > 0
	}
	return !client.Properties.Clean
}

func (h *hook) session(clientID string) *session {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.sessions[clientID]
}

// lockSession returns a client ID's session, locked. It makes an empty one if there is none.
func (h *hook) lockSession(clientID string) *session {
	for {
		h.mu.Lock()
		s := h.sessions[clientID]
		if s == nil {
			name := nameOf(clientID)
			s = &session{
				clientID: clientID, name: name, queue: queuePrefix + name,
				subscriptions: map[string]packets.Subscription{}, openInbound: map[uint16]bool{},
			}
			h.sessions[clientID] = s
		}
		h.mu.Unlock()
		s.mu.Lock()
		if h.session(clientID) == s { // otherwise it was erased during the wait
			return s
		}
		s.mu.Unlock()
	}
}

// unlockSession also forgets a session that has nothing in the store.
func (h *hook) unlockSession(s *session) {
	if !s.stored {
		h.mu.Lock()
		delete(h.sessions, s.clientID)
		h.sessionExcess -= s.excess
		h.mu.Unlock()
	}
	s.mu.Unlock()
}

// sessionConnOf returns nil unless the client is the current connection of a persistent session.
func (h *hook) sessionConnOf(client *mqtt.Client) *sessionConn {
	if s := h.session(client.ID); s != nil {
		if sc := s.conn.Load(); sc != nil && sc.client == client {
			return sc
		}
	}
	return nil
}

// withSession runs do under the lock of the client's persistent session, or with nil if
// it has none. It fails if another connection has taken that session over.
func (h *hook) withSession(client *mqtt.Client, do func(*sessionConn) error) error {
	if client.Net.Inline || h.session(client.ID) == nil {
		return do(nil)
	}
	s := h.lockSession(client.ID)
	defer h.unlockSession(s)
	sc := h.sessionConnOf(client)
	if sc == nil && s.live.Load() {
		return packets.ErrSessionTakenOver
	}
	return do(sc)
}

// ifPersistent is withSession for work that a client without a persistent session does not need.
func (h *hook) ifPersistent(client *mqtt.Client, do func(*sessionConn) error) error {
	return h.withSession(client, func(sc *sessionConn) error {
		if sc == nil {
			return nil
		}
		return do(sc)
	})
}

// OnSessionEstablish follows authentication, and precedes the CONNACK.
func (h *hook) OnSessionEstablish(client *mqtt.Client, connect packets.Packet) {
	c := h.ensureConnection(client)
	if !c.admitted && !h.admit(c, &connect) { // a hook that was added after Serve has let it in
		client.Stop(packets.ErrNotAuthorized)
		client.ID = noClient // or mochi would next end the session that has its ID
		return
	}
	c.will.Store(takeWill(client, &connect))
	s := h.lockSession(client.ID)
	defer h.unlockSession(s)
	s.client = client
	h.setExcess(s, excessOf(connect.FixedHeader.Remaining))
	err := h.establish(s, c)
	if former, known := h.server.Clients.Get(client.ID); known && !former.Closed() {
		stopSoon(former, packets.ErrSessionTakenOver) // mochi next writes it a DISCONNECT
	}
	if err != nil {
		code := packets.ErrServerUnavailable
		if errors.Is(err, storage.ErrTooLarge) && client.Properties.ProtocolVersion == 5 {
			code = packets.ErrPacketTooLarge
		}
		h.logDrop(client, errors.Join(err, h.server.SendConnack(client, code, false, nil)))
		h.noteOffline(s)
		client.Stop(err)
		// mochi lists the refused client in the session's place, and must expire it no sooner.
		expireIn(client, min(s.expiry, h.server.Options.Capabilities.MaximumSessionExpiryInterval))
		return
	}
	c.established.Store(true)
}

// expireIn sets how long the server keeps a stopped client. mochi heeds that only for MQTT 5.
func expireIn(client *mqtt.Client, seconds uint32) {
	client.Properties.ProtocolVersion = 5
	client.Properties.Props.SessionExpiryInterval, client.Properties.Props.SessionExpiryIntervalFlag = seconds, true
}

// establish resumes the client ID's session, or else erases it and starts a new one if the client wants that.
func (h *hook) establish(s *session, c *connection) error {
	client := c.client
	s.detach()
	resumed := s.live.Load() && s.expiry > 0 && !client.Properties.Clean
	if resumed {
		ending, err := h.hasRecord(h.ctx, endingRecords, s)
		if err != nil {
			return err
		}
		resumed = !ending
	}
	if !resumed {
		if err := h.cleanStart(s, client); err != nil {
			return err
		}
	}
	if err := h.replaceWill(s, c.will.Load(), resumed); err != nil || !resumed && !persistent(client) {
		return err
	}
	sc := h.newSessionConn(s, c, resumed)
	if resumed {
		if err := h.repair(h.ctx, s); err != nil {
			return err
		}
		if err := sc.resume(); err != nil {
			return err
		}
	}
	// This write comes last, since its commit also makes sure that what was read above is durable and replicated.
	record := h.recordOf(c)
	if err := h.save(h.ctx, s, record); err != nil {
		return err
	}
	s.expiry, c.stored = record.Expiry, true
	h.setOwner(s, c.user)
	s.conn.Store(sc)
	s.live.Store(true)
	return nil
}

// cleanStart erases the client ID's session, and prepares a new one if the client asks for a persistent session.
func (h *hook) cleanStart(s *session, client *mqtt.Client) error {
	// mochi must not resume the former client. That stays listed, or its own end would remove the new one.
	if former, known := h.server.Clients.Get(client.ID); known {
		h.server.UnsubscribeClient(former)
		former.ClearInflights()
	}
	if !s.stored && persistent(client) {
		// A restore may have brought back an ended session, which the new one must not inherit.
		found, err := h.hasRecord(h.ctx, sessionRecords, s)
		if err != nil {
			return err
		}
		s.stored = found
	}
	if err := h.erase(h.ctx, s); err != nil || !persistent(client) {
		return err
	}
	s.stored = true
	// The clock puts the number above those of sessions that ended before this process started.
	h.raiseLastNumber(uint64(max(0, time.Now().UnixMicro())))
	s.number.Store(h.lastNumber.Add(1))
	return h.allowUnlimitedAttempts(h.ctx, s)
}

func (h *hook) raiseLastNumber(number uint64) {
	for {
		if last := h.lastNumber.Load(); last >= number || h.lastNumber.CompareAndSwap(last, number) {
			return
		}
	}
}

// hasRecord reports whether a collection has a record under the session's name.
func (h *hook) hasRecord(ctx context.Context, collection string, s *session) (bool, error) {
	_, err := h.store.GetOne(ctx, collection, s.name)
	if errors.Is(err, storage.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// OnSessionEstablished follows the CONNACK, and starts the sending.
func (h *hook) OnSessionEstablished(client *mqtt.Client, _ packets.Packet) {
	c := h.connectionOf(client)
	if c == nil {
		return
	}
	c.connacked.Store(true)
	c.connected()
	if c.reader != nil && c.reader.listener.open.Err() != nil {
		// The listener's Close missed it while its session was being stored, and would wait for it to leave.
		_ = h.server.DisconnectClient(client, packets.ErrServerShuttingDown)
		return
	}
	c.backlog.resume()
	err := h.ifPersistent(client, func(sc *sessionConn) error {
		// mochi copied the former client's subscriptions, which may have been in the middle of a change.
		for _, sub := range sc.session.subscriptions {
			h.subscribe(client, sub)
			h.startReassigning(shareOf(sub.Filter))
		}
		sc.start()
		return nil
	})
	if err != nil {
		h.drop(client, err)
	}
}

func (h *hook) OnDisconnect(client *mqtt.Client, _ error, expire bool) {
	c := h.connectionOf(client)
	if c == nil {
		h.leaveSession(client, expire)
		return
	}
	defer c.end()
	c.connected()
	c.backlog.close()
	h.leaveSession(client, expire)
	h.releaseWill(c)
	if c.settledWill.Load() {
		c.awaitSuccessors()
	}
}

func (h *hook) leaveSession(client *mqtt.Client, expire bool) {
	if h.sessionConnOf(client) == nil {
		return // had it waited for the lock, mochi might then remove a newer client in this one's place
	}
	err := h.ifPersistent(client, func(sc *sessionConn) error {
		sc.session.detach()
		if expire {
			h.server.UnsubscribeClient(client)
			return h.erase(h.ctx, sc.session)
		}
		h.noteOffline(sc.session)
		record := h.recordOf(sc.connection)
		record.Left, sc.session.expiry = time.Now(), record.Expiry
		return h.save(h.ctx, sc.session, record)
	})
	if err != nil && !errors.Is(err, packets.ErrSessionTakenOver) {
		h.Log.Warn("cannot store the end of a connection", "client", client.ID, "error", err)
	}
}

func (h *hook) recordOf(c *connection) sessionRecord {
	client := c.client
	record := sessionRecord{ClientID: client.ID, Username: client.Properties.Username, Listener: client.Net.Listener, Expiry: math.MaxUint32}
	if client.Properties.ProtocolVersion == 5 {
		record.Expiry = client.Properties.Props.SessionExpiryInterval
	}
	if h.owner != nil {
		record.Owner = []byte(c.user)
	}
	return record
}

func (h *hook) save(ctx context.Context, s *session, record sessionRecord) error {
	record.Number = s.number.Load()
	_, err := h.store.Set(ctx, sessionRecords, s.encode(record))
	if err == nil {
		s.record = record
	}
	return err
}
