package mochi

import (
	"errors"
	"hash/maphash"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// The values of a subscription's Retain Handling.
const retainedIfNew, retainedNever = 1, 2

const (
	// maxRetainedBatch bounds the bytes of retained messages that one batch adds to a queue.
	maxRetainedBatch = 4 << 20
	// eagerSearches is how many of a SUBSCRIBE's filters get their first page of retained messages at once.
	eagerSearches = 16
)

// groupLock admits any number of publishers of retained messages, or any number of readers
// of them, but not both. Unlike with an RWMutex, the members of each group can share commits.
type groupLock struct {
	gate    sync.Mutex
	group   lockGroup
	holders sync.WaitGroup
}

type lockGroup int

const (
	publishers lockGroup = iota
	readers
)

func (l *groupLock) lock(group lockGroup) (unlock func()) {
	l.gate.Lock()
	defer l.gate.Unlock()
	if l.group != group {
		l.holders.Wait()
		l.group = group
	}
	l.holders.Add(1)
	return l.holders.Done
}

// retainAndRoute routes a message, and retains it if it asks for that.
func (h *hook) retainAndRoute(p *publication) (err error) {
	p.message, err = h.newMessage(p.pk)
	if err != nil {
		return err
	}
	if !h.retains(p.pk) {
		return h.route(p)
	}
	return h.retain(p)
}

// retains reports whether a message is to be retained. An inline client may give an invalid topic.
func (h *hook) retains(pk *packets.Packet) bool {
	return pk.FixedHeader.Retain && h.server.Options.Capabilities.RetainAvailable != 0 && validTopic(pk.TopicName)
}

// retain adds the message's record to the batch, routes it, and then updates the index.
func (h *hook) retain(p *publication) error {
	m := p.message
	topic := &h.topicLocks[maphash.String(h.seed, m.topic)%uint64(len(h.topicLocks))]
	topic.Lock()
	defer topic.Unlock()
	defer h.retaining.lock(publishers)()
	switch former := h.retained.get(m.topic); {
	case len(m.payload) == 0:
		p.batch.Remove(retainedRecords, nameOf(m.topic))
	case former == nil && !p.unrefusable && h.retained.full():
		return &delivery.FullError{Resource: delivery.Memory, Limit: h.limits.Memory}
	default:
		p.batch.Set(retainedRecords, h.encodeRetained(p.pk))
		p.grows = former == nil || m.size() > former.size
	}
	if err := h.route(p); err != nil {
		return err
	}
	h.retained.set(m, !p.postponed)
	return nil
}

func (h *hook) encodeRetained(pk *packets.Packet) storage.Message {
	m := encodeMessage(pk)
	if limit := seconds(h.server.Options.Capabilities.MaximumMessageExpiryInterval); limit > 0 && (m.TTL == 0 || m.TTL > limit) {
		m.TTL = limit
	}
	m.ID = m.Topic
	return m
}

// OnRetainMessage undoes mochi's own retaining, which knows neither the memory limit nor the order of the commits.
func (h *hook) OnRetainMessage(_ *mqtt.Client, pk packets.Packet, _ int64) {
	h.retained.mirror(pk.TopicName)
}

func (h *hook) expireRetained() {
	h.retained.expire(time.Now().Unix())
	atomic.StoreInt64(&h.server.Info.Retained, h.retained.len())
}

// readRetained returns the message from memory or the store, or nil if it is gone.
func (h *hook) readRetained(r *retainedMessage) (*message, error) {
	if r.message != nil {
		return r.message, nil
	}
	if h.retained.get(r.topic) != r {
		return nil, nil // its replacement has been published to the subscriber
	}
	stored, err := h.store.GetOne(h.ctx, retainedRecords, nameOf(r.topic))
	if errors.Is(err, storage.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	pk, err := decodeMessage(stored.Message)
	if err != nil {
		return nil, err
	}
	return h.newMessage(&pk)
}

// loadRetained is readRetained for a backlog. It first reserves memory for the message.
func (h *hook) loadRetained(room *reservation, r *retainedMessage) (*message, error) {
	if err := room.await(room.ctx, r.size); err != nil {
		return nil, err
	}
	defer h.retaining.lock(readers)()
	return h.readRetained(r)
}

// sendRetained commits the batch, and gives new subscriptions their retained messages. A persistent session
// gets those of QoS 1 and 2 through its queue, in order with what follows. All others go to the backlog.
func (h *hook) sendRetained(c *connection, sc *sessionConn, batch *storage.Batch, granted []packets.Subscription) error {
	var wanting []packets.Subscription
	for _, sub := range granted {
		if sub.RetainHandling != retainedNever {
			wanting = append(wanting, sub)
		}
	}
	if len(wanting) == 0 {
		return h.apply(batch)
	}
	defer h.retaining.lock(readers)()
	maxQoS := packets.CodeGrantedQos2.Code
	if sc != nil {
		if err := h.queueRetained(sc, batch, wanting); err != nil {
			return err
		}
		maxQoS = 0 // in the queue, one of QoS 0 would be overtaken by its replacement
	}
	var found []pending
	for i, sub := range wanting {
		found = append(found, h.sysMessages(sub)...)
		if s := h.retained.newSearch(c.client.ID, sub, 0, maxQoS); i < eagerSearches {
			found = append(found, h.retained.page(s)...)
		} else {
			found = append(found, pending{search: s})
		}
	}
	c.backlog.pushRetained(found)
	return nil
}

// sysMessages returns the messages under $SYS, which mochi retains by itself.
func (h *hook) sysMessages(sub packets.Subscription) (found []pending) {
	if !strings.HasPrefix(sub.Filter, mqtt.SysPrefix) {
		return nil
	}
	for _, pk := range h.server.Topics.Messages(sub.Filter) {
		if m, err := h.newMessage(&pk); err == nil && h.retained.get(pk.TopicName) == nil {
			found = append(found, pending{sendOptions: retainedOptions(sub, 0), message: m})
		}
	}
	return found
}

func retainedOptions(sub packets.Subscription, qos byte) sendOptions {
	o := sendOptionsFor(sub, packets.FixedHeader{Qos: qos})
	o.retain, o.onSubscribe = true, true
	return o
}

// queueRetained adds the retained messages of QoS 1 and 2 to a session's queue. The first commit includes the batch.
func (h *hook) queueRetained(sc *sessionConn, batch *storage.Batch, subs []packets.Subscription) error {
	size, large := int64(0), false
	commit := func() error {
		err := h.apply(batch)
		if err == nil {
			h.budget.Stored(size)
		}
		*batch, size = storage.Batch{}, 0
		return err
	}
	for sub, r := range h.retained.matching(sc.client.ID, 1, 2, subs...) {
		if !large && size+r.size > minBuffer {
			large = true
			h.copying.Lock()
			defer h.copying.Unlock()
		}
		if batch.Len() >= storage.MaxReceive || size >= maxRetainedBatch {
			if err := commit(); err != nil {
				return err
			}
		}
		if !h.hooks.OnACLCheck(sc.client, r.topic, false) {
			continue
		}
		m, err := h.readRetained(r)
		if err != nil {
			return err
		}
		if m != nil {
			pk := retainedOptions(sub, m.qos).applyTo(m.packet())
			batch.Send(sc.session.queue, forSessionsUpTo(sc.session.number.Load(), encodeMessage(&pk)), storage.Internal(private.Key{}).Untraced())
			size += m.size()
		}
	}
	return commit()
}

// sendRetainedInline gives an inline subscription the retained messages that are not mirrored. mochi gives it the others.
func (h *hook) sendRetainedInline(client *mqtt.Client, sub packets.Subscription) error {
	for _, r := range h.retained.matching(client.ID, 0, 0, sub) {
		if r.mirrored {
			continue
		}
		inline, subscribed := h.server.Topics.Subscribers(r.topic).InlineSubscriptions[sub.Identifier]
		m, err := h.readRetained(r)
		if err != nil {
			return err
		}
		if m != nil && subscribed {
			inline.Handler(client, inline.Subscription, retainedOptions(packets.Subscription{Qos: m.qos}, m.qos).applyTo(m.packet()))
		}
	}
	return nil
}
