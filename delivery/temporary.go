package delivery

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

// A temporary destination is a queue of the store, so that any process can answer a request. Its name says whose it is:
//
//	reply/temporary/BROKER/SESSION/queue/NAME
//
// BROKER and SESSION are random, so nobody can guess a name, and none comes back after a restart.
// Nothing is kept for each name. A broker deletes the queues of its own sessions that have ended, and
// those of the brokers that have stopped renewing their record. A temporary topic has "topic" in
// its name, and its owner's subscribers get copies of what reaches that queue: see [copier].

const (
	temporaryPrefix = storage.ReplyPrefix + "temporary/"
	// brokerRecords has a record for each broker whose sessions have temporary destinations.
	brokerRecords = "delivery/brokers"
	// Such a record lasts for brokerTTL, and is renewed after brokerRenewal.
	brokerTTL, brokerRenewal = 30 * time.Second, 10 * time.Second
	// idLength is that of BROKER and SESSION.
	idLength = 26
)

// temporary is the parts of such a name. kind is "queue" or "topic".
type temporary struct{ broker, session, kind, name string }

func newID() string { return rand.Text()[:idLength] }

func (t temporary) destination() Destination {
	return Queue(temporaryPrefix + t.broker + "/" + t.session + "/" + t.kind + "/" + t.name)
}

func (d Destination) temporary() (_ temporary, ok bool) {
	rest, found := strings.CutPrefix(d.name, temporaryPrefix)
	if d.kind != queueKind || !found {
		return temporary{}, false
	}
	parts := strings.SplitN(rest, "/", 4)
	if len(parts) < 4 || len(parts[0]) != idLength || len(parts[1]) != idLength || parts[2] != "queue" && parts[2] != "topic" {
		return temporary{}, false
	}
	return temporary{parts[0], parts[1], parts[2], parts[3]}, true
}

// IsTemporary reports whether it is a session's temporary queue or topic.
func (d Destination) IsTemporary() bool {
	_, ok := d.temporary()
	return ok
}

func (d Destination) isTemporaryTopic() bool {
	t, _ := d.temporary()
	return t.kind == "topic"
}

// TemporaryQueue returns the session's own queue of that name, for [Message.ReplyTo]. Whoever has
// been told of it may send to it, and only this session may consume it. It goes with its messages
// when the session ends, and what is sent to it after that is dropped.
func (s *Session) TemporaryQueue(name string) Destination { return s.temporary("queue", name) }

// TemporaryTopic is [Session.TemporaryQueue] with a copy of each message for each of the session's consumers.
func (s *Session) TemporaryTopic(name string) Destination { return s.temporary("topic", name) }

func (s *Session) temporary(kind, name string) Destination {
	b, all := s.broker, &s.broker.temporaries
	b.mu.Lock()
	defer b.mu.Unlock()
	if !s.closed {
		all.owners[s.id] = true
	}
	if !all.announcing {
		all.announcing = true
		b.spawnLocked(b.announce)
	}
	return temporary{all.broker, s.id, kind, name}.destination()
}

// ParseDestination is the function [ParseDestination] that also reads the forms of [Session.FormatDestination].
func (s *Session) ParseDestination(text string) (Destination, error) {
	for _, kind := range []string{"queue", "topic"} {
		if name, found := strings.CutPrefix(text, "/temp-"+kind+"/"); found && name != "" {
			d := s.temporary(kind, name)
			return d, d.check()
		}
		if rest, found := strings.CutPrefix(text, "/remote-temp-"+kind+"/"); found {
			broker, rest, _ := strings.Cut(rest, "/")
			session, name, _ := strings.Cut(rest, "/")
			d := temporary{broker, session, kind, name}.destination()
			if !d.IsTemporary() {
				return Destination{}, invalid("%.80q is not the reply-to of a message", text)
			}
			return d, d.check()
		}
	}
	return ParseDestination(text)
}

// FormatDestination is [Destination.String], except that the session's own temporary destinations are
// "/temp-queue/NAME" or "/temp-topic/NAME", and others' begin with "/remote-temp-queue/" or "/remote-temp-topic/".
func (s *Session) FormatDestination(d Destination) string {
	switch t, ok := d.temporary(); {
	case !ok:
		return d.String()
	case s.owns(t):
		return "/temp-" + t.kind + "/" + t.name
	default:
		return "/remote-temp-" + t.kind + "/" + t.broker + "/" + t.session + "/" + t.name
	}
}

