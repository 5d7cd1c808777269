package mochi

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

// holders knows which sessions' queues may hold the messages of which shared subscriptions. Those of an offline
// session are reassigned once another member is connected, and those of a session that ends to any member.
type holders struct {
	// mu also guards each session's shares.
	mu      sync.Mutex
	byShare map[string]*offlineHolders
}

// offlineHolders are the sessions whose queues are yet to be searched for one subscription's messages.
type offlineHolders struct {
	sessions map[*session]bool
	// running is true while a worker reassigns them, and again if that is to start anew.
	running, again bool
}

// noteHolder records that a session's queue may have messages of a shared subscription.
func (h *hook) noteHolder(s *session, share string) {
	h.holders.mu.Lock()
	if s.shares == nil {
		s.shares = map[string]bool{}
	}
	s.shares[share] = true
	offline := s.conn.Load() == nil
	if offline {
		h.holders.addLocked(s, share)
	}
	h.holders.mu.Unlock()
	if offline {
		h.startReassigning(share)
	}
}

func (x *holders) addLocked(s *session, share string) {
	if x.byShare[share] == nil {
		x.byShare[share] = &offlineHolders{sessions: map[*session]bool{}}
	}
	x.byShare[share].sessions[s] = true
}

func (x *holders) sharesOf(s *session) []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Collect(maps.Keys(s.shares))
}

// forget is for a session that has ended.
func (x *holders) forget(s *session) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for share := range s.shares {
		if offline := x.byShare[share]; offline != nil {
			delete(offline.sessions, s)
			if len(offline.sessions) == 0 && !offline.running {
				delete(x.byShare, share)
			}
		}
	}
	s.shares = nil
}

// noteOffline is called when a session's client has left.
func (h *hook) noteOffline(s *session) {
	for _, share := range h.holders.sharesOf(s) {
		h.noteHolder(s, share)
	}
}

// startReassigning is called when a shared subscription has a new offline holder, or a newly connected member.
func (h *hook) startReassigning(share string) {
	x := &h.holders
	x.mu.Lock()
	defer x.mu.Unlock()
	offline := x.byShare[share]
	if offline == nil {
		return
	}
	offline.again = true
	if offline.running {
		return
	}
	offline.running = true
	h.spawn(func() {
		for x.goesOn(share) {
			if !h.hasConnectedMember(share) {
				continue
			}
			if left := h.reassignAll(share); left && !async.Sleep(h.running, checkInterval) {
				return
			}
		}
	})
}

// goesOn reports whether a subscription's worker has more to do. If not, it counts as ended.
func (x *holders) goesOn(share string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	offline := x.byShare[share]
	offline.running, offline.again = offline.again, false
	if !offline.running && len(offline.sessions) == 0 {
		delete(x.byShare, share)
	}
	return offline.running
}

func (h *hook) hasConnectedMember(share string) bool {
	return slices.ContainsFunc(h.filters.members(share), func(clientID string) bool { return h.currentConnection(clientID) != nil })
}

// reassignAll searches the offline holders once, and reports whether it has left any of them a message.
func (h *hook) reassignAll(share string) (left bool) {
	x := &h.holders
	x.mu.Lock()
	offline := x.byShare[share]
	sessions := offline.sessions
	offline.sessions = map[*session]bool{}
	x.mu.Unlock()
	for s := range sessions {
		o := &reassignment{hook: h, session: s, share: share}
		err := o.whileOffline()
		if err != nil && !isOutage(err) && h.running.Err() == nil {
			h.Log.Warn("cannot pass on a shared subscription's messages", "client", s.clientID, "error", err)
		}
		x.mu.Lock()
		if (o.left || err != nil) && s.shares[share] {
			left, offline.sessions[s], offline.again = true, true, offline.again || isOutage(err)
		}
		x.mu.Unlock()
	}
	return left
}

// reassignment is one search of a session's queue, a page at a time.
type reassignment struct {
	hook    *hook
	session *session
	// share is empty if the session is ending. The messages of all its subscriptions then go, to any member.
	share string
	// from is where the next page starts, and done is true after the last.
	from storage.Position
	done bool
	// left is true if a message has found no member.
	left bool
}

// reassignAtEnd needs the session's lock.
func (h *hook) reassignAtEnd(ctx context.Context, s *session) error {
	o := reassignment{hook: h, session: s, done: len(h.holders.sharesOf(s)) == 0}
	for !o.done {
		if _, err := o.nextPage(ctx); err != nil {
			return err
		}
	}
	h.holders.forget(s)
	return nil
}

