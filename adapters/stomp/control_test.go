package stomp

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
)

func TestASubscriberHonoursKeysAndOutlivesItsQueue(t *testing.T) {
	s := plainSite(t)
	fixture.Must(s.store.SendMany(t.Context(), "q", []storage.Message{{ID: "a1", Key: "a"}, {ID: "a2", Key: "a"}, {ID: "free"}}))
	c := s.connect()
	next := func(id string) (ack string) {
		m := c.expect("MESSAGE")
		require.Equal(t, id, m.Get("message-id"))
		return "id:" + m.Get("ack")
	}
	c.frame("SUBSCRIBE", "id:1", "destination:/queue/q", "ack:client-individual")
	first, free := next("a1"), next("free")
	c.frame("ACK", first)
	second := next("a2")

	fixture.Must(s.store.DeleteQueue(t.Context(), "q"))
	for command, id := range map[string]string{"ACK": second, "NACK": free} {
		c.frame(command, id, "receipt:"+command)
		c.expectReceipt(command)
	}
	fixture.Must(s.store.Send(t.Context(), "q", storage.Message{ID: "next", Key: "a"}))
	next("next")
}
