package mochi

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
	"golang.org/x/sync/errgroup"

	"github.com/restante-mq/restante/storage"
)

// The hook takes wills over from mochi. A will is a record from before the CONNACK until the commit that
// publishes it, so it is published once, crash or not. A client ID has one at most, which the session's lock guards.

// concurrentWills is how many wills that are due together share commits.
const concurrentWills = 64

type will struct {
	mqtt.Will
	// properties are those that mochi's Will lacks.
	properties packets.Properties
	// client is a stand-in if the will was restored.
	client *mqtt.Client
}

// willTable has the wills that are in the store, by client ID.
type willTable struct {
	mu  sync.Mutex
	all map[string]*will
	// due has the time for each whose connection has ended.
	due map[string]time.Time
}

func (t *willTable) get(clientID string) *will {
	w, _ := t.withDue(clientID)
	return w
}

func (t *willTable) withDue(clientID string) (*will, time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.all[clientID], t.due[clientID]
}

// set replaces a client's will, or with nil removes it. due is zero while the client is connected.
func (t *willTable) set(clientID string, w *will, due time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.all, clientID)
	delete(t.due, clientID)
	if w != nil {
		t.all[clientID] = w
	}
	if !due.IsZero() {
		t.due[clientID] = due
	}
}

// endDelay is for a session that has ended.
func (t *willTable) endDelay(clientID string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, waiting := t.due[clientID]; waiting {
		t.due[clientID] = time.Now()
	}
}

func (t *willTable) dueAt(now time.Time) map[string]*will {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := map[string]*will{}
	for clientID, due := range t.due {
		if !due.After(now) {
			found[clientID] = t.all[clientID]
		}
	}
	return found
}

// takeWill returns a connecting client's will, or nil, and keeps mochi from publishing it.
func takeWill(client *mqtt.Client, connect *packets.Packet) *will {
	if client.Properties.Will.Flag == 0 {
		return nil
	}
	w := &will{Will: client.Properties.Will, properties: connect.Connect.WillProperties, client: client}
	if !persistent(client) {
		w.WillDelayInterval = 0 // a will is not delayed past its session's end
	}
	client.Properties.Will.Flag = 0
	return w
}

func (w *will) packet(content mqtt.Will) *packets.Packet {
	pk := &packets.Packet{
		FixedHeader:     packets.FixedHeader{Type: packets.Publish, Qos: content.Qos, Retain: content.Retain},
		ProtocolVersion: 5, TopicName: content.TopicName, Payload: content.Payload, Properties: w.properties,
		Origin: w.client.ID, Created: time.Now().Unix(),
	}
	pk.Properties.User, pk.Properties.WillDelayInterval = content.User, 0
	return pk
}

// replaceWill stores a new connection's will, which may be nil. The client ID's former
// will is published first, unless it has a delay and its session goes on.
func (h *hook) replaceWill(s *session, w *will, resumed bool) error {
	former := h.wills.get(s.clientID)
	if former != nil && (!resumed || former.WillDelayInterval == 0) {
		h.publishWill(s, former)
		former = nil
	}
	var c change
	if w != nil {
		c.batch.Set(willRecords, encodeWill(w, time.Time{}))
	} else if former != nil {
		c.batch.Remove(willRecords, s.name)
	}
	err := h.commit(&c)
	if err == nil {
		h.wills.set(s.clientID, w, time.Time{})
	} else if errors.Is(err, storage.ErrOutcomeUnknown) {
		h.rewriteWill(s) // the commit may have happened, and a restart would publish the will of a client that was refused
	}
	return err
}

// rewriteWill makes the store agree with the table. In an outage that is postponed.
func (h *hook) rewriteWill(s *session) {
	c := change{unrefusable: true}
	if w, due := h.wills.withDue(s.clientID); w != nil {
		c.size = int64(len(w.Payload))
		c.batch.Set(willRecords, encodeWill(w, due))
	} else {
		c.batch.Remove(willRecords, s.name)
	}
	if err := h.commit(&c); err != nil {
		h.Log.Error("cannot store a change to a will, so a restart may publish it wrongly", "client", s.clientID, "error", err)
	}
}

