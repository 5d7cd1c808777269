package stomp

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/internal/inbox"
)

const (
	// The ids of the two subscriptions, and the receipt of the empty transaction that shows a broker to answer.
	consumerID, browserID, probeID = "ingest", "count", "probe"
	// activeMQPrefetch is large because each message that is left on the broker takes a place in it.
	activeMQPrefetch = 10_000
)

// reader is a connection that consumes. It acknowledges each message by itself, so that some can be left.
type reader struct {
	*connection
	source source
	window int
	// inbox has each message's ack header, or "" for one that is left on the broker.
	inbox     *inbox.Inbox[string]
	acks      []string
	leftCount int
	// answered closes when the last question to the broker has its answer. answers hands it to the listening goroutine.
	answered chan struct{}
	answers  chan chan struct{}

	// left has the IDs of the messages that stay on the broker, for the listening goroutine. browsed counts a browser's others.
	left    map[string]bool
	browsed atomic.Int64
}

func newReader(c *connection, s source, window int, clientID string) *reader {
	r := &reader{
		connection: c, source: s, window: window, inbox: inbox.New[string](c.open),
		answered: make(chan struct{}), answers: make(chan chan struct{}, 1), left: map[string]bool{},
	}
	r.answers <- r.answered
	prefetch := strconv.Itoa(2 * window)
	if c.isActiveMQ() {
		prefetch = strconv.Itoa(activeMQPrefetch)
	}
	headers := []string{
		"id", consumerID, "destination", s.destination(), "ack", "client-individual", "receipt", consumerID,
		"activemq.prefetchSize", prefetch, "prefetch-count", prefetch, "transformation", s.transformation,
	}
	if s.isTopic() {
		// Resuming a subscription with another topic or selector deletes its messages, so this one has a name that no other has.
		name := "restante " + s.Path
		headers = append(headers, "activemq.subscriptionName", name, "x-queue-name", clientID, "durable", "true", "auto-delete", "false")
	}
	if s.transformation != "" {
		c.hangUpHint = ", as ActiveMQ does when it lacks XStream, Jettison or an Object message's class for a transformation"
	}
	c.write("SUBSCRIBE", headers...)
	c.listen(r.handle)
	return r
}

func (r *reader) handle(f *stompframe.Frame) error {
	switch {
	case f.Command == "RECEIPT":
		r.answer()
	case f.Command != "MESSAGE":
		return fmt.Errorf("the broker sent %.40q, not a MESSAGE", f.Command)
	case f.Get("subscription") != browserID:
		return r.take(f)
	case f.Get("browser") == "end" && f.Get("message-id") == "0":
		r.write("UNSUBSCRIBE", "id", browserID)
		r.answer()
	case !r.left[f.Get("message-id")]:
		r.browsed.Add(1)
	}
	return nil
}

func (r *reader) answer() {
	select {
	case answered := <-r.answers:
		close(answered)
	default: // nothing was asked
	}
}

func (r *reader) take(f *stompframe.Frame) error {
	ack, err := f.Require("ack")
	if err != nil {
		return err
	}
	a := r.source.arrivalOf(f, r.isActiveMQ())
	if a.Fault != nil {
		ack, r.left[a.ID] = "", true
	}
	r.inbox.Put(a, ack)
	r.inbox.AwaitRoom()
	return nil
}

func (r *reader) Read(ctx context.Context) (arrivals []relay.Arrival, err error) {
	arrivals, r.acks, err = r.inbox.Take(ctx, r.window)
	return arrivals, err
}

// Ack does not wait for the write, since ActiveMQ reads nothing while its own write is blocked. The prefetch bounds what is queued.
func (r *reader) Ack(context.Context) error {
	for _, ack := range r.acks {
		if ack == "" {
			r.leftCount++
		} else {
			r.write("ACK", "id", ack)
		}
	}
	if r.leftCount >= activeMQPrefetch {
		return fmt.Errorf("ActiveMQ sends nothing behind %d messages that were left there: %w", r.leftCount, errNoBody)
	}
	return context.Cause(r.open)
}

// Backlog browses a queue that has fallen silent. ActiveMQ then pages in what it has on disk, and shows up to
// 400 messages, with those that other consumers hold. Other brokers would take a browser for a consumer.
func (r *reader) Backlog(ctx context.Context) (int64, error) {
	if r.inbox.Len() > 0 {
		return relay.UnknownBacklog, nil
	}
	if ok, err := r.inbox.AwaitAnswer(ctx, r.answered); !ok { // an earlier question may have been given up
		return relay.UnknownBacklog, err
	}
	r.answered = make(chan struct{})
	r.browsed.Store(0)
	r.answers <- r.answered
	browses := !r.source.isTopic() && (r.isActiveMQ() || r.server == "Restante")
	if browses {
		r.write("SUBSCRIBE", "id", browserID, "destination", r.source.destination(), "browser", "true")
	} else {
		r.write("BEGIN", "transaction", probeID)
		r.write("ABORT", "transaction", probeID, "receipt", probeID)
	}
	if ok, err := r.inbox.AwaitAnswer(ctx, r.answered); !ok || !browses {
		return relay.UnknownBacklog, err
	}
	return r.browsed.Load(), nil
}

func (r *reader) Close(ctx context.Context) { r.close(ctx) }
