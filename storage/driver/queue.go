package driver

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"
)

// QueueSettings reads and changes the policies and subscriptions of queues.
type QueueSettings interface {
	// Catalog reads the settings of some queues. It is polled with a
	// filter, and should then spend little or nothing on the other queues.
	Catalog(ctx context.Context, filter QueueFilter) (Catalog, error)

	// UpdateQueue changes a queue's policy and whether it is paused, in one atomic step, and
	// creates the queue if it is new. It calls update, perhaps more than once, with the
	// settings as they are stored but without subscriptions, and stores what update leaves there.
	UpdateQueue(ctx context.Context, queue string, update func(*Queue), fence Fence) error

	// Subscribe adds a pattern with its selector, which may be empty, and creates the queue if it
	// is new. If the pattern is there already, its selector is replaced. A driver never evaluates one.
	Subscribe(ctx context.Context, queue, pattern, selector string, fence Fence) error

	// Unsubscribe removes one of a queue's patterns, or all if pattern is empty.
	Unsubscribe(ctx context.Context, queue, pattern string, fence Fence) error

	// RemoveQueues removes each queue that has no delivery in any lane and no subscription,
	// is not paused, and still has the policy given. It returns how many. Nothing of them is
	// left, and no other call is harmed: whatever any process or open transaction sends to
	// such a name, before or after, is kept in a queue of that name.
	RemoveQueues(ctx context.Context, queues []Queue, fence Fence) (int, error)
}

// Unlimited, as a policy's MaxAttempts, retries for ever.
const Unlimited = -1

// Policy says how a queue treats failure. The zero value is the default.
type Policy struct {
	// MaxAttempts is how often a message is handed out before it becomes a dead
	// letter: 7 by default, or [Unlimited]. A last attempt is never prefetched,
	// so a limit of 1 costs one commit for each message received.
	MaxAttempts int
	// Backoff is the wait after the first nack, 1 second by default. It doubles
	// with each attempt. Each wait is up to a quarter longer, at random.
	Backoff time.Duration
	// MaxBackoff ends the doubling: by default at 1 minute, or at Backoff if
	// that is longer.
	MaxBackoff time.Duration
	// DeadLetterExpired keeps expired messages as dead letters.
	DeadLetterExpired bool
	// Strict leases only the queue's head, across all processes. The rest wait
	// until it is acknowledged, expires or dies.
	Strict bool
	// HoldOnDead keeps a key's later messages waiting when one of its messages dies, until
	// that dead letter is replayed or deleted. A strict queue waits while it has any dead letter.
	HoldOnDead bool
}

// WithDefaults returns the policy with its unset fields filled in.
func (p Policy) WithDefaults() Policy {
	p.MaxAttempts = cmp.Or(p.MaxAttempts, 7)
	p.Backoff = cmp.Or(p.Backoff, time.Second)
	p.MaxBackoff = cmp.Or(p.MaxBackoff, max(time.Minute, p.Backoff))
	return p
}

// Exhausted reports whether no attempt is left after so many.
func (p Policy) Exhausted(attempts int) bool {
	limit := p.WithDefaults().MaxAttempts
	return limit != Unlimited && attempts >= limit
}

// Delay returns the back-off after the given attempt has failed.
func (p Policy) Delay(attempt int) time.Duration {
	p = p.WithDefaults()
	wait := p.Backoff
	for ; attempt > 1 && wait < p.MaxBackoff; attempt-- {
		wait *= 2
	}
	return min(wait, p.MaxBackoff)
}

// Jitter lengthens a back-off by up to a quarter, so that messages that failed together do not return together.
func Jitter(wait time.Duration) time.Duration { return wait + rand.N(wait/4+1) }

// Queue is a queue's settings.
type Queue struct {
	Name   string
	Policy Policy
	// Paused stops all receiving. Sends go on.
	Paused bool
	// Patterns are its subscriptions, in byte order.
	Patterns []string
	// Selectors has the selector of each pattern that has one, and is nil if none does.
	Selectors map[string]string
}

// AppendSubscription adds a pattern, with its selector unless that is empty, after those that q has.
func AppendSubscription(q *Queue, pattern, selector string) {
	q.Patterns = append(q.Patterns, pattern)
	if selector == "" {
		return
	}
	if q.Selectors == nil {
		q.Selectors = map[string]string{}
	}
	q.Selectors[pattern] = selector
}

// QueueFilter picks queues by one of its fields. The zero value picks all.
type QueueFilter struct {
	// Names, unless nil, picks those queues. They are distinct, and may be none.
	Names []string
	// Prefix is what their names begin with. It is UTF-8.
	Prefix string
}

// Named picks the given queues and no other, so with no names a [Catalog] has only its version.
func Named(names ...string) QueueFilter { return QueueFilter{Names: append([]string{}, names...)} }

// Catalog is the settings of some queues, in the byte order of their names.
type Catalog struct {
	// Version is never zero, and becomes a [NewVersion] whenever a subscription comes, changes or goes.
	// Queues is at least as recent.
	Version int64
	Queues  []Queue
}

// NewVersion returns the version for a change of subscriptions or of a record. It is random, since a count
// would repeat itself once a database has gone back in time. It is above 1, the version of a
// partition that has never had a subscription, and a float64 holds it exactly.
func NewVersion() int64 { return 1<<51 + rand.Int64N(1<<51) }