// whileOffline does not hold the session's lock while it waits for other members, so that its client can return.
func (o *reassignment) whileOffline() (err error) {
	h, s := o.hook, o.session
	for !o.done && err == nil {
		if !h.hasConnectedMember(o.share) {
			o.left = true
			return nil
		}
		var loans []*loan
		s.mu.Lock()
		if o.done = !s.live.Load() || s.conn.Load() != nil; !o.done {
			loans, err = o.nextPage(h.running)
		}
		s.mu.Unlock()
		err = errors.Join(err, o.collect(loans))
	}
	return err
}

// acceptable keeps a stored message as safe as it was. So a backlog only borrows one, which QoS 2 does not allow: the holder may return meanwhile.
func (o *reassignment) acceptable(r recipient, stored *storage.Message) bool {
	return o.share == "" || !r.offline() && (r.stored() || r.qos == 1 && stored.Headers[qosHeader] == "1")
}

// nextPage moves messages to other queues in one commit, and lends others to backlogs. It needs the session's lock.
func (o *reassignment) nextPage(ctx context.Context) (loans []*loan, _ error) {
	h, s := o.hook, o.session
	entries, next, err := o.readPage(ctx)
	if err != nil {
		return nil, err
	}
	c := &change{hasRoom: true}
	var moved []*publication
	for i := range entries {
		stored := &entries[i]
		switch p := h.storedForAnotherMember(s, *stored, func(r recipient) bool { return o.acceptable(r, stored) }); {
		case p == nil:
			o.left = true
		case o.share == "" || p.hasCopies():
			c.batch.Cancel(s.queue, stored.ID)
			moved = append(moved, p)
		default:
			r, l := p.recipients[0], &loan{messageID: stored.ID, settled: make(chan bool, 1)}
			r.backlog.push(pending{sendOptions: r.sendOptions, message: p.message, loan: l})
			loans = append(loans, l)
		}
	}
	err = h.deliver(c, moved...)
	switch {
	case err == nil:
		o.from, o.done = next, next == ""
	case errors.Is(err, errMemberGone), errors.Is(err, storage.ErrNotFound): // the page is read again, without what has expired
		err = nil
	}
	return loans, err
}

// readPage returns the messages that may go to another member, and where the next page starts if there is one.
func (o *reassignment) readPage(ctx context.Context) (found []storage.Message, next storage.Position, _ error) {
	store, s := o.hook.store, o.session
	if o.from == "" {
		if _, err := store.Recall(ctx, s.queue); err != nil { // a crash leaves leases
			return nil, "", err
		}
		o.from = storage.FirstWaiting
	}
	sentAtQoS2 := map[string]bool{}
	err := eachRecord(store.Get(ctx, exchangeRecords, storage.WithTopic(s.name)), func(_ storage.Record, record exchangeRecord) error {
		sentAtQoS2[record.MessageID] = true
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	count, size := 0, 0
	for entry, err := range store.Browse(ctx, s.queue, o.from) {
		if err != nil {
			return nil, "", err
		}
		if count == maxPassed || size >= maxPassedBytes {
			return found, entry.Position, nil
		}
		count, size = count+1, size+len(entry.Body)
		if share := entry.Headers[shareHeader]; share != "" && (share == o.share || o.share == "") && !sentAtQoS2[entry.ID] {
			found = append(found, entry.Message)
		}
	}
	return found, "", nil
}

// loan is a stored message in another member's backlog. It stays in its queue until that member has acknowledged it.
type loan struct {
	messageID string
	// settled gets true for an acknowledgement, or false if the member will not give one.
	settled chan bool
}

// collect waits for loans, and removes the acknowledged messages from the queue.
func (o *reassignment) collect(loans []*loan) error {
	h, queue := o.hook, o.session.queue
	var batch storage.Batch
	var acknowledged []string
	for _, l := range loans {
		if <-l.settled {
			batch.Cancel(queue, l.messageID)
			acknowledged = append(acknowledged, l.messageID)
		} else {
			o.left = true
		}
	}
	err := h.apply(&batch)
	if !isBeyondCancelling(err) {
		return err
	}
	for _, id := range acknowledged {
		if err := h.store.Cancel(h.ctx, queue, id); err != nil && !isBeyondCancelling(err) {
			return err
		}
	}
	return nil
}

// isBeyondCancelling reports whether a message has expired, or its session's client has returned for it.
func isBeyondCancelling(err error) bool {
	return errors.Is(err, storage.ErrNotFound) || errors.Is(err, storage.ErrLeased) || errors.Is(err, storage.ErrDead)
}
