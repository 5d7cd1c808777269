package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

// link is a connection with one channel in confirm mode.
type link struct {
	*target
	connection
	channel *amqp.Channel
	closed  chan *amqp.Error
	returns chan amqp.Return
	// alarm is the broker's latest notice of whether it blocks publishers.
	alarm atomic.Pointer[amqp.Blocking]
}

func (l *link) watchAlarms(changes <-chan amqp.Blocking) {
	for change := range changes {
		l.alarm.Store(&change)
	}
}

func (l *link) Send(ctx context.Context, messages []storage.Message) []error {
	defer async.CloseWhenDone(ctx, l.socket)()
	outcomes := make([]error, len(messages))
	confirmations := make([]*amqp.DeferredConfirmation, len(messages))
	var writeErr error
	for i, m := range messages {
		key := cmp.Or(l.queue, l.routingKey, m.Topic)
		outcomes[i] = l.check(key, m)
		if outcomes[i] == nil && writeErr == nil {
			confirmations[i], writeErr = l.channel.PublishWithDeferredConfirm(l.exchange, key, true, false, publishing(m))
		}
	}

	var unconfirmed []int
	for i, confirmation := range confirmations {
		if outcomes[i] != nil {
			continue
		}
		if confirmation != nil {
			_, _ = confirmation.WaitContext(ctx) // Acked also sees one that came just as ctx ended
		}
		if confirmation == nil || !confirmation.Acked() {
			unconfirmed = append(unconfirmed, i)
		}
	}
	if len(unconfirmed) > 0 {
		failure := l.failure(ctx, writeErr)
		for _, i := range unconfirmed {
			outcomes[i] = failure
		}
	}
	unroutable := relay.ErrDeclined
	if l.queue != "" {
		unroutable = relay.ErrSettings // the queue is gone, which is no message's fault
	}
	// An unroutable message is confirmed too, but only after it has been returned.
	for range len(l.returns) {
		returned := <-l.returns
		if i := slices.IndexFunc(messages, func(m storage.Message) bool { return m.ID == returned.MessageId }); i >= 0 {
			outcomes[i] = fmt.Errorf("%w: RabbitMQ returned the message: %d %s, for exchange %q and routing key %q",
				unroutable, returned.ReplyCode, returned.ReplyText, returned.Exchange, returned.RoutingKey)
		}
	}
	return outcomes
}

// check refuses what would break the connection, and so look like an outage.
func (l *link) check(key string, m storage.Message) error {
	const frameOverhead, fieldOverhead = 64, 6
	longest, size := max(len(key), len(m.ID)), frameOverhead+len(m.ID)
	for name, value := range m.Headers {
		longest, size = max(longest, len(name)), size+fieldOverhead+len(name)+len(value)
	}
	if longest > maxShortString {
		return fmt.Errorf("%w: AMQP allows %d bytes for an ID, a routing key or a header's name, not %d", relay.ErrRefused, maxShortString, longest)
	}
	if limit := l.conn.Config.FrameSize; limit > 0 && size > limit {
		return fmt.Errorf("%w: the headers take %d bytes, and RabbitMQ's frame_max is %d", relay.ErrRefused, size, limit)
	}
	return nil
}

func publishing(m storage.Message) amqp.Publishing {
	headers := make(amqp.Table, len(m.Headers))
	for name, value := range m.Headers {
		headers[name] = value
	}
	return amqp.Publishing{MessageId: m.ID, Headers: headers, Body: m.Body, Timestamp: m.Timestamp, DeliveryMode: amqp.Persistent}
}

// failure says why messages were not confirmed. The client reports a closed
// channel as it does a nack.
func (l *link) failure(ctx context.Context, writeErr error) error {
	if ctx.Err() != nil {
		if alarm := l.alarm.Load(); alarm != nil && alarm.Active {
			return fmt.Errorf("%w: RabbitMQ blocks publishers: %s", context.Cause(ctx), alarm.Reason)
		}
		return context.Cause(ctx)
	}
	if !l.channel.IsClosed() {
		return cmp.Or(writeErr, errors.New("RabbitMQ answered with a nack: a queue is full or has failed"))
	}
	select {
	case reply := <-l.closed:
		return l.classify(cmp.Or(reply, amqp.ErrClosed))
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l *link) classify(reply *amqp.Error) error {
	keyIsTopic := l.queue == "" && l.routingKey == ""
	switch {
	case reply.Code == amqp.PreconditionFailed, reply.Code == amqp.ContentTooLarge,
		reply.Code == amqp.AccessRefused && keyIsTopic && strings.Contains(reply.Reason, "access to topic"):
		return fmt.Errorf("%w: %w", relay.ErrRefused, reply)
	case reply.Code == amqp.AccessRefused, reply.Code == amqp.NotFound:
		return fmt.Errorf("%w: %w", relay.ErrSettings, reply)
	default:
		return reply
	}
}

func (l *link) Broken() bool { return l.channel.IsClosed() }

func (l *link) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	l.close(ctx)
}
