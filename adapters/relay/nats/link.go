package nats

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/textproto"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/internal/relayinfo"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

// The server's error codes that cannot be classified by their HTTP status.
const (
	codeAccountFull  jetstream.ErrorCode = 10002
	codeStoreFailed  jetstream.ErrorCode = 10077
	codeSealed       jetstream.ErrorCode = 10109
	codeRollupFailed jetstream.ErrorCode = 10111
	codeNoLimits     jetstream.ErrorCode = 10120
)

// separators are what the client does not allow in a header's name.
const separators = `"(),/:;<=>?@[\]{}`

type link struct {
	*connection
	subject string
}

func (l *link) Send(ctx context.Context, messages []storage.Message) []error {
	defer async.CloseWhenDone(ctx, l.socket)()
	outcomes := make([]error, len(messages))
	route := l.route(relayinfo.Of(ctx).Queue)
	answers := make([]jetstream.PubAckFuture, len(messages))
	for i, m := range messages {
		answers[i], outcomes[i] = l.publish(m, route)
	}
	for i, answer := range answers {
		if outcomes[i] == nil {
			outcomes[i] = l.await(ctx, answer)
		}
	}
	return outcomes
}

// route returns a hash of the queue and the subject. It keeps a stream from dropping, as a duplicate, another queue's copy of a message.
func (l *link) route(queue string) string {
	const size = 8
	sum := sha256.Sum256([]byte(queue + "\x00" + l.subject))
	return hex.EncodeToString(sum[:size])
}

func (l *link) publish(m storage.Message, route string) (jetstream.PubAckFuture, error) {
	header := make(nats.Header, len(m.Headers)+1)
	for name, value := range m.Headers {
		// The client would trim such a value and replace its line breaks, silently.
		if strings.ContainsAny(value, "\r\n") || value != textproto.TrimString(value) {
			return nil, fmt.Errorf("%w: NATS cannot carry header %q, whose value has a line break or a space at either end", relay.ErrRefused, name)
		}
		if strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) || strings.ContainsAny(name, separators) {
			return nil, fmt.Errorf("%w: NATS cannot carry header %q, whose name is not printable ASCII without any of %s", relay.ErrRefused, name, separators)
		}
		header.Set(name, value)
	}
	// An ID is free again once its message is gone, and the stream must not take its next use for a repeat.
	header.Set(jetstream.MsgIDHeader, m.ID+"@"+m.Timestamp.UTC().Format(time.RFC3339Nano)+"@"+route)
	answer, err := l.stream.PublishMsgAsync(&nats.Msg{Subject: l.subject, Header: header, Data: m.Body})
	return answer, l.classify(err)
}

// await treats a duplicate as a success: the stream has the message.
func (l *link) await(ctx context.Context, answer jetstream.PubAckFuture) error {
	select {
	case <-answer.Ok():
		return nil
	case err := <-answer.Err():
		return l.classify(err)
	case <-l.open.Done():
	case <-ctx.Done():
	}
	if len(answer.Ok()) > 0 {
		return nil
	}
	return cmp.Or(context.Cause(ctx), context.Cause(l.open))
}

func (l *link) classify(err error) error {
	reply, replied := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		return fmt.Errorf("%w: no stream listens on %q: %w", relay.ErrSettings, l.subject, err)
	case errors.Is(err, nats.ErrMaxPayload), errors.Is(err, nats.ErrBadHeaderMsg):
		return fmt.Errorf("%w: %w", relay.ErrRefused, err)
	case !replied, reply.ErrorCode == codeAccountFull:
		return err
	case reply.ErrorCode == codeSealed, reply.ErrorCode == codeNoLimits:
		return fmt.Errorf("%w: %w", relay.ErrSettings, err)
	case reply.Code == http.StatusBadRequest, reply.ErrorCode == codeRollupFailed,
		reply.ErrorCode == codeStoreFailed && strings.Contains(reply.Description, "message too large"):
		return fmt.Errorf("%w: %w", relay.ErrRefused, err)
	default:
		return err
	}
}

func (l *link) Broken() bool { return l.open.Err() != nil || l.conn.IsClosed() }

func (l *link) Close() {
	l.close()
	l.stream.CleanupPublisher()
}
