package gocloud

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"gocloud.dev/pubsub"

	"github.com/restante-mq/restante/internal/timetext"
	"github.com/restante-mq/restante/storage"
)

// Scheme is the scheme under which [Register] puts a [URLOpener].
const Scheme = "restante"

// Register lets a mux, such as [pubsub.DefaultURLMux], open a store's topics and subscriptions.
func Register(mux *pubsub.URLMux, store *storage.Store) error {
	switch {
	case mux == nil || store == nil:
		return invalid("the mux or the store is nil")
	case mux.ValidTopicScheme(Scheme) || mux.ValidSubscriptionScheme(Scheme):
		return invalid("the mux has the scheme %s already; register a URLOpener under another", Scheme)
	}
	mux.RegisterTopic(Scheme, URLOpener{Store: store})
	mux.RegisterSubscription(Scheme, URLOpener{Store: store})
	return nil
}

// URLOpener opens these URLs, under any scheme. The name is all of the path after its first slash.
//
//	restante://topic/NAME         a topic; takes allow_no_subscribers
//	restante://subscription/NAME  a subscription; takes lease, and topic any number of times
//	restante://queue/NAME         a plain queue, as either; as a subscription it takes lease
//
// The parameters are those of [TopicOptions] and [SubscriptionOptions]. Any other is [storage.ErrInvalid].
type URLOpener struct {
	Store *storage.Store
}

// OpenTopicURL calls [OpenTopic].
func (o URLOpener) OpenTopicURL(_ context.Context, u *url.URL) (*pubsub.Topic, error) {
	a, err := parseAddress(u, "topic", "allow_no_subscribers")
	if err != nil {
		return nil, err
	}
	options := TopicOptions{Queue: a.queue}
	if values := a.parameters["allow_no_subscribers"]; values != nil {
		if options.AllowNoSubscribers, err = strconv.ParseBool(strings.ToLower(values[0])); err != nil {
			return nil, invalid("allow_no_subscribers is %.80q, and not true or false", values[0])
		}
	}
	return OpenTopic(o.Store, a.name, options)
}

// OpenSubscriptionURL calls [OpenSubscription].
func (o URLOpener) OpenSubscriptionURL(ctx context.Context, u *url.URL) (*pubsub.Subscription, error) {
	a, err := parseAddress(u, "subscription", "lease", "topic")
	if err != nil {
		return nil, err
	}
	options := SubscriptionOptions{Queue: a.queue, Topics: a.parameters["topic"]}
	if values := a.parameters["lease"]; values != nil {
		if options.Lease, err = timetext.Duration(values[0]); err != nil {
			return nil, invalid("lease is %.80q: %v", values[0], err)
		} else if options.Lease <= 0 {
			return nil, invalid("lease is %.80q, and not a positive duration such as 30s", values[0])
		}
	}
	return OpenSubscription(ctx, o.Store, a.name, options)
}

// address is what a URL says.
type address struct {
	name       string
	queue      bool
	parameters url.Values
}

// parseAddress accepts the hosts kind and "queue", and the known parameters.
func parseAddress(u *url.URL, kind string, known ...string) (address, error) {
	host, name := strings.ToLower(u.Host), strings.TrimPrefix(u.Path, "/")
	if host != kind && host != "queue" || name == "" || u.User != nil || u.Fragment != "" {
		scheme := cmp.Or(u.Scheme, Scheme)
		return address{}, invalid("the URL of a %s is %s://%s/NAME or %s://queue/NAME, not %.200q", kind, scheme, kind, scheme, u.Redacted())
	}
	parameters, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return address{}, invalid("the URL's parameters: %v", err)
	}
	for _, parameter := range slices.Sorted(maps.Keys(parameters)) {
		switch {
		case !slices.Contains(known, parameter):
			return address{}, invalid("unknown URL parameter %.80q; a %s takes %s", parameter, kind, strings.Join(known, " and "))
		case len(parameters[parameter]) > 1 && parameter != "topic":
			return address{}, invalid("the URL parameter %s is given more than once", parameter)
		}
	}
	return address{name: name, queue: host == "queue", parameters: parameters}, nil
}
