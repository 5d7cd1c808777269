package mochi

import (
	"bytes"
	"slices"
	"sync"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/storage"
)

// The values of a subscription's Retain Handling.
const (
	retainedIfNew = 1
	retainedNever = 2
)

// retainedBytes bounds a commit of retained messages.
const retainedBytes = 16 << 20

type party int

const (
	publishing party = iota
	subscribing
)

// turns admits any number of one party at a time, so that each keeps its group commit.
type turns struct {
	gate   sync.Mutex
	party  party
	inside sync.WaitGroup
}

func (t *turns) enter(p party) (leave func()) {
	t.gate.Lock()
	defer t.gate.Unlock()
	if t.party != p {
		t.inside.Wait()
		t.party = p
	}
	t.inside.Add(1)
	return t.inside.Done
}

// retainAndRoute is route for a message that may also replace a retained one.
func (h *hook) retainAndRoute(batch *storage.Batch, pk *packets.Packet) error {
	if !h.addRetained(batch, pk) {
		return h.route(batch, pk)
	}
	defer h.retaining.enter(publishing)()
	err := h.route(batch, pk)
	if err == nil {
		h.server.Topics.RetainMessage(pk.Copy(false)) // mochi does so only after the turn
	}
	return err
}

// addRetained reports whether the message is one to retain. mochi lets an invalid
// topic through in a will, and an empty one with an unknown alias.
func (h *hook) addRetained(batch *storage.Batch, pk *packets.Packet) bool {
	capabilities := h.server.Options.Capabilities
	switch {
	case !pk.FixedHeader.Retain || capabilities.RetainAvailable == 0 || !validTopic(pk.TopicName):
		return false
	case len(pk.Payload) == 0:
		batch.Remove(retainedRecords, nameOf(pk.TopicName))
	default:
		m := encodeMessage(pk)
		if most := seconds(capabilities.MaximumMessageExpiryInterval); most > 0 && (m.TTL == 0 || m.TTL > most) {
			m.TTL = most // when mochi forgets it
		}
		m.ID = m.Topic
		batch.Set(retainedRecords, m)
	}
	return true
}

// OnRetainMessage keeps a retained will, which passes no OnPublish.
func (h *hook) OnRetainMessage(_ *mqtt.Client, pk packets.Packet, _ int64) {
	if routed(&pk) {
		return
	}
	var batch storage.Batch
	h.addRetained(&batch, &pk)
	if err := h.apply(&batch); err != nil {
		h.Log.Error("cannot store a retained will", "client", pk.Origin, "error", err)
	}
}

// queueRetained adds the retained messages of new subscriptions to the batch, and commits it.
func (h *hook) queueRetained(batch *storage.Batch, l *link, granted []packets.Subscription) error {
	defer h.retaining.enter(subscribing)()
	size := 0
	for _, sub := range granted {
		for _, pk := range h.retainedFor(l.session, sub) {
			v := variantOf(sub, &pk)
			if v.retain = true; v.qos == 0 {
				l.unqueued = append(l.unqueued, *v.of(pk))
				continue
			}
			if batch.Len() >= storage.MaxBatch || size >= retainedBytes {
				if err := h.apply(batch); err != nil {
					return err
				}
				*batch, size = storage.Batch{}, 0
			}
			m := encodeMessage(v.of(pk))
			batch.Send(l.session.queue, m)
			size += len(m.Body) + len(m.Headers[topicHeader]) + len(m.Headers[propertiesHeader])
		}
	}
	return h.apply(batch)
}

func (h *hook) retainedFor(s *session, sub packets.Subscription) []packets.Packet {
	_, existed := s.subscriptions[sub.Filter]
	if mqtt.IsSharedFilter(sub.Filter) || sub.RetainHandling == retainedNever || sub.RetainHandling == retainedIfNew && existed {
		return nil
	}
	return slices.DeleteFunc(h.server.Topics.Messages(sub.Filter), func(pk packets.Packet) bool {
		return !validTopic(pk.TopicName) || sub.NoLocal && pk.Origin == s.clientID
	})
}

// OnPacketProcessed follows a SUBACK with the retained messages of QoS 0. In the
// queue, their successors would overtake them.
func (h *hook) OnPacketProcessed(client *mqtt.Client, processed packets.Packet, _ error) {
	if processed.FixedHeader.Type != packets.Subscribe {
		return
	}
	l := h.linkOf(client)
	if l == nil {
		return
	}
	for _, pk := range l.unqueued {
		current, _ := h.server.Topics.Retained.Get(pk.TopicName)
		if bytes.Equal(current.Payload, pk.Payload) && h.hooks.OnACLCheck(client, pk.TopicName, false) {
			_ = client.WritePacket(pk) // too large, or the read loop meets the same failure
		}
	}
	l.unqueued = nil
}
