package storage

import (
	"cmp"
	"log/slog"
	"math"
	"time"

	"github.com/restante-mq/restante/storage/internal/committer"
)

// DefaultBroker is the default of [Options.Broker].
const DefaultBroker = "QueueServer"

// Options configures a store. The zero value is the default.
type Options struct {
	// Broker and Identity name the partition. An identity without a name is
	// found by [Identity.Resolve]. If that gives the host name, the store joins
	// the partition that the broker's other processes use.
	Broker   string
	Identity Identity
	// Schema is the SQL schema that holds the tables, on a server that has
	// schemas. By default it is the connection's.
	Schema string
	// SkipMigrations makes an old schema [ErrSchemaOld] instead of upgrading it.
	SkipMigrations bool
	// ReadOnly creates, migrates and sweeps nothing, and makes each write
	// [ErrReadOnly]. If there is no store, opening it is [ErrNotFound]. If only the
	// partition is missing, each read of it is, and the others can still be listed.
	ReadOnly bool
	// AcceptDataLoss opens a database whose settings may lose or evict confirmed
	// messages, which is otherwise [ErrNotDurable].
	AcceptDataLoss bool
	// MaxBody is the largest body accepted: [DefaultMaxBody], or up to [MaxBody].
	MaxBody int
	// SweepInterval is the time between background sweeps, 30 seconds by default.
	SweepInterval time.Duration
	// DisableSweeper leaves it to the program to call [Store.Sweep].
	DisableSweeper bool
	// PollInterval is the longest that waiting consumers go without polling for
	// what other processes have sent, 100 milliseconds by default.
	PollInterval time.Duration
	// CommitTimeout is when a commit is given up, 30 seconds by default.
	CommitTimeout time.Duration
	// SettingsFile is the file that the DSN came from, for suggested commands to name.
	SettingsFile string
	// Logger takes warnings. By default it is [slog.Default].
	Logger *slog.Logger
	// Tracer, unless nil, makes spans for sends, publishes and handling: see package adapters/otel.
	Tracer Tracer
}

func (o Options) resolve() (Options, error) {
	identity, err := o.Identity.Resolve()
	if err != nil {
		return o, err
	}
	o.Identity = identity
	o.Broker = cmp.Or(o.Broker, DefaultBroker)
	o.MaxBody = cmp.Or(o.MaxBody, DefaultMaxBody)
	o.SweepInterval = cmp.Or(o.SweepInterval, 30*time.Second)
	o.PollInterval = cmp.Or(o.PollInterval, 100*time.Millisecond)
	o.CommitTimeout = cmp.Or(o.CommitTimeout, 30*time.Second)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.MaxBody < 0 || o.MaxBody > MaxBody {
		return o, invalid("the body limit %d is not between 1 and %d bytes", o.MaxBody, MaxBody)
	}
	return o, cmp.Or(
		checkName("broker name", o.Broker),
		checkName("storage identity", o.Identity.Name),
		checkDuration("sweep interval", o.SweepInterval),
		checkDuration("poll interval", o.PollInterval),
		checkDuration("commit timeout", o.CommitTimeout),
	)
}

// SendOption changes how a message is sent or published.
type SendOption func(*outgoing)

// Remember refuses to store the ID a second time within window, even once the
// message has been acknowledged.
func Remember(window time.Duration) SendOption {
	return func(o *outgoing) { o.remember = window }
}

// Mandatory makes a publish that would reach no queue [ErrNoSubscribers].
func Mandatory() SendOption {
	return func(o *outgoing) { o.mandatory = true }
}

// DefaultLease is the default of [Lease].
const DefaultLease = 30 * time.Second

// ReceiveOption changes how messages are received or consumed.
type ReceiveOption func(*receiving)

// Max is the most messages taken at once, up to [MaxReceive]. For a receive it
// is 1 by default. For a consumer it bounds the prefetch, and is 512 by default.
func Max(n int) ReceiveOption {
	return func(r *receiving) { r.count = n }
}

// Limit is the most messages that a consumer takes in all. After that it behaves
// as though the [Wait] had passed.
func Limit(n int) ReceiveOption {
	return func(r *receiving) { r.limit = n }
}

// Lease is how long other consumers are kept from a message that was received.
// A consumer renews it, so there it is how soon a crashed one is replaced.
func Lease(d time.Duration) ReceiveOption {
	return func(r *receiving) { r.lease = d }
}

// Wait is how long to wait on an empty queue. By default a receive does not
// wait, and a consumer waits for ever.
func Wait(d time.Duration) ReceiveOption {
	return func(r *receiving) { r.wait, r.forever = d, false }
}

// Forward says that the messages are only passed on, as a broker does to its
// clients. A crash of this process is then no fault of theirs, so a lease that
// lapses refunds its attempt. Only a nack or a rejection makes a dead letter.
func Forward() ReceiveOption {
	return func(r *receiving) { r.forward = true }
}

// receiving is the settings of a receive, or of a consumer's receives.
type receiving struct {
	queue        string
	count, limit int
	lease        time.Duration
	// wait is as given, and deadline when it ends for the current call. Neither counts if forever is set.
	wait     time.Duration
	deadline time.Time
	forever  bool
	// ahead, forward and isolated are as in [driver.Receiver].
	ahead, forward, isolated bool
	// consumer is nil for a plain receive.
	consumer *Consumer
}

// waitLeft is zero or less once the wait has passed.
func (r *receiving) waitLeft() time.Duration {
	if r.forever {
		return committer.Forever
	}
	return time.Until(r.deadline)
}

func (r receiving) with(options []ReceiveOption) (receiving, error) {
	r.lease, r.limit = DefaultLease, math.MaxInt
	for _, option := range options {
		option(&r)
	}
	if r.count < 1 || r.count > MaxReceive {
		return r, invalid("the number to take, %d, is not between 1 and %d", r.count, MaxReceive)
	}
	if r.limit < 1 {
		return r, invalid("the limit %d is not positive", r.limit)
	}
	r.count = min(r.count, r.limit)
	return r, cmp.Or(checkQueue(r.queue), checkLease(r.lease), checkDuration("wait", r.wait))
}

func checkLease(lease time.Duration) error {
	if lease <= 0 {
		return invalid("lease %v is not positive", lease)
	}
	return checkDuration("lease", lease)
}

// checkRenewedLease leaves time to renew a lease before it ends.
func checkRenewedLease(lease time.Duration) error {
	const least = 50 * time.Millisecond
	if lease < least {
		return invalid("lease %v is too short to renew; the least is %v", lease, least)
	}
	return checkDuration("lease", lease)
}
