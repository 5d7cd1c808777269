package mochi

import (
	"net"

	"github.com/restante-mq/restante/adapters/socket"
)

// OverWebSocket wraps a listener, which may be a TLS one, so that it takes WebSockets at any path. Give
// the result to listeners.NewNet. Mochi's own WebSocket listener lets in the pages of every site.
//
// Programs are let in. So are pages of the browser's own machine, and those of the server's if they name it by
// address or use TLS. Other pages need their origin listed, as in https://app.example.com, or * for all.
// It fails only on a malformed origin.
func OverWebSocket(listener net.Listener, origins ...string) (net.Listener, error) {
	return socket.WebSocket{Subprotocols: []string{"mqtt", "mqttv3.1"}}.Over(listener, origins...)
}
