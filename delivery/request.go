package delivery

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// request is the sends and acknowledgements of one call on a session or a transaction.
// Once it is submitted, it belongs to the pipeline.
type request struct {
	sends []*send
	acks  []*Received
	// bytes is its share of the session's window, and storeBytes what it will add to the store.
	bytes, storeBytes int64
	// atomic is set for a transaction, and barrier for a request that must overtake nothing.
	atomic, barrier bool
	// done, unless nil, is called with the outcome, which is also in err.
	done func(error)
	err  error
	// redeliver is true if it failed, and the messages that it acknowledged must be delivered again.
	redeliver bool
	// routesChecked, unless nil, is closed once the broker knows who subscribes to its topics.
	routesChecked <-chan struct{}
}

// send is a message on its way in, with its destination.
type send struct {
	memoryMessage
	to Destination
	// hasOwnID is true if the sender chose the ID.
	hasOwnID bool
	// resendOnly is true if [WhileConsumed] finds no consumer, so only a resend may succeed.
	resendOnly bool
	// fanOut is about how many of the store's queues it goes to.
	fanOut int
	// storedIn are the queues for which a non-persistent publish is stored: see [Broker.routeLocked].
	storedIn []string
	receipt  storage.Receipt
	// fed, unless nil, is the feed's delivery of what somebody else has published and stored.
	fed *storage.Delivery
}

// newSend checks a message. Unless its ID is needed now, a stored one gets it from
// the store, which then need not look for a duplicate.
func (s *Session) newSend(to Destination, message *Message, needsID bool) (*send, error) {
	b := s.broker
	if err := to.checkForSending(); err != nil {
		return nil, err
	}
	if err := s.options.User.checkSend(to); err != nil {
		return nil, err
	}
	m := &send{to: to, hasOwnID: message.ID != ""}
	m.Message = message.stored()
	m.persistent, m.sender = b.mustStore(to, !message.NonPersistent || m.Key != "" || m.scheduled()), s.id
	if to.IsTopic() {
		m.Topic = to.name
	}
	if err := storage.Internal(private.Key{}).Check(b.store, m.Message); err != nil {
		return nil, err
	}
	// A message that the temporary store refused later would hold up its queue for good.
	if b.temp != nil && (to.IsTopic() || !m.persistent) {
		if err := storage.Internal(private.Key{}).Check(b.temp, m.forSpill()); err != nil {
			return nil, err
		}
	}
	if !m.hasOwnID && (needsID || !m.persistent) {
		id, err := uuid.NewV7()
		if err != nil {
			return nil, err
		}
		m.ID = id.String()
	}
	now := time.Now()
	if m.Timestamp.IsZero() {
		m.Timestamp = now
	}
	if m.TTL > 0 {
		m.expires = now.Add(m.TTL)
	}
	m.Timestamp, m.size = m.Timestamp.UTC(), sizeOf(&m.Message)
	return m, nil
}

// scheduled is true for a time that seems past too, since the store's clock decides.
func (m *send) scheduled() bool { return m.Delay > 0 || !m.At.IsZero() }

func (m *send) needsStore() bool { return m.persistent && m.fed == nil || len(m.storedIn) > 0 }

func (req *request) needsStore() bool {
	return slices.ContainsFunc(req.sends, (*send).needsStore) ||
		slices.ContainsFunc(req.acks, func(r *Received) bool { return r.stored != nil || r.isDeadLetter() })
}

// onlyAcks reports whether its acknowledgements may succeed or fail each by itself.
func (req *request) onlyAcks() bool { return len(req.sends) == 0 && !req.atomic }

func (req *request) count() int { return len(req.sends) + len(req.acks) }

// deliveries is about how many its write adds or removes.
func (req *request) deliveries() int {
	count := len(req.acks)
	for _, m := range req.sends {
		count += max(m.fanOut, 1)
	}
	return count
}

// overtakes reports whether it may pass sends that wait for room. Acknowledgements may, since they make room.
func (req *request) overtakes() bool { return len(req.sends) == 0 && !req.barrier }

// doneChannel sets done to close the channel that it returns.
func (req *request) doneChannel() <-chan struct{} {
	finished := make(chan struct{})
	req.done = func(error) { close(finished) }
	return finished
}
