package stomp

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOtherSpellingsMeanWhatTheySay(t *testing.T) {
	s := plainSite(t)
	c := s.connect("heart-beat: 0 , 0 ")
	c.frame("SUBSCRIBE", "id:s", "destination: /queue/q ", "ack: Client", "activemq.prefetchSize=1", "activemq.exclusive:False", "selector: ")
	for sent, want := range map[string]header{
		"priority: 7 ":                   {"priority", "7"},
		"content-length:4 ":              {"content-length", "4"},
		"expires: 4102444800123":         {"expires", "4102444800123"},
		"persistent:True":                {"persistent", "true"},
		"persistent: False ":             {"persistent", ""},
		"JMSDeliveryMode:NON_PERSISTENT": {"persistent", ""},
		"JMSPriority:8":                  {"priority", "8"},
		"JMSCorrelationID:c":             {"correlation-id", "c"},
		"transformation:jms-map-xml":     {"transformation", "jms-map-xml"},
		"reply-to:any text":              {"reply-to", "any text"},
		"destination:q":                  {"destination", "/queue/q"},
		"destination:queue://q":          {"destination", "/queue/q"},
	} {
		c.send("body", sent)
		m := c.expect("MESSAGE")
		require.Equal(t, want.value, m.get(want.name), sent)
		c.frame("ACK", "id:"+m.get("ack"))
	}
	c.frame("SUBSCRIBE", "id:t", "destination:topic://t")
	c.send("body", "destination:/topic/t")
	require.Equal(t, "t", c.expect("MESSAGE").get("subscription"))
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
	require.Equal(t, "a", first.get("JMSXGroupID"))
	require.Equal(t, "b1", string(c.expect("MESSAGE").body))
	c.frame("ACK", "id:"+first.get("ack"))
	require.Equal(t, "a2", string(c.expect("MESSAGE").body))
}