// withWill runs do under the session's lock, once, if the connection still has its will.
func (h *hook) withWill(c *connection, do func(*session, *will)) {
	w := c.will.Swap(nil)
	if w == nil {
		return
	}
	c.settledWill.Store(true)
	s := h.lockSession(c.client.ID)
	defer h.unlockSession(s)
	if h.wills.get(s.clientID) == w {
		do(s, w)
	}
}

// cancelsWill reports whether a DISCONNECT is a normal one. Giving a session that has no expiry interval one is a protocol error.
func cancelsWill(client *mqtt.Client, disconnect *packets.Packet) bool {
	return disconnect.ReasonCode == packets.CodeDisconnect.Code && (persistent(client) || disconnect.Properties.SessionExpiryInterval == 0)
}

func (h *hook) discardWill(s *session, _ *will) {
	h.wills.set(s.clientID, nil, time.Time{})
	h.rewriteWill(s)
}

// releaseWill publishes the will of a connection that has ended, or starts its delay.
func (h *hook) releaseWill(c *connection) {
	h.withWill(c, func(s *session, w *will) {
		switch delay := min(w.WillDelayInterval, s.expiry); {
		case !c.connacked.Load():
			h.discardWill(s, w)
		case delay == 0:
			h.publishWill(s, w)
		default:
			h.wills.set(s.clientID, w, time.Now().Add(seconds(int64(delay))))
			h.rewriteWill(s)
		}
	})
}

// awaitSuccessors holds up the end of a connection until each newer one with its client ID has taken its place or failed.
// mochi may otherwise unlist the newer client instead of this one, if both go on at once, as they do after waiting for a will.
func (c *connection) awaitSuccessors() {
	h := c.hook
	h.mu.RLock()
	admitted := slices.Clone(h.admitted[c.client.ID])
	h.mu.RUnlock()
	if at := slices.Index(admitted, c); at >= 0 {
		for _, newer := range admitted[at+1:] {
			<-newer.connecting.Done()
		}
	}
}

// publishWill removes the record in the same commit.
func (h *hook) publishWill(s *session, w *will) {
	pk := w.packet(h.hooks.OnWill(w.client, w.Will))
	if !validTopic(pk.TopicName) {
		h.discardWill(s, w) // another hook has withdrawn it
		return
	}
	h.wills.set(s.clientID, nil, time.Time{})
	p := &publication{change: change{unrefusable: true}, pk: pk}
	p.batch.Remove(willRecords, s.name)
	err := h.retainAndRoute(p)
	if err == nil {
		h.serveInline(p)
		h.hooks.OnWillSent(w.client, *pk)
		return
	}
	h.Log.Error("cannot store a will, so it is not published", "client", s.clientID, "error", err)
	if errors.Is(err, storage.ErrTooLarge) || errors.Is(err, storage.ErrInvalid) {
		h.discardWill(s, w) // a restart would do no better
	}
}

func (h *hook) publishDueWills() {
	var group errgroup.Group
	group.SetLimit(concurrentWills)
	for clientID, w := range h.wills.dueAt(time.Now()) {
		group.Go(func() error {
			s := h.lockSession(clientID)
			defer h.unlockSession(s)
			if h.wills.get(clientID) == w && h.running.Err() == nil {
				h.publishWill(s, w)
			}
			return nil
		})
	}
	_ = group.Wait() // none fails
}

// restoreWills starts the delay of each will whose client was connected at a crash.
func (h *hook) restoreWills(ctx context.Context) error {
	var updated []storage.Message
	for stored, err := range h.store.Get(ctx, willRecords) {
		if err != nil {
			return err
		}
		w, due, err := h.decodeWill(stored.Message)
		if err != nil {
			h.Log.Warn("skipping a will", "id", stored.ID, "error", err)
			continue
		}
		if due.IsZero() {
			due = time.Now().Add(seconds(int64(w.WillDelayInterval)))
			if w.WillDelayInterval > 0 {
				updated = append(updated, encodeWill(w, due))
			}
		}
		h.wills.set(w.client.ID, w, due)
	}
	return h.writeRecords(ctx, willRecords, updated, pageSize)
}
