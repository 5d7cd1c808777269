// Package mochi makes an unmodified mochi-mqtt server keep what it acknowledges.
//
// A QoS 1 or 2 message is committed before its PUBACK or PUBREC, in a queue for
// each persistent session that subscribes to it. Each client is sent a window of
// its queue, in order. Sessions, subscriptions, retained messages, wills and the
// state of QoS 2 exchanges are stored as records. A message that is not stored goes to
// its subscriber's backlog, which is in memory, ordered and bounded.
//
// Add other hooks before Serve. This one puts itself last, so it stores a message
// as they leave it. To refuse one in OnPublish they return packets.ErrRejectPacket
// (no reply), packets.CodeSuccessIgnore (acknowledged and discarded) or, for MQTT 5,
// a failing packets.Code. Any other error at QoS 1 or 2 closes the connection.
// The OnQos events do not cover persistent sessions.
package mochi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
	"golang.org/x/sync/semaphore"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// DefaultWindow is the default of [Options.Window].
const DefaultWindow = 256

// maxPacketSize has room for the largest message that any store takes.
const maxPacketSize = storage.MaxBody + 4*storage.MaxHeaders

// Options configures the hook. The zero value is the default.
type Options struct {
	// Window is how many messages of its queue a client may have unacknowledged,
	// from 1 to [storage.MaxReceive] and 256 by default. A client's Receive Maximum lowers it.
	Window int
	// Budget has the limits on memory and on the store, and must outlive the server.
	// By default they are those of a zero [delivery.Limits].
	Budget *delivery.Budget
	// Owner returns the user that an authenticated client has proved to be, or "" for
	// none. Only that user may resume, replace or end the client's session. By default
	// it is the user name.
	Owner func(*mqtt.Client) string
	// Anonymous reports whether the server has no logins at present, so that anyone may use any session.
	// It must be quick. By default that is so with mochi's auth.AllowHook, unless Owner is set.
	Anonymous func() bool
	// Bridge makes the server's topics the store's. A message to "plant/7/heat" then also reaches what
	// subscribes to "plant.7.heat" in the store, and what any process publishes there reaches the clients.
	Bridge bool
}

// Attach restores the server's sessions and retained messages from the store,
// and adds the hook that keeps them. Call it before Serve, and close the server
// before the store. ctx bounds only the restoring.
//
// One server at a time may use a partition: see [storage.Store.Lock].
func Attach(ctx context.Context, server *mqtt.Server, store *storage.Store, options Options) error {
	h, err := newHook(ctx, server, store, options)
	if err != nil {
		return err
	}
	if err := h.refuseOtherStorage(); err != nil {
		return errors.Join(err, h.Stop())
	}
	replaceDefaults(server.Options.Capabilities)
	if err := h.restore(ctx); err != nil {
		return errors.Join(fmt.Errorf("restoring MQTT sessions: %w", err), h.Stop())
	}
	h.server.Topics.Subscribe(noClient, packets.Subscription{Filter: watchFilter})
	if err := server.AddHook(h, nil); err != nil {
		return errors.Join(err, h.Stop())
	}
	h.arrangeHooks()
	return nil
}

func newHook(ctx context.Context, server *mqtt.Server, store *storage.Store, options Options) (*hook, error) {
	window := cmp.Or(options.Window, DefaultWindow)
	if window < 1 || window > storage.MaxReceive {
		return nil, fmt.Errorf("%w: the window %d is not between 1 and %d", storage.ErrInvalid, window, storage.MaxReceive)
	}
	if server == nil || store == nil {
		return nil, fmt.Errorf("%w: the server or the store is nil", storage.ErrInvalid)
	}
	fields, err := privateFieldsOf(server)
	if err != nil {
		return nil, err
	}
	budget := options.Budget
	if budget == nil {
		budget, err = delivery.NewBudget(store, delivery.Limits{}, server.Log)
		if err != nil {
			return nil, err
		}
	}
	limits := budget.Limits()
	h := &hook{
		ctx: context.WithoutCancel(ctx), server: server, privateFields: fields, store: store,
		window: window, owner: options.Owner, anonymous: options.Anonymous,
		budget: budget, ownsBudget: options.Budget == nil, limits: limits,
		backlogMemory: backlogMemory{limit: limits.Memory}, sendMemory: newSendMemory(max(1, limits.Memory/2)),
		connectMemory: semaphore.NewWeighted(connectMemoryLimit),
		sessions:      map[string]*session{}, admitted: map[string][]*connection{},
		retained: retainedIndex{topics: server.Topics, budget: budget, limit: limits.Memory}, seed: maphash.MakeSeed(),
		filters: filterIndex{byClient: map[string]map[string]*filterEntry{}, byShare: map[string]map[string]*filterEntry{}},
		holders: holders{byShare: map[string]*offlineHolders{}},
		wills:   willTable{all: map[string]*will{}, due: map[string]time.Time{}},
	}
	if options.Bridge {
		h.feed = storage.Internal(private.Key{}).LastingFeed(store, feedName)
	}
	h.Log = server.Log
	h.running, h.stop = context.WithCancel(h.ctx)
	return h, nil
}

// replaceDefaults changes those of mochi's defaults that lose messages or waste memory.
func replaceDefaults(c *mqtt.Capabilities) {
	usual := mqtt.NewDefaultServerCapabilities()
	if c.MaximumMessageExpiryInterval == usual.MaximumMessageExpiryInterval {
		c.MaximumMessageExpiryInterval = 0
	}
	if c.MaximumClientWritesPending == usual.MaximumClientWritesPending {
		c.MaximumClientWritesPending = 1 // backlogs take that queue's place
	}
	c.MaximumPacketSize = cmp.Or(c.MaximumPacketSize, maxPacketSize)
}
