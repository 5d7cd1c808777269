package mochi_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/mochi-mqtt/server/v2/hooks/auth"
	"github.com/mochi-mqtt/server/v2/listeners"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/mochi"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

func TestAUsersOwnServerTakesWebSockets(t *testing.T) {
	store := fixture.Must(storage.Open(t.Context(), memory.Open, "", teststore.Options()))
	defer store.Close()
	server, listener := newServer(), fixture.Must(mochi.OverWebSocket(fixture.Listen(t), "https://app.example"))
	defer server.Close()
	require.NoError(t, server.AddHook(new(auth.AllowHook), nil))
	require.NoError(t, mochi.Attach(t.Context(), server, store, mochi.Options{}))
	require.NoError(t, server.AddListener(listeners.NewNet("ws", listener)))
	require.NoError(t, server.Serve())

	dial := func(origin string) (*websocket.Conn, int) {
		dialer := websocket.Dialer{Subprotocols: []string{"mqtt"}}
		ws, response, err := dialer.Dial("ws://"+listener.Addr().String()+"/mqtt", http.Header{"Origin": {origin}})
		require.NotNil(t, response, err)
		require.NoError(t, response.Body.Close())
		return ws, response.StatusCode
	}
	_, status := dial("https://other.example")
	require.Equal(t, http.StatusForbidden, status)

	ws, status := dial("https://app.example")
	require.Equal(t, http.StatusSwitchingProtocols, status)
	defer ws.Close()
	require.Equal(t, "mqtt", ws.Subprotocol())
	require.NoError(t, ws.SetReadDeadline(time.Now().Add(time.Minute)))
	for _, part := range []string{"\x10\x0d\x00\x04MQ", "TT\x04\x00\x00\x00\x00\x01a"} {
		require.NoError(t, ws.WriteMessage(websocket.BinaryMessage, []byte(part)))
	}
	kind, connack, err := ws.ReadMessage()
	require.NoError(t, err)
	require.Equal(t, websocket.BinaryMessage, kind)
	require.Equal(t, "\x20\x02\x00\x00", string(connack))
}
