// Package nats is the relay's target and source for NATS JetStream. A sent message's ID and
// timestamp are its Nats-Msg-Id, so the stream drops a repeat within its duplicate window.
//
// The target refuses a message over max_payload, max_msg_size or the file store's 32 MiB, a header
// value with a line break or outer spaces, and a header name that is not an HTTP token.
package nats

import (
	"context"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/internal/address"
)

// maxSubject keeps a publish within the server's default max_control_line.
const maxSubject = 3900

type target struct{ *address.Address }

// New returns the target that a URL names, without connecting:
//
//	nats[+tls]://USER:PASSWORD@HOST:PORT/SUBJECT
//	nats[+tls]://TOKEN@HOST:PORT/SUBJECT
//	nats[+tls]://HOST:PORT/SUBJECT?creds_file=FILE
//
// A stream must listen on the subject.
func New(url string) (relay.Target, error) {
	a, err := parse(url)
	if err != nil {
		return nil, err
	}
	if !isSubject(a.Path) || slices.ContainsFunc(strings.Split(a.Path, "."), isWildcard) {
		return nil, address.Invalid("its path must be a subject without wildcards or spaces, such as /orders.new")
	}
	return target{a}, nil
}

func (t target) Connect(ctx context.Context) (relay.Link, error) {
	c, err := connect(ctx, t.Address, "restante relay")
	if err != nil {
		return nil, err
	}
	return &link{connection: c, subject: t.Path}, nil
}

func parse(url string, options ...string) (*address.Address, error) {
	a, err := address.Form{
		Scheme: "nats", Port: "4222", TLSScheme: "nats+tls", TLSPort: "4222", Options: append(options, "creds_file"),
	}.Parse(url)
	if err != nil {
		return nil, err
	}
	if file := a.Options["creds_file"]; file != "" {
		if _, err := os.ReadFile(file); err != nil {
			return nil, address.Invalid("creds_file: %w", err)
		}
	}
	return a, nil
}

func isSubject(text string) bool {
	return len(text) <= maxSubject && !strings.ContainsFunc(text, unicode.IsSpace) && !slices.Contains(strings.Split(text, "."), "")
}

func isWildcard(token string) bool { return token == "*" || token == ">" }
