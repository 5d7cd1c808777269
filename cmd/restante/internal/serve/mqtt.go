package serve

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"net"
	"sync"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/listeners"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/adapters/mochi"
	"github.com/restante-mq/restante/adapters/socket"
	"github.com/restante-mq/restante/internal/safelog"
	"github.com/restante-mq/restante/storage"
)

// packetOverhead is the room in a PUBLISH for the longest topic, the properties
// that can be stored, and the framing.
const packetOverhead = math.MaxUint16 + storage.MaxHeaders + 16

// maxTopicAliases bounds the topics that a client can make the broker remember.
const maxTopicAliases = 64

// MQTT is versions 3.1, 3.1.1 and 5, by mochi-mqtt.
func MQTT() Protocol {
	return Protocol{Name: "mqtt", overWebSocket: mochi.OverWebSocket, start: startMQTT}
}

func startMQTT(ctx context.Context, g *group, listener net.Listener) (func(), error) {
	budget, err := g.budget()
	if err != nil {
		return nil, err
	}
	capabilities := mqtt.NewDefaultServerCapabilities()
	capabilities.MaximumPacketSize, capabilities.TopicAliasMaximum = uint32(g.MaxBody+packetOverhead), maxTopicAliases
	capabilities.Compatibilities.NoInheritedPropertiesOnAck = true // some clients cannot read a PUBACK with the message's user properties
	log := safelog.Logger(g.Log,
		"error processing packet", // the same error ends the connection, and is logged then
		"client keepalive is below minimum recommended value and may exhibit connection instability",
	)
	server := mqtt.New(&mqtt.Options{Capabilities: capabilities, Logger: log})
	accepter := &mqttListener{ctx: ctx, server: server, listener: listener, accepting: make(chan *socket.Connections, 1)}

	err = server.AddHook(&authHook{gate: &g.Gate, server: server}, nil)
	if err == nil {
		err = server.AddHook(&keepAliveHook{limit: g.MaxKeepAlive}, nil)
	}
	if err == nil {
		err = mochi.Attach(ctx, server, g.Store, mochi.Options{Budget: budget, Anonymous: func() bool { return !g.Gate.Access().HasUsers() }, Bridge: true})
	}
	if err == nil {
		err = server.AddListener(accepter)
	}
	if err == nil {
		err = server.Serve()
	}
	if err != nil {
		close(accepter.accepting)
		return nil, errors.Join(err, server.Close())
	}
	return func() { server.Close() }, nil
}

// mqttListener takes the place of mochi's own, which has no limit on connections
// and stops for good at one failed accept.
type mqttListener struct {
	ctx      context.Context
	server   *mqtt.Server
	listener net.Listener
	// accepting gets one value, unless it is closed since the server did not start.
	accepting chan *socket.Connections
}

func (*mqttListener) Init(*slog.Logger) error { return nil }
func (*mqttListener) ID() string              { return "mqtt" }
func (*mqttListener) Protocol() string        { return "tcp" }
func (l *mqttListener) Address() string       { return l.listener.Addr().String() }

func (l *mqttListener) Serve(establish listeners.EstablishFn) {
	l.accepting <- socket.Accept(l.ctx, l.listener, l.server.Log, func(conn net.Conn) error {
		ctx, cancel := context.WithCancel(l.ctx)
		defer cancel()
		if err := establish(l.ID(), &mqttConn{Conn: conn, ctx: ctx}); !isOrderlyEnd(err) {
			return err
		}
		return nil
	})
}

func (l *mqttListener) Close(listeners.CloseFn) {
	if clients, started := <-l.accepting; started {
		clients.Close(func() { disconnectAll(l.server) })
	}
}

// isOrderlyEnd reports whether mochi's error is an orderly end, such as a DISCONNECT that asks for the will.
func isOrderlyEnd(err error) bool {
	code, ok := errors.AsType[packets.Code](err)
	return ok && code.Code < packets.ErrUnspecifiedError.Code || errors.Is(err, mqtt.ErrConnectionClosed)
}

// disconnectAll stops every client, and sends a DISCONNECT to those on MQTT 5. An older client
// would take that for a protocol error, and might not reconnect.
func disconnectAll(server *mqtt.Server) {
	var disconnecting sync.WaitGroup
	for _, client := range server.Clients.GetAll() {
		if client.Closed() {
			continue
		}
		disconnecting.Go(func() {
			if client.Properties.ProtocolVersion == 5 {
				_ = server.DisconnectClient(client, packets.ErrServerShuttingDown) // its error is only the code that it was given
			}
			client.Stop(packets.ErrServerShuttingDown)
		})
	}
	disconnecting.Wait()
}
