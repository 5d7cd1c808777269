package mochi

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/restante-mq/restante/internal/async"
)

const (
	// takeSize is about how many bytes of a backlog are taken to be sent at a time.
	takeSize = 128 << 10
	// maxAliases and maxAliasedTopic bound the topic aliases kept for a client, whatever it allows.
	maxAliases, maxAliasedTopic = 64, 256
)

// pending is an element of a backlog: a message, a retained message that is
// only in the store, or a search for more retained messages.
type pending struct {
	sendOptions
	message  *message
	retained *retainedMessage
	search   *retainedSearch
	// packetID is assigned when it is taken to be sent.
	packetID uint16
	// loan is nil unless the message is still in another session's queue.
	loan *loan
}

func (p *pending) size() int64 {
	if p.message == nil {
		return pendingOverhead
	}
	return pendingOverhead + p.message.size()
}

// backlog has the messages for a connection that are not in a stored queue, in order.
// It replaces mochi's in-flight table and write queue.
type backlog struct {
	*connection
	// ready wakes run.
	ready async.Signal
	// aliases are the topic aliases that the client has been sent. Only run uses them.
	aliases map[string]uint16
	// warned is true once a dropped message has been logged.
	warned atomic.Bool

	mu    sync.Mutex
	queue []pending
	// size counts the bytes of what has been pushed and not yet written.
	size int64
	// inflight maps each packet ID in use to the type of acknowledgement that it awaits.
	inflight map[uint16]byte
	lastID   uint16
	// held has the shared subscriptions' messages of QoS 1 that are in flight, in order. They count towards size.
	held []pending
	// paused keeps messages from coming before the CONNACK, and retained ones before their SUBACK.
	paused, started, closed bool
	// shedding is true from when a publisher of QoS 0 gave up waiting until the backlog is empty. It drops such messages while full.
	shedding bool
	// waiters counts the publishers that wait for room with no deadline. shrunk wakes every waiting publisher when size falls.
	waiters int
	shrunk  async.Broadcast
	// refused is true if a message was refused because the backlog is full, and it has been full since.
	refused bool
}

// push adds a message, and reports whether its publisher should wait for room. Only one of QoS 0 may be dropped.
func (b *backlog) push(p pending) (full bool) {
	memory := &b.hook.backlogMemory
	b.mu.Lock()
	closed := b.closed
	dropped := p.qos == 0 && !memory.fits(b.size, p.size()) && (b.shedding || memory.free() <= 0)
	if !dropped && !closed {
		b.queue = append(b.queue, p)
		b.chargeLocked(p)
		b.wakeLocked()
		full = b.fullLocked()
	}
	b.mu.Unlock()
	if dropped {
		b.discard(p.message, "it is too far behind for a message of QoS 0")
	} else if closed {
		b.giveUp(p)
	}
	return full
}

// pushRetained adds a subscription's retained messages, and pauses the backlog until resume.
func (b *backlog) pushRetained(elements []pending) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(elements) > 0 && !b.closed {
		b.queue, b.paused = append(b.queue, elements...), true
		b.chargeLocked(elements...)
	}
}

func (b *backlog) resume() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.paused = false
	b.wakeLocked()
}

// wakeLocked starts or signals run, if there is something to send.
func (b *backlog) wakeLocked() {
	if len(b.queue) == 0 || b.paused {
		return
	}
	if !b.started {
		b.started = true
		go b.run()
	}
	b.ready.Send()
}

// close gives up what has not been sent or acknowledged.
func (b *backlog) close() {
	b.mu.Lock()
	left := slices.Concat(b.held, b.queue)
	b.closed = true
	b.refundLocked(left...)
	atomic.AddInt64(&b.hook.server.Info.Inflight, -int64(len(b.inflight)))
	b.queue, b.held, b.inflight = nil, nil, nil
	b.mu.Unlock()
	b.giveUp(left...)
}

// giveUp leaves the messages of shared subscriptions to other members, and discards the rest.
func (b *backlog) giveUp(elements ...pending) {
	var shared []pending
	for _, p := range elements {
		if p.loan != nil {
			p.loan.settled <- false
			b.hook.startReassigning(p.share)
		} else if p.share != "" {
			shared = append(shared, p)
		}
	}
	b.hook.passOn(shared)
}

func (b *backlog) run() {
	for {
		elements := b.take()
		if len(elements) == 0 {
			if !async.Wait(b.ctx, b.ready) {
				return
			}
			continue
		}
		err := b.send(elements)
		b.mu.Lock()
		b.refundLocked(elements...)
		b.mu.Unlock()
		if err != nil {
			b.fail(err)
			return
		}
	}
}

