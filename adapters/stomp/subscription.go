package stomp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"sync"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/delivery"
)

const (
	optionPrefix      = "activemq."
	prefetchHeader    = "activemq.prefetchSize"
	durableHeader     = "activemq.subscriptionName"
	retroactiveHeader = "activemq.retroactive"
	exclusiveHeader   = "activemq.exclusive"
	noLocalHeader     = "activemq.noLocal"
	browserHeader     = "browser"

	maxSubscriptions = 1000
)

// subscription writes a consumer's messages to its connection.
type subscription struct {
	*connection
	id, number string
	from       delivery.Destination
	mode       ackMode
	browses    bool
	consumer   *delivery.Consumer
	cancel     context.CancelFunc
	delivering sync.WaitGroup
}

func (c *connection) subscribe(f *stompframe.Frame, receipt string) error {
	id, err := c.subscriptionID(f)
	mode := ackMode(cmp.Or(word(f.Get("ack")), string(autoAck)))
	switch {
	case err != nil:
		return err
	case c.subscriptions[id] != nil:
		return fmt.Errorf("the subscription id %.80q is in use", id)
	case len(c.byNumber) == maxSubscriptions:
		return fmt.Errorf("a connection may have %d subscriptions", maxSubscriptions)
	case mode != autoAck && mode != cumulativeAck && mode != individualAck:
		return fmt.Errorf("ack is %.40q, not %s, %s or %s", mode, autoAck, cumulativeAck, individualAck)
	}
	from, err := c.destinationOf(f)
	if err != nil {
		return err
	}
	options, err := c.consumerOptions(f, from)
	if err != nil {
		return err
	}
	consumer, err := c.session.Consumer(c.ctx, from, options)
	if c.confirm(receipt, err) != nil {
		return err
	}
	c.probeWhenStuck()
	c.lastNumber++
	ctx, cancel := context.WithCancel(c.ctx)
	s := &subscription{
		connection: c, id: id, number: strconv.FormatUint(c.lastNumber, 10),
		from: from, mode: mode, browses: options.Browse, consumer: consumer, cancel: cancel,
	}
	c.byNumber[s.number] = s
	if id != "" {
		c.subscriptions[id] = s
	}
	s.delivering.Go(func() {
		if err := s.deliver(ctx); err != nil && !errors.Is(err, context.Canceled) {
			c.end(fmt.Errorf("subscription %.80q: %w", cmp.Or(id, c.session.FormatDestination(from)), err))
		}
	})
	return nil
}

// subscriptionID returns the id header, which only version 1.0 may leave out.
func (c *connection) subscriptionID(f *stompframe.Frame) (string, error) {
	if c.version == stompframe.Version10 {
		return f.Get("id"), nil
	}
	return f.Require("id")
}

func (c *connection) consumerOptions(f *stompframe.Frame, from delivery.Destination) (options delivery.ConsumerOptions, err error) {
	for _, h := range f.Headers {
		if err := checkSubscribeHeader(h); err != nil {
			return options, err
		}
	}
	options = delivery.ConsumerOptions{
		Selector: f.Get("selector"), Browse: isTrue(f, browserHeader),
		Retroactive: isTrue(f, retroactiveHeader), Exclusive: isTrue(f, exclusiveHeader), NoLocal: isTrue(f, noLocalHeader),
	}
	options.Durable, err = c.durableName(f)
	if err != nil {
		return options, err
	}
	if from.IsTopic() && options.Durable == "" {
		options.Prefetch = delivery.MaxPrefetch
	}
	if text, found := f.Find(prefetchHeader); found {
		var n int64
		n, err = stompframe.Header{Name: prefetchHeader, Value: text}.Number()
		options.Prefetch = int(min(max(n, 1), delivery.MaxPrefetch))
	}
	return options, err
}

// durableName is empty unless the frame names a durable subscription.
func (c *connection) durableName(f *stompframe.Frame) (string, error) {
	switch name, found := f.Find(durableHeader); {
	case !found:
		return "", nil
	case name == "" || c.clientID == "":
		return "", errors.New("a durable subscription needs a name, and a client-id in CONNECT")
	default:
		return url.PathEscape(c.clientID) + "/" + name, nil
	}
}

// deliver writes messages until ctx ends, or a browser has had the last. The session hands out none while many have yet to leave.
func (s *subscription) deliver(ctx context.Context) error {
	for {
		r, err := s.consumer.Receive(ctx)
		if errors.Is(err, delivery.ErrEndOfQueue) {
			s.out.Write(s.appendBrowserEnd, nil)
			return nil
		}
		if err == nil {
			err = s.write(r)
		}
		if err != nil {
			return err
		}
	}
}

func (s *subscription) write(r *delivery.Received) error {
	sent := r.Sent
	if s.mode == autoAck {
		sent = func() {
			s.session.AckAsync(nil, r)
			r.Sent()
		}
	}
	body := r.Body
	if len(body) <= delivery.LargeBody {
		r.Body = nil // or it would stay in memory until it is acknowledged
		s.out.Write(func(out []byte) []byte { return stompframe.AppendBody(s.appendHead(out, r, body), body) }, sent)
		return nil
	}
	payload, err := r.Payload(s.end)
	if err != nil {
		return err
	}
	s.out.WriteBody(func(out []byte) []byte { return append(s.appendHead(out, r, body), '\n') }, payload, stompframe.End, sent)
	return nil
}

func (s *subscription) stop() {
	s.cancel()
	s.delivering.Wait()
}

func (c *connection) unsubscribe(f *stompframe.Frame) error {
	durable, err := c.durableName(f)
	if err != nil {
		return err
	}
	if durable != "" {
		return c.session.Unsubscribe(c.ctx, durable)
	}
	switch id, err := c.subscriptionID(f); {
	case err != nil:
		return err
	case id == "":
		return c.unsubscribeFrom(f)
	case c.subscriptions[id] == nil:
		return fmt.Errorf("there is no subscription with the id %.80q", id)
	default:
		return c.subscriptions[id].remove()
	}
}

// unsubscribeFrom ends every subscription to the frame's destination.
func (c *connection) unsubscribeFrom(f *stompframe.Frame) error {
	from, err := c.destinationOf(f)
	if err != nil {
		return err
	}
	before := len(c.byNumber)
	for _, s := range c.byNumber {
		if s.from == from {
			err = errors.Join(err, s.remove())
		}
	}
	if len(c.byNumber) == before {
		return fmt.Errorf("there is no subscription to %.80q", f.Get("destination"))
	}
	return err
}

// remove ends the subscription, and gives back what it holds.
func (s *subscription) remove() (err error) {
	s.stop()
	delete(s.subscriptions, s.id)
	delete(s.byNumber, s.number)
	if s.mode == autoAck { // which acknowledges a message once it is written
		err = s.out.Flush(s.ctx)
	}
	return cmp.Or(err, s.consumer.Close())
}
