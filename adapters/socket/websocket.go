package socket

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"

	"github.com/gorilla/websocket"

	"github.com/restante-mq/restante/internal/webguard"
)

const (
	// maxRequest bounds the request that opens a WebSocket. A browser puts the host's cookies in it.
	maxRequest      = 32 << 10
	webSocketBuffer = 4 << 10
)

// WebSocket is how a protocol goes over WebSocket.
type WebSocket struct {
	// Subprotocols are its names. A client that asks for none of them is let in too.
	Subprotocols []string
	// Text allows text messages. Each frame of a [Writer] then goes out as one, unless it is not UTF-8.
	Text bool
}

type webSocketListener struct {
	net.Listener
	origins  webguard.Origins
	text     bool
	upgrader websocket.Upgrader
}

// Over wraps a listener, which may be a TLS one, so that a server sees its WebSockets as plain
// connections. Any path will do. [webguard.Origins.Admit] says which pages may connect.
func (w WebSocket) Over(listener net.Listener, origins ...string) (net.Listener, error) {
	allowed, err := webguard.ParseOrigins(origins...)
	if err != nil {
		return nil, err
	}
	return &webSocketListener{Listener: listener, origins: allowed, text: w.Text, upgrader: websocket.Upgrader{
		Subprotocols: w.Subprotocols, ReadBufferSize: webSocketBuffer, WriteBufferSize: webSocketBuffer, WriteBufferPool: &sync.Pool{},
		CheckOrigin: func(*http.Request) bool { return true }, // upgrade has checked it
		Error:       func(http.ResponseWriter, *http.Request, int, error) {},
	}}, nil
}

// Accept leaves the handshake to the first read or write, as TLS does. So the protocol's deadline and the [Limit] cover it.
func (l *webSocketListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &webSocketConn{Conn: conn, text: l.text}
	c.handshake = sync.OnceValues(func() (*websocket.Conn, error) {
		ws, err := l.upgrade(conn)
		c.open.Store(ws)
		return ws, err
	})
	return c, nil
}

func (l *webSocketListener) upgrade(conn net.Conn) (*websocket.Conn, error) {
	beneath := &transport{Conn: conn}
	limited := &io.LimitedReader{R: beneath, N: maxRequest}
	in := bufio.NewReader(limited)
	r, err := readRequest(in)
	switch {
	case err == nil:
	case beneath.readErr != nil: // a request that is cut short may pass for a malformed one
		return nil, beneath.readErr
	case limited.N == 0:
		return nil, refuse(conn, http.StatusRequestHeaderFieldsTooLarge, fmt.Errorf("the WebSocket request is over %d bytes", maxRequest))
	default: // err quotes the input, which may be a login meant for the port without WebSocket
		return nil, refuse(conn, http.StatusBadRequest, errors.New("this port is for WebSocket, and the client sent no HTTP request"))
	}
	if secure, ok := As[*tls.Conn](conn); ok {
		r.TLS = new(secure.ConnectionState())
	}
	if !l.origins.Admit(r) {
		return nil, refuse(conn, http.StatusForbidden, fmt.Errorf("the origin %.100q is not among those allowed to open a WebSocket", r.Header.Get("Origin")))
	}
	ws, err := l.upgrader.Upgrade(hijacked{conn: beneath, in: in}, r, nil)
	if errors.As(err, new(websocket.HandshakeError)) {
		return nil, refuse(conn, http.StatusBadRequest, err)
	}
	return ws, socketError(err)
}

// readRequest fails at once on another protocol's greeting, which may never end in a line break.
func readRequest(in *bufio.Reader) (*http.Request, error) {
	first, err := in.Peek(1)
	if err != nil {
		return nil, err
	}
	if first[0] < 'A' || first[0] > 'Z' {
		return nil, http.ErrNotSupported
	}
	return http.ReadRequest(in)
}

// refuse tells the client the reason, and returns it.
func refuse(conn net.Conn, status int, reason error) error {
	const response = "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\n" +
		"Sec-WebSocket-Version: 13\r\nContent-Length: %d\r\n\r\n%s"
	_, _ = fmt.Fprintf(conn, response, status, http.StatusText(status), len(reason.Error()), reason) // the client may have gone
	return reason
}

// hijacked gives the upgrader a connection, which is all that it asks of a response.
type hijacked struct {
	http.ResponseWriter
	conn net.Conn
	in   *bufio.Reader
}

func (h hijacked) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return h.conn, bufio.NewReadWriter(h.in, bufio.NewWriter(h.conn)), nil
}
