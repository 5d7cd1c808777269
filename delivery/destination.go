package delivery

import (
	"strings"
	"unicode/utf8"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/internal/topic"
	"github.com/restante-mq/restante/storage"
)

// Destination is a queue or a topic. A consumer's may stand for several. The zero value is none.
type Destination struct {
	kind kind
	name string
}

// kind is how a destination's text begins.
type kind string

const (
	queueKind  kind = "/queue/"
	topicKind  kind = "/topic/"
	prefixKind kind = "/queues-beginning/"
)

// No session may name these queues.
const (
	durablePrefix  = "durable/"
	scheduledQueue = "delivery/scheduled"
	// rejectedQueue has the dead letters of live subscribers, who have no queue in the store.
	rejectedQueue = "delivery/rejected"
	// mqttPrefix begins the queues of MQTT's sessions, each of which belongs to one user.
	mqttPrefix = "mqtt/"
)

func isDurable(queue string) bool { return strings.HasPrefix(queue, durablePrefix) }

func isPrivate(queue string) bool {
	return queue == scheduledQueue || queue == rejectedQueue || isDurable(queue) || strings.HasPrefix(queue, mqttPrefix) ||
		storage.Internal(private.Key{}).IsFeed(queue) || strings.HasPrefix(queue, deadPrefix)
}

// Queue returns the store's queue of that name, whose consumers compete.
//
// A consumer may give a pattern, as for [Topic]. One that begins with a wildcard
// skips the names that hold a slash, which adapters keep for themselves.
//
// Some names mean more to a consumer, as on ActiveMQ. Consumer.NAME.VirtualTopic.REST is
// subscribed, for good, to the topic or pattern VirtualTopic.REST. DLQ.NAME and
// ActiveMQ.DLQ.Queue.NAME also give the dead letters of the queue NAME, and ActiveMQ.DLQ those of
// all queues, as far as the user may receive from those. Acknowledging a dead letter deletes it.
func Queue(name string) Destination { return Destination{queueKind, name} }

// QueuesWithPrefix stands, for a consumer, for every queue whose name begins so.
func QueuesWithPrefix(prefix string) Destination { return Destination{prefixKind, prefix} }

// Topic returns a topic, each of whose subscribers gets every message. A consumer
// may give a pattern: "." separates segments, "*" stands for one, and a final
// ">" for zero or more.
func Topic(name string) Destination { return Destination{topicKind, name} }

// ParseDestination reads "/queue/NAME" or "/topic/NAME".
func ParseDestination(text string) (Destination, error) {
	for _, k := range []kind{queueKind, topicKind} {
		if name, found := strings.CutPrefix(text, string(k)); found {
			d := Destination{k, name}
			return d, d.check()
		}
	}
	return Destination{}, invalid("destination %.80q begins with neither %s nor %s", text, queueKind, topicKind)
}

// Name returns the name without its kind.
func (d Destination) Name() string { return d.name }

// IsTopic reports whether it is a topic.
func (d Destination) IsTopic() bool { return d.kind == topicKind }

// String returns the form that [ParseDestination] reads, for a queue or a topic.
func (d Destination) String() string { return string(d.kind) + d.name }

// manyQueues reports whether a consumer reads more than one queue of the store.
func (d Destination) manyQueues() bool {
	_, virtual := d.virtualTopic()
	return d.kind == prefixKind || d.kind == queueKind && d.isPattern() && !virtual
}

func (d Destination) isPattern() bool { return topic.HasWildcard(d.name) && !d.IsTemporary() }

// covers reports whether a pattern or a prefix includes a queue.
func (d Destination) covers(queue string) bool {
	if isPrivate(queue) || Queue(queue).IsTemporary() {
		return false
	}
	if d.kind == prefixKind {
		return strings.HasPrefix(queue, d.name)
	}
	if strings.Contains(queue, "/") && strings.ContainsAny(d.name[:1], "*>") {
		return false
	}
	return topic.Matches(d.name, queue)
}

// coveredPrefix begins the name of every queue that it covers.
func (d Destination) coveredPrefix() string {
	if i := strings.IndexAny(d.name, "*>"); i >= 0 && d.kind != prefixKind {
		return strings.TrimSuffix(d.name[:i], ".") // ">" also stands for no segment
	}
	return d.name
}

func (d Destination) checkForSending() error {
	if d.kind == prefixKind || d.isPattern() {
		return invalid("%.80q stands for many destinations, so only a consumer may name it", d)
	}
	return d.check()
}

func (d Destination) checkForConsuming() error {
	if err := d.check(); err != nil || d.kind == prefixKind || d.kind == queueKind && !d.isPattern() {
		return err
	}
	if err := topic.CheckPattern(d.name); err != nil {
		return invalid("%v", err)
	}
	return nil
}

// check applies the store's rules for names, since a non-persistent message may never reach the store.
func (d Destination) check() error {
	switch {
	case len(d.name) > storage.MaxName:
		return &storage.LimitError{What: "destination bytes", Size: len(d.name), Limit: storage.MaxName}
	case d.name == "" || !utf8.ValidString(d.name) || strings.ContainsRune(d.name, 0):
		return invalid("destination %q is empty, holds a NUL or is not UTF-8", d.name)
	case d.kind == queueKind && isPrivate(d.name):
		return invalid("the queue %q is the broker's own", d.name)
	}
	return nil
}
