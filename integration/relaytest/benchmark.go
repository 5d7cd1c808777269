package relaytest

import (
	"bytes"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
)

// BenchmarkIngest compares an ingest into SQLite with the slower of its two ends: the broker's own
// client draining the same backlog, and the store taking single sends from many producers.
func (b Broker) BenchmarkIngest(bench *testing.B) {
	const total, bodySize, producers = 50_000, 1024, 64
	messages := teststore.Numbered("m", total)
	for i := range messages {
		messages[i].Body = append(messages[i].Body, bytes.Repeat([]byte{'.'}, bodySize-len(messages[i].Body))...)
	}
	filled := func() Place {
		place := b.Create(bench)
		place.Fill(messages)
		return place
	}
	open := func() *storage.Store {
		return teststore.Open(bench, sqlite.Open, filepath.Join(bench.TempDir(), "messages.db"))
	}
	var client, many, ingest time.Duration
	for bench.Loop() {
		place, began := filled(), time.Now()
		place.Drain(total)
		client += time.Since(began)

		store, began := open(), time.Now()
		var sending errgroup.Group
		for p := range producers {
			sending.Go(func() (err error) {
				for i := p; i < total && err == nil; i += producers {
					_, err = store.Send(bench.Context(), Queue, storage.Message{Body: messages[i].Body})
				}
				return err
			})
		}
		require.NoError(bench, sending.Wait())
		many += time.Since(began)

		place, store, began = filled(), open(), time.Now()
		var took time.Duration // up to the last commit, without the wait to see that nothing follows
		counts, err := relay.Ingest(bench.Context(), store, Queue, place.Source, relay.IngestOptions{
			UntilEmpty: true, Progress: func(n relay.Ingested) {
				if n.Stored == total && took == 0 {
					took = time.Since(began)
				}
			},
		})
		require.NoError(bench, err)
		require.Equal(bench, total, counts.Stored)
		ingest += took
	}
	rate := func(took time.Duration) float64 { return float64(total*bench.N) / took.Seconds() }
	bench.ReportMetric(0, "ns/op")
	bench.ReportMetric(rate(client), "client-msg/s")
	bench.ReportMetric(rate(many), "many-msg/s")
	bench.ReportMetric(rate(ingest), "ingest-msg/s")
	bench.ReportMetric(rate(ingest)/min(rate(client), rate(many)), "ratio")
}
