package mochi

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/storage"
)

// OnSubscribe keeps mochi from sending the retained messages, which the hook sends itself. It
// empties a filter that is too deep or past the memory limit, which makes mochi refuse it.
func (h *hook) OnSubscribe(client *mqtt.Client, pk packets.Packet) packets.Packet {
	c := h.connectionOf(client)
	if c == nil {
		return pk
	}
	c.subscribing, pk.Filters = slices.Clone(pk.Filters), slices.Clone(pk.Filters)
	c.countSubscriptions(pk.Filters)
	for i := range pk.Filters {
		asked, given := &c.subscribing[i], &pk.Filters[i]
		asked.Filter = strings.Clone(asked.Filter) // or it would keep the whole packet
		_, existed := client.State.Subscriptions.Get(asked.Filter)
		if mqtt.IsSharedFilter(asked.Filter) || asked.RetainHandling == retainedIfNew && existed {
			asked.RetainHandling = retainedNever
		}
		given.Filter, given.RetainHandling = asked.Filter, retainedNever
		switch {
		case existed:
		case tooDeep(asked.Filter), c.subscriptionBytes >= h.limits.Memory:
			given.Filter = ""
		default:
			c.subscriptionBytes += subscriptionSize(asked.Filter)
		}
	}
	return pk
}

// subscriptionSize estimates the memory that mochi takes for a subscription.
func subscriptionSize(filter string) int64 {
	return int64(len(filter) + levelOverhead*(1+strings.Count(filter, "/")))
}

// countSubscriptions recounts subscriptionBytes, which an UNSUBSCRIBE does not lower, if the new filters would take it past the limit.
func (c *connection) countSubscriptions(adding packets.Subscriptions) {
	total := c.subscriptionBytes
	for _, sub := range adding {
		total += subscriptionSize(sub.Filter)
	}
	if c.subscriptionBytes > 0 && total < c.hook.limits.Memory {
		return
	}
	c.subscriptionBytes = 0
	for filter := range c.client.State.Subscriptions.GetAll() {
		c.subscriptionBytes += subscriptionSize(filter)
	}
}

// OnSubscribed stores the subscriptions and queues their retained messages, before the SUBACK.
func (h *hook) OnSubscribed(client *mqtt.Client, pk packets.Packet, reasons []byte) {
	c := h.connectionOf(client)
	if c == nil {
		for _, sub := range pk.Filters {
			if client.Net.Inline {
				h.followUnstored(inlineSubscriber(sub.Identifier), sub)
			}
			if err := h.sendRetainedInline(client, sub); err != nil {
				h.Log.Error("cannot read an inline subscription's retained messages", "filter", sub.Filter, "error", err)
			}
		}
		return
	}
	var granted []packets.Subscription
	for i, sub := range c.subscribing {
		sub.Qos = reasons[i]
		if sub.Qos <= packets.CodeGrantedQos2.Code {
			granted = append(granted, sub)
		} else if pk.Filters[i].Filter != sub.Filter && !tooDeep(sub.Filter) {
			h.Log.Warn("refusing a subscription, since the client's others fill the memory limit", "client", client.ID)
			if client.Properties.ProtocolVersion == 5 {
				reasons[i] = packets.ErrQuotaExceeded.Code // mochi builds the SUBACK from this slice
			}
		}
	}
	c.subscribing = nil
	err := h.withSession(client, func(sc *sessionConn) error {
		if sc == nil {
			h.followUnstored(client.ID, granted...)
			return h.sendRetained(c, nil, &storage.Batch{}, granted)
		}
		return h.storeSubscriptions(sc, granted)
	})
	if err != nil {
		h.drop(client, err)
		return
	}
	for _, sub := range granted {
		h.startReassigning(shareOf(sub.Filter))
	}
}

// OnPacketProcessed lets the retained messages follow their SUBACK.
func (h *hook) OnPacketProcessed(client *mqtt.Client, processed packets.Packet, _ error) {
	if processed.FixedHeader.Type != packets.Subscribe {
		return
	}
	if c := h.connectionOf(client); c != nil {
		c.backlog.resume()
		if c.backlog.isFull() {
			c.blockReadLoop(func() { c.backlog.awaitRoom(time.Time{}) })
		}
	}
}

func (h *hook) storeSubscriptions(sc *sessionConn, granted []packets.Subscription) error {
	s := sc.session
	var batch storage.Batch
	for _, sub := range granted {
		batch.Set(subscriptionRecords, s.encodeSubscription(sub))
	}
	err := h.follow(h.ctx, s.clientID, granted...)
	if err == nil {
		err = h.sendRetained(sc.connection, sc, &batch, granted)
	}
	if err != nil {
		h.undoSubscriptions(sc, granted)
		return err
	}
	for _, sub := range granted {
		s.subscriptions[sub.Filter] = sub
	}
	return nil
}

// undoSubscriptions returns the server to what the store has.
func (h *hook) undoSubscriptions(sc *sessionConn, granted []packets.Subscription) {
	for _, sub := range granted {
		if former, existed := sc.session.subscriptions[sub.Filter]; existed {
			h.subscribe(sc.client, former)
			h.filters.add(sc.client.ID, former, false)
			continue
		}
		h.unfollow(sc.client.ID, sub.Filter)
		sc.client.State.Subscriptions.Delete(sub.Filter)
		if h.server.Topics.Unsubscribe(sub.Filter, sc.client.ID) {
			atomic.AddInt64(&h.server.Info.Subscriptions, -1)
		}
	}
}

func (h *hook) subscribe(client *mqtt.Client, sub packets.Subscription) {
	client.State.Subscriptions.Add(sub.Filter, sub)
	if h.server.Topics.Subscribe(client.ID, sub) {
		atomic.AddInt64(&h.server.Info.Subscriptions, 1)
	}
}

// OnUnsubscribe stores the change before mochi makes it. If that fails, it leaves mochi no filter to remove.
func (h *hook) OnUnsubscribe(client *mqtt.Client, pk packets.Packet) packets.Packet {
	err := h.ifPersistent(client, func(sc *sessionConn) error {
		var batch storage.Batch
		for _, sub := range pk.Filters {
			batch.Remove(subscriptionRecords, subscriptionID(client.ID, sub.Filter))
		}
		if err := h.apply(&batch); err != nil {
			return err
		}
		for _, sub := range pk.Filters {
			delete(sc.session.subscriptions, sub.Filter)
		}
		return nil
	})
	if err != nil {
		h.drop(client, err)
		pk.Filters = nil
	}
	return pk
}

// OnUnsubscribed follows an UNSUBSCRIBE, and the end of a client's session in mochi.
func (h *hook) OnUnsubscribed(client *mqtt.Client, pk packets.Packet) {
	for _, sub := range pk.Filters {
		if client.Net.Inline {
			h.unfollow(inlineSubscriber(sub.Identifier), sub.Filter)
		} else if _, refused := client.State.Subscriptions.Get(sub.Filter); !refused {
			h.unfollow(client.ID, sub.Filter)
		}
	}
}
