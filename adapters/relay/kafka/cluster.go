package kafka

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/restante-mq/restante/adapters/relay/internal/address"
)

// cluster is what a target and a source share. The address's path is the topic.
type cluster struct {
	*address.Address
	client []kgo.Opt
}

func parse(url string, options ...string) (*cluster, error) {
	a, err := address.Form{
		Scheme: "kafka", Port: "9092", TLSScheme: "kafka+tls", TLSPort: "9093", Options: append(options, "sasl"),
	}.Parse(url)
	if err != nil {
		return nil, err
	}
	if !regexp.MustCompile(`^[\w.-]{1,249}$`).MatchString(a.Path) {
		return nil, address.Invalid("its path must be a topic of letters, digits and . _ -, such as /orders")
	}
	c := &cluster{Address: a, client: []kgo.Opt{kgo.SeedBrokers(a.Hosts...), kgo.DisableClientMetrics()}}
	if a.TLS != nil {
		c.client = append(c.client, kgo.DialTLSConfig(a.TLS))
	}
	if a.User+a.Password+a.Options["sasl"] != "" {
		mechanism, err := mechanismOf(a)
		if err != nil {
			return nil, err
		}
		c.client = append(c.client, kgo.SASL(mechanism))
	}
	return c, nil
}

func mechanismOf(a *address.Address) (sasl.Mechanism, error) {
	if a.User == "" || a.Password == "" {
		return nil, address.Invalid("SASL needs both a user and a password")
	}
	switch cmp.Or(a.Options["sasl"], "plain") {
	case "plain":
		return plain.Auth{User: a.User, Pass: a.Password}.AsMechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: a.User, Pass: a.Password}.AsSha256Mechanism(), nil
	case "scram-sha-512":
		return scram.Auth{User: a.User, Pass: a.Password}.AsSha512Mechanism(), nil
	default:
		return nil, address.Invalid("sasl must be plain, scram-sha-256 or scram-sha-512")
	}
}

// connect returns a client that has reached the cluster, and what that says of the topic.
func (c *cluster) connect(ctx context.Context, options ...kgo.Opt) (*kgo.Client, *kmsg.MetadataResponse, error) {
	client, err := kgo.NewClient(slices.Concat(c.client, options)...)
	if err != nil {
		return nil, nil, err
	}
	// The client does not heed a request's context during the handshake.
	stop := context.AfterFunc(ctx, client.Close)
	// Unlike other requests, a ping is not retried.
	err = client.Ping(ctx)
	var metadata *kmsg.MetadataResponse
	if err == nil {
		metadata, err = describe(ctx, client, c.Path)
	}
	if !stop() {
		return nil, nil, context.Cause(ctx)
	}
	if err != nil {
		client.Close()
		return nil, nil, classify(err)
	}
	return client, metadata, nil
}

// describe returns metadata with exactly one topic.
func describe(ctx context.Context, client *kgo.Client, topic string) (*kmsg.MetadataResponse, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 {
		return nil, errors.New("the broker did not describe the topic")
	}
	return response, kerr.ErrorForCode(response.Topics[0].ErrorCode)
}
