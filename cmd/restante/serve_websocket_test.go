//go:build unix

package main

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
)

// webSocket is a client's end as a stream. Each write is a binary message.
type webSocket struct {
	net.Conn
	ws      *websocket.Conn
	message []byte
}

func (w *webSocket) Read(buffer []byte) (n int, err error) {
	for len(w.message) == 0 && err == nil {
		_, w.message, err = w.ws.ReadMessage()
	}
	n = copy(buffer, w.message)
	w.message = w.message[n:]
	return n, err
}

func (w *webSocket) Write(data []byte) (int, error) {
	return len(data), w.ws.WriteMessage(websocket.BinaryMessage, data)
}

// dial connects to any of the broker's URLs, as a page of the origin if one is given. A refused WebSocket's error has the status.
func dial(address *url.URL, trust *tls.Config, origin ...string) (net.Conn, error) {
	switch address.Scheme {
	case "mqtt", "stomp":
		return net.Dial("tcp", address.Host)
	case "mqtts", "stomps", "https":
		return tls.Dial("tcp", address.Host, trust)
	}
	ws, response, err := (&websocket.Dialer{TLSClientConfig: trust}).Dial(address.String(), http.Header{"Origin": origin})
	if response == nil {
		return nil, err
	}
	defer response.Body.Close()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", response.Status, err)
	}
	return &webSocket{Conn: ws.NetConn(), ws: ws}, nil
}

// mqtt5Client speaks enough of MQTT 5 to show what the broker sends, packet by packet.
type mqtt5Client struct {
	scratch
	conn net.Conn
}

func (s scratch) speakMQTT(conn net.Conn, err error) mqtt5Client {
	s.Helper()
	require.NoError(s, err)
	s.Cleanup(func() { conn.Close() })
	require.NoError(s, conn.SetDeadline(time.Now().Add(servePatience)))
	return mqtt5Client{s, conn}
}

func shortText(text string) string { return string([]byte{0, byte(len(text))}) + text }

// ask sends a packet of under 128 bytes, and returns the next.
func (c mqtt5Client) ask(header byte, body string) string {
	c.Helper()
	fixture.Must(c.conn.Write(append([]byte{header, byte(len(body))}, body...)))
	return c.next()
}

// next returns a packet without its length, which must be under 128.
func (c mqtt5Client) next() string {
	c.Helper()
	header := make([]byte, 2)
	require.NoError(c, fixture.ErrorOf(io.ReadFull(c.conn, header)))
	require.Less(c, header[1], byte(128))
	body := make([]byte, header[1])
	require.NoError(c, fixture.ErrorOf(io.ReadFull(c.conn, body)))
	return string(header[:1]) + string(body)
}

// logIn returns the CONNACK's reason code. The will is a topic, if there is one.
func (c mqtt5Client) logIn(user, password string, will ...string) byte {
	c.Helper()
	flags, last := "\xc2", ""
	for _, topic := range will {
		flags, last = "\xc6", "\x00"+shortText(topic)+shortText("will")
	}
	return c.ask(0x10, shortText("MQTT")+"\x05"+flags+"\x00\x00\x00"+shortText(c.conn.LocalAddr().String())+last+shortText(user)+shortText(password))[2]
}

// subscribe is at QoS 0, and must be granted.
func (c mqtt5Client) subscribe(filter string) {
	c.Helper()
	require.Equal(c, "\x90\x00\x01\x00\x00", c.ask(0x82, "\x00\x01\x00"+shortText(filter)+"\x00"))
}

// publish is at QoS 1, and reports whether the broker took the message.
func (c mqtt5Client) publish(topic, payload string) bool {
	c.Helper()
	answer := c.ask(0x32, shortText(topic)+"\x00\x01\x00"+payload)
	require.Equal(c, "\x40\x00\x01", answer[:3])
	return len(answer) == 3 || answer[3] < 0x80
}

func stompLogin(user, password string) string {
	return "CONNECT\naccept-version:1.2\nlogin:" + user + "\npasscode:" + password + "\n\n"
}

func TestWebSocketsHaveTheUsersTLSAndLimitsOfTheOtherPorts(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	trust := fixture.NewAuthority(t, s.dir, "own").ClientConfig()
	s.write("settings.yaml", ownSettings+twoUsers+"  tls: {certificate: own.crt, key: own.key}")
	broker := s.serve("--mqtt-ws=0", "--stomp-ws=0", "--config=settings.yaml", "--max-connections=3", "--max-body=1MiB")
	urls := broker.urls(3)
	overSTOMP := func() stompClient { return s.speakSTOMP(dial(urls["wss/stomp"], trust)) }
	overMQTT := func() mqtt5Client { return s.speakMQTT(dial(urls["wss/mqtt"], trust)) }

	require.Contains(t, overSTOMP().ask(stompLogin("bob", "a")), "passcode is wrong")
	require.EqualValues(t, 0x86, overMQTT().logIn("bob", "a"))

	page, device, stomp := overMQTT(), s.speakMQTT(dial(urls["mqtts"], trust)), overSTOMP()
	require.Zero(t, page.logIn("bob", "b"))
	require.Zero(t, device.logIn("ann", "a"))
	require.Contains(t, stomp.ask(stompLogin("bob", "b")), "CONNECTED")
	require.Contains(t, overSTOMP().ask(stompLogin("ann", "a")), "too many connections")
	require.EqualValues(t, 0x89, overMQTT().logIn("ann", "a"))

	require.False(t, page.publish("news", "forged"))
	page.subscribe("news")
	require.True(t, device.publish("news", "tea"))
	require.Regexp(t, "tea$", page.next())

	largest := strings.Repeat("x", 1<<20)
	require.Contains(t, stomp.ask("SUBSCRIBE\nid:1\ndestination:/queue/bob.a\nreceipt:r\n\n"), "RECEIPT")
	_, body, _ := strings.Cut(stomp.ask("SEND\ndestination:/queue/bob.a\n\n"+largest), "\n\n")
	requireSameText(t, largest, body)
	require.Regexp(t, "^ERROR\n.*limit", stomp.ask("SEND\ndestination:/queue/bob.a\ncontent-length:1048577\n\n"))

	require.Zero(t, broker.stop(syscall.SIGTERM))
	require.Equal(t, "\xe0\x8b", page.next()[:2], "the server is shutting down")
}

func TestOnlyPagesOfAllowedOriginsOpenAWebSocket(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	broker := s.serve("--mqtt-ws=0", "--stomp-ws=0", "--ws-origin=https://app.example")
	urls := broker.urls(3)
	for _, origin := range []string{"https://app.example", "http://localhost:3000"} {
		assert.Zero(t, s.speakMQTT(dial(urls["ws/mqtt"], nil, origin)).logIn("a", "b"))
		assert.Contains(t, s.speakSTOMP(dial(urls["ws/stomp"], nil, origin)).ask(stompLogin("a", "b")), "CONNECTED")
	}
	for _, protocol := range []string{"mqtt", "stomp"} {
		origin := "https://" + protocol + ".example"
		assert.ErrorContains(t, fixture.ErrorOf(dial(urls["ws/"+protocol], nil, origin)), "403")
		broker.awaitLog(origin)
	}
}
