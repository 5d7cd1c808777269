package delivery

import (
	"context"
	"errors"

	"github.com/restante-mq/restante/storage"
)

// maxUnsent is the bytes yet to leave for a remote client at which its consumers take no more.
const maxUnsent = 64 << 10

// Intake returns the session's share of the room for messages on their way in, for
// an adapter to reserve a body before it reads that. It closes with the session.
func (s *Session) Intake() *Intake { return s.intake }

// Expect names the destination of the body about to be read. If no limit would hold
// up that message, it may borrow the room of other clients' sends that wait at a limit.
func (s *Session) Expect(to Destination, nonPersistent bool) {
	if to.checkForSending() != nil {
		return
	}
	b := s.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	s.intake.admissible = func() bool {
		m := &send{to: to, memoryMessage: memoryMessage{persistent: !nonPersistent, size: s.intake.arrived + s.intake.rest}}
		return b.checkLimitsLocked(&request{sends: []*send{m}}, Always).full == nil
	}
}

// peer returns the session's [Peer], whose Holding by default looks at the session's own messages.
func (s *Session) peer() Peer {
	if s.options.Peer == nil {
		return Peer{}
	}
	peer := *s.options.Peer
	if peer.Holding == nil {
		peer.Holding = func() bool {
			s.broker.mu.Lock()
			defer s.broker.mu.Unlock()
			return s.unacknowledgedLocked() > 0
		}
	}
	return peer
}

// unacknowledgedLocked counts what its consumers hold, and what open transactions have acknowledged.
func (s *Session) unacknowledgedLocked() int {
	count := s.held
	for tx := range s.txs {
		count += len(tx.request.acks)
	}
	return count
}

// mayTakeLocked reports whether its consumers may take a message. If not, [Session.resumeLocked] serves them later.
func (s *Session) mayTakeLocked() bool {
	s.paused = s.paused || s.isolated != nil
	return s.isolated == nil && s.maySendLocked()
}

// maySendLocked is [Session.mayTakeLocked] for a message that has been assigned already.
func (s *Session) maySendLocked() bool {
	s.paused = s.paused || s.unsent >= maxUnsent
	return s.unsent < maxUnsent
}

// sendingLocked counts a message that a receiver is about to get, until [Received.Sent].
func (s *Session) sendingLocked(r *Received) {
	if s.options.Peer != nil {
		r.unsent = r.footprint()
		s.unsent += r.unsent
	}
}

func (s *Session) tookLocked(r *Received) {
	s.taken++
	r.sessionSeq = s.taken
	if r.isolate {
		s.isolateLocked(r)
	}
}

func (s *Session) resumeLocked() {
	if !s.paused || s.closed || !s.maySendLocked() {
		return
	}
	s.paused = false
	for c := range s.consumers {
		c.serveLocked()
	}
}

// Sent says that the message has left for the session's [Peer]. Until then it cannot be
// blamed for the client's crash. A session takes no more while 64 KiB have yet to leave.
func (r *Received) Sent() { r.consumer.broker.mu.with(r.sentLocked) }

func (r *Received) sentLocked() {
	s := r.consumer.session
	s.unsent -= r.unsent
	r.unsent = 0
	s.resumeLocked()
}

// unlessGone drops the error of settling messages that have been deleted, for a session
// with a [Peer]. Nothing is left to settle, and the error would cost the client its connection.
func (s *Session) unlessGone(ctx context.Context, err error, received ...*Received) error {
	if s.options.Peer == nil || !errors.Is(err, storage.ErrLeaseLost) {
		return err
	}
	for _, r := range received {
		if r.stored == nil {
			continue
		}
		if _, found := s.broker.store.Find(ctx, r.queue.name, r.id); !errors.Is(found, storage.ErrNotFound) {
			return err
		}
	}
	return nil
}
