package relay_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/integration/relaytest"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/file"
	"github.com/restante-mq/restante/storage/journal"
	"github.com/restante-mq/restante/storage/redis"
)

func onEachKindOfStore(t *testing.T, test func(*testing.T, relaytest.Site)) {
	for name, open := range map[string]func(*testing.T) relaytest.Site{
		"SQLite": func(t *testing.T) relaytest.Site {
			return relaytest.OpenSite(t, sqlite.Open, filepath.Join(t.TempDir(), "messages.db"))
		},
		"File": func(t *testing.T) relaytest.Site { return relaytest.OpenSite(t, file.Open, t.TempDir()) },
		"Redis": func(t *testing.T) relaytest.Site {
			return relaytest.OpenSite(t, redis.Open, testserver.Start(t, testserver.Redis).URL())
		},
		"Journal": func(t *testing.T) relaytest.Site {
			dsn := t.TempDir() + "?checkpoint=5ms&timeout=1m," + filepath.Join(t.TempDir(), "messages.db")
			return relaytest.OpenSite(t, journal.New(sqlite.Open), dsn)
		},
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

func TestEachKindOfStoreIsRelayedInOrder(t *testing.T) {
	onEachKindOfStore(t, func(t *testing.T, s relaytest.Site) {
		target := &relaytest.Spy{Target: fake{}}
		ids := s.Put(teststore.Numbered("m", 300)...)
		s.Drain(target, relay.Options{Window: 10})
		require.Equal(t, ids, slices.Concat(target.Windows()...))
	})
}

func TestEachKindOfStoreRemembersWhatWasIngested(t *testing.T) {
	onEachKindOfStore(t, func(t *testing.T, s relaytest.Site) {
		arrivals := append(arrivalsOf(storage.Message{ID: "1"}, storage.Message{ID: "large", Body: make([]byte, storage.DefaultMaxBody+1)}),
			relayed("2", "order", 1), relayed("3", "order", 2))
		require.Equal(t, relay.Ingested{Stored: 3, Refused: 1}, ingest(s, arrivals...))
		_, err := s.ReplayAll(t.Context(), relaytest.Queue)
		require.NoError(t, err)
		require.Len(t, s.Take(), 4)
		require.Equal(t, relay.Ingested{Duplicates: 4}, ingest(s, arrivals...))
	})
}
