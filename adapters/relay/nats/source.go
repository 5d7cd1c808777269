package nats

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/internal/address"
)

// ackWait is short, since a restart waits this long. An early redelivery is only a duplicate.
const ackWait = 5 * time.Second

type source struct{ *address.Address }

// NewSource returns the source that a URL names, without connecting. The URL is as for [New], but its
// subject may have wildcards. The option stream chooses among several that have the subject.
//
// It reads through a durable pull consumer, which it creates at the start of the stream if there is none.
// The option consumer is its name, which by default comes from the queue and the subject.
func NewSource(url string) (relay.Source, error) {
	a, err := parse(url, "stream", "consumer")
	if err != nil {
		return nil, err
	}
	if tokens := strings.Split(a.Path, "."); !isSubject(a.Path) || slices.Contains(tokens[:len(tokens)-1], ">") {
		return nil, address.Invalid("its path must be a subject without spaces, such as /orders.new or /orders.*")
	}
	if regexp.MustCompile(`[\s.*>/\\]`).MatchString(a.Options["stream"] + a.Options["consumer"]) {
		return nil, address.Invalid(`the name of a stream or a consumer has no spaces and none of . * > / \`)
	}
	return source{a}, nil
}

func (s source) Open(ctx context.Context, reading relay.Reading) (relay.Reader, error) {
	c, err := connect(ctx, s.Address, "restante ingest")
	if err != nil {
		return nil, err
	}
	var consumer jetstream.Consumer
	err = c.while(ctx, func(ctx context.Context) (err error) {
		consumer, err = s.consumer(ctx, c.stream, reading)
		return classifySetup(err)
	})
	if err != nil {
		c.close()
		return nil, err
	}
	return newReader(c, consumer, reading.Window)
}

func (s source) consumer(ctx context.Context, js jetstream.JetStream, reading relay.Reading) (jetstream.Consumer, error) {
	stream, err := s.findStream(ctx, js)
	if err != nil {
		return nil, err
	}
	name := cmp.Or(s.Options["consumer"], consumerName(reading.Queue, s.Path))
	consumer, err := js.Consumer(ctx, stream, name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		consumer, err = js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{
			Durable: name, FilterSubject: s.Path, AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait,
			MaxAckPending: 4 * relay.DefaultIngestWindow,
		})
	}
	if err != nil {
		return nil, err
	}
	if flaw := s.flaw(consumer.CachedInfo().Config); flaw != "" {
		return nil, fmt.Errorf("%w: the consumer %q %s", relay.ErrSettings, name, flaw)
	}
	return consumer, nil
}

func (s source) findStream(ctx context.Context, js jetstream.JetStream) (string, error) {
	if name := s.Options["stream"]; name != "" {
		return name, nil
	}
	var names []string
	list := js.StreamNames(ctx, jetstream.WithStreamListSubject(s.Path))
	for name := range list.Name() {
		names = append(names, name)
	}
	switch {
	case list.Err() != nil:
		return "", list.Err()
	case len(names) == 0:
		return "", fmt.Errorf("%w: no stream listens on %q", relay.ErrSettings, s.Path)
	case len(names) > 1:
		return "", fmt.Errorf("%w: the streams %s all listen on %q; choose one with ?stream=NAME", relay.ErrSettings, strings.Join(names, ", "), s.Path)
	}
	return names[0], nil
}

// consumerName has a hash, since the queue's name must lose some characters and may serve several subjects.
func consumerName(queue, subject string) string {
	sum := sha256.Sum256([]byte(queue + "\x00" + subject))
	return fmt.Sprintf("restante-%.32s-%x", regexp.MustCompile(`[^\w-]`).ReplaceAllString(queue, "_"), sum[:4])
}

// flaw says why a consumer would lose messages, give the wrong ones, or give none.
func (s source) flaw(c jetstream.ConsumerConfig) string {
	filter := cmp.Or(c.FilterSubject, strings.Join(c.FilterSubjects, " "), ">")
	switch {
	case c.AckPolicy != jetstream.AckExplicitPolicy:
		return "does not take explicit acknowledgements"
	case c.HeadersOnly:
		return "delivers only headers"
	case c.MaxDeliver > 0:
		return "gives a message up after max_deliver tries, which an outage could use up"
	case c.MaxRequestBatch > 0 || c.MaxRequestMaxBytes > 0 || c.MaxRequestExpires > 0 || len(c.PriorityGroups) > 0:
		return "limits its pull requests"
	case s.Path != ">" && filter != s.Path:
		return fmt.Sprintf("reads %q; give that as the subject, or >", filter)
	}
	return ""
}

func classifySetup(err error) error {
	const badRequest, notFound = 400, 404
	reply, replied := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return fmt.Errorf("JetStream does not answer; is it enabled? %w", err)
	case errors.Is(err, jetstream.ErrNotPullConsumer), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount),
		replied && (reply.Code == badRequest || reply.Code == notFound):
		return fmt.Errorf("%w: %w", relay.ErrSettings, err)
	}
	return err
}
