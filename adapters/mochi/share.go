package mochi

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/storage"
)

// A shared subscription's message goes to one member's backlog or queue, marked with the subscription. If the member
// leaves without acknowledging it, it goes to another: from a backlog here, and from a queue in reassign.go.
// The standard keeps a QoS 2 message with the member that has been sent it.

// One commit passes on at most maxPassed messages, and ends with the one that brings it to maxPassedBytes.
const maxPassed, maxPassedBytes = 256, 4 << 20

// errMemberGone makes its caller choose again.
var errMemberGone = errors.New("the session of the chosen member has ended")

// chooseMember picks an acceptable member of a shared subscription, at random among those of the highest rank.
func (h *hook) chooseMember(members, preferred map[string]packets.Subscription, pk *packets.Packet, acceptable func(recipient) bool) (chosen recipient) {
	const (
		none    = iota
		offline // but with a persistent session
		behind
		connected
		selected // by another hook
	)
	best, ties := none, 0
	for clientID, sub := range members {
		r, rank := h.recipientFor(clientID, sub, pk), connected
		_, prefers := preferred[clientID]
		switch {
		case !r.exists() || !acceptable(r) || r.backlog != nil && r.backlog.isClosed():
			continue
		case r.offline():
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
				chosen = r
			}
		}
	}
	return chosen
}

// forAnotherMember returns a message's publication to one member of a shared subscription, or nil if none is acceptable.
func (h *hook) forAnotherMember(m *message, o sendOptions, acceptable func(recipient) bool) *publication {
	p := &publication{change: change{unrefusable: true}, pk: new(m.packet()), message: m}
	p.pk.FixedHeader.Retain = o.retain
	subscribers := h.subscribersOf(p)
	for filter, members := range subscribers.Shared {
		if shareOf(filter) == o.share {
			p.addRecipient(h.chooseMember(members, subscribers.SharedSelected, p.pk, acceptable))
		}
	}
	if len(p.recipients) == 0 {
		return nil
	}
	return p
}

// storedForAnotherMember is forAnotherMember for a copy in a session's queue. It returns nil too for a copy that is not shared.
func (h *hook) storedForAnotherMember(s *session, stored storage.Message, acceptable func(recipient) bool) *publication {
	share := stored.Headers[shareHeader]
	if share == "" || s.beganAfter(stored) {
		return nil
	}
	pk, err := decodeMessage(stored)
	if err != nil {
		return nil // it becomes a dead letter when it is to be sent
	}
	pk.Properties.SubscriptionIdentifier = nil
	m, err := h.newMessage(&pk)
	if err != nil {
		return nil
	}
	return h.forAnotherMember(m, sendOptions{retain: pk.FixedHeader.Retain, share: share}, func(r recipient) bool {
		return r.session != s && acceptable(r)
	})
}

// passOn gives other members the shared messages that a closed backlog has left. It does not wait.
func (h *hook) passOn(left []pending) {
	if len(left) == 0 {
		return
	}
	h.spawn(func() {
		for len(left) > 0 {
			n, err := h.passOnSome(left)
			if errors.Is(err, errMemberGone) {
				continue
			}
			if err != nil {
				h.Log.Error("cannot store the messages that a member of a shared subscription has left", "error", err)
			}
			clear(left[:n])
			left = left[n:]
		}
	})
}

// passOnSome returns how many messages it has dealt with.
func (h *hook) passOnSome(left []pending) (n int, _ error) {
	var passed []*publication
	for size, now := int64(0), time.Now().Unix(); n < min(len(left), maxPassed) && size < maxPassedBytes; n++ {
		each := &left[n]
		if p := h.forAnotherMember(each.message, each.sendOptions, recipient.exists); p != nil && !expired(each.message.expiry, now) {
			passed, size = append(passed, p), size+each.size()
		}
	}
	return n, h.deliver(&change{unrefusable: true}, passed...)
}

// deliver stores and pushes messages whose recipients are chosen, and waits for room in the backlogs that they fill.
func (h *hook) deliver(c *change, publications ...*publication) error {
	if err := h.storeCopies(c, publications...); err != nil {
		return err
	}
	h.pushPatiently(publications)
	return nil
}

func (h *hook) pushPatiently(publications []*publication) {
	for _, p := range publications {
		h.push(p)
		h.serveInline(p)
		p.awaitSubscribers()
	}
}

// passOnDenied gives another member a stored message that the ACL denies to this one, and reports whether there was one.
func (sc *sessionConn) passOnDenied(d *storage.Delivery) (bool, error) {
	for {
		p := sc.hook.storedForAnotherMember(sc.session, d.Message, func(r recipient) bool { return !r.offline() })
		if p == nil {
			return false, nil
		}
		c := &change{hasRoom: true}
		c.batch.Ack(d)
		err := sc.hook.storeCopies(c, p)
		if err == nil {
			sc.hook.push(p)
		}
		if !errors.Is(err, errMemberGone) {
			return true, err
		}
	}
}
