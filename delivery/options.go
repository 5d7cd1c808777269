package delivery

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/restante-mq/restante/storage"
)

// Options configures a broker. The zero value is the default.
type Options struct {
	Limits Limits
	// Budget, unless nil, is shared with other protocols, and has the limits in place of Limits.
	Budget *Budget
	// Temp takes the non-persistent messages that are past the memory limit. The
	// broker empties it, so it must be a partition of its own. Its limits apply to
	// every message that could spill, with its ID and 5 more bytes counted among
	// the headers. Without one, nothing spills.
	Temp *storage.Store
	// TempFolder takes the file for the large messages that clients are slow to
	// read: see [Payload]. By default it is [os.TempDir].
	TempFolder string
	// Recovery says what to keep of which topics. The first whose pattern
	// matches a topic applies, and with none nothing is kept.
	Recovery []Recovery
	// Lease is how soon the messages that a crashed broker had handed out return,
	// [storage.DefaultLease] by default.
	Lease time.Duration
	// Logger takes warnings. By default it is [slog.Default].
	Logger *slog.Logger
}

// Limits are in bytes. A message counts once in memory, and in a store once for
// each queue or subscriber that has it. A send is admitted while any room is left.
type Limits struct {
	// Memory bounds the non-persistent messages and live subscribers' backlogs, 64 MiB by default.
	// Past it they spill to [Options.Temp]; without one, or past Temp or Store, the producer waits.
	// A queue that is being consumed may still have 64 KiB ready, so that it keeps flowing.
	// Messages on their way in may take half as much again, and so may those on their way out.
	Memory int64
	// Temp bounds what has spilled, and apart from that the file of [Payload]s. It is 1 GiB by default.
	Temp int64
	// Store bounds the partition's messages, dead letters included. By default nothing does.
	Store int64
	// Recovery bounds what all recovery policies keep, 64 MiB by default. The oldest go first.
	Recovery int64
	// Refuse answers a send that has no room with [ErrFull], instead of making it wait.
	Refuse bool
	// Stall is how long a client may keep others from room that it does not use,
	// 10 seconds by default. A live subscriber then ends with [ErrStalled].
	Stall time.Duration
}

func (o Options) resolve() (Options, error) {
	l := &o.Limits
	if min(l.Memory, l.Temp, l.Store, l.Recovery) < 0 || l.Stall < 0 {
		return o, invalid("a limit is negative")
	}
	if o.Budget != nil && *l != (Limits{}) {
		return o, invalid("the options have both limits and a budget, which has its own")
	}
	l.Memory, l.Temp, l.Recovery = cmp.Or(l.Memory, 64<<20), cmp.Or(l.Temp, 1<<30), cmp.Or(l.Recovery, 64<<20)
	l.Stall = cmp.Or(l.Stall, 10*time.Second)
	o.Lease, o.Logger = cmp.Or(o.Lease, storage.DefaultLease), cmp.Or(o.Logger, slog.Default())
	for _, recovery := range o.Recovery {
		if err := recovery.check(); err != nil {
			return o, err
		}
	}
	return o, nil
}

// Mode says how a session's messages are acknowledged.
type Mode int

// The modes.
const (
	// Auto, the default, acknowledges a message before Receive returns it, or once a listener has handled it.
	Auto Mode = iota
	// Client leaves it to [Session.Ack], [Received.Ack] or a [Tx].
	Client
	// DupsOK is like Auto, but acknowledges in batches, up to 100 ms later, so a crash repeats more.
	DupsOK
	// Transacted holds back sends and acknowledgements until [Session.Commit].
	Transacted
)

// Sending says when [Session.Send] waits for the broker.
type Sending int

// The choices. A send inside a transaction never waits; the commit does.
const (
	// WaitIfPersistent, the default, waits only for a message that is stored.
	WaitIfPersistent Sending = iota
	// WaitAlways reports a non-persistent message's refusal at once too.
	WaitAlways
	// WaitNever returns before a persistent message is durable.
	WaitNever
)

// Admission says which sends are accepted.
type Admission int

