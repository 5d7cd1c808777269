// Package kafka is the relay's target and source for Kafka. A sent record counts once all
// in-sync replicas have it, and its ID is in the header [relay.IDHeader].
//
// The target refuses a record that is too large or invalid, such as one without a key for a compacted topic.
// Writing a request may take the relay's timeout less 20 s, from 10 s to 15 min, and its response 10 s more.
package kafka

import (
	"context"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/internal/address"
	"github.com/restante-mq/restante/adapters/relay/internal/relayinfo"
)

// The bounds of max_message_bytes. The client writes at most 100 MiB at once.
const minBatchBytes, maxBatchBytes = 1 << 10, 96 << 20

type target struct{ *cluster }

// New returns the target that a URL names, without connecting:
//
//	kafka[+tls]://USER:PASSWORD@HOST:PORT,HOST:PORT/TOPIC?key_header=NAME
//
// The topic must exist. A record's key is the header that key_header names, or else
// the message's key. A strict queue's records without one all go to the first partition.
// The option sasl is plain (the default), scram-sha-256 or scram-sha-512,
// and max_message_bytes is the topic's max.message.bytes if that is not 1 MB.
func New(url string) (relay.Target, error) {
	c, err := parse(url, "key_header", "max_message_bytes")
	if err != nil {
		return nil, err
	}
	c.client = append(c.client,
		kgo.ClientID("restante-relay"), kgo.DefaultProduceTopic(c.Path), kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(partitioner{}),
		kgo.ProducerLinger(0), // nothing more comes until the window is confirmed
	)
	if text := c.Options["max_message_bytes"]; text != "" {
		size, err := strconv.ParseInt(text, 10, 32)
		if err != nil || size < minBatchBytes || size > maxBatchBytes {
			return nil, address.Invalid("max_message_bytes must be a number from %d to %d", minBatchBytes, maxBatchBytes)
		}
		c.client = append(c.client, kgo.ProducerBatchMaxBytes(int32(size)))
	}
	return target{c}, nil
}

// requestTimeout is how long the client may take to write a request. It leaves some of
// the relay's timeout for trying another broker, and is between the client's default and its maximum.
func requestTimeout(ctx context.Context) time.Duration {
	const reserve, shortest, longest = 20 * time.Second, 10 * time.Second, 15 * time.Minute
	return min(max(relayinfo.Of(ctx).Timeout-reserve, shortest), longest)
}

func (t target) Connect(ctx context.Context) (relay.Link, error) {
	client, _, err := t.connect(ctx, kgo.RequestTimeoutOverhead(requestTimeout(ctx)))
	if err != nil {
		return nil, err
	}
	return &link{client: client, keyHeader: t.Options["key_header"]}, nil
}
