package stomp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/adapters/socket"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
)

// The protocol's main paths are in integration/stomp, with a client that we did not write.

func TestAReceiptWaitsForTheCommit(t *testing.T) {
	s := plainSite(t)
	c := s.connect()
	s.commits.Lock()
	c.send("a", "receipt:send")
	c.frame("BEGIN", "transaction:t", "receipt:begin")
	c.frame("COMMIT", "transaction:t", "receipt:commit")
	c.frame("BEGIN", "transaction:u", "receipt:last")
	c.expectReceipt("begin")
	c.expectReceipt("last")
	s.commits.Unlock()
	c.expectReceipt("send")
	c.expectReceipt("commit")

	c.frame("SUBSCRIBE", "id:s", "destination:/queue/q", "ack:client")
	message := c.expect("MESSAGE")
	s.commits.Lock()
	c.frame("ACK", "id:"+message.Get("ack"), "receipt:ack")
	c.frame("ABORT", "transaction:u", "receipt:abort")
	c.expectReceipt("abort")
	s.commits.Unlock()
	c.expectReceipt("ack")
	require.Empty(t, s.stored())
}

func TestABadFrameEndsOnlyItsConnection(t *testing.T) {
	s := newSite(t, Options{MaxBody: 100}, delivery.Limits{})
	bystander := s.connect()
	const send = "SEND\ndestination:/queue/q\npersistent:true\n"
	for frame, want := range map[string]string{
		send + "content-length:101\n\n":                          "limit of 100 bytes",
		send + "content-length:99999999999999999999\n\n":         "not a whole number",
		send + "content-length:-1\n\n":                           "negative",
		send + "content-length:1\n\nab\x00":                      "longer than its content-length",
		send + "\n" + strings.Repeat("x", 20_000):                "limit of 100 bytes",
		send + "a:" + strings.Repeat("x", 100_000):               "limit of 65536 bytes",
		send + strings.Repeat("a:b\n", 1000) + "\n\x00":          "over 1000 headers",
		send + "no colon\n\n\x00":                                "line 4 of a frame is not NAME:VALUE",
		send + "body\x00\n":                                      "NUL before the empty line",
		send + "\xff:b\n\n\x00":                                  "UTF-8",
		send + "AMQ_SCHEDULED_DELAY:9223372036854775807\n\n\x00": "delay",
		"SEND\ndestination:durable/a/b\n\n\x00":                  "the broker's own",
		"SEND\ndestination:/topics/t\n\n\x00":                    "begins with",
		"SEND\ndestination:/queue/durable/a/b\n\n\x00":           "the broker's own",
		"SUBSCRIBE\nid:1\ndestination:/queue/mqtt/a\n\n\x00":     "the broker's own",
		"SUBSCRIBE\nid:1\ndestination:/queue/zeromq/a.>\n\n\x00": "another protocol's own",
		"send\n\n\x00": "commands are in capitals",
		send + "receipt:" + strings.Repeat("r", 513) + "\n\n\x00": "limit of 512 bytes",
		"ACK\nid:7-x\n\n\x00": "the ack header of a MESSAGE",
	} {
		c := s.connect()
		c.write(frame)
		c.expectError(want)
	}
	bystander.send("a", "receipt:r")
	bystander.expectReceipt("r")
	require.Len(t, s.stored(), 1)
}

func TestAConnectionsSubscriptionsAndTransactionsAreCounted(t *testing.T) {
	s := plainSite(t)
	c := s.connect()
	for n := range maxTransactions + 1 {
		c.frame("BEGIN", fmt.Sprint("transaction:", n))
	}
	c.expectError("may have 100 open transactions")
	c = s.connect()
	for n := range maxSubscriptions + 1 {
		c.frame("SUBSCRIBE", fmt.Sprint("id:", n), "destination:/topic/t")
	}
	c.expectError("may have 1000 subscriptions")
}

func TestFramesMayHaveCRLFAndComeAByteAtATime(t *testing.T) {
	s := plainSite(t)
	c := s.dial()
	for _, b := range []byte("\r\nSTOMP\r\naccept-version:1.1, 1.2\r\n\r\n\x00\r\n\nSEND\r\ndestination:/queue/q\r\npersistent:true\r\nreceipt:r\r\n\r\na\r\n\x00") {
		c.write(string(b))
	}
	require.Equal(t, "1.2", c.expect("CONNECTED").Get("version"))
	c.expectReceipt("r")
	require.Equal(t, "a\r\n", string(s.stored()[0].Body))
}

