package relay

import (
	"context"
	"crypto/tls"
	"errors"

	"github.com/restante-mq/restante/storage"
)

// A target marks its errors with these. Any other is an outage.
var (
	// ErrRefused says that the broker will never take the message, which
	// becomes a dead letter.
	ErrRefused = errors.New("refused for good")
	// ErrDeclined says that the broker did not take this message but may later.
	// It costs an attempt.
	ErrDeclined = errors.New("declined")
	// ErrSettings says that the credentials or the destination are not accepted.
	// It ends a relay or an ingest that is starting, and is an outage afterwards.
	ErrSettings = errors.New("the broker does not accept the settings")
)

// Target is a destination on a broker. Several relays may share one.
type Target interface {
	// Connect tries once to connect. ctx bounds only that try.
	Connect(ctx context.Context) (Link, error)
	// String names the destination, without credentials.
	String() string
}

// Link is a connection to a target, used by one goroutine.
type Link interface {
	// Send publishes up to [storage.MaxReceive] messages in order, without
	// waiting in between, and returns an outcome for each: nil only if the
	// broker confirmed it. It returns soon after ctx ends, and is then not
	// called again.
	//
	// If the broker refuses one without saying which, each that may be the cause gets
	// [ErrRefused]. The relay dead-letters only a message that is refused when sent alone.
	Send(ctx context.Context, messages []storage.Message) []error
	// Broken reports whether the link must be replaced.
	Broken() bool
	// Close frees the link, without waiting long for the broker.
	Close()
}

func isRefusal(outcome error) bool { return errors.Is(outcome, ErrRefused) }

// isOutage reports whether an outcome is a failure that is not the message's fault.
func isOutage(outcome error) bool {
	return outcome != nil && !isRefusal(outcome) && !errors.Is(outcome, ErrDeclined)
}

// isTLSMismatch reports whether the peer is not trusted, or does not speak TLS.
func isTLSMismatch(err error) bool {
	return errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError))
}
