package stomp

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
)

// guardedSite lets a client use the names that its login lists, with spaces between them.
func guardedSite(t *testing.T) *site {
	return newSite(t, Options{LogIn: func(_ context.Context, login, _ string, _ func(error)) (delivery.User, error) {
		listed := func(d delivery.Destination) bool { return strings.Contains(" "+login+" ", " "+d.Name()+" ") }
		return delivery.User{Name: login, MaySend: listed, MayReceive: listed}, nil
	}}, delivery.Limits{})
}

func TestNoKindOfSubscriptionGetsRoundPermissions(t *testing.T) {
	s := guardedSite(t)
	for _, headers := range [][]string{
		{"destination:q"},
		{"destination:/queue/q", "browser:true"},
		{"destination:/queue/q", "activemq.exclusive:true"},
		{"destination:/topic/q", "selector:a = 1"},
		{"destination:/queue/ActiveMQ.DLQ"},
		{"destination:/queue/Consumer.A.VirtualTopic.T"},
	} {
		c := s.connect("login:Consumer.A.VirtualTopic.T")
		c.frame("SUBSCRIBE", append(headers, "id:s", "receipt:r")...)
		c.expectError("may not receive")
	}
}

func TestDeadLetterQueuesShowOnlyWhatTheUserMayReceive(t *testing.T) {
	s := guardedSite(t)
	owner := s.connect("login:hidden q")
	for _, queue := range []string{"hidden", "q"} {
		owner.frame("SUBSCRIBE", "id:"+queue, "destination:"+queue, "ack:client")
		owner.send(queue, "destination:"+queue, "original-destination:forged")
		owner.frame("NACK", "id:"+owner.expect("MESSAGE").Get("ack"), "receipt:r")
		owner.expectReceipt("r")
	}
	c := s.connect("login:ActiveMQ.DLQ DLQ.hidden q")
	c.frame("SUBSCRIBE", "id:h", "destination:/queue/DLQ.hidden", "browser:true")
	require.Equal(t, "end", c.expect("MESSAGE").Get("browser"))
	c.frame("SUBSCRIBE", "id:b", "destination:/queue/ActiveMQ.DLQ", "browser:true")
	require.Equal(t, "q", string(c.expect("MESSAGE").Body))
	require.Equal(t, "end", c.expect("MESSAGE").Get("browser"))

	c.frame("SUBSCRIBE", "id:s", "destination:/queue/ActiveMQ.DLQ", "ack:client")
	dead := c.expect("MESSAGE")
	require.Subset(t, dead.Headers, []stompframe.Header{{Name: "original-destination", Value: "/queue/q"}, {Name: "dlqDeliveryFailureCause", Value: "its STOMP consumer sent NACK"}})
	require.NotContains(t, dead.Headers, stompframe.Header{Name: "original-destination", Value: "forged"})
	c.frame("ACK", "id:"+dead.Get("ack"), "receipt:r")
	c.expectReceipt("r")
	require.Empty(t, fixture.Collect(t, s.store.DeadLetters(t.Context(), "q")))
	require.Len(t, fixture.Collect(t, s.store.DeadLetters(t.Context(), "hidden")), 1)
}

func TestRequestAndReplyNeedsRightsOnlyOnTheRequestsQueue(t *testing.T) {
	s := guardedSite(t)
	asker, answerer := s.connect("login:q"), s.connect("login:q other")
	asker.frame("SUBSCRIBE", "id:s", "destination:/temp-queue/replies")
	asker.send("request", "reply-to: /temp-queue/replies")
	answerer.frame("SUBSCRIBE", "id:s", "destination:/queue/q")
	answerer.send("reply", "destination:"+answerer.expect("MESSAGE").Get("reply-to"))
	require.Equal(t, "reply", string(asker.expect("MESSAGE").Body))
}

func TestAProgramOnTheStoreCanAnswerARequest(t *testing.T) {
	s := plainSite(t)
	c := s.connect()
	c.frame("SUBSCRIBE", "id:s", "destination:/temp-queue/replies")
	c.send("request", "reply-to:/temp-queue/replies", "receipt:r")
	c.expectReceipt("r")
	queue := strings.TrimPrefix(s.stored()[0].Headers["reply-to"], "/queue/")
	fixture.Must(s.store.Send(t.Context(), queue, storage.Message{Body: []byte("reply")}))
	require.Equal(t, "reply", string(c.expect("MESSAGE").Body))
}

func TestABrowserMayAcknowledgeAndNoMessageEndsItEarly(t *testing.T) {
	s := plainSite(t)
	c := s.connect()
	c.send("a", "browser:end")
	c.send("b", "browser:Firefox")
	c.frame("SUBSCRIBE", "id:s", "destination:/queue/q", "browser:True", "ack:client", "activemq.prefetchSize:1")
	for _, want := range []string{"", "Firefox", "end"} {
		m := c.expect("MESSAGE")
		require.Equal(t, want, m.Get("browser"))
		c.frame("ACK", "id:"+m.Get("ack"))
	}
	c.frame("DISCONNECT", "receipt:r")
	c.expectReceipt("r")
	require.Len(t, s.stored(), 2)
}

func TestASelectorOnAQueueIsRefusedByName(t *testing.T) {
	c := plainSite(t).connect()
	c.frame("SUBSCRIBE", "id:s", "destination:/queue/q", "selector:a = 1")
	c.expectError("selector")
}

func TestATemporaryTopicTakesASelector(t *testing.T) {
	c := plainSite(t).connect()
	c.frame("SUBSCRIBE", "id:s", "destination:/temp-topic/replies", "selector:n = 2")
	c.send("one", "destination:/temp-topic/replies", "n:1")
	c.send("two", "destination:/temp-topic/replies", "n:2")
	require.Equal(t, "two", string(c.expect("MESSAGE").Body))
}

func TestAReplyToThatOnlyLooksTemporaryIsText(t *testing.T) {
	c := plainSite(t).connect()
	c.frame("SUBSCRIBE", "id:s", "destination:/queue/q")
	c.send("a", "reply-to:/temp-sensors/7")
	require.Equal(t, "/temp-sensors/7", c.expect("MESSAGE").Get("reply-to"))
}
