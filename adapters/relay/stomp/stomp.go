// Package stomp is the relay's target and source for ActiveMQ and other brokers that speak STOMP 1.2.
//
// The target sends persistent messages, and refuses one that is too large or has a header that is not
// UTF-8 or holds a NUL. A header whose name means something to the broker goes as restante-header-NAME.
//
// ActiveMQ shows a JMS Map, Object, Stream or Blob message as text without a body. So the source leaves
// every such message on the broker, and makes a dead letter of its headers to say so.
package stomp

import (
	"context"
	"slices"
	"strings"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/internal/address"
	"github.com/restante-mq/restante/adapters/relay/internal/relayinfo"
)

// place is a destination on a broker.
type place struct{ *address.Address }

func parse(url string, options ...string) (place, error) {
	a, err := address.Form{
		Scheme: "stomp", Port: "61613", TLSScheme: "stomp+ssl", TLSPort: "61612", Options: append(options, "vhost"),
	}.Parse(tlsSpelling(url))
	if err != nil {
		return place{}, err
	}
	p := place{a}
	switch kind, name, _ := strings.Cut(a.Path, "/"); {
	case kind != "queue" && kind != "topic" || strings.TrimSpace(name) == "" || !isText(name):
		return p, address.Invalid("its path must be /queue/NAME or /topic/NAME")
	case strings.ContainsAny(name, ",?"):
		return p, address.Invalid("its path must be one destination, without options")
	case strings.ContainsAny(a.User+a.Password+a.Options["vhost"]+a.Options["client_id"], "\r\n\x00"):
		return p, address.Invalid("STOMP cannot carry a line break or a NUL in a user, password, vhost or client_id")
	}
	return p, nil
}

// tlsSpelling takes the scheme's other common names for ActiveMQ's own.
func tlsSpelling(url string) string {
	scheme, rest, _ := strings.Cut(url, "://")
	if strings.EqualFold(scheme, "stomps") || strings.EqualFold(scheme, "stomp+tls") {
		return "stomp+ssl://" + rest
	}
	return url
}

func (p place) destination() string { return "/" + p.Path }

func (p place) isTopic() bool { return strings.HasPrefix(p.Path, "topic/") }

func (p place) isPattern() bool {
	_, name, _ := strings.Cut(p.Path, "/")
	return slices.ContainsFunc(strings.Split(name, "."), func(level string) bool { return level == "*" || level == ">" })
}

type target struct{ place }

// New returns the target that a URL names, without connecting:
//
//	stomp[+ssl]://USER:PASSWORD@HOST:PORT/queue/NAME?vhost=NAME
//	stomp[+ssl]://USER:PASSWORD@HOST:PORT/topic/NAME
func New(url string) (relay.Target, error) {
	p, err := parse(url)
	if err != nil {
		return nil, err
	}
	if p.isPattern() {
		return nil, address.Invalid("its path must be a destination without wildcards")
	}
	return target{p}, nil
}

func (t target) Connect(ctx context.Context) (relay.Link, error) {
	c, err := t.connect(ctx, relayinfo.Of(ctx).Timeout, "")
	if err != nil {
		return nil, err
	}
	return newLink(c, t.destination()), nil
}

type source struct {
	place
	transformation, keyHeader string
	takesEmpty                bool
}

// NewSource returns the source that a URL names, without connecting:
//
//	stomp[+ssl]://USER:PASSWORD@HOST:PORT/queue/NAME?key_header=NAME&transformation=jms-json&empty=take
//	stomp[+ssl]://USER:PASSWORD@HOST:PORT/topic/PATTERN?client_id=ID
//
// A topic is read through a durable subscription of the source's own. key_header names the header that holds a
// message's key, since ActiveMQ does not show JMSXGroupID. With transformation, jms-json or jms-xml, ActiveMQ
// renders Map and Object messages. empty=take says that a message without a body really has none.
func NewSource(url string) (relay.Source, error) {
	p, err := parse(url, "client_id", "key_header", "transformation", "empty")
	if err != nil {
		return nil, err
	}
	s := source{place: p, transformation: p.Options["transformation"], keyHeader: p.Options["key_header"], takesEmpty: p.Options["empty"] == "take"}
	switch {
	case !p.isTopic() && p.isPattern():
		return nil, address.Invalid("its path must be a queue without wildcards")
	case !slices.Contains([]string{"", "jms-json", "jms-xml"}, s.transformation):
		return nil, address.Invalid("transformation must be jms-json or jms-xml")
	case !slices.Contains([]string{"", "take", "leave"}, p.Options["empty"]):
		return nil, address.Invalid("empty must be take or leave")
	}
	return s, nil
}

func (s source) Open(ctx context.Context, reading relay.Reading) (relay.Reader, error) {
	clientID := s.Options["client_id"]
	if s.isTopic() {
		clientID = strings.NewReplacer("\r", " ", "\n", " ").Replace(s.ClientID(reading.Queue))
	}
	c, err := s.connect(ctx, reading.Timeout, clientID)
	if err != nil {
		return nil, err
	}
	r := newReader(c, s, reading.Window, clientID)
	if _, err := r.inbox.AwaitAnswer(ctx, r.answered); err != nil {
		r.Close(ctx)
		return nil, err
	}
	return r, nil
}
