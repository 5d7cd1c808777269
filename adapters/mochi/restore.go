package mochi

import (
	"bytes"
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/storage"
)

// restore loads sessions, subscriptions, wills and retained messages. A session's queue and exchanges are read when its client connects.
func (h *hook) restore(ctx context.Context) error {
	for _, step := range []func(context.Context) error{h.restoreWills, h.restoreSessions, h.endSessions, h.restoreRetained, h.prepareFeed} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	h.restored = true
	return nil
}

// restoreSessions erases the ended sessions last, when the other members of their shared subscriptions are known.
func (h *hook) restoreSessions(ctx context.Context) error {
	sessions, now := map[string]*session{}, time.Now()
	var updated []storage.Message
	err := eachRecord(h.store.Get(ctx, sessionRecords), func(stored storage.Record, record sessionRecord) error {
		wasConnected := record.Left.IsZero()
		if wasConnected {
			record.Left = now // nobody knows when the crash was, so its expiry runs from now
		}
		s := h.restoreSession(record, now)
		sessions[stored.ID] = s
		if wasConnected && s.live.Load() {
			updated = append(updated, encodeRecord(stored.ID, stored.ID, record))
		}
		return nil
	})
	if err == nil {
		err = h.writeRecords(ctx, sessionRecords, updated, storage.MaxBatch)
	}
	if err == nil {
		err = h.restoreSubscriptions(ctx, sessions)
	}
	for _, s := range sessions {
		if err == nil && !s.live.Load() {
			s.mu.Lock()
			err = h.erase(ctx, s)
			h.unlockSession(s)
		}
	}
	return err
}

// restoreSession returns a session that is not live if it has ended or expired.
func (h *hook) restoreSession(record sessionRecord, now time.Time) *session {
	s := h.lockSession(record.ClientID)
	defer h.unlockSession(s)
	s.stored = true
	s.number.Store(record.Number)
	h.raiseLastNumber(record.Number)
	expiry := min(record.Expiry, h.server.Options.Capabilities.MaximumSessionExpiryInterval)
	remaining := int64(expiry) - max(0, int64(now.Sub(record.Left)/time.Second))
	if record.Ended || remaining <= 0 {
		return s
	}
	s.live.Store(true)
	owner := record.Username
	if h.owner != nil {
		owner = record.Owner
	}
	h.setOwner(s, string(owner))
	size := len(record.ClientID) + len(record.Username)
	if w := h.wills.get(s.clientID); w != nil {
		pk := w.packet(w.Will)
		size += len(pk.TopicName) + len(pk.Payload) + len(encodeProperties(pk))
	}
	h.setExcess(s, excessOf(size))
	client := h.server.NewClient(nil, record.Listener, record.ClientID, false)
	client.Properties.Username = record.Username
	s.client, s.expiry, s.record = client, record.Expiry, record
	expireIn(client, uint32(remaining))
	client.Stop(packets.ErrServerShuttingDown)
	h.server.Clients.Add(client)
	return s
}

func (h *hook) restoreSubscriptions(ctx context.Context, sessions map[string]*session) error {
	return eachRecord(h.store.Get(ctx, subscriptionRecords), func(stored storage.Record, record subscriptionRecord) error {
		s, sub := sessions[stored.Topic], record.subscription()
		if s == nil {
			return nil
		}
		if share := shareOf(sub.Filter); share != "" {
			h.noteHolder(s, share)
		}
		if !s.live.Load() {
			return nil
		}
		s.subscriptions[sub.Filter] = sub
		h.subscribe(s.client, sub)
		return h.followRestored(ctx, s.clientID, sub)
	})
}

func (h *hook) restoreRetained(ctx context.Context) error {
	for stored, err := range h.store.Get(ctx, retainedRecords) {
		if err != nil {
			return err
		}
		pk, err := decodeMessage(stored.Message)
		var m *message
		if err == nil {
			// Without a copy, each would keep a whole page of records in memory.
			pk.TopicName, pk.Origin, pk.Payload = strings.Clone(pk.TopicName), strings.Clone(pk.Origin), bytes.Clone(pk.Payload)
			m, err = h.newMessage(&pk)
		}
		if err != nil {
			h.Log.Warn("skipping a retained message", "id", stored.ID, "error", err)
			continue
		}
		if m.expiry == 0 && !stored.Expires.IsZero() { // it was stored under a maximum expiry that the server has since dropped
			if _, err := h.store.Set(ctx, retainedRecords, h.encodeRetained(&pk)); err != nil {
				return err
			}
		}
		h.retained.set(m, true)
	}
	atomic.StoreInt64(&h.server.Info.Retained, h.retained.len())
	return nil
}
