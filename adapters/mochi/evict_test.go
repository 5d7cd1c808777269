package mochi

import (
	"net"
	"testing"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage/memory"
)

func TestAClientThatIsEvictedAsSoonAsItConnectsHasItsTimeToReadWhy(t *testing.T) {
	server := mqtt.New(nil)
	h, err := newHook(t.Context(), server, teststore.Open(t, memory.New().Open, ""), Options{})
	require.NoError(t, err)
	defer h.budget.Close()
	conn, peer := net.Pipe()
	defer peer.Close()
	c, now := h.newConnection(server.NewClient(conn, "", "client", false), nil), time.Now()
	c.evicted.Store(true)
	c.evictIfSlow(now)
	assert.False(t, c.dropped.Load())
	c.evictIfSlow(now.Add(evictGrace))
	assert.True(t, c.dropped.Load())
}