// The policies.
const (
	// Always, the default, accepts a message whether or not anybody is there to receive it.
	Always Admission = iota
	// WhileConsumed accepts it only while this broker has a consumer that it would
	// reach, and otherwise refuses with [ErrNoConsumer]. A resend of an ID that
	// is still stored succeeds regardless.
	WhileConsumed
)

// SessionOptions configures a session. The zero value is the default.
type SessionOptions struct {
	Mode      Mode
	Sending   Sending
	Admission Admission
	// Window is how many bytes of sends may be on their way before the next one waits, 1 MiB by default.
	Window int64
	// HaltOnFailure makes a failed send or commit fail all that the session
	// submits after it, for a client that does not wait between them.
	HaltOnFailure bool
	User          User
	// Peer, unless nil, says that the client is in another process. A crash of this
	// one then costs its messages no attempt. Each needs a call of [Received.Sent].
	// Acknowledging or rejecting one that has been deleted succeeds, except in a transaction.
	Peer *Peer
}

func (o SessionOptions) resolve() (SessionOptions, error) {
	if o.Mode < Auto || o.Mode > Transacted || o.Sending < WaitIfPersistent || o.Sending > WaitNever ||
		o.Admission < Always || o.Admission > WhileConsumed || o.Window < 0 {
		return o, invalid("the session's mode, sending, admission or window is out of range")
	}
	o.Window = cmp.Or(o.Window, 1<<20)
	return o, nil
}

// MaxPrefetch is the highest [ConsumerOptions.Prefetch].
const MaxPrefetch = storage.MaxBatch

// ConsumerOptions configures a consumer. The zero value is the default.
type ConsumerOptions struct {
	// Prefetch is the most messages that the consumer may hold unacknowledged,
	// 1,000 by default. At that number it gets no more until it settles one.
	Prefetch int
	// Durable names a subscription to a topic that keeps its messages while
	// its consumer is away, until [Broker.Unsubscribe]. It belongs to the session's user,
	// and has one consumer at a time and a name of at most 504 bytes.
	Durable string
	// Selector, unless blank, limits a topic's consumer to the messages of which a JMS selector
	// is true. For a durable one the others are never stored, and it cannot change.
	Selector string
	// Retroactive begins a live subscription with what the recovery policies have kept.
	Retroactive bool
	// NoLocal keeps from a live subscriber what its own session sends.
	NoLocal bool
	// Exclusive has a queue give all its messages to this consumer, of this broker's. If there are
	// several, the oldest gets them, and the next takes over once that has closed.
	Exclusive bool
	// Browse gives copies of one queue's messages, held ones too, and then [ErrEndOfQueue].
	// Settling a copy changes nothing in the queue.
	Browse bool
	// AckTimeout, unless zero, takes back a message that has gone unacknowledged
	// for so long. That counts as a failed attempt, with no back-off, but as
	// the last one only if its session had no other message.
	AckTimeout time.Duration
}

func (o ConsumerOptions) resolve(from Destination) (ConsumerOptions, error) {
	o.Prefetch = cmp.Or(o.Prefetch, 1000)
	switch {
	case o.Prefetch < 1 || o.Prefetch > MaxPrefetch:
		return o, invalid("prefetch %d is not between 1 and %d", o.Prefetch, MaxPrefetch)
	case len(o.Durable) > maxDurable:
		return o, &storage.LimitError{What: "bytes in a durable subscription's name", Size: len(o.Durable), Limit: maxDurable}
	case o.AckTimeout < 0:
		return o, invalid("the acknowledgement timeout is negative")
	case (o.Durable != "" || o.Retroactive) && !from.IsTopic():
		return o, invalid("only a topic's consumer can be durable or retroactive")
	case o.NoLocal && (o.Durable != "" || !from.IsTopic()):
		return o, invalid("only a topic's consumer that is not durable can skip its own messages")
	case o.Browse && (from.IsTopic() || from.isTemporaryTopic() || from.manyQueues()):
		return o, invalid("a browser needs one queue, not a topic or a pattern")
	case o.Durable != "" && o.Retroactive:
		return o, invalid("a durable subscription cannot be retroactive")
	}
	return o, from.checkForConsuming()
}
