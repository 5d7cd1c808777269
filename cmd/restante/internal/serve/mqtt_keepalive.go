package serve

import (
	"math"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
)

// longestKeepAlive is the most that mochi can time. It adds a half in 16 bits, and so would end a connection with more too soon.
const longestKeepAlive = math.MaxUint16 / 3 * 2

// keepAliveHook bounds how long a silent client counts as connected.
type keepAliveHook struct {
	mqtt.HookBase
	// limit is in seconds, up to longestKeepAlive, and zero for none.
	limit uint16
}

func (*keepAliveHook) ID() string { return "keep-alive" }

func (*keepAliveHook) Provides(event byte) bool { return event == mqtt.OnConnect }

// OnConnect applies the limit only to MQTT 5, since an older client cannot be told of it.
func (h *keepAliveHook) OnConnect(client *mqtt.Client, _ packets.Packet) error {
	state := &client.State
	if h.limit > 0 && client.Properties.ProtocolVersion == 5 && (state.Keepalive == 0 || state.Keepalive > h.limit) {
		state.Keepalive, state.ServerKeepalive = h.limit, true
	}
	if state.Keepalive > longestKeepAlive {
		state.Keepalive = 0 // TCP's own keep-alive still finds a peer that has gone
	}
	return nil
}
