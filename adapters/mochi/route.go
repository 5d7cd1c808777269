package mochi

import (
	"math/rand/v2"
	"slices"

	"github.com/google/uuid"
	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

const (
	// noClient is a client ID that no client has.
	noClient = ""
	// watchFilter, to which Attach subscribes noClient, makes mochi call OnSelectSubscribers for every
	// message, wills included. It does so only for messages that match a shared subscription.
	watchFilter = "$share/restante/#"
)

// publication is a message on its way to its subscribers.
type publication struct {
	pk      *packets.Packet
	message *message
	// unrefusable is true for a will or an inline message, which nobody can be told to send again.
	unrefusable    bool
	waitedForStore bool

	batch storage.Batch
	// queued is the bytes that the batch adds to queues, and grows is true if it adds anything to the store.
	queued int64
	grows  bool
	// postponed is true if the batch is to be stored later: see [postponedQueue].
	postponed bool
	// full are the subscribers whose backlogs it has filled.
	full []recipient
}

// recipient is a subscriber that gets the message either through its session's queue or through its backlog.
type recipient struct {
	sendOptions
	session *session
	backlog *backlog
}

// OnSelectSubscribers routes a message that passes no OnPublish, such as a will. It leaves mochi only the inline subscriptions to serve.
func (h *hook) OnSelectSubscribers(subscribers *mqtt.Subscribers, pk packets.Packet) *mqtt.Subscribers {
	if !routed(&pk) {
		if err := h.publishWill(pk, h.route); err != nil {
			h.Log.Error("cannot store a will, so it is not published", "client", pk.Origin, "error", err)
		}
	}
	subscribers.Subscriptions, subscribers.Shared, subscribers.SharedSelected = nil, nil, nil
	return subscribers
}

// publishWill passes a will to route or to retain.
func (h *hook) publishWill(pk packets.Packet, publish func(*publication) error) error {
	m, err := h.newMessage(&pk)
	if err != nil {
		return err
	}
	return publish(&publication{pk: &pk, message: m, unrefusable: true})
}

// route commits the batch with a copy for each session's queue, and then pushes the message to the backlogs.
func (h *hook) route(p *publication) error {
	lastNumber := h.lastNumber.Load()
	recipients := h.recipientsOf(p.pk)
	if h.limits.Refuse && !p.unrefusable && slices.ContainsFunc(recipients, recipient.refuses) {
		return errBehind
	}
	if err := h.storeCopies(p, recipients, lastNumber); err != nil {
		return err
	}
	if h.backlogMemory.farOverLimit() {
		h.evictFurthestBehind()
	}
	for _, r := range recipients {
		full := r.backlog != nil && r.backlog.push(pending{sendOptions: r.sendOptions, message: p.message})
		if full && (r.qos == 0 || p.unrefusable || !h.limits.Refuse) {
			p.full = append(p.full, r)
		}
	}
	return nil
}

func (r recipient) refuses() bool { return r.backlog != nil && r.qos > 0 && r.backlog.refuses() }

// storeCopies skips sessions numbered above lastNumber. They began after the recipients were chosen, and have other subscriptions.
func (h *hook) storeCopies(p *publication, recipients []recipient, lastNumber uint64) error {
	if p.batch.Len() == 0 && !slices.ContainsFunc(recipients, func(r recipient) bool { return r.session != nil }) {
		return nil
	}
	h.routing.RLock()
	defer h.routing.RUnlock()
	var all copySet
	for _, r := range recipients {
		if s := r.session; s != nil && s.live.Load() && s.number.Load() <= lastNumber {
			all.add(r.sendOptions, s.queue)
		}
	}
	for _, c := range all.within(p.message.size()) {
		m := forSessionsUpTo(lastNumber, c.encode(p.pk))
		if p.unrefusable {
			m.ID = uuid.NewString() // so that a retry does not store it twice
		}
		p.batch.SendTo(c.queues, m, storage.Internal(private.Key{}).Untraced())
		p.queued, p.grows = p.queued+p.message.size()*int64(len(c.queues)), true
	}
	if p.grows && h.limits.Store > 0 && !p.unrefusable && !p.waitedForStore && (!h.storeMeasured.Load() || h.budget.StoreFull()) {
		return errStoreFull
	}
	return h.commit(p)
}

// recipientsOf calls the other hooks, so it must run outside the routing lock.
func (h *hook) recipientsOf(pk *packets.Packet) []recipient {
	subscribers := h.server.Topics.Subscribers(pk.TopicName)
	delete(subscribers.Shared[watchFilter], noClient)
	if len(subscribers.Shared[watchFilter]) == 0 {
		delete(subscribers.Shared, watchFilter)
	}
	for _, selector := range h.selectors {
		subscribers = selector.OnSelectSubscribers(subscribers, *pk)
	}
	chosen := subscribers.Subscriptions
	if chosen == nil {
		chosen = map[string]packets.Subscription{}
	}
	if chosen[pk.Origin].NoLocal {
		delete(chosen, pk.Origin)
	}
	for _, members := range subscribers.Shared {
		if clientID := h.chooseMember(members, subscribers.SharedSelected, pk); clientID != noClient {
			sub, has := chosen[clientID]
			if !has {
				sub = members[clientID]
			}
			chosen[clientID] = sub.Merge(members[clientID])
		}
	}
	recipients := make([]recipient, 0, len(chosen))
	for clientID, sub := range chosen {
		if r := h.recipientFor(clientID, sub, pk); r.session != nil || r.backlog != nil {
			recipients = append(recipients, r)
		}
	}
	return recipients
}

// recipientFor returns no session and no backlog for a client that does not get the message. The ACL
// may not know an offline client, so a stored message is checked again when it is sent.
func (h *hook) recipientFor(clientID string, sub packets.Subscription, pk *packets.Packet) recipient {
	r, c := recipient{sendOptions: sendOptionsFor(sub, pk.FixedHeader)}, h.currentConnection(clientID)
	if c != nil && !h.hooks.OnACLCheck(c.client, pk.TopicName, false) {
		return r
	}
	if r.qos > 0 && (c == nil || c.stored) {
		if s := h.session(clientID); s != nil && s.live.Load() {
			r.session = s
		}
	} else if c != nil {
		r.backlog = c.backlog
	}
	return r
}

// chooseMember picks a member of a shared subscription, at random among those of the highest rank.
func (h *hook) chooseMember(members, preferred map[string]packets.Subscription, pk *packets.Packet) string {
	const (
		none    = iota
		offline // but with a persistent session
		behind
		connected
		selected // by another hook
	)
	chosen, best, ties := noClient, none, 0
	for clientID, sub := range members {
		r, rank := h.recipientFor(clientID, sub, pk), connected
		_, prefers := preferred[clientID]
		switch {
		case r.session == nil && r.backlog == nil:
			continue
		case r.session != nil && r.session.conn.Load() == nil:
			rank = offline
		case prefers:
			rank = selected
		case r.backlog != nil && r.backlog.isFull():
			rank = behind
		}
		if rank > best {
			best, ties = rank, 0
		}
		if rank == best {
			ties++
			if rand.IntN(ties) == 0 {
				chosen = clientID
			}
		}
	}
	return chosen
}
