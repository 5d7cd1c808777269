package mochi

import (
	"context"
	"fmt"
	"strings"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/storage"
)

// endingInterval is how often a server looks for sessions that it is asked to end.
const endingInterval = 5 * time.Second

const endingWarning = "cannot look for sessions to end; will keep trying"

// EndSession ends the stored session whose queue this is, such as "mqtt/billing", whoever
// owns it. That frees its client ID for any user. It fails with [storage.ErrNotFound] if there is none.
//
// Any process may call it. It stores a request, on which the server disconnects the
// client and erases the session: within seconds, or else when it next starts.
func EndSession(ctx context.Context, store *storage.Store, queue string) error {
	name, ours := strings.CutPrefix(queue, queuePrefix)
	if !ours || name == "" {
		return fmt.Errorf("the MQTT session of queue %q: %w", queue, storage.ErrNotFound)
	}
	stored, err := store.GetOne(ctx, sessionRecords, name)
	if err != nil {
		return err
	}
	record, err := decodeRecord[sessionRecord](stored)
	if err != nil {
		return err
	}
	_, err = store.Set(ctx, endingRecords, encodeRecord(name, name, sessionRecord{ClientID: record.ClientID}))
	return err
}

// endSessions carries out the requests of [EndSession].
func (h *hook) endSessions(ctx context.Context) error {
	h.ending.Lock()
	defer h.ending.Unlock()
	return eachRecord(h.store.Get(ctx, endingRecords), func(_ storage.Record, request sessionRecord) error {
		return h.endSession(ctx, request.ClientID)
	})
}

func (h *hook) endSession(ctx context.Context, clientID string) error {
	s := h.lockSession(clientID)
	defer h.unlockSession(s)
	if ending, err := h.hasRecord(ctx, endingRecords, s); !ending {
		return err // nil if its client has started a new session meanwhile
	}
	if !s.stored {
		_, err := h.store.Remove(ctx, endingRecords, s.name)
		return err
	}
	if client := s.client; client != nil {
		s.detach()
		if c := h.connectionOf(client); c != nil {
			c.sendDisconnect(packets.ErrAdministrativeAction)
			client.Stop(packets.ErrAdministrativeAction)
		}
		h.server.UnsubscribeClient(client)
		if listed, _ := h.server.Clients.Get(clientID); listed == client {
			h.server.Clients.Delete(clientID)
		}
	}
	return h.erase(ctx, s)
}

// OnClientExpired must not block. It runs in the server's event loop, which
// next removes whichever client has that ID by then.
func (h *hook) OnClientExpired(client *mqtt.Client) {
	if h.session(client.ID) != nil {
		h.spawn(func() { h.eraseExpired(client) })
	}
}

func (h *hook) eraseExpired(client *mqtt.Client) {
	s := h.lockSession(client.ID)
	defer h.unlockSession(s)
	if s.client != client {
		return // the client has reconnected
	}
	s.detach()
	h.server.UnsubscribeClient(client)
	if err := h.erase(h.ctx, s); err != nil {
		h.Log.Warn("cannot erase an expired session; its client's return or a restart will", "client", client.ID, "error", err)
	}
}

// erase removes a session from the store, in several commits. The first marks it as ended, so that a restart finishes the work.
func (h *hook) erase(ctx context.Context, s *session) error {
	if !s.stored {
		return nil
	}
	for filter := range s.subscriptions {
		h.server.Topics.Unsubscribe(filter, s.clientID)
		h.unfollow(s.clientID, filter)
	}
	h.wills.endDelay(s.clientID)
	clear(s.subscriptions)
	clear(s.openInbound)
	s.unacknowledged, s.openOutbound, s.expiry = nil, nil, 0
	h.routing.Lock() // waits for the messages that are on their way to its queue
	s.live.Store(false)
	h.routing.Unlock()
	h.setOwner(s, "")

	if err := h.storePostponed(); err != nil { // some may be for its queue
		return err
	}
	if err := h.save(ctx, s, sessionRecord{ClientID: s.clientID, Ended: true}); err != nil {
		return err
	}
	if err := h.reassignAtEnd(ctx, s); err != nil {
		return err
	}
	if err := h.removeQueue(ctx, s); err != nil {
		return err
	}
	for _, collection := range []string{subscriptionRecords, exchangeRecords} {
		if _, err := h.store.Clear(ctx, collection, storage.WithTopic(s.name)); err != nil {
			return err
		}
	}
	var batch storage.Batch
	batch.Remove(sessionRecords, s.name)
	batch.Remove(endingRecords, s.name)
	_, err := h.store.Apply(ctx, &batch)
	s.stored = err != nil
	return err
}
