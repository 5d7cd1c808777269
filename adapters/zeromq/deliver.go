package zeromq

import (
	"context"

	"github.com/restante-mq/restante/adapters/zeromq/internal/zmtp"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/internal/queueserver"
)

// source is where a live registration gets its messages from the broker.
type source struct {
	session  *delivery.Session
	consumer *delivery.Consumer
}

func (g *registry) openSource(ctx context.Context, prefix string) (*source, error) {
	session, err := g.broker.Session(delivery.SessionOptions{Mode: delivery.Client, Peer: &delivery.Peer{}})
	if err != nil {
		return nil, err
	}
	s := &source{session: session}
	s.consumer, err = session.Consumer(ctx, delivery.QueuesWithPrefix(queueserver.QueuePrefix+prefix), delivery.ConsumerOptions{AckTimeout: redeliverAfter})
	if err != nil {
		g.closeSourceLater(s)
		return nil, err
	}
	return s, nil
}

// closeSourceLater does not wait, since returning messages takes the store's time.
func (g *registry) closeSourceLater(s *source) { g.workers.Go(func() { g.closeSource(s) }) }

// closeSource closes a source, or waits for the closing that is under way.
func (g *registry) closeSource(s *source) {
	if err := s.session.Close(); err != nil {
		g.log.Warn("cannot release a subscriber's messages, which return when their leases end", "error", err)
	}
}

// startDeliveringLocked delivers from a registration's source to its link, until either changes.
// If the source fails, the registration lapses, so that its next PING opens another.
func (g *registry) startDeliveringLocked(r *registration) {
	s, l := r.source, r.link
	ctx, stop := context.WithCancel(l.ctx)
	r.stopDelivering = stop
	g.workers.Go(func() {
		err := g.deliverAll(ctx, r.subscription, s, l.conn)
		g.mu.Lock()
		defer g.mu.Unlock()
		if err != nil && ctx.Err() == nil {
			g.log.Warn("cannot deliver to a subscriber", "subscription", r.subscription, "error", err)
			g.lapseLocked(r)
		}
	})
}

// deliverAll takes no message while the peer does not read, which leaves them all to other subscribers.
func (g *registry) deliverAll(ctx context.Context, subscription string, s *source, conn *zmtp.Conn) error {
	for conn.Await(ctx, deliveryBacklog) == nil {
		received, err := s.consumer.Receive(ctx)
		if err != nil {
			return err
		}
		if err := g.queues.lift(ctx, received.From.Name()); err != nil && ctx.Err() == nil {
			g.log.Warn("cannot lift a queue's attempt limit; will try again", "queue", received.From.Name(), "error", err)
		}
		if g.acks.track(s.session, received) {
			err = g.deliver(conn, subscription, received)
		}
		received.Body = nil // or it would stay in memory until it is acknowledged
		received.Sent()
		if err != nil {
			return err
		}
	}
	return nil
}

// deliver makes a payload even of a small body if the peer has fallen behind during the
// receive, since each of its many registrations may have got a message meanwhile.
func (g *registry) deliver(conn *zmtp.Conn, subscription string, r *delivery.Received) error {
	head := deliverFrames(subscription, r)
	if len(r.Body) <= delivery.LargeBody && conn.Within(deliveryBacklog) {
		conn.Send(append(head, r.Body)...)
		return nil
	}
	payload, err := r.Payload(cutOff(conn, g.log))
	if err == nil {
		conn.SendBody(head, payload)
	}
	return err
}
