package relay_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/stomp"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage"
)

type activeMQ struct{ *testserver.Broker }

func TestActiveMQ(t *testing.T) {
	t.Parallel()
	a := activeMQ{testserver.StartActiveMQ(t, testserver.ActiveMQ{Brief: true, Password: newName(), MaxBody: maxBody, Transformations: true})}
	b := broker{
		parse: stomp.New, tooLarge: "maximum data length", stop: a.Stop,
		restart: func(t *testing.T) { require.NoError(t, a.Restart(t.Context())) },
		destination: func(t *testing.T) (string, func() []storage.Message) {
			queue := newSTOMPQueue()
			return a.URL() + queue, func() []storage.Message { return a.read(t, queue) }
		},
	}
	b.runCommonTests(t)
	t.Run("ingest", a.testIngest)
	b.run(t, "TLS", trial.throughTLSProxy)
	b.run(t, "the broker falls silent", trial.networkStalls)
	b.run(t, "only a committed outbox message arrives", outboxArrives)
	b.run(t, "fields are ActiveMQ's own, and headers never are", a.fields)
	b.run(t, "the queue needs a permission", func(t trial) {
		t.requireNoStart(t.parse.must(t.T, a.URL()+"/queue/forbidden"), "not authorized")
	})
	b.run(t, "a header that is not text", func(t trial) {
		t.requireRefused(storage.Message{Headers: map[string]string{"digest": "\xff"}}, `header "digest"`)
	})
	b.run(t, "a header that is too long", func(t trial) {
		t.requireRefused(storage.Message{Headers: map[string]string{"long": strings.Repeat("x", 11<<10)}}, "allows a header 10240 bytes")
	})
}

func newSTOMPQueue() string { return "/queue/shop." + newName() }

func (a activeMQ) fields(t trial) {
	queue, at := newSTOMPQueue(), time.Now().Add(-time.Minute)
	t.Put(storage.Message{ID: "plain"}, storage.Message{
		ID: "full", Key: "customer 7", Priority: storage.PriorityOf(8), TTL: time.Hour, Timestamp: at, Body: []byte("text"),
		Headers: map[string]string{"amq-msg-type": "text", "destination": "/queue/elsewhere", "priority": "high", "JMSDeliveryMode": "1"},
	})
	t.Drain(t.parse.must(t.T, a.URL()+queue), relay.Options{})

	c := dialSTOMP(t, a.URL())
	c.write("SUBSCRIBE", "", "id:s", "destination:"+queue, "selector:JMSXGroupID = 'customer 7'")
	headers, body := c.expect("MESSAGE")
	require.Equal(t, "text", body)
	require.NotContains(t, headers, "content-length", "it is a TextMessage")
	require.Subset(t, headers, map[string]string{
		"persistent": "true", "priority": "8", "timestamp": fmt.Sprint(at.UnixMilli()),
		"restante-header-destination": "/queue/elsewhere", "restante-header-priority": "high", "restante-header-JMSDeliveryMode": "1",
	})
	require.WithinDuration(t, time.Now().Add(time.Hour), time.UnixMilli(fixture.Must(strconv.ParseInt(headers["expires"], 10, 64))), fixture.Patience)
}

// read takes a queue's messages, up to a last one of its own.
func (a activeMQ) read(t *testing.T, queue string) (messages []storage.Message) {
	c := dialSTOMP(t, a.URL())
	defer c.conn.Close()
	c.write("SEND", "the end", "destination:"+queue, "persistent:true")
	c.write("SUBSCRIBE", "", "id:s", "destination:"+queue)
	for {
		headers, body := c.expect("MESSAGE")
		if body == "the end" {
			return messages
		}
		require.Equal(t, "true", headers["persistent"])
		for _, name := range []string{"destination", "message-id", "subscription", "persistent", "priority", "timestamp", "expires", "content-length"} {
			delete(headers, name)
		}
		messages = append(messages, arrival(headers, []byte(body)))
	}
}

// stompClient shares no code with the relay's, so that each checks the other.
type stompClient struct {
	testing.TB
	conn net.Conn
	*bufio.ReadWriter
}

func dialSTOMP(t testing.TB, address string) stompClient {
	u := fixture.Must(url.Parse(address))
	conn, err := net.Dial("tcp", u.Host)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	c := stompClient{t, conn, bufio.NewReadWriter(bufio.NewReaderSize(conn, 64<<10), bufio.NewWriterSize(conn, 64<<10))}
	password, _ := u.User.Password()
	c.write("CONNECT", "", "accept-version:1.2", "login:"+u.User.Username(), "passcode:"+password)
	c.expect("CONNECTED")
	return c
}

// write buffers a frame until the next read from the network.
func (c stompClient) write(command, body string, headers ...string) {
	fmt.Fprintf(c, "%s\n%s\n\n%s\x00", command, strings.Join(headers, "\n"), body)
}

var stompEscapes = strings.NewReplacer(`\c`, ":", `\n`, "\n", `\r`, "\r", `\\`, `\`)

func (c stompClient) expect(command string) (headers map[string]string, body string) {
	if c.Reader.Buffered() <= 1 { // the line feed that follows a frame
		require.NoError(c, c.conn.SetDeadline(time.Now().Add(fixture.Patience)))
		require.NoError(c, c.Flush())
	}
	until := func(end byte) string {
		text := fixture.Must(c.ReadString(end))
		return text[:len(text)-1]
	}
	got, headers := "", map[string]string{}
	for got == "" {
		got = until('\n')
	}
	for line := until('\n'); line != ""; line = until('\n') {
		name, value, _ := strings.Cut(line, ":")
		headers[name] = stompEscapes.Replace(value)
	}
	if got != command {
		c.Fatalf("got %s instead of %s: %v", got, command, headers)
	}
	length, _ := strconv.Atoi(headers["content-length"])
	counted := make([]byte, length)
	fixture.Must(io.ReadFull(c, counted))
	return headers, string(counted) + until(0)
}
