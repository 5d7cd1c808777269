package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/storage"
)

// TombstoneHeader is "true" on an ingested record whose value was null, and not just empty.
const TombstoneHeader = "restante-tombstone"

const (
	// sessionTimeout is how long the partitions of a crashed ingest stay its own.
	sessionTimeout = 10 * time.Second
	// fetchBytes is what each broker is asked for at once, before decompression.
	fetchBytes = 8 << 20
	// fetchWait is how long a broker may hold an empty fetch, and with it a look for gaps on the same connection.
	fetchWait = 250 * time.Millisecond
)

type source struct{ *cluster }

// NewSource returns the source that a URL names, without connecting:
//
//	kafka[+tls]://USER:PASSWORD@HOST:PORT,HOST:PORT/TOPIC?group=NAME
//
// It reads committed records as a member of a consumer group, by default "restante-" and the queue's
// name. A new group starts at the oldest record. The option sasl is as for [New].
func NewSource(url string) (relay.Source, error) {
	c, err := parse(url, "group")
	if err != nil {
		return nil, err
	}
	return source{c}, nil
}

func (s source) Open(ctx context.Context, reading relay.Reading) (relay.Reader, error) {
	r := &reader{topic: s.Path, group: cmp.Or(s.Options["group"], "restante-"+reading.Queue), window: reading.Window, gapEnds: offsets{}}
	// Leaving the group would otherwise wait for a broker that is down.
	life, abort := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, abort)
	client, metadata, err := s.connect(ctx,
		kgo.WithContext(life), kgo.ClientID("restante-ingest"),
		kgo.ConsumerGroup(r.group), kgo.ConsumeTopics(r.topic), kgo.SessionTimeout(sessionTimeout), kgo.DisableAutoCommit(),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxBytes(fetchBytes), kgo.FetchMaxWait(fetchWait),
		kgo.KeepControlRecords(), // the group's offset must pass them too, for the backlog to reach zero
	)
	if err != nil {
		abort()
		return nil, err
	}
	r.client, r.abort = client, abort
	if !stop() {
		r.Close(ctx)
		return nil, context.Cause(ctx)
	}
	if metadata.ClusterID != nil {
		r.scope = fmt.Sprintf("kafka:%s/%s/%x", *metadata.ClusterID, r.topic, metadata.Topics[0].TopicID)
	}
	return r, nil
}

type reader struct {
	client              *kgo.Client
	abort               context.CancelFunc
	topic, group, scope string
	window              int
	// idle says that the last poll gave nothing. If the lag is then still lastLag, what is left may be a gap.
	idle    bool
	lastLag int64
	// gapEnds has, for a partition, an offset before which nothing is left to read.
	gapEnds offsets
}

func (r *reader) Read(ctx context.Context) ([]relay.Arrival, error) {
	fetches := r.client.PollRecords(ctx, r.window)
	for _, failure := range fetches.Errors() {
		if ctx.Err() == nil || !errors.Is(failure.Err, ctx.Err()) {
			return nil, classify(failure.Err)
		}
	}
	r.idle = fetches.NumRecords() == 0
	arrivals := make([]relay.Arrival, 0, fetches.NumRecords())
	for record := range fetches.RecordsAll() {
		if !record.Attrs.IsControl() {
			arrivals = append(arrivals, r.arrival(record))
		}
	}
	return arrivals, nil
}

func (r *reader) arrival(record *kgo.Record) relay.Arrival {
	a := relay.Arrival{Scope: r.scope, Message: storage.Message{
		ID:    record.Topic + "/" + strconv.Itoa(int(record.Partition)) + "/" + strconv.FormatInt(record.Offset, 10),
		Topic: record.Topic, Key: string(record.Key), Body: record.Value,
	}}
	if record.Timestamp.UnixMilli() >= 0 { // -1 is none
		a.Timestamp = record.Timestamp
	}
	for _, header := range record.Headers {
		a.AddHeader(header.Key, string(header.Value))
	}
	if record.Value == nil {
		a.AddHeader(TombstoneHeader, "true")
	}
	return a
}

// Ack commits the offsets of all that has been polled. In a rebalance that is left to the next call.
func (r *reader) Ack(ctx context.Context) error {
	err := r.client.CommitUncommittedOffsets(ctx)
	if errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) {
		return nil
	}
	return classify(err)
}

func (r *reader) Backlog(ctx context.Context) (int64, error) {
	if err := r.Ack(ctx); err != nil {
		return 0, err
	}
	lag, err := r.lag(ctx)
	return lag, classify(err)
}

func (r *reader) Close(ctx context.Context) {
	defer context.AfterFunc(ctx, r.abort)()
	r.client.Close()
	r.abort()
}
