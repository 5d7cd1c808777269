package delivery

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
)

// Session is one client's sends and acknowledgements, which take effect in the
// order of the calls. It is safe for concurrent use.
type Session struct {
	broker *Broker
	// id is random.
	id       string
	options  SessionOptions
	pipeline pipeline
	intake   *Intake
	// forwards is true if no handler of its messages runs in this process.
	forwards bool
	// listenerMu is held by the listener that is running.
	listenerMu sync.Mutex
	closeOnce  sync.Once

	closed    bool
	consumers map[*Consumer]struct{}
	// receivers and listeners count the calls of Receive and Listen under way.
	receivers, listeners int
	// held counts the messages that its consumers hold, and taken all that they have had.
	// takenAtTimeout is what taken was at the last acknowledgement timeout.
	held                  int
	taken, takenAtTimeout uint64
	// isolated, unless nil, is the message until whose settlement it takes no other: see [blame].
	isolated *Received
	// unsent is the footprint of the messages that have yet to leave for its remote client.
	unsent int64
	// paused is true if isolated or unsent has kept a consumer from taking a message.
	paused   bool
	lazyAcks []*Received
	// txs are the open transactions. currentTx is the one of a [Transacted] session.
	txs       map[*Tx]struct{}
	currentTx *Tx
}

// Session opens a session. It must be closed.
func (b *Broker) Session(options SessionOptions) (*Session, error) {
	options, err := options.resolve()
	if err != nil {
		return nil, err
	}
	s := &Session{broker: b, id: newID(), options: options, consumers: map[*Consumer]struct{}{}, txs: map[*Tx]struct{}{}}
	s.intake, s.forwards = &Intake{budget: b.budget, peer: s.peer()}, options.Peer != nil
	s.pipeline = pipeline{broker: b, session: s}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errClosed("broker")
	}
	b.sessions[s], b.budget.pool.intakes[s.intake] = struct{}{}, struct{}{}
	return s, nil
}

// Send sends a message, and returns its ID. [Sending] says whether it waits for
// the outcome. If an earlier send that did not wait has failed, Send returns
// that error, once, instead of sending.
func (s *Session) Send(ctx context.Context, to Destination, message Message) (id string, err error) {
	m, err := s.newSend(to, &message, true)
	if err != nil {
		return "", err
	}
	if s.options.Mode == Transacted {
		s.broker.mu.Lock()
		defer s.broker.mu.Unlock()
		return m.ID, s.currentTxLocked().sendLocked(m)
	}
	if err := s.pipeline.takeUnreported(); err != nil {
		return "", err
	}
	id, req := m.ID, &request{sends: []*send{m}, bytes: m.footprint()}
	if s.options.Sending == WaitAlways || s.options.Sending == WaitIfPersistent && m.persistent {
		return id, s.pipeline.do(ctx, req)
	}
	return id, s.pipeline.submit(ctx, req)
}

// SendAsync sends a message outside any transaction, and waits only for room in
// the window. Unless it returns an error, done gets the outcome later. A session makes such
// calls one at a time, in the order of the outcomes, so they must neither block nor close it.
func (s *Session) SendAsync(ctx context.Context, to Destination, message Message, done func(id string, err error)) error {
	m, err := s.newSend(to, &message, false)
	if err != nil {
		return err
	}
	req := &request{sends: []*send{m}, bytes: m.footprint()}
	if done != nil {
		req.done = func(err error) { done(m.ID, err) }
	}
	return s.pipeline.submit(ctx, req)
}

// Flush waits for the outcome of all that the session has sent and acknowledged
// outside open transactions, and returns the first failure that nobody was told of.
func (s *Session) Flush(ctx context.Context) error {
	s.broker.mu.with(s.flushLazyAcksLocked)
	if err := s.pipeline.do(ctx, &request{barrier: true}); err != nil {
		return err
	}
	return s.pipeline.takeUnreported()
}

// Ack acknowledges every message that the session has received so far.
func (s *Session) Ack(ctx context.Context) error {
	return s.ack(ctx, func() (received []*Received) {
		for c := range s.consumers {
			received = c.appendHandedOutLocked(received, math.MaxUint64)
		}
		return received
	})
}

// ack acknowledges the messages that choose, called under the mutex, returns. It waits for the outcome.
func (s *Session) ack(ctx context.Context, choose func() []*Received) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	req := &request{}
	finished := req.doneChannel()
	if err := s.startAck(req, choose); err != nil {
		return err
	}
	return s.pipeline.wait(ctx, req, finished)
}

// AckAsync acknowledges messages of this session without waiting. Unless it is nil,
// done gets the outcome as for [Session.SendAsync], or at once if one is not held.
func (s *Session) AckAsync(done func(error), received ...*Received) {
	if done == nil {
		done = s.warnUnsettled
	}
	if err := s.startAck(&request{done: done}, func() []*Received { return received }); err != nil {
		done(err)
	}
}

// startAck submits the acknowledgement of all the messages, or returns an error and submits none.
func (s *Session) startAck(req *request, choose func() []*Received) error {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	received := choose()
	if err := s.checkHeldLocked(received); err != nil {
		return err
	}
	if s.closed {
		return errClosed("session")
	}
	for _, r := range received {
		if r.unholdLocked() {
			req.acks = append(req.acks, r)
		}
	}
	s.pipeline.addLocked(req)
	return nil
}

func (s *Session) checkHeldLocked(received []*Received) error {
	for _, r := range received {
		if r == nil || r.consumer == nil || r.consumer.session != s {
			return invalid("the message did not come from this session")
		}
		if err := r.checkHeldLocked(); err != nil {
			return err
		}
	}
	return nil
}

// Close finishes what has been sent and acknowledged, drops open transactions and
// closes the consumers. A send that still waits for room fails. It returns the
// first failure that nobody was told of.
func (s *Session) Close() error { return s.close(false) }

// Abandon is Close for a client that has vanished. Each consumer's oldest message
// keeps its attempt counted, so one that kills its clients ends as a dead letter.
// Its last attempt counts only if the client had no other message. To find that out, a
// session that gets such a message takes no more until it settles that one, for [Limits.Stall] at most.
func (s *Session) Abandon() error { return s.close(true) }

func (s *Session) close(vanished bool) (err error) {
	s.closeOnce.Do(func() {
		b, p := s.broker, &s.pipeline
		b.mu.Lock()
		defer b.mu.Unlock()
		s.closed = true
		s.flushLazyAcksLocked()
		p.wakeLocked() // to fail the sends that wait for room
		oldest := blame{suspect: vanished, alone: s.unacknowledgedLocked() == 1}
		rq := requeue{}
		for tx := range s.txs {
			tx.abortLocked(rq)
		}
		err = b.closeConsumersLocked(slices.Collect(maps.Keys(s.consumers)), rq, oldest)
		for p.running {
			p.awaitProgressLocked(context.Background())
		}
		err, p.unreported = errors.Join(p.unreported, err), nil
		s.endTemporariesLocked()
		delete(b.blocked, p)
		delete(b.sessions, s)
		s.intake.closeLocked()
	})
	return err
}