func TestLoginsAreChecked(t *testing.T) {
	s := newSite(t, Options{LogIn: func(_ context.Context, login, passcode string, _ func(error)) (delivery.User, error) {
		if login != "a" || passcode != `b:\c` {
			return delivery.User{}, errors.New("the login or passcode is wrong")
		}
		return delivery.User{Name: login}, nil
	}}, delivery.Limits{})
	s.connect("login:a", `passcode:b:\c`)
	c := s.dial()
	c.frame("STOMP", "accept-version:1.2", "login:a", `passcode:b:\c`)
	c.expect("CONNECTED")
	c = s.dial()
	c.frame("CONNECT", "accept-version:1.2", "login:a", "passcode:hunter2")
	c.send("a")
	require.NotContains(t, string(c.expectError("login or passcode is wrong").Body), "hunter2")
	require.Empty(t, s.stored())
}

func TestALoginCanBeWithdrawn(t *testing.T) {
	ends := make(chan func(error), 1)
	s := newSite(t, Options{LogIn: func(_ context.Context, _, _ string, end func(error)) (delivery.User, error) {
		ends <- end
		return delivery.User{}, nil
	}}, delivery.Limits{})
	c := s.connect()
	(<-ends)(errors.New("withdrawn"))
	require.Equal(t, "withdrawn", string(c.expectError("withdrawn").Body))
}

func TestAStoredMessageCannotForgeHeadersOrFrames(t *testing.T) {
	s := plainSite(t)
	_, err := s.store.Send(t.Context(), "q", storage.Message{ID: "a-b:\n", Body: []byte("a\x00b"), Headers: map[string]string{
		"subscription": "forged", "content-length": "1", "expires": "5", "amq-msg-type": "text", "x": "\x00\n\nRECEIPT\n",
	}})
	require.NoError(t, err)
	c := s.connect()
	c.frame("SUBSCRIBE", "id:s", "destination:/queue/q", "ack:client")
	message := c.expect("MESSAGE")
	require.Equal(t, "a\x00b", string(message.Body))
	require.Subset(t, message.Headers, []stompframe.Header{{Name: "subscription", Value: "s"}, {Name: "expires", Value: "0"}, {Name: "message-id", Value: "a-b:\n"}, {Name: "x", Value: "\uFFFD\n\nRECEIPT\n"}})
	require.NotContains(t, message.Headers, stompframe.Header{Name: "subscription", Value: "forged"})

	c.write(string(stompframe.AppendBody(stompframe.Version12.AppendHeader([]byte("ACK\nreceipt:r\n"), "id", message.Get("ack")), nil)))
	c.expectReceipt("r")
	require.Empty(t, s.stored())
}

func TestNothingIsStoredAfterAFailedSend(t *testing.T) {
	s := newSite(t, Options{Admission: delivery.WhileConsumed}, delivery.Limits{})
	consumer := s.connect()
	consumer.frame("SUBSCRIBE", "id:s", "destination:/queue/q", "ack:client", "receipt:r")
	consumer.expectReceipt("r")

	c := s.connect()
	c.write("SEND\ndestination:/queue/q\npersistent:true\nreceipt:1\n\nbefore\x00" +
		"SEND\ndestination:/queue/unread\nreceipt:2\n\n\x00" +
		"SEND\ndestination:/queue/q\npersistent:true\nreceipt:3\n\nafter\x00")
	c.expectReceipt("1")
	require.Equal(t, "2", c.expectError("no matching consumer").Get("receipt-id"))
	require.Len(t, s.stored(), 1)
}

func TestAFullBrokerRefusesOrWaits(t *testing.T) {
	fill := func(s *site) *client {
		c := s.connect()
		c.send(strings.Repeat("x", 100), "receipt:1")
		c.expectReceipt("1")
		c.send("b", "receipt:2")
		return c
	}
	t.Run("refuses", func(t *testing.T) {
		fill(newSite(t, Options{}, delivery.Limits{Store: 100, Refuse: true})).expectError("store limit of 100 bytes")
	})
	t.Run("waits", func(t *testing.T) {
		c := fill(newSite(t, Options{}, delivery.Limits{Store: 100}))
		c.frame("SUBSCRIBE", "id:s", "destination:/queue/q", "ack:client", "activemq.prefetchSize:1")
		c.frame("ACK", "id:"+c.expect("MESSAGE").Get("ack"))
		c.frame("UNSUBSCRIBE", "id:s")
		for f := new(stompframe.Frame); f.Command != "RECEIPT"; {
			require.NoError(t, c.frames.SkipHeartBeats())
			require.NoError(t, c.frames.Read(f))
		}
	})
}

