package relay_test

import (
	"bufio"
	"io"
	"net"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/mqtt"
	"github.com/restante-mq/restante/adapters/relay/stomp"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/relaytest"
)

func TestTheMQTTKeepAliveCoversTheTimeout(t *testing.T) {
	t.Parallel()
	for timeout, seconds := range map[time.Duration]uint16{0: 30, 5 * time.Minute: 300, 24 * time.Hour: 65535} {
		t.Run(timeout.String(), func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			defer listener.Close()
			relaytest.NewSite(t).Start(parser(mqtt.New).must(t, "mqtt://"+listener.Addr().String()+"/t"), relay.Options{Timeout: timeout})
			conn, err := listener.Accept()
			require.NoError(t, err)
			defer conn.Close()
			packet, err := packets.ReadPacket(conn)
			require.NoError(t, err)
			require.Equal(t, seconds, packet.Content.(*packets.Connect).KeepAlive)
		})
	}
}

func TestAnIdleSTOMPLinkSendsHeartBeats(t *testing.T) {
	t.Parallel()
	listener := fixture.Listen(t)
	relaytest.NewSite(t).Start(parser(stomp.New).must(t, "stomp://"+listener.Addr().String()+"/queue/q"), relay.Options{Timeout: 6 * time.Second})
	conn := fixture.Must(listener.Accept())
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(fixture.Patience)))
	in := bufio.NewReader(conn)
	require.Contains(t, fixture.Must(in.ReadString(0)), "\nheart-beat:6000,6000\n")
	fixture.Must(io.WriteString(conn, "CONNECTED\nversion:1.2\nheart-beat:0,100\n\n\x00"))
	require.Equal(t, "\n\n", string(fixture.Must(in.Peek(2))), "the end of CONNECT, and a heart-beat")
}
