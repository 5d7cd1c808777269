package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/storage"
)

// link wraps a client. That finds partition leaders and retries by itself,
// idempotently, for as long as the relay waits.
type link struct {
	client    *kgo.Client
	keyHeader string
	broken    bool
}

func (l *link) Send(ctx context.Context, messages []storage.Message) []error {
	answers := make([]chan error, len(messages))
	for i, m := range messages {
		answers[i] = make(chan error, 1)
		l.client.Produce(ctx, l.record(m), func(_ *kgo.Record, err error) { answers[i] <- err })
	}
	outcomes := make([]error, len(messages))
	for i, answer := range answers {
		outcomes[i] = await(ctx, answer)
		// Some failures, such as a recreated topic, last as long as the client.
		l.broken = l.broken || outcomes[i] != nil && !errors.Is(outcomes[i], relay.ErrRefused)
	}
	return outcomes
}

// await watches ctx itself, since the client never gives up a record that is in flight.
func await(ctx context.Context, answer <-chan error) error {
	select {
	case err := <-answer:
		if err == nil || ctx.Err() == nil {
			return classify(err)
		}
	case <-ctx.Done():
		if len(answer) > 0 && <-answer == nil {
			return nil
		}
	}
	return context.Cause(ctx)
}

func (l *link) record(m storage.Message) *kgo.Record {
	record := &kgo.Record{Value: m.Body}
	if record.Value == nil {
		record.Value = []byte{} // nil would be a tombstone, and delete the key
	}
	if key, found := m.Headers[l.keyHeader]; found {
		record.Key = []byte(key)
	} else if m.Key != "" {
		record.Key = []byte(m.Key)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(m.Headers[name])})
	}
	return record
}

func classify(err error) error {
	reply, _ := errors.AsType[*kerr.Error](err)
	switch reply {
	// Older brokers report a record without a key, for a compacted topic, as corrupt.
	case kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.CorruptMessage:
		return fmt.Errorf("%w: %w", relay.ErrRefused, err)
	case kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState,
		kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.GroupAuthorizationFailed,
		kerr.InvalidGroupID, kerr.InconsistentGroupProtocol, kerr.InvalidSessionTimeout,
		kerr.UnknownTopicOrPartition, kerr.InvalidTopicException:
		return fmt.Errorf("%w: %w", relay.ErrSettings, err)
	default:
		return err
	}
}

func (l *link) Broken() bool { return l.broken }

func (l *link) Close() { l.client.Close() }