func TestAClientThatLeavesWhileItsSendWaitsIsReleased(t *testing.T) {
	s := newSite(t, Options{}, delivery.Limits{Store: 100})
	c := s.connect()
	c.send(strings.Repeat("x", 100))
	c.frame("SUBSCRIBE", "id:s", "destination:/queue/q", "ack:client")
	c.expect("MESSAGE")
	c.send("waits")
	c.frame("DISCONNECT")
	require.NoError(t, c.conn.Close())

	c = s.connect()
	c.frame("SUBSCRIBE", "id:s", "destination:/queue/q", "ack:client")
	require.Equal(t, "true", c.expect("MESSAGE").Get("redelivered"))
}

func TestADatabasesNetworkErrorIsNoHangUp(t *testing.T) {
	s := plainSite(t)
	c := s.connect()
	s.commits.Lock()
	s.failure = fmt.Errorf("%w: %w", storage.ErrUnavailable, &net.OpError{Op: "dial", Err: io.EOF})
	s.commits.Unlock()
	c.send("a", "receipt:r")
	require.Equal(t, "r", c.expectError("unavailable").Get("receipt-id"))
}

func TestALateAckWithoutAReceiptIsIgnored(t *testing.T) {
	s := plainSite(t)
	c := s.connect()
	c.send("a")
	c.frame("SUBSCRIBE", "id:s", "destination:/queue/q", "ack:client")
	message := c.expect("MESSAGE")
	c.frame("UNSUBSCRIBE", "id:s")
	c.frame("ACK", "id:"+message.Get("ack"))
	c.frame("DISCONNECT", "receipt:bye")
	c.expectReceipt("bye")
	require.Equal(t, storage.Ready, s.stored()[0].State)
}

func TestNackMakesADeadLetter(t *testing.T) {
	s := plainSite(t)
	c := s.connect()
	c.frame("SUBSCRIBE", "id:s", "destination:/queue/q", "ack:client")
	for _, persistent := range []string{"true", "false"} {
		c.send(persistent, "persistent:"+persistent)
		c.frame("NACK", "id:"+c.expect("MESSAGE").Get("ack"), "receipt:r")
		c.expectReceipt("r")
	}
	var dead []string
	for entry, err := range s.store.DeadLetters(t.Context(), "q") {
		require.NoError(t, err)
		dead = append(dead, string(entry.Body)+": "+entry.Reason)
	}
	require.Equal(t, []string{"true: its STOMP consumer sent NACK", "false: its STOMP consumer sent NACK"}, dead)
}

func TestOnlyAClearFalseKeepsAMessageOutOfTheStore(t *testing.T) {
	s := plainSite(t)
	c := s.connect()
	stored := []string{"other:header", "persistent:true", "persistent:TRUE", "persistent:1", "persistent:0", "persistent:", "persistent:flase"}
	for _, header := range append([]string{"persistent:false", "persistent:False", "persistent: FALSE"}, stored...) {
		c.write("SEND\ndestination:/queue/q\nreceipt:r\n" + header + "\n\n" + header + "\x00")
		c.expectReceipt("r")
	}
	var got []string
	for _, entry := range s.stored() {
		got = append(got, string(entry.Body))
	}
	require.Equal(t, stored, got)
}

func TestLargeBodiesArriveWholeThroughASmallRoom(t *testing.T) {
	s := newSite(t, Options{}, delivery.Limits{Memory: 1})
	var producers []*client
	want := map[string]bool{}
	for n, size := range []int{socket.FirstRead - 1, socket.FirstRead, socket.FirstRead + 1, delivery.LargeBody + 1, 1<<20 + 3, storage.DefaultMaxBody} {
		body := strings.Repeat("0123456", size)[n:][:size]
		want[body] = true
		for _, length := range []string{fmt.Sprint("content-length:", size), "no:length"} {
			c := s.connect()
			producers = append(producers, c)
			go func() {
				_, _ = io.WriteString(c.conn, "SEND\ndestination:/queue/q\nreceipt:r\n"+length+"\n\n"+body+"\x00")
			}()
		}
	}
	for _, c := range producers {
		c.expectReceipt("r")
	}
	for _, c := range producers {
		c.frame("SUBSCRIBE", "id:s", "destination:/queue/q", "ack:client", "activemq.prefetchSize:1")
	}
	for _, c := range producers {
		require.True(t, want[string(c.expect("MESSAGE").Body)])
	}
}

