package mochi

import (
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// A publisher waits for a subscriber that is behind, and so do its other subscribers. So a
// subscriber that holds memory which others need is evicted, unless it makes progress.
const (
	// In each Limits.Stall it must take an eighth of its backlog, within these bounds.
	minProgress, maxProgress = 256 << 10, 4 << 20
	// One that takes no byte of a stored message has only Limits.Stall/stoppedDivisor. Other
	// sessions cannot start until it is gone, and it loses nothing, since the store has its messages.
	stoppedDivisor = 5
	// evictGrace is how long an evicted client has to read the reason.
	evictGrace = 30 * time.Second
)

var errStalled = packets.Code{Code: packets.ErrQuotaExceeded.Code, Reason: "too slow: its messages fill the server's memory"}

// progress records when a subscriber last took enough bytes, when it last took any, and when it was first seen evicted.
type progress struct {
	enough, some progressMark
	evicted      time.Time
}

// progressMark is how many bytes had been written to a subscriber at a time.
type progressMark struct {
	written int64
	at      time.Time
}

// since returns how long ago the subscriber last took that many bytes or was idle, and moves the mark if that is now.
func (m *progressMark) since(now progressMark, bytes int64, idle bool) time.Duration {
	if idle || now.written-m.written >= bytes || m.at.IsZero() {
		*m = now
	}
	return now.at.Sub(m.at)
}

// evictIfSlow evicts a subscriber that is too slow while others need the memory that it holds.
func (c *connection) evictIfSlow(at time.Time) {
	h, b, now := c.hook, c.backlog, progressMark{c.written.Load(), at}
	b.mu.Lock()
	behind, blocksPublishers := b.size > minBuffer, b.waiters > 0 || b.refused
	required := min(max(b.size/8, minProgress), maxProgress)
	b.mu.Unlock()
	sendingStored := c.reservations.Load() > 0 && c.writing.Load()
	blocksSessions := sendingStored && h.sendMemory.waiters.Load() > 0
	memoryNeeded := blocksSessions || behind && h.backlogMemory.nearlyFull()
	if c.evicted.Load() {
		if c.progress.evicted.IsZero() {
			c.progress.evicted = at
		}
		if memoryNeeded || at.Sub(c.progress.evicted) >= evictGrace {
			c.closeSocket()
		}
		return
	}
	slow := c.progress.enough.since(now, required, !behind && !sendingStored) >= h.limits.Stall
	stopped := c.progress.some.since(now, 1, !sendingStored) >= h.limits.Stall/stoppedDivisor
	if slow && (blocksPublishers || memoryNeeded) || stopped && blocksSessions {
		h.Log.Warn("disconnecting a subscriber that is too slow while its messages fill the memory", "client", c.client.ID)
		c.evict(errStalled)
	}
}

// evictFurthestBehind frees memory at once, whatever progress the subscribers make.
func (h *hook) evictFurthestBehind() {
	h.evicting.Lock()
	defer h.evicting.Unlock()
	if !h.backlogMemory.farOverLimit() {
		return
	}
	var furthest *connection
	largest := int64(minBuffer)
	for c := range h.allConnections {
		c.backlog.mu.Lock()
		if !c.backlog.closed && c.backlog.size > largest {
			furthest, largest = c, c.backlog.size
		}
		c.backlog.mu.Unlock()
	}
	if furthest != nil {
		h.Log.Warn("disconnecting the subscriber that is furthest behind, since messages are far over the memory limit", "client", furthest.client.ID)
		furthest.evict(errStalled)
	}
}

// evict disconnects a client with a reason, which only MQTT 5 can carry. The client is left
// to close the socket, since a reset could destroy the reason before it has read that far.
func (c *connection) evict(reason packets.Code) {
	if c.evicted.Swap(true) {
		return
	}
	c.backlog.close()
	if c.client.Properties.ProtocolVersion < 5 {
		c.closeSocket()
		return
	}
	go c.sendPacket(disconnectPacket(reason))
}

// evictSlowSender ends a client that takes too long to send a large packet, while others wait for its memory.
func (c *connection) evictSlowSender(reason error) {
	c.hook.Log.Warn("disconnecting a client that sends too slowly", "client", c.client.ID, "error", reason)
	c.sendDisconnect(packets.ErrQuotaExceeded)
	c.closeSocket()
}
