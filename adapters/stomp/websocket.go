package stomp

import (
	"net"

	"github.com/restante-mq/restante/adapters/socket"
)

// OverWebSocket wraps a listener, which may be a TLS one, so that [Serve] takes WebSockets from it, at any path.
//
// Programs are let in. So are pages of the browser's own machine, and those of the server's if they name it by
// address or use TLS. Other pages need their origin listed, as in https://app.example.com, or * for all.
// It fails only on a malformed origin.
func OverWebSocket(listener net.Listener, origins ...string) (net.Listener, error) {
	return socket.WebSocket{Subprotocols: []string{"v12.stomp", "v11.stomp", "v10.stomp", "stomp"}, Text: true}.Over(listener, origins...)
}
