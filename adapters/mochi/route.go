package mochi

import (
	"errors"
	"maps"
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
	// watchFilter, to which Attach subscribes noClient, makes mochi call OnSelectSubscribers for
	// every message. It does so only for messages that match a shared subscription.
	watchFilter = "$share/restante/#"
)

// change is what one commit does to the store.
type change struct {
	batch storage.Batch
	// unrefusable is true if nobody can be told to send its messages again, as for a will or an inline message.
	unrefusable bool
	// hasRoom is true if it need not wait at the store's limit: it has waited, or its messages are in the store already.
	hasRoom bool
	// size is the bytes of its messages, and queued those that it adds to queues.
	size, queued int64
	// grows is true if it adds anything to the store.
	grows bool
	// postponed is true if it is to be stored later: see [postponedQueue].
	postponed bool
}

// publication is a message on its way to its subscribers. Several that share a commit have a change apart from their own.
type publication struct {
	change
	pk      *packets.Packet
	message *message
	// fed is its delivery, if it came by the feed.
	fed *storage.Delivery

	recipients []recipient
	inline     map[int]mqtt.InlineSubscription
	// lastNumber is the highest session number when the recipients were chosen. Later sessions have other subscriptions.
	lastNumber uint64
	// full are the subscribers whose backlogs it has filled.
	full []recipient
}

// recipient is a subscriber that gets the message either through its session's queue or through its backlog.
type recipient struct {
	sendOptions
	session *session
	backlog *backlog
}

func (r recipient) exists() bool  { return r.session != nil || r.backlog != nil }
func (r recipient) stored() bool  { return r.session != nil }
func (r recipient) offline() bool { return r.session != nil && r.session.conn.Load() == nil }
func (r recipient) refuses() bool { return r.backlog != nil && r.qos > 0 && r.backlog.refuses() }

// OnSelectSubscribers routes a message that has passed no OnPublish, such as the server's
// statistics. It leaves mochi only the inline subscriptions to serve.
func (h *hook) OnSelectSubscribers(subscribers *mqtt.Subscribers, pk packets.Packet) *mqtt.Subscribers {
	if !routed(&pk) {
		if err := h.routeUnseen(pk); err != nil {
			h.Log.Error("cannot store a message, so it is not published", "client", pk.Origin, "error", err)
		}
	}
	subscribers.Subscriptions, subscribers.Shared, subscribers.SharedSelected = nil, nil, nil
	return subscribers
}

func (h *hook) routeUnseen(pk packets.Packet) (err error) {
	p := &publication{change: change{unrefusable: true}, pk: &pk}
	if pk.Origin != noClient {
		return h.retainAndRoute(p)
	}
	if p.message, err = h.newMessage(&pk); err != nil {
		return err
	}
	return h.route(p) // mochi retains its statistics by itself
}

// route commits the publication's change with a copy for each queue, and then pushes the message to the backlogs.
func (h *hook) route(p *publication) error {
	if err := h.publishInStore(p); err != nil {
		return err
	}
	err := errMemberGone
	for errors.Is(err, errMemberGone) {
		h.chooseRecipients(p)
		if h.limits.Refuse && !p.unrefusable && slices.ContainsFunc(p.recipients, recipient.refuses) {
			return errBehind
		}
		err = h.storeCopies(&p.change, p)
	}
	if err == nil {
		h.push(p)
	}
	return err
}

// push gives a message to those of its recipients that have backlogs.
func (h *hook) push(p *publication) {
	if h.backlogMemory.farOverLimit() {
		h.evictFurthestBehind()
	}
	for _, r := range p.recipients {
		full := r.backlog != nil && r.backlog.push(pending{sendOptions: r.sendOptions, message: p.message})
		if full && (r.qos == 0 || p.unrefusable || !h.limits.Refuse) {
			p.full = append(p.full, r)
		}
	}
}

// serveInline is for a message that does not pass through mochi, which would do this.
func (h *hook) serveInline(p *publication) {
	for _, inline := range p.inline {
		client, _ := h.server.Clients.Get(mqtt.InlineClientId)
		inline.Handler(client, inline.Subscription, *p.pk)
	}
}

// storeCopies commits a change with the publications' copies for sessions. If it fails with errMemberGone, it has left the change as it was.
func (h *hook) storeCopies(c *change, publications ...*publication) error {
	if c.batch.Len() == 0 && !slices.ContainsFunc(publications, (*publication).hasCopies) {
		return nil
	}
	h.routing.RLock()
	defer h.routing.RUnlock()
	if slices.ContainsFunc(publications, (*publication).hasLostMember) {
		return errMemberGone
	}
	for _, p := range publications {
		c.addCopies(p)
	}
	if c.grows && h.limits.Store > 0 && !c.unrefusable && !c.hasRoom && (!h.storeMeasured.Load() || h.budget.StoreFull()) {
		return errStoreFull
	}
	err := h.commit(c)
	for _, p := range publications {
		for _, r := range p.recipients {
			if r.share != "" && p.queuesFor(r) { // after an error too, since the outcome may be unknown
				h.noteHolder(r.session, r.share)
			}
		}
	}
	return err
}