func (s *Session) owns(t temporary) bool {
	return t.session == s.id && t.broker == s.broker.temporaries.broker
}

func (s *Session) checkOwnsTemporary(d Destination) error {
	if t, ok := d.temporary(); ok && !s.owns(t) {
		return fmt.Errorf("%w: only the connection that made a temporary %s may receive from it", ErrForbidden, t.kind)
	}
	return nil
}

// temporaries is what a broker knows of temporary destinations.
type temporaries struct {
	// broker is its own part of their names.
	broker string
	// ended is signalled when an owner ends.
	ended async.Signal
	// missingSince has when other brokers' records were first missed. Only the removal of leftovers uses it.
	missingSince map[string]time.Time

	// The mutex guards the rest. owners has the open sessions that have named one, and copiers the topics that have subscribers.
	owners     map[string]bool
	copiers    map[string]*copier
	announcing bool
}

func newTemporaries() temporaries {
	return temporaries{
		broker: newID(), ended: async.NewSignal(), missingSince: map[string]time.Time{}, owners: map[string]bool{}, copiers: map[string]*copier{},
	}
}

// discardsLocked reports whether a queue is a temporary one of this broker's that nobody can receive from.
func (b *Broker) discardsLocked(queue string) bool {
	all := &b.temporaries
	t, ok := Queue(queue).temporary()
	return ok && t.broker == all.broker && (!all.owners[t.session] || t.kind == "topic" && all.copiers[queue] == nil)
}

// mustStore says whether a message goes to the store, given whether its sender asked for that.
// A reply does if its owner is in another process, and does not if it would only be deleted.
func (b *Broker) mustStore(to Destination, asked bool) (store bool) {
	t, ok := to.temporary()
	if !ok {
		return asked
	}
	b.mu.with(func() { store = t.broker != b.temporaries.broker || asked && !b.discardsLocked(to.name) })
	return store
}

// endTemporariesLocked drops what a closed session's temporary destinations have in memory, and has the rest deleted.
func (s *Session) endTemporariesLocked() {
	b, all := s.broker, &s.broker.temporaries
	if !all.owners[s.id] {
		return
	}
	delete(all.owners, s.id)
	for name, q := range b.named {
		if q.hasBacklogLocked() && b.discardsLocked(name) {
			q.dropBacklogLocked()
			q.removeIfUnusedLocked()
		}
	}
	all.ended.Send()
}

// announce renews the broker's record while it has owners.
func (b *Broker) announce() {
	all := &b.temporaries
	for async.Sleep(b.ctx, brokerRenewal) {
		var inUse bool
		b.mu.with(func() {
			inUse = len(all.owners) > 0
			all.announcing = inUse
		})
		if !inUse {
			return
		}
		if _, err := b.store.Set(b.ctx, brokerRecords, storage.Message{ID: all.broker, TTL: brokerTTL}); !storage.IsTransient(err) {
			b.warn("cannot tell other brokers that this one's temporary queues are in use", err)
		}
	}
}

// removeTemporaries deletes the temporary queues whose owners have gone.
func (b *Broker) removeTemporaries(ctx context.Context, queues []storage.Queue) (err error) {
	all := &b.temporaries
	gone := map[string]bool{} // by broker
	defer maps.DeleteFunc(all.missingSince, func(broker string, _ time.Time) bool {
		_, met := gone[broker]
		return !met
	})
	for i := 0; err == nil && i < len(queues); i++ {
		t, ok := Queue(queues[i].Name).temporary()
		remove, known := gone[t.broker]
		switch {
		case !ok:
		case t.broker == all.broker:
			b.mu.with(func() { remove = !all.owners[t.session] })
		case !known:
			remove, err = b.hasGone(ctx, t.broker)
			gone[t.broker] = remove
		}
		if remove {
			_, err = b.store.DeleteQueue(ctx, queues[i].Name)
		}
	}
	return err
}

// hasGone reports whether another broker's record has stayed missing for a while.
// Missing it once is not enough: it may be new, or have lapsed in an outage of the database.
func (b *Broker) hasGone(ctx context.Context, broker string) (bool, error) {
	missingSince := b.temporaries.missingSince
	if _, err := b.store.GetOne(ctx, brokerRecords, broker); !errors.Is(err, storage.ErrNotFound) {
		delete(missingSince, broker)
		return false, err
	}
	if missingSince[broker].IsZero() {
		missingSince[broker] = time.Now()
	}
	return time.Since(missingSince[broker]) >= brokerTTL, nil
}
