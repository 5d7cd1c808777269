package metrics_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/metrics"
	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

// observe returns a store, and a scrape of it without the partition's labels.
func observe(t *testing.T, options metrics.Options) (*storage.Store, func() string) {
	return observeOn(t, memory.Open, options)
}

func observeOn(t *testing.T, open storage.Opener, options metrics.Options) (*storage.Store, func() string) {
	store := teststore.OpenWith(t, open, "", storage.Options{Identity: storage.Identity{Name: "here"}})
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(metrics.NewCollector(store, options)))
	return store, func() string {
		time.Sleep(time.Minute)
		synctest.Wait() // for the sweep
		w := httptest.NewRecorder()
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		require.Equal(t, http.StatusOK, w.Code, w.Body.String())
		problems, err := promlint.New(strings.NewReader(w.Body.String())).Lint()
		require.NoError(t, err)
		require.Empty(t, problems)
		return strings.NewReplacer(`broker="QueueServer",identity="here",`, "", `{broker="QueueServer",identity="here"}`, "").Replace(w.Body.String())
	}
}

func requireLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		require.Contains(t, text, "\nrestante_"+line+"\n")
	}
}

func TestEachMetricFollowsTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, scrape := observe(t, metrics.Options{})
		ctx := t.Context()
		take := func() *storage.Delivery {
			deliveries, err := store.Receive(ctx, "q")
			require.NoError(t, err)
			return deliveries[0]
		}
		_, err := store.SendMany(ctx, "q", []storage.Message{{}, {}, {}, {TTL: time.Second}, {Delay: time.Hour}})
		require.NoError(t, err)
		require.NoError(t, take().Ack(ctx))
		require.NoError(t, take().NackAfter(ctx, 0, ""))
		require.NoError(t, take().Reject(ctx, ""))
		requireLines(t, scrape(), "store_up 1",
			`queue_messages{queue="q",state="ready"} 1`, `queue_messages{queue="q",state="delayed"} 1`, `queue_messages{queue="q",state="dead"} 1`,
			`queue_oldest_age_seconds{queue="q"} 60`, `sent_total{queue="q"} 5`, `acked_total{queue="q"} 1`, `redelivered_total{queue="q"} 1`,
			`dead_lettered_total{queue="q"} 1`, `expired_total{queue="q"} 1`,
			"commit_duration_seconds_count 7", `commit_batch_size_bucket{le="1"} 6`, "commit_batch_size_sum 11")

		require.NoError(t, store.Close())
		down := scrape()
		requireLines(t, down, "store_up 0", `sent_total{queue="q"} 5`)
		require.NotContains(t, down, "queue_messages")
	})
}

func TestLabelsAreBoundedAndKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, scrape := observe(t, metrics.Options{MaxQueues: 1})
		_, err := store.Send(t.Context(), "z\"\n", storage.Message{})
		require.NoError(t, err)
		scrape()
		_, err = store.SendTo(t.Context(), []string{"a", "b", "(other)"}, storage.Message{})
		require.NoError(t, err)
		text := scrape()
		requireLines(t, text, `sent_total{queue="z\"\n"} 1`, `sent_total{queue="(other)"} 3`, `queue_messages{queue="(other)",state="ready"} 3`)
		require.Equal(t, 2, strings.Count(text, "\nrestante_sent_total"))
	})
}

func TestPausesAndRecordsAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, scrape := observe(t, metrics.Options{MaxQueues: 1})
		require.NoError(t, store.SetPolicy(t.Context(), "idle", storage.Policy{Strict: true}))
		require.NoError(t, store.Pause(t.Context(), "q"))
		for _, collection := range []string{"a", "a", "b", "c", "c"} {
			_, err := store.Set(t.Context(), collection, storage.Message{})
			require.NoError(t, err)
		}
		text := scrape()
		requireLines(t, text, `queue_paused{queue="q"} 1`)
		require.Regexp(t, `restante_records{.*collection="\(other\)".*} 3\nrestante_records{.*collection="a".*} 2\n`, text)
		require.Regexp(t, `restante_record_bytes{.*collection="a".*} [1-9]`, text)
		require.NoError(t, store.Resume(t.Context(), "q"))
		requireLines(t, scrape(), `queue_paused{queue="q"} 0`)
	})
}

func TestADeletedQueueGivesUpItsLabelAndIsNotCountedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, scrape := observe(t, metrics.Options{MaxQueues: 1})
		send := func(queue string, n int) {
			_, err := store.SendMany(t.Context(), queue, make([]storage.Message, n))
			require.NoError(t, err)
		}
		remove := func(queue string) {
			_, err := store.DeleteQueue(t.Context(), queue)
			require.NoError(t, err)
		}
		send("a", 100)
		send("b", 10)
		requireLines(t, scrape(), `sent_total{queue="a"} 100`, `sent_total{queue="(other)"} 10`)
		send("a", 1)
		remove("a")
		requireLines(t, scrape(), `sent_total{queue="b"} 10`, `sent_total{queue="(other)"} 11`)
		remove("b")
		send("b", 2)
		requireLines(t, scrape(), `sent_total{queue="b"} 2`, `sent_total{queue="(other)"} 11`)
	})
}

func TestEachEstimateIsMarked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, scrape := observeOn(t, faultdriver.Underestimating(memory.Open), metrics.Options{MaxQueues: 1})
		require.NotContains(t, scrape(), "estimated")
		var batch storage.Batch
		for _, name := range []string{"a", "b"} {
			batch.Send(name, storage.Message{})
			batch.Set(name, storage.Message{})
		}
		_, err := store.Apply(t.Context(), &batch)
		require.NoError(t, err)
		text := strings.NewReplacer(`broker="QueueServer",`, "", `identity="here",`, "", `,identity="here"`, "").Replace(scrape())
		requireLines(t, text, `queue_estimated{figure="ready",queue="a"} 1`, `queue_estimated{figure="bytes",queue="(other)"} 1`,
			`records_estimated{collection="a"} 1`, `records_estimated{collection="(other)"} 1`)
		require.NotContains(t, text, `figure="dead"`)
	})
}