func (p *publication) hasCopies() bool { return slices.ContainsFunc(p.recipients, recipient.stored) }

// queuesFor reports whether the recipient has a session, and still the one for which it was chosen.
func (p *publication) queuesFor(r recipient) bool {
	return r.stored() && r.session.live.Load() && r.session.number.Load() <= p.lastNumber
}

func (p *publication) hasLostMember() bool {
	return slices.ContainsFunc(p.recipients, func(r recipient) bool { return r.share != "" && r.stored() && !p.queuesFor(r) })
}

func (c *change) addCopies(p *publication) {
	all := copySet{size: p.message.size()}
	for _, r := range p.recipients {
		if p.queuesFor(r) {
			all.add(r.sendOptions, r.session.queue)
		}
	}
	for _, each := range all.copies {
		c.batch.SendTo(each.queues, c.identified(forSessionsUpTo(p.lastNumber, each.encode(p.pk))), storage.Internal(private.Key{}).Untraced())
		c.queued, c.grows = c.queued+all.size*int64(len(each.queues)), true
	}
	c.size += all.size
}

// identified gives a message an ID if the change may be tried again, so that it is not stored twice.
func (c *change) identified(m storage.Message) storage.Message {
	if c.unrefusable {
		m.ID = uuid.NewString()
	}
	return m
}

// chooseRecipients gives each client one copy for all its own subscriptions, and one for each shared subscription that it is chosen from.
func (h *hook) chooseRecipients(p *publication) {
	subscribers := h.subscribersOf(p)
	p.recipients, p.inline = make([]recipient, 0, len(subscribers.Subscriptions)), subscribers.InlineSubscriptions
	for clientID, sub := range subscribers.Subscriptions {
		p.addRecipient(h.recipientFor(clientID, sub, p.pk))
	}
	for _, members := range subscribers.Shared {
		p.addRecipient(h.chooseMember(members, subscribers.SharedSelected, p.pk, recipient.exists))
	}
}

func (p *publication) addRecipient(r recipient) {
	if r.exists() {
		p.recipients = append(p.recipients, r)
	}
}

// subscribersOf calls the other hooks, so it must run outside the routing lock.
func (h *hook) subscribersOf(p *publication) *mqtt.Subscribers {
	p.lastNumber = h.lastNumber.Load()
	subscribers := h.server.Topics.Subscribers(p.pk.TopicName)
	delete(subscribers.Shared[watchFilter], noClient)
	if len(subscribers.Shared[watchFilter]) == 0 {
		delete(subscribers.Shared, watchFilter)
	}
	h.filters.correct(subscribers, p.pk.TopicName)
	if subscribers.Subscriptions[p.pk.Origin].NoLocal {
		h.mergeAgain(subscribers, p.pk.Origin, p.pk.TopicName, func(sub packets.Subscription) bool { return sub.NoLocal })
	}
	if p.fed != nil {
		h.dropNewer(subscribers, p)
	}
	for _, selector := range h.selectors {
		subscribers = selector.OnSelectSubscribers(subscribers, *p.pk)
	}
	return subscribers
}

// dropNewer leaves out the subscriptions that were made after a message of the feed was published.
func (h *hook) dropNewer(subscribers *mqtt.Subscribers, p *publication) {
	isNewer := func(clientID string, sub packets.Subscription) bool {
		return h.filters.beganAfter(clientID, sub.Filter, p.fed)
	}
	for clientID, merged := range maps.Clone(subscribers.Subscriptions) {
		if isNewer(clientID, merged) {
			h.mergeAgain(subscribers, clientID, p.pk.TopicName, func(sub packets.Subscription) bool { return isNewer(clientID, sub) })
		}
	}
	for _, members := range subscribers.Shared {
		maps.DeleteFunc(members, isNewer)
	}
	maps.DeleteFunc(subscribers.InlineSubscriptions, func(id int, inline mqtt.InlineSubscription) bool {
		return isNewer(inlineSubscriber(id), inline.Subscription)
	})
}

// mergeAgain takes some of a client's subscriptions out of the one that mochi has made of them all.
func (h *hook) mergeAgain(subscribers *mqtt.Subscribers, clientID, topicName string, leaveOut func(packets.Subscription) bool) {
	delete(subscribers.Subscriptions, clientID)
	for _, sub := range h.filters.subscriptionsOf(clientID) {
		if !leaveOut(sub) && !mqtt.IsSharedFilter(sub.Filter) && filterMatches(sub.Filter, topicName) {
			mergeInto(subscribers.Subscriptions, clientID, sub)
		}
	}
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
