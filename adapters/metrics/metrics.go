// Package metrics reports a store to Prometheus.
package metrics

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/restante-mq/restante/adapters/internal/statscache"
	"github.com/restante-mq/restante/storage"
)

const (
	// otherLabel is that of the queues and collections beyond [Options.MaxQueues].
	otherLabel = "(other)"
	// countWait is how long a scrape waits for a new count, before it takes the last.
	countWait = 2 * time.Second
)

// Options configures a collector. The zero value is the default.
type Options struct {
	// MaxQueues is how many queues get a label of their own, 1,000 by default. They
	// are the first that the collector sees in use, until they are deleted. The rest are
	// summed as "(other)". As many collections of records get one, in the order of their names.
	MaxQueues int
}

type collector struct {
	store *storage.Store
	stats *statscache.Cache[count]

	up, countAge, commitSeconds, commitSize *prometheus.Desc
	messages, records, recordBytes          *prometheus.Desc
	estimated, recordsEstimated             *prometheus.Desc
	// fromStats need a count of the store. fromActivity are this process's own counters.
	fromStats, fromActivity []series

	mu        sync.Mutex
	maxQueues int
	// labelled has the queues with a label of their own.
	labelled map[string]bool
	// seen is the activity at the last scrape, and other all that has been reported as "(other)".
	seen  map[string]storage.QueueActivity
	other storage.QueueActivity
}

// count is what a partition holds.
type count struct {
	queues      []storage.QueueStats
	collections []storage.CollectionStats
}

func countOf(store *storage.Store) func(context.Context) (count, error) {
	return func(ctx context.Context) (c count, err error) {
		c.queues, err = store.Stats(ctx)
		if err == nil {
			c.collections, err = store.Collections(ctx)
		}
		return c, err
	}
}

// series is a metric with one value for each queue.
type series struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(*queue) float64
}

// queue is all that is reported under one label.
type queue struct {
	storage.QueueStats
	storage.QueueActivity
	paused int
}

// NewCollector returns a collector of a store's queues, and of what this process
// does with them. Collectors of different partitions can share a registry.
func NewCollector(store *storage.Store, options Options) prometheus.Collector {
	partition := prometheus.Labels{"broker": store.Partition().Broker, "identity": store.Partition().Identity}
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("restante_"+name, help, labels, partition)
	}
	of := func(name, help string, value func(*queue) float64) series {
		if strings.HasSuffix(name, "_total") {
			return series{desc(name, help, "queue"), prometheus.CounterValue, value}
		}
		return series{desc(name, help, "queue"), prometheus.GaugeValue, value}
	}
	return &collector{
		store: store, stats: statscache.New(countOf(store)), maxQueues: cmp.Or(options.MaxQueues, 1000), labelled: map[string]bool{},
		up:               desc("store_up", "Whether the database answers, and the last count of the queues succeeded."),
		countAge:         desc("count_age_seconds", "Time since the queues were counted."),
		commitSeconds:    desc("commit_duration_seconds", "Time that this process's commits took."),
		commitSize:       desc("commit_batch_size", "Messages and records that one commit of this process stored, handed out or settled."),
		messages:         desc("queue_messages", "Messages in a queue, by state.", "queue", "state"),
		records:          desc("records", "Records in a collection.", "collection"),
		recordBytes:      desc("record_bytes", "Size of a collection's records.", "collection"),
		estimated:        desc("queue_estimated", "1 for each figure of a queue that is an estimate: a state, bytes or oldest.", "queue", "figure"),
		recordsEstimated: desc("records_estimated", "1 for each collection whose count and size are estimates.", "collection"),
		fromStats: []series{
			of("queue_paused", "Whether a queue is paused.", func(q *queue) float64 { return float64(q.paused) }),
			of("queue_bytes", "Size of a queue's messages.", func(q *queue) float64 { return float64(q.Bytes) }),
			of("queue_oldest_age_seconds", "Age of the oldest ready, leased or retrying message.", func(q *queue) float64 { return q.Oldest.Seconds() }),
			of("expired_total", "Expired messages that any process has swept away.", func(q *queue) float64 { return float64(q.Expired) }),
		},
		fromActivity: []series{
			of("sent_total", "Messages that this process has stored.", func(q *queue) float64 { return float64(q.Sent) }),
			of("acked_total", "Messages that this process has acknowledged.", func(q *queue) float64 { return float64(q.Acked) }),
			of("redelivered_total", "Second and later attempts that this process has handed out.", func(q *queue) float64 { return float64(q.Redelivered) }),
			of("dead_lettered_total", "Dead letters that this process has made.", func(q *queue) float64 { return float64(q.DeadLettered) }),
		},
	}
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.up, c.countAge, c.commitSeconds, c.commitSize, c.messages, c.records, c.recordBytes, c.estimated, c.recordsEstimated} {
		descs <- desc
	}
	for _, s := range slices.Concat(c.fromStats, c.fromActivity) {
		descs <- s.desc
	}
}

// Collect leaves out the counts of a store that is down, and still reports the rest.
func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), countWait)
	defer cancel()
	_, down := c.store.Partitions(ctx) // a count that hangs would not show an outage
	count := c.stats.Get(ctx)
	queues, activity := c.byLabel(count.Value.queues)
	emit := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
		metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
		metrics <- orInvalid(desc, metric, err)
	}
	up, reported := 0.0, c.fromActivity
	if down == nil && count.Err == nil && !count.At.IsZero() {
		up, reported = 1, slices.Concat(c.fromStats, c.fromActivity)
		emit(c.countAge, prometheus.GaugeValue, time.Since(count.At).Seconds())
		for label, collection := range c.collectionsByLabel(count.Value.collections) {
			emit(c.records, prometheus.GaugeValue, float64(collection.Records), label)
			emit(c.recordBytes, prometheus.GaugeValue, float64(collection.Bytes), label)
			if collection.Estimated {
				emit(c.recordsEstimated, prometheus.GaugeValue, 1, label)
			}
		}
	}
	emit(c.up, prometheus.GaugeValue, up)
	for label, q := range queues {
		for _, s := range reported {
			emit(s.desc, s.kind, s.value(q), label)
		}
		if up == 0 {
			continue
		}
		for state, n := range map[storage.State]int{storage.Ready: q.Ready, storage.Leased: q.Leased, storage.Delayed: q.Delayed, storage.Dead: q.Dead} {
			emit(c.messages, prometheus.GaugeValue, float64(n), label, string(state))
		}
		for _, figure := range figuresOf(q.Estimated) {
			emit(c.estimated, prometheus.GaugeValue, 1, label, figure)
		}
	}
	for desc, h := range map[*prometheus.Desc]storage.Histogram{c.commitSeconds: activity.CommitSeconds, c.commitSize: activity.CommitSize} {
		metric, err := prometheus.NewConstHistogram(desc, h.Count, h.Sum, h.AtMost)
		metrics <- orInvalid(desc, metric, err)
	}
}

// figuresOf names the figures that are marked.
func figuresOf(e storage.Estimated) (figures []string) {
	for figure, marked := range map[string]bool{"ready": e.Ready, "leased": e.Leased, "delayed": e.Delayed, "dead": e.Dead, "bytes": e.Bytes, "oldest": e.Oldest} {
		if marked {
			figures = append(figures, figure)
		}
	}
	return figures
}

func orInvalid(desc *prometheus.Desc, metric prometheus.Metric, err error) prometheus.Metric {
	if err != nil {
		return prometheus.NewInvalidMetric(desc, err)
	}
	return metric
}
