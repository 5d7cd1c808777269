package memory_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
	"github.com/restante-mq/restante/storage/storagetest"
)

func TestConformance(t *testing.T) {
	engine := memory.New()
	storagetest.Run(t, func(*testing.T) storagetest.Database { return storagetest.Database{Open: engine.Open} })
}

func TestOpenGivesEachStoreAnEmptyEngine(t *testing.T) {
	for range 2 {
		store, err := storage.Open(t.Context(), memory.Open, "same", storage.Options{})
		require.NoError(t, err)
		receipt, err := store.Send(t.Context(), "orders", storage.Message{ID: "a"})
		require.NoError(t, err)
		require.False(t, receipt.Duplicate)
		require.NoError(t, store.Close())
	}
}
