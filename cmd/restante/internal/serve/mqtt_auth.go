package serve

import (
	"context"
	"errors"
	"net"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/adapters/socket"
)

// revokeGrace is how long a client that a reload disconnects has to read why.
const revokeGrace = time.Second

// mqttConn gives the hook a context, since mochi has none. It ends with the connection, or when the broker stops.
type mqttConn struct {
	net.Conn
	ctx context.Context
}

func (c *mqttConn) NetConn() net.Conn { return c.Conn }

// authHook is the hook that lets users in, each to the topics in its lists.
type authHook struct {
	mqtt.HookBase
	gate   *Gate
	server *mqtt.Server
}

func (*authHook) ID() string { return "gate" }

func (*authHook) Provides(event byte) bool {
	return event == mqtt.OnConnectAuthenticate || event == mqtt.OnACLCheck || event == mqtt.OnWill || event == mqtt.OnPacketEncode
}

func (h *authHook) OnConnectAuthenticate(client *mqtt.Client, pk packets.Packet) bool {
	conn, ok := socket.As[*mqttConn](client.Net.Conn)
	if !ok {
		return false
	}
	_, err := h.gate.enter(conn.ctx, string(pk.Connect.Username), string(pk.Connect.Password), func(reason error) { h.revoke(client, conn, reason) })
	if errors.Is(err, errBadLogin) {
		return false
	}
	if err == nil {
		err = socket.Admit(client.Net.Conn)
	}
	if err == nil {
		return true
	}
	// Answer "busy": a client that is told of a bad password would not try again.
	busy := packets.ErrServerBusy
	if client.Properties.ProtocolVersion < 5 {
		busy = packets.ErrServerUnavailable
	}
	if conn.ctx.Err() == nil {
		h.Log.Warn("turned a client away", "remote", client.Net.Remote, "error", errors.Join(err, h.server.SendConnack(client, busy, false, nil)))
	}
	client.Stop(err)
	return false
}

// revoke closes a client's connection, and tells one on MQTT 5 why.
func (h *authHook) revoke(client *mqtt.Client, conn net.Conn, reason error) {
	h.Log.Warn("closed a connection", "client", client.ID, "remote", client.Net.Remote, "error", reason)
	defer time.AfterFunc(revokeGrace, func() { socket.Cut(conn) }).Stop()
	if client.Properties.ProtocolVersion == 5 {
		goodbye := packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Disconnect}, ReasonCode: packets.ErrNotAuthorized.Code}
		goodbye.Properties.ReasonString = reason.Error()
		_ = client.WritePacket(goodbye) // it may have gone
	}
	conn.Close()
}

// OnACLCheck is asked about each publish, will and filter, and each message on its way to a subscriber.
// So a reload applies to the next message, and needs to end no subscription.
func (h *authHook) OnACLCheck(client *mqtt.Client, topic string, write bool) bool {
	access := h.gate.Access()
	if !access.HasUsers() && access.denied == nil {
		return true
	}
	user := string(client.Properties.Username)
	if !write {
		return access.maySubscribe(user, topic)
	}
	allowed := access.mayPublish(user, topic)
	if !allowed {
		h.Log.Warn("refused a message to a topic that its user may not send to", "client", client.ID, "topic", topic)
	}
	return allowed
}

// OnWill holds back a will that its user may no longer publish.
func (h *authHook) OnWill(client *mqtt.Client, will mqtt.Will) (mqtt.Will, error) {
	if !h.OnACLCheck(client, will.TopicName, true) {
		return mqtt.Will{}, nil
	}
	return will, nil
}

// OnPacketEncode adds to CONNACK the limits that mochi enforces but does not announce.
func (h *authHook) OnPacketEncode(_ *mqtt.Client, pk packets.Packet) packets.Packet {
	if pk.FixedHeader.Type == packets.Connack {
		pk.Properties.MaximumPacketSize = h.Opts.Capabilities.MaximumPacketSize
		pk.Properties.TopicAliasMaximum = h.Opts.Capabilities.TopicAliasMaximum
	}
	return pk
}