func TestAnIdleTransactionHoldsUpNoSendAndIsCutOffForAnotherTransaction(t *testing.T) {
	s := newSite(t, Options{}, delivery.Limits{Memory: 1 << 20, Stall: 100 * time.Millisecond})
	large := strings.Repeat("x", 1<<20)
	idle := s.connect()
	idle.frame("BEGIN", "transaction:t")
	idle.send(large, "transaction:t", "receipt:r")
	idle.expectReceipt("r")
	c := s.connect()
	c.send(large, "receipt:r")
	c.expectReceipt("r")
	idle.frame("BEGIN", "transaction:u", "receipt:still there")
	idle.expectReceipt("still there")

	for _, c := range []*client{c, s.connect()} { // one at a time may pass the limit
		c.frame("BEGIN", "transaction:t")
		c.send(large, "transaction:t", "receipt:r")
		c.expectReceipt("r")
	}
	idle.expectError("other clients wait")
}

func TestAClientWhoseAcksAreBehindItsSendsIsToldInTheEnd(t *testing.T) {
	s := newSite(t, Options{}, delivery.Limits{Store: 100, Stall: 100 * time.Millisecond})
	c := s.connect()
	c.send(strings.Repeat("x", 100))
	c.frame("SUBSCRIBE", "id:s", "destination:/queue/q", "ack:client")
	c.expect("MESSAGE")
	c.send(strings.Repeat("x", 1<<20))
	c.send("past the window")
	c.expectError("store limit")
}

func TestAClientThatHasStoppedWritingStillGetsItsReceipts(t *testing.T) {
	c := plainSite(t).connect()
	for n := range 100 {
		c.send("a", fmt.Sprint("receipt:", n))
	}
	require.NoError(t, c.conn.CloseWrite())
	for n := range 100 {
		c.expectReceipt(strconv.Itoa(n))
	}
}

func TestAConsumerThatReadsNothingHoldsUpNeitherOthersNorTheShutdown(t *testing.T) {
	s := plainSite(t)
	stalled := s.connect()
	stalled.frame("SUBSCRIBE", "id:s", "destination:/queue/q", "ack:client", "receipt:r")
	stalled.expectReceipt("r")
	const count = 40 // more than the sockets take
	c := s.connect()
	for range count {
		c.send(strings.Repeat("x", 1<<20))
	}
	c.send("last")
	c.frame("SUBSCRIBE", "id:s", "destination:/queue/q", "ack:client")
	for string(c.expect("MESSAGE").Body) != "last" {
	}

	s.stop()
	c.expectError("the broker is stopping")
	fixture.Until(t, "the messages are ready again", func() bool {
		stats, err := s.store.Stats(t.Context())
		return err == nil && stats[len(stats)-1].Ready == count+1
	})
}

func TestServeChecksItsArguments(t *testing.T) {
	listener := fixture.Listen(t)
	require.ErrorIs(t, Serve(t.Context(), nil, nil, Options{}), storage.ErrInvalid)
	require.ErrorIs(t, Serve(t.Context(), nil, listener, Options{}), storage.ErrInvalid)
	require.ErrorIs(t, listener.Close(), net.ErrClosed)
}

func TestASendThatFailsAfterItsClientHasLeftIsLogged(t *testing.T) {
	s := newSite(t, Options{}, delivery.Limits{Store: 100})
	c := s.connect()
	c.send(strings.Repeat("x", 100), "receipt:r")
	c.expectReceipt("r")
	c.send("waits")
	require.NoError(t, c.conn.Close())
	fixture.Until(t, "the failure is logged", func() bool { return strings.Contains(s.log.String(), "store limit") })
}

func TestLargeSendsThatWaitAtALimitHoldUpNoOthers(t *testing.T) {
	s := newSite(t, Options{}, delivery.Limits{Memory: 200 << 10})
	for _, size := range []int{200 << 10, 100 << 10, 50 << 10} { // they fill the memory, fill the room, and overdraw it
		c := s.connect()
		c.send(strings.Repeat("x", size), "persistent:false", "destination:/queue/unread")
		c.frame("BEGIN", "transaction:t", "receipt:read")
		c.expectReceipt("read")
	}
	c := s.connect()
	c.send(strings.Repeat("x", 1<<20), "receipt:r")
	c.expectReceipt("r")
}
