package stomp

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
)

func TestOtherSpellingsMeanWhatTheySay(t *testing.T) {
	s := plainSite(t)
	c := s.connect("heart-beat: 0 , 0 ")
	c.frame("SUBSCRIBE", "id:s", "destination: /queue/q ", "ack: Client", "activemq.prefetchSize=1", "activemq.exclusive:False", "selector: ")
	for sent, want := range map[string]stompframe.Header{
		"priority: 7 ":                   {Name: "priority", Value: "7"},
		"content-length:4 ":              {Name: "content-length", Value: "4"},
		"expires: 4102444800123":         {Name: "expires", Value: "4102444800123"},
		"persistent:True":                {Name: "persistent", Value: "true"},
		"persistent: False ":             {Name: "persistent", Value: ""},
		"JMSDeliveryMode:NON_PERSISTENT": {Name: "persistent", Value: ""},
		"JMSPriority:8":                  {Name: "priority", Value: "8"},
		"JMSCorrelationID:c":             {Name: "correlation-id", Value: "c"},
		"transformation:jms-map-xml":     {Name: "transformation", Value: "jms-map-xml"},
		"reply-to:any text":              {Name: "reply-to", Value: "any text"},
		"destination:q":                  {Name: "destination", Value: "/queue/q"},
		"destination:queue://q":          {Name: "destination", Value: "/queue/q"},
	} {
		c.send("body", sent)
		m := c.expect("MESSAGE")
		require.Equal(t, want.Value, m.Get(want.Name), sent)
		c.frame("ACK", "id:"+m.Get("ack"))
	}
	c.frame("SUBSCRIBE", "id:t", "destination:topic://t")
	c.send("body", "destination:/topic/t")
	require.Equal(t, "t", c.expect("MESSAGE").Get("subscription"))
}

func TestAGroupIsTheKey(t *testing.T) {
	s := plainSite(t)
	c := s.connect()
	c.send("a1", "JMSXGroupID:a")
	c.send("a2", "JMSXGroupID:a", "persistent:false")
	c.send("b1", "JMSXGroupID:b", "receipt:r")
	c.expectReceipt("r")
	require.Equal(t, "a", s.stored()[1].Key)

	c.frame("SUBSCRIBE", "id:s", "destination:/queue/q", "ack:client-individual")
	first := c.expect("MESSAGE")
	require.Equal(t, "a", first.Get("JMSXGroupID"))
	require.Equal(t, "b1", string(c.expect("MESSAGE").Body))
	c.frame("ACK", "id:"+first.Get("ack"))
	require.Equal(t, "a2", string(c.expect("MESSAGE").Body))
}