// take removes the next messages that the client's Receive Maximum has room for, and assigns their packet IDs. A search comes alone.
func (b *backlog) take() []pending {
	window := int(cmp.Or(b.client.Properties.Props.ReceiveMaximum, b.hook.server.Options.Capabilities.MaximumInflight))
	b.mu.Lock()
	defer b.mu.Unlock()
	n, size := 0, int64(0)
	for ; !b.paused && n < len(b.queue) && size < takeSize; n++ {
		p := &b.queue[n]
		if p.search != nil {
			n = max(n, 1)
			break
		}
		if p.qos > 0 {
			if len(b.inflight) >= window {
				break
			}
			b.lastID = nextPacketID(b.lastID, b.inflight)
			p.packetID, b.inflight[b.lastID] = b.lastID, ackTypeFor(p.qos)
			atomic.AddInt64(&b.hook.server.Info.Inflight, 1)
		}
		if p.qos == 1 && p.share != "" {
			b.held = append(b.held, *p)
			b.chargeLocked(*p)
		}
		size += p.size()
	}
	taken := append([]pending(nil), b.queue[:n]...)
	clear(b.queue[:n])
	b.queue = b.queue[n:]
	if len(b.queue) == 0 {
		b.queue = nil
	}
	return taken
}

// send writes messages, or puts a search's next page at the head of the backlog.
func (b *backlog) send(elements []pending) error {
	if s := elements[0].search; s != nil {
		page := b.hook.retained.page(s)
		b.mu.Lock()
		defer b.mu.Unlock()
		if !b.closed {
			b.chargeLocked(page...)
			b.queue = append(page, b.queue...)
		}
		return nil
	}
	w := writer{connection: b.connection}
	for i := range elements {
		if err := b.sendOne(&w, &elements[i]); err != nil {
			return err
		}
	}
	return w.flush()
}

func (b *backlog) sendOne(w *writer, p *pending) error {
	h, m := b.hook, p.message
	if p.retained != nil {
		room := reservation{connection: b.connection}
		defer room.release()
		var err error
		m, err = h.loadRetained(&room, p.retained)
		if err != nil {
			return err
		}
	}
	gone := m == nil || m.expiry > 0 && expired(m.expiry, time.Now().Unix())
	if gone || p.onSubscribe && !h.hooks.OnACLCheck(b.client, m.topic, false) {
		b.freePacketID(p.packetID, false)
		return nil
	}
	pk := p.applyTo(m.packet())
	pk.PacketID = p.packetID
	if p.qos > 0 {
		h.hooks.OnQosPublish(b.client, pk, pk.Created, 0)
	}
	err := w.add(b.withAlias(pk))
	switch {
	case errors.Is(err, packets.ErrPacketTooLarge):
		b.freePacketID(p.packetID, false)
		b.discard(m, "it is larger than the client's Maximum Packet Size")
		return nil
	case err == nil && p.onSubscribe:
		h.hooks.OnRetainPublished(b.client, pk)
	}
	return err
}

// withAlias gives a PUBLISH a topic alias. A client with a Maximum Packet Size gets
// none, since the packet that defines an alias might then be too large for it.
func (b *backlog) withAlias(pk packets.Packet) packets.Packet {
	client := &b.client.Properties.Props
	if client.TopicAliasMaximum == 0 || client.MaximumPacketSize > 0 || len(pk.TopicName) > maxAliasedTopic {
		return pk
	}
	alias, known := b.aliases[pk.TopicName]
	switch {
	case known:
		pk.TopicName = ""
	case len(b.aliases) < min(maxAliases, int(client.TopicAliasMaximum)):
		if b.aliases == nil {
			b.aliases = map[string]uint16{}
		}
		alias = uint16(len(b.aliases) + 1)
		b.aliases[pk.TopicName] = alias
	default:
		return pk
	}
	pk.Properties.TopicAlias, pk.Properties.TopicAliasFlag = alias, true
	return pk
}

func (b *backlog) discard(m *message, why string) {
	h := b.hook
	atomic.AddInt64(&h.server.Info.MessagesDropped, 1)
	if b.warned.CompareAndSwap(false, true) {
		h.Log.Warn("dropping a subscriber's messages", "client", b.client.ID, "reason", why)
	}
	h.hooks.OnPublishDropped(b.client, m.packet())
}

// freePacketID ends an exchange, which makes room for the next message.
func (b *backlog) freePacketID(packetID uint16, acknowledged bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.inflight[packetID] != 0 {
		delete(b.inflight, packetID)
		atomic.AddInt64(&b.hook.server.Info.Inflight, -1)
		b.wakeLocked()
	}
	if at := slices.IndexFunc(b.held, func(p pending) bool { return p.packetID == packetID }); at >= 0 {
		if l := b.held[at].loan; l != nil {
			l.settled <- acknowledged
		}
		b.refundLocked(b.held[at])
		copy(b.held[1:], b.held[:at]) // which is nothing, since clients acknowledge in order
		b.held[0], b.held = pending{}, b.held[1:]
	}
}

// handleAck takes a PUBACK, PUBREC or PUBCOMP. mochi must see none, since it would
// match them against the packet IDs of the client's own messages.
func (b *backlog) handleAck(pk *packets.Packet) {
	kind, failed := pk.FixedHeader.Type, pk.ReasonCode >= packets.ErrUnspecifiedError.Code
	b.mu.Lock()
	awaited := b.inflight[pk.PacketID] == kind
	if awaited && kind == packets.Pubrec && !failed {
		b.inflight[pk.PacketID] = packets.Pubcomp
	}
	b.mu.Unlock()
	switch {
	case kind == packets.Pubrec && !failed:
		b.sendPacket(controlPacket(packets.Pubrel, pk.PacketID))
	case awaited:
		b.freePacketID(pk.PacketID, true)
		b.hook.hooks.OnQosComplete(b.client, *pk)
	}
}
