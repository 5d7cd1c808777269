package zeromq

import "time"

// The protocol's own times.
const (
	// redeliverAfter is how long a delivery waits for its ACK.
	redeliverAfter = time.Second
	// lapseAfter is how long a registration lasts without a REGISTER or PING.
	lapseAfter = 10 * time.Second
)

// What a peer may send in one message. More ends its connection.
const (
	maxFrames   = 64
	messageTime = time.Minute
	// fieldBytes is the room beside the body, in a command or a broadcast.
	fieldBytes        = 64 << 10
	discoveryBytes    = 4 << 10
	subscriptionBytes = 2 << 10
)

// What one connection may make the server keep.
const (
	// maxSubscriptions bounds its registrations, or its broadcast prefixes.
	maxSubscriptions = 1024
	// broadcastBacklog is the unsent bytes at which a subscriber misses messages.
	broadcastBacklog = 8 << 20
	// deliveryBacklog is the unsent bytes at which it gets no more deliveries.
	deliveryBacklog = 256 << 10
	// replyBacklog is the unsent bytes, beyond one message, at which its commands are no longer read.
	replyBacklog = 8 << 20
	// publishWindow is the bytes of publishes that may be on their way to the store.
	publishWindow = 8 << 20
)

// What the server keeps for clients that may return.
const (
	// maxOrphans bounds the registrations whose connections have ended, and
	// forgetAfter is how long a PING can still revive one of them.
	maxOrphans  = 16 << 10
	forgetAfter = 5 * time.Minute
	// ackWindow is how long after its latest delivery a message can be acknowledged.
	ackWindow       = time.Minute
	cleanupInterval = 500 * time.Millisecond
)
