package mochi

import (
	"slices"
	"sync/atomic"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/storage"
)

// OnSubscribe keeps mochi from sending a session its retained messages. Those of QoS 1
// and 2 go through its queue instead, which keeps them in order with what follows.
func (h *hook) OnSubscribe(client *mqtt.Client, pk packets.Packet) packets.Packet {
	if l := h.linkOf(client); l != nil {
		l.subscribing, pk.Filters = pk.Filters, slices.Clone(pk.Filters)
		for i := range pk.Filters {
			pk.Filters[i].RetainHandling = retainedNever
		}
	}
	return pk
}

// OnSubscribed precedes the SUBACK.
func (h *hook) OnSubscribed(client *mqtt.Client, _ packets.Packet, reasons []byte) {
	err := h.withLink(client, func(l *link) error {
		if l == nil || len(l.subscribing) != len(reasons) {
			return nil
		}
		var granted []packets.Subscription
		for i, sub := range l.subscribing {
			if sub.Qos = reasons[i]; sub.Qos <= packets.CodeGrantedQos2.Code {
				granted = append(granted, sub)
			}
		}
		err := h.keepSubscriptions(l, granted)
		if err != nil {
			h.undoSubscriptions(l, granted)
		}
		return err
	})
	if err != nil {
		h.drop(client, err)
	}
}

func (h *hook) keepSubscriptions(l *link, granted []packets.Subscription) error {
	s := l.session
	var batch storage.Batch
	for _, sub := range granted {
		batch.Set(subscriptionRecords, encodeRecord(subscriptionID(s.clientID, sub.Filter), s.name, subscriptionRecordOf(sub)))
	}
	if err := h.queueRetained(&batch, l, granted); err != nil {
		return err
	}
	for _, sub := range granted {
		s.subscriptions[sub.Filter] = sub
	}
	return nil
}

// undoSubscriptions returns the server to what the store has.
func (h *hook) undoSubscriptions(l *link, granted []packets.Subscription) {
	for _, sub := range granted {
		if former, existed := l.session.subscriptions[sub.Filter]; existed {
			h.subscribe(l.client, former)
			continue
		}
		if l.client.State.Subscriptions.Delete(sub.Filter); h.server.Topics.Unsubscribe(sub.Filter, l.client.ID) {
			atomic.AddInt64(&h.server.Info.Subscriptions, -1)
		}
	}
}

func (h *hook) subscribe(client *mqtt.Client, sub packets.Subscription) {
	if client.State.Subscriptions.Add(sub.Filter, sub); h.server.Topics.Subscribe(client.ID, sub) {
		atomic.AddInt64(&h.server.Info.Subscriptions, 1)
	}
}

// OnUnsubscribe precedes the server's own change, which it empties if the store fails.
func (h *hook) OnUnsubscribe(client *mqtt.Client, pk packets.Packet) packets.Packet {
	err := h.withLink(client, func(l *link) error {
		if l == nil {
			return nil
		}
		var batch storage.Batch
		for _, sub := range pk.Filters {
			batch.Remove(subscriptionRecords, subscriptionID(client.ID, sub.Filter))
		}
		if err := h.apply(&batch); err != nil {
			return err
		}
		for _, sub := range pk.Filters {
			delete(l.session.subscriptions, sub.Filter)
		}
		return nil
	})
	if err != nil {
		h.drop(client, err)
		pk.Filters = nil
	}
	return pk
}
