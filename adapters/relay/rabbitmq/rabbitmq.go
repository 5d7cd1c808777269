// Package rabbitmq is the relay's target and source for RabbitMQ. Messages are persistent
// and mandatory, and their ID is the message_id property.
//
// It refuses a message over max_message_size or frame_max, an ID, routing key or header name
// over 255 bytes, and a CC or BCC header. One that an exchange cannot route is declined.
package rabbitmq

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/internal/address"
	"github.com/restante-mq/restante/storage"
)

type target struct {
	address *address.Address
	// Either queue or exchange is set.
	queue, exchange, routingKey string
}

// New returns the target that a URL names, without connecting:
//
//	amqp[s]://USER:PASSWORD@HOST:PORT/VHOST?queue=NAME
//	amqp[s]://USER:PASSWORD@HOST:PORT/VHOST?exchange=NAME&routing_key=KEY
//
// Without routing_key, each message's topic is its key. The queue or exchange must exist.
func New(url string) (relay.Target, error) {
	a, err := parse(url, "queue", "exchange", "routing_key")
	if err != nil {
		return nil, err
	}
	t := &target{address: a, queue: a.Options["queue"], exchange: a.Options["exchange"], routingKey: a.Options["routing_key"]}
	switch {
	case (t.queue == "") == (t.exchange == ""):
		return nil, address.Invalid("it needs either ?queue=NAME or ?exchange=NAME")
	case t.queue != "" && t.routingKey != "":
		return nil, address.Invalid("routing_key goes with exchange, not with queue")
	}
	return t, nil
}

func (t *target) String() string {
	if t.queue != "" {
		return t.address.String() + "?queue=" + t.queue
	}
	return t.address.String() + "?exchange=" + t.exchange
}

func (t *target) Connect(ctx context.Context) (relay.Link, error) {
	socket, err := t.address.Dial(ctx)
	if err != nil {
		return nil, err
	}
	var l *link
	err = connect(ctx, t.address, socket, "restante relay", func(c connection) (err error) {
		l, err = t.open(c)
		return err
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (t *target) open(c connection) (*link, error) {
	if err := t.checkDestination(c.conn); err != nil {
		return nil, err
	}
	channel, err := c.conn.Channel()
	if err != nil {
		return nil, err
	}
	l := &link{
		target: t, connection: c, channel: channel,
		closed: channel.NotifyClose(make(chan *amqp.Error, 1)),
		// The client drops a return that finds no room, and the message would count as confirmed.
		returns: channel.NotifyReturn(make(chan amqp.Return, storage.MaxReceive)),
	}
	go l.watchAlarms(c.conn.NotifyBlocked(make(chan amqp.Blocking, 1)))
	return l, channel.Confirm(false)
}

// checkDestination has a channel of its own, since a user who may publish need
// not be allowed to look, and a refusal closes the channel.
func (t *target) checkDestination(conn *amqp.Connection) error {
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	if t.queue != "" {
		_, err = channel.QueueDeclarePassive(t.queue, false, false, false, false, nil)
	} else {
		err = channel.ExchangeDeclarePassive(t.exchange, "", false, false, false, false, nil)
	}
	if code := replyCode(err); code == amqp.AccessRefused || code == amqp.ResourceLocked {
		return nil
	}
	return err
}
