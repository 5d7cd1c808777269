//go:build unix

package dashboard

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/dashboard"
	"github.com/restante-mq/restante/adapters/metrics"
	"github.com/restante-mq/restante/database/postgres"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/file"
)

func BenchmarkOverAMillionMessages(b *testing.B) {
	b.Run("sqlite", func(b *testing.B) { benchmarkPages(b, sqlite.Open, filepath.Join(b.TempDir(), "store.db")) })
	b.Run("file", func(b *testing.B) { benchmarkPages(b, file.Open, b.TempDir()) })
	b.Run("postgres", func(b *testing.B) {
		benchmarkPages(b, postgres.Open, testserver.Start(b, testserver.Postgres).NewDatabase(b))
	})
}

func benchmarkPages(b *testing.B, open storage.Opener, dsn string) {
	store, err := storage.Open(b.Context(), open, dsn, storage.Options{})
	require.NoError(b, err)
	defer store.Close()
	messages := slices.Repeat([]storage.Message{{Body: make([]byte, 100)}}, 500)
	for i := range 1000 {
		for _, queue := range []string{"large", fmt.Sprint("small-", i)} {
			_, err := store.SendMany(b.Context(), queue, messages)
			require.NoError(b, err)
		}
	}

	b.Run("count", func(b *testing.B) {
		for b.Loop() {
			_, err := store.Stats(b.Context())
			require.NoError(b, err)
		}
	})

	pages, err := dashboard.New(b.Context(), store, dashboard.Options{Authenticated: true})
	require.NoError(b, err)
	b.Run("queues", func(b *testing.B) { benchmarkGet(b, pages, "/", "small-") })
	b.Run("queue", func(b *testing.B) { benchmarkGet(b, pages, "/queue?queue=large", "500,000") })

	_, err = store.Send(b.Context(), "large", storage.Message{ID: "last"})
	require.NoError(b, err)
	b.Run("find", func(b *testing.B) { benchmarkGet(b, pages, "/find?id=last", "id=last") })
	b.Run("message", func(b *testing.B) { benchmarkGet(b, pages, "/message?queue=large&id=last", "Attempts") })
	b.Run("search", func(b *testing.B) {
		benchmarkGet(b, pages, "/search?queue=large&by=body&text=absent", "Search further")
	})

	registry := prometheus.NewRegistry()
	require.NoError(b, registry.Register(metrics.NewCollector(store, metrics.Options{})))
	b.Run("scrape", func(b *testing.B) {
		benchmarkGet(b, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), "/", "small-")
	})
}

// benchmarkGet starts timing once the page shows counted, which it lacks until the first count has ended.
func benchmarkGet(b *testing.B, handler http.Handler, path, counted string) {
	get := func() string {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil))
		return response.Header().Get("Location") + response.Body.String()
	}
	require.Eventually(b, func() bool { return strings.Contains(get(), counted) }, time.Minute, time.Millisecond)
	for b.Loop() {
		require.Contains(b, get(), counted)
	}
}
