package stomp

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
)

func TestTheHighestCommonVersionIsChosen(t *testing.T) {
	s := plainSite(t)
	for header, want := range map[string]string{
		"host:h": "1.0", "accept-version:": "1.0", "accept-version:1.0,10.1": "1.0", "accept-version: 1.1 , 1.0": "1.1", "accept-version:1.2,1.0": "1.2",
	} {
		c := s.dial()
		c.frame("CONNECT", header)
		require.Equal(t, want, c.expect("CONNECTED").Get("version"), header)
	}
	c := s.dial()
	c.frame("CONNECT", "accept-version:9.0,10.1")
	require.Equal(t, "1.0,1.1,1.2", c.expectError("accept-version").Get("version"))
}

func TestEachVersionReadsItsOwnEscapes(t *testing.T) {
	s := plainSite(t)
	for _, v := range []stompframe.Version{stompframe.Version10, stompframe.Version11, stompframe.Version12} {
		c := s.connectAs(v)
		c.send("", `known:a\cb\\`, `return:\r`, `path:C:\temp\new`, "spaces: a ", "receipt:r")
		c.expectReceipt("r")
	}
	var got [][]string
	for _, entry := range s.stored() {
		got = append(got, []string{entry.Headers["known"], entry.Headers["return"], entry.Headers["path"], entry.Headers["spaces"]})
	}
	require.Equal(t, [][]string{
		{`a\cb\\`, `\r`, `C:\temp\new`, "a"},
		{`a:b\`, `\r`, `C:\temp\new`, " a "},
		{`a:b\`, "\r", `C:\temp\new`, " a "},
	}, got)
}

func TestVersion10GetsNoForgedHeaderAndCanAcknowledgeAnyID(t *testing.T) {
	s := plainSite(t)
	for _, id := range []string{"a:b", "line\nbreak", " padded ", `"quoted"`} {
		fixture.Must(s.store.Send(t.Context(), "q", storage.Message{ID: id, Headers: map[string]string{"url": `http://a\b`, "x:y": "\nforged:1"}}))
	}
	c := s.connectAs(stompframe.Version10)
	c.frame("SUBSCRIBE", "destination:/queue/q", "ack:client-individual")
	for _, m := range []*stompframe.Frame{c.expect("MESSAGE"), c.expect("MESSAGE"), c.expect("MESSAGE"), c.expect("MESSAGE")} {
		require.Subset(t, m.Headers, []stompframe.Header{{Name: "url", Value: `http://a\b`}, {Name: `x\cy`, Value: `\nforged:1`}})
		require.Empty(t, m.Get("forged")+m.Get("subscription"))
		c.frame("ACK", "message-id:"+m.Get("message-id"), "content-length:7", "receipt:r")
		c.expectReceipt("r")
	}
	require.Empty(t, s.stored())
}

func TestVersion10UnsubscribesByDestination(t *testing.T) {
	s := plainSite(t)
	c := s.connectAs(stompframe.Version10)
	c.frame("SUBSCRIBE", "destination:/queue/q", "ack:client")
	c.frame("SUBSCRIBE", "destination:/topic/q")
	c.send("a")
	c.expect("MESSAGE")
	c.frame("UNSUBSCRIBE", "destination:/queue/q", "receipt:r")
	c.expectReceipt("r")
	require.Equal(t, storage.Ready, s.stored()[0].State)

	c.send("b", "destination:/topic/q")
	require.Equal(t, "b", string(c.expect("MESSAGE").Body))
	c.frame("UNSUBSCRIBE", "destination:/queue/q")
	c.expectError("no subscription to")
}
