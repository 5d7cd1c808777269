package mochi

import (
	"errors"
	"fmt"
	"slices"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/hooks/auth"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/storage"
)

// wrappedHook is another hook of the server's. Its decisions must be known before anything is stored.
type wrappedHook struct {
	mqtt.Hook
	restante *hook
}

func (h *hook) refuseOtherStorage() error {
	if slices.ContainsFunc(h.hooks.GetAll(), func(each mqtt.Hook) bool { return each != mqtt.Hook(h) && each.Provides(mqtt.StoredClients) }) {
		return fmt.Errorf("%w: the server has a storage hook already", storage.ErrInvalid)
	}
	return nil
}

// arrangeHooks wraps the other hooks in mochi's list, and moves this one to the end.
func (h *hook) arrangeHooks() {
	h.hooks.Lock()
	defer h.hooks.Unlock()
	var others, arranged []mqtt.Hook
	for _, each := range h.hooks.GetAll() {
		if wrapped, ok := each.(wrappedHook); ok {
			each = wrapped.Hook
		}
		if each != mqtt.Hook(h) {
			others, arranged = append(others, each), append(arranged, wrappedHook{each, h})
		}
	}
	providing := func(event byte) []mqtt.Hook {
		return slices.DeleteFunc(slices.Clone(others), func(each mqtt.Hook) bool { return !each.Provides(event) })
	}
	h.authenticators, h.selectors = providing(mqtt.OnConnectAuthenticate), providing(mqtt.OnSelectSubscribers)
	h.allowsAll = h.owner == nil && slices.ContainsFunc(others, func(each mqtt.Hook) bool {
		_, allowsAll := each.(*auth.AllowHook)
		return allowsAll
	})
	h.hookList.Store(append(arranged, h))
}

// Provides leaves out the events for which Restante's hook calls this one in mochi's place.
func (o wrappedHook) Provides(event byte) bool {
	return event != mqtt.OnConnectAuthenticate && event != mqtt.OnSelectSubscribers && o.Hook.Provides(event)
}

func (o wrappedHook) OnPacketRead(client *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
	o.restante.unwrap(client)
	return o.Hook.OnPacketRead(client, pk)
}

// OnPublish refuses the message if the hook fails. mochi would skip the remaining hooks, and
// acknowledge what is not stored. No later event can tell that from CodeSuccessIgnore.
func (o wrappedHook) OnPublish(client *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
	changed, err := o.Hook.OnPublish(client, pk)
	switch {
	case err == nil, pk.FixedHeader.Qos == 0, client.Net.Inline,
		errors.Is(err, packets.ErrRejectPacket), errors.Is(err, packets.CodeSuccessIgnore):
		return changed, err
	default:
		o.restante.refuse(client, &pk, fmt.Errorf("hook %s: %w", o.ID(), err))
		return pk, packets.ErrRejectPacket
	}
}
