package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/internal/address"
	"github.com/restante-mq/restante/adapters/relay/internal/inbox"
	"github.com/restante-mq/restante/internal/async"
)

// deadConsumerTime is how long RabbitMQ may take to notice a broken connection. What that
// holds is not counted, so until then a queue with another consumer is not known to be empty.
const deadConsumerTime = 4 * heartbeat

type source struct {
	address          *address.Address
	queue, keyHeader string
}

// NewSource returns the source that a URL names, without connecting:
//
//	amqp[s]://USER:PASSWORD@HOST:PORT/VHOST?queue=NAME&key_header=NAME
//
// The queue must exist, and not be a stream. key_header names the header that holds a message's key.
// A redelivery is recognised only if the message has a message_id.
func NewSource(url string) (relay.Source, error) {
	a, err := parse(url, "queue", "key_header")
	if err != nil {
		return nil, err
	}
	if a.Options["queue"] == "" {
		return nil, address.Invalid("it needs ?queue=NAME")
	}
	return source{address: a, queue: a.Options["queue"], keyHeader: a.Options["key_header"]}, nil
}

func (s source) String() string { return s.address.String() + "?queue=" + s.queue }

func (s source) Open(ctx context.Context, reading relay.Reading) (relay.Reader, error) {
	socket, err := s.address.Dial(ctx)
	if err != nil {
		return nil, err
	}
	open, fail := context.WithCancelCause(context.Background())
	r := &reader{source: s, window: reading.Window, inbox: inbox.New[uint64](open), fail: fail, opened: time.Now()}
	if err := connect(ctx, s.address, throttled{socket, r.inbox}, "restante ingest", r.consume); err != nil {
		fail(err)
		return nil, err
	}
	return r, nil
}

// throttled is not read while an inbox is full, since the client itself buffers without limit.
type throttled struct {
	net.Conn
	inbox *inbox.Inbox[uint64]
}

func (t throttled) Read(buffer []byte) (int, error) {
	t.inbox.AwaitRoom()
	return t.Conn.Read(buffer)
}

// reader is a connection with one consumer.
type reader struct {
	source
	connection
	channel *amqp.Channel
	window  int
	// inbox has each message's delivery tag, and last is that of the last one read.
	inbox  *inbox.Inbox[uint64]
	last   uint64
	fail   context.CancelCauseFunc
	opened time.Time
	// count is a question that has no answer yet, or nil. ready is the last answer.
	count *count
	ready int
}

type count struct {
	answered chan struct{}
	queue    amqp.Queue
	err      error
}

func (r *reader) consume(c connection) (err error) {
	r.connection = c
	if r.channel, err = c.conn.Channel(); err != nil {
		return err
	}
	if err := r.channel.Qos(2*r.window, 0, false); err != nil {
		return err
	}
	closed := r.channel.NotifyClose(make(chan *amqp.Error, 1))
	// The default priority is named so that a stream refuses. It keeps no acknowledgements, and would skip messages at each connection.
	deliveries, err := r.channel.Consume(r.queue, "", false, false, false, false, amqp.Table{"x-priority": 0})
	if err != nil {
		return err
	}
	go func() {
		seen := redeliveries{}
		for d := range deliveries {
			a := arrivalOf(&d, r.keyHeader)
			a.First = !d.Redelivered || seen.hasTwin(&d)
			r.inbox.Put(a, d.DeliveryTag)
		}
		if r.channel.IsClosed() {
			r.fail(cmp.Or(<-closed, amqp.ErrClosed))
		}
		r.fail(errors.New("RabbitMQ has cancelled the consumer: the queue is deleted or has failed"))
	}()
	return nil
}

func (r *reader) Read(ctx context.Context) ([]relay.Arrival, error) {
	arrivals, tags, err := r.inbox.Take(ctx, r.window)
	if len(tags) > 0 {
		r.last = tags[len(tags)-1]
	}
	return arrivals, err
}

func (r *reader) Ack(ctx context.Context) error {
	defer async.CloseWhenDone(ctx, r.socket)()
	return r.channel.Ack(r.last, true)
}

// Backlog asks on the consumer's channel, so that the answer comes behind the messages that it no longer counts.
func (r *reader) Backlog(ctx context.Context) (int64, error) {
	stale := r.count != nil
	if !stale {
		c := &count{answered: make(chan struct{})}
		go func() {
			defer close(c.answered)
			c.queue, c.err = r.channel.QueueDeclarePassive(r.queue, false, false, false, false, nil)
		}()
		r.count = c
	}
	answered, err := r.inbox.AwaitAnswer(ctx, r.count.answered)
	if answered {
		r.ready, err = r.count.queue.Messages, r.count.err
		if r.count.queue.Consumers > 1 && time.Since(r.opened) < deadConsumerTime {
			r.ready = max(r.ready, 1)
		}
		r.count = nil
	}
	if answered && stale && err == nil {
		return r.Backlog(ctx)
	}
	return int64(r.ready + r.inbox.Len()), err
}

// Close closes the channel first, which RabbitMQ confirms only after the acknowledgements before it.
func (r *reader) Close(ctx context.Context) {
	r.fail(amqp.ErrClosed)
	defer async.CloseWhenDone(ctx, r.socket)()
	if r.count != nil {
		<-r.count.answered // the client cannot tell two calls' answers apart
	}
	r.channel.Close()
	r.close(ctx)
}
