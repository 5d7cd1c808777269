package nats

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

const (
	// prefetchBytes bounds both the prefetch and one read, unless a single message may be larger.
	prefetchBytes = 16 << 20
	// pullExpiry is how long the server may go on delivering to a connection that has silently broken.
	pullExpiry = 2 * time.Second
	// linger is how long a read waits for messages that the server has, but has not sent yet.
	linger = 20 * time.Millisecond
	// margin allows for a server that is late with redeliveries.
	margin = time.Second
)

type reader struct {
	*connection
	consumer jetstream.Consumer
	messages jetstream.MessagesContext
	window   int
	// start is when the first pull may be made.
	start time.Time
	// left is how many messages an earlier reader left unacknowledged, until they have come again.
	left int
	// held is what the last read returned, and fetched is what comes next.
	held, fetched []delivered
}

type delivered struct {
	jetstream.Msg
	*jetstream.MsgMetadata
}

func newReader(c *connection, consumer jetstream.Consumer, window int) (relay.Reader, error) {
	messages, err := consumer.Messages(
		jetstream.PullMaxBytes(max(prefetchBytes, 4*int(c.conn.MaxPayload()))), jetstream.PullExpiry(pullExpiry))
	if err != nil {
		c.close()
		return nil, err
	}
	info := consumer.CachedInfo()
	return &reader{
		connection: c, consumer: consumer, messages: messages, window: window, start: time.Now().Add(settling(info)), left: info.NumAckPending,
	}, nil
}

// settling is how long until the messages that an earlier reader left unacknowledged are due again.
// Before then the server would send later ones ahead of them.
func settling(info *jetstream.ConsumerInfo) time.Duration {
	wait := info.Config.AckWait + margin
	switch {
	case info.NumWaiting > 0:
		return pullExpiry + wait
	case info.NumAckPending > 0:
		return wait
	}
	return 0
}

func (r *reader) Read(ctx context.Context) ([]relay.Arrival, error) {
	if wait := time.Until(r.start); wait > 0 && !async.Sleep(ctx, wait) {
		return nil, context.Cause(r.open)
	}
	if len(r.fetched) == 0 {
		if err := r.fetch(ctx); err != nil {
			return nil, cmp.Or(context.Cause(r.open), err)
		}
	}
	n := min(len(r.fetched), r.window)
	r.held, r.fetched = r.fetched[:n], r.fetched[n:]
	arrivals := make([]relay.Arrival, n)
	for i, m := range r.held {
		arrivals[i] = m.arrival()
	}
	return arrivals, context.Cause(r.open)
}

// fetch takes a window of messages, or at first all that an earlier reader left. It sorts
// them, since redeliveries come in the order in which they fell due.
func (r *reader) fetch(ctx context.Context) error {
	limit, patience := r.window, linger
	if r.left > 0 {
		limit, patience = r.left, margin
	}
	r.fetched = nil
	for size := 0; len(r.fetched) < limit && size < prefetchBytes; {
		m, err := r.messages.Next(jetstream.NextContext(ctx))
		if err != nil && ctx.Err() != nil {
			break
		} else if err != nil {
			return err
		}
		metadata, err := m.Metadata()
		if err != nil {
			return err
		}
		r.fetched = append(r.fetched, delivered{m, metadata})
		size += len(m.Data())
		if len(r.fetched) == 1 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), patience)
			defer cancel()
			r.left = 0
		}
		if metadata.NumPending == 0 && metadata.NumDelivered == 1 {
			break
		}
	}
	slices.SortFunc(r.fetched, func(a, b delivered) int { return cmp.Compare(a.Sequence.Stream, b.Sequence.Stream) })
	return nil
}

func (m delivered) arrival() relay.Arrival {
	a := relay.Arrival{
		Message: storage.Message{
			ID: m.Stream + "/" + strconv.FormatUint(m.Sequence.Stream, 10), Topic: m.Subject(), Body: m.Data(), Timestamp: m.Timestamp,
		},
		// The timestamp tells apart two streams of one name.
		Scope: "nats:" + m.Stream,
	}
	headers := m.Headers()
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		// These were for the stream alone, and would make another refuse the message.
		if strings.HasPrefix(name, "Nats-Expected-") || name == jetstream.MsgIDHeader && headers.Get(relay.IDHeader) != "" {
			continue
		}
		for _, value := range headers[name] {
			a.AddHeader(name, value)
		}
	}
	if ttl := readTTL(headers.Get(jetstream.MsgTTLHeader)); ttl > 0 {
		a.Expires = m.Timestamp.Add(ttl)
		delete(a.Headers, jetstream.MsgTTLHeader)
	}
	return a
}

// readTTL takes a duration or a number of seconds. Anything else, such as "never", is zero.
func readTTL(text string) time.Duration {
	if text == "" {
		return 0
	}
	ttl, err := time.ParseDuration(text)
	if err != nil {
		ttl, _ = time.ParseDuration(text + "s")
	}
	return ttl
}

func (r *reader) Ack(ctx context.Context) error {
	defer async.CloseWhenDone(ctx, r.socket)()
	for _, m := range r.held {
		if err := m.Ack(); err != nil {
			return cmp.Or(context.Cause(r.open), err)
		}
	}
	return nil
}

func (r *reader) Backlog(ctx context.Context) (backlog int64, err error) {
	defer async.CloseWhenDone(ctx, r.socket)()
	err = r.while(ctx, func(ctx context.Context) error {
		info, err := r.consumer.Info(ctx)
		if err == nil {
			backlog = int64(info.NumPending) + int64(info.NumAckPending)
		}
		return err
	})
	return backlog, err
}

func (r *reader) Close(ctx context.Context) {
	defer async.CloseWhenDone(ctx, r.socket)()
	r.messages.Stop()
	_ = r.conn.FlushWithContext(ctx) // a lost acknowledgement costs only a redelivery
	r.close()
}
