package socket

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
)

const upgradeRequest = "GET /any HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
	"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"

// dialWebSocket returns both ends of a connection, before its handshake.
func dialWebSocket(t *testing.T, w WebSocket) (client, server net.Conn) {
	t.Helper()
	listener := fixture.Must(w.Over(fixture.Listen(t)))
	client, server = fixture.Must(net.Dial("tcp", listener.Addr().String())), fixture.Must(listener.Accept())
	for _, conn := range []net.Conn{client, server} {
		t.Cleanup(func() { conn.Close() })
		require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	}
	return client, server
}

func openWebSocket(t *testing.T, w WebSocket, subprotocols ...string) (*websocket.Conn, net.Conn) {
	t.Helper()
	conn, server := dialWebSocket(t, w)
	go func() { _, _ = server.(*webSocketConn).handshake() }() // the client sees a failure
	dialer := websocket.Dialer{Subprotocols: subprotocols, NetDial: func(_, _ string) (net.Conn, error) { return conn, nil }}
	client, response, err := dialer.Dial("ws://127.0.0.1/", nil)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.NoError(t, client.SetReadDeadline(time.Now().Add(time.Minute)))
	return client, server
}

func TestAWebSocketIsReadAsAStream(t *testing.T) {
	client, server := openWebSocket(t, WebSocket{Subprotocols: []string{"new", "old"}, Text: true}, "other", "old")
	require.Equal(t, "old", client.Subprotocol())
	require.NoError(t, client.WriteMessage(websocket.TextMessage, []byte("on")))
	require.NoError(t, client.WriteMessage(websocket.BinaryMessage, nil))
	require.NoError(t, client.WriteMessage(websocket.PingMessage, []byte("there?")))
	require.NoError(t, client.WriteMessage(websocket.BinaryMessage, []byte("e two")))
	require.NoError(t, client.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseGoingAway, "")))
	require.Equal(t, "one two", string(fixture.Must(io.ReadAll(iotest.OneByteReader(server)))))

	var pong string
	client.SetPongHandler(func(data string) error { pong = data; return nil })
	_, _, err := client.ReadMessage()
	require.True(t, websocket.IsCloseError(err, websocket.CloseGoingAway), err)
	require.Equal(t, "there?", pong)
}

func TestAProtocolWithoutTextRefusesIt(t *testing.T) {
	client, server := openWebSocket(t, WebSocket{})
	require.NoError(t, client.WriteMessage(websocket.TextMessage, []byte("a")))
	require.ErrorIs(t, fixture.ErrorOf(io.ReadAll(server)), errTextMessage)
}

func TestAMessageIsNotHeldWhole(t *testing.T) {
	client, server := openWebSocket(t, WebSocket{})
	const announcesATerabyte = "\x82\xff\x00\x00\x01\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	fixture.Must(io.WriteString(client.NetConn(), announcesATerabyte+"first"))
	require.Equal(t, "first", string(fixture.Must(io.ReadAll(io.LimitReader(server, 5)))))
}

// pieces is a body that is written in parts.
type pieces []string

func (p pieces) Len() int { return len(strings.Join(p, "")) }
func (pieces) Close()     {}

func (p pieces) WriteTo(w io.Writer) (int64, error) {
	for _, piece := range p {
		if _, err := io.WriteString(w, piece); err != nil {
			return 0, err
		}
	}
	return int64(p.Len()), nil
}

func TestEachFrameIsOneMessageWhichIsTextIfItCanBe(t *testing.T) {
	client, server := openWebSocket(t, WebSocket{Text: true})
	long := strings.Repeat("é", 3*webSocketBuffer)
	w := NewWriter(server, nil)
	w.Write(text("one"), nil)
	w.Write(text("\n"), nil)
	w.WriteBody(text("<"), pieces{long[:1], long[1:]}, ">", nil)
	w.Write(text("\xff"), nil)
	w.WriteBody(text("<"), pieces{long, long[:1]}, "", nil)
	w.Write(text(long), nil)
	go func() {
		w.Close()
		server.Close()
	}()
	for i, want := range []struct {
		kind int
		data string
	}{
		{websocket.TextMessage, "one"}, {websocket.TextMessage, "\n"}, {websocket.TextMessage, "<" + long + ">"},
		{websocket.BinaryMessage, "\xff"}, {websocket.BinaryMessage, "<" + long + long[:1]}, {websocket.TextMessage, long},
	} {
		kind, data, err := client.ReadMessage()
		require.NoError(t, err)
		assert.Equal(t, want.kind, kind, i)
		assert.Equal(t, want.data, string(data), i)
	}
	_, _, err := client.ReadMessage()
	require.True(t, websocket.IsCloseError(err, websocket.CloseNormalClosure), err)
}

func TestARefusedHandshakeSaysWhy(t *testing.T) {
	for _, c := range []struct {
		request string
		status  int
		reason  string
	}{
		{upgradeRequest + "Origin: https://other.example\r\n\r\n", http.StatusForbidden, `origin "https://other.example"`},
		{"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n", http.StatusBadRequest, "not using the websocket protocol"},
		{"CONNECT\npasscode:hunter2\n\n\x00", http.StatusBadRequest, "this port is for WebSocket"},
		{"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00", http.StatusBadRequest, "this port is for WebSocket"},
		{(upgradeRequest + "Cookie: " + strings.Repeat("a", maxRequest))[:maxRequest], http.StatusRequestHeaderFieldsTooLarge, "is over 32768 bytes"},
	} {
		client, server := dialWebSocket(t, WebSocket{})
		fixture.Must(io.WriteString(client, c.request))
		_, err := server.Read(make([]byte, 1))
		require.ErrorContains(t, err, c.reason)
		response, err := http.ReadResponse(bufio.NewReader(client), nil)
		require.NoError(t, err)
		assert.Equal(t, c.status, response.StatusCode)
		assert.Contains(t, string(fixture.Must(io.ReadAll(response.Body))), c.reason)
		require.NoError(t, response.Body.Close())
	}
}

func TestTheSocketsDeadlineCoversTheHandshakeAndOutlastsIt(t *testing.T) {
	for _, request := range []string{"", upgradeRequest, upgradeRequest + "\r\n"} {
		client, server := dialWebSocket(t, WebSocket{})
		fixture.Must(io.WriteString(client, request))
		require.NoError(t, server.SetDeadline(time.Now().Add(50*time.Millisecond)))
		require.ErrorIs(t, fixture.ErrorOf(io.ReadAll(server)), os.ErrDeadlineExceeded)
	}
}
