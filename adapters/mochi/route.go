package mochi

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/storage"
)

// A message is routed twice. First the hook stores it for the sessions that take
// it at QoS 1 or 2. Then mochi hands it to everyone else, as it always does.

const (
	// watcher is no client's ID.
	watcher     = ""
	watchFilter = "$share/restante/#"
)

// watchEveryTopic has mochi call OnSelectSubscribers for every message, wills
// included. It does so only for those that match a shared subscription.
func (h *hook) watchEveryTopic() {
	h.server.Topics.Subscribe(watcher, packets.Subscription{Filter: watchFilter})
}

// routed reports whether a message has been stored. Its Filters, for which a
// PUBLISH has no other use, then list the shared subscriptions that were served.
func routed(pk *packets.Packet) bool { return pk.Filters != nil }

// route adds the sessions' copies to the batch, and commits it.
func (h *hook) route(batch *storage.Batch, pk *packets.Packet) error {
	pk.Filters = packets.Subscriptions{}
	if pk.FixedHeader.Qos == 0 {
		return h.apply(batch)
	}
	h.routing.RLock()
	defer h.routing.RUnlock()
	subscribers, copies := h.server.Topics.Subscribers(pk.TopicName), copies{}
	for clientID, sub := range subscribers.Subscriptions {
		if s := h.keeper(clientID, sub); s != nil && (!sub.NoLocal || clientID != pk.Origin) {
			copies.add(variantOf(sub, pk), s)
		}
	}
	for filter, members := range subscribers.Shared {
		clientID := h.choose(members)
		if s := h.keeper(clientID, members[clientID]); s != nil {
			copies.add(variantOf(members[clientID], pk), s)
			pk.Filters = append(pk.Filters, packets.Subscription{Filter: filter})
		}
	}
	for _, c := range copies {
		batch.SendTo(c.queues, encodeMessage(c.of(*pk)))
	}
	return h.apply(batch)
}

// keeper returns the session that keeps a subscription's messages, if one does.
func (h *hook) keeper(clientID string, sub packets.Subscription) *session {
	if s := h.session(clientID); s != nil && sub.Qos > 0 && s.live.Load() {
		return s
	}
	return nil
}

// choose picks a member of a shared subscription: one that is connected, or else one that keeps messages.
func (h *hook) choose(members map[string]packets.Subscription) string {
	var connected, keeping []string
	for clientID, sub := range members {
		if h.connected(clientID) {
			connected = append(connected, clientID)
		} else if h.keeper(clientID, sub) != nil {
			keeping = append(keeping, clientID)
		}
	}
	for _, candidates := range [][]string{connected, keeping} {
		if len(candidates) > 0 {
			return candidates[rand.IntN(len(candidates))]
		}
	}
	return watcher
}

// OnSelectSubscribers leaves mochi the subscribers that the store has not served.
func (h *hook) OnSelectSubscribers(subscribers *mqtt.Subscribers, pk packets.Packet) *mqtt.Subscribers {
	delete(subscribers.Shared[watchFilter], watcher)
	if pk.FixedHeader.Qos > 0 && !routed(&pk) {
		if err := h.route(&storage.Batch{}, &pk); err != nil {
			h.Log.Error("cannot store a will", "client", pk.Origin, "error", err)
		}
	}
	kept := func(clientID string, sub packets.Subscription) bool {
		return pk.FixedHeader.Qos > 0 && h.keeper(clientID, sub) != nil
	}
	maps.DeleteFunc(subscribers.Subscriptions, kept)
	for _, served := range pk.Filters {
		delete(subscribers.Shared, served.Filter)
		subscribers.SharedSelected = nil // another hook's choice
	}
	for _, members := range subscribers.Shared {
		all := len(members)
		maps.DeleteFunc(members, func(clientID string, sub packets.Subscription) bool {
			return kept(clientID, sub) || !h.connected(clientID)
		})
		if len(members) < all {
			subscribers.SharedSelected = nil
		}
	}
	return subscribers
}

func (h *hook) connected(clientID string) bool {
	client, known := h.server.Clients.Get(clientID)
	return known && !client.Closed()
}

// variant is what a subscription makes of a message.
type variant struct {
	qos         byte
	retain      bool
	identifiers []int
}

func variantOf(sub packets.Subscription, pk *packets.Packet) variant {
	identifiers := slices.Sorted(maps.Values(sub.Merge(sub).Identifiers))
	return variant{
		qos: min(sub.Qos, pk.FixedHeader.Qos), retain: pk.FixedHeader.Retain && sub.RetainAsPublished,
		identifiers: slices.DeleteFunc(identifiers, func(id int) bool { return id == 0 }),
	}
}

func (v variant) of(pk packets.Packet) *packets.Packet {
	pk.FixedHeader.Qos, pk.FixedHeader.Retain, pk.Properties.SubscriptionIdentifier = v.qos, v.retain, v.identifiers
	return &pk
}

// copies has one stored message for all the sessions that get the same variant.
type copies map[string]*sharedCopy

type sharedCopy struct {
	variant
	queues []string
}

func (c copies) add(v variant, s *session) {
	key := fmt.Sprint(v.qos, v.retain, v.identifiers)
	if c[key] == nil {
		c[key] = &sharedCopy{variant: v}
	}
	c[key].queues = append(c[key].queues, s.queue)
}
