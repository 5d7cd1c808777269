package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

// The defaults of [IngestOptions], beside the timeouts of [Options].
const (
	DefaultIngestWindow = 1000
	DefaultRemember     = 7 * 24 * time.Hour
	DefaultIdle         = 2 * time.Second
)

const (
	// pause is how long a source must be silent for an ingest to look up from reading.
	pause = 100 * time.Millisecond
	// countInterval is how often the backlog is counted for [IngestOptions.Progress].
	countInterval = time.Second
)

// IngestOptions configures an ingest. The zero value is the default.
type IngestOptions struct {
	// Window is the most messages stored in one commit: 1,000, or fewer.
	Window int
	// Timeout and StartTimeout are as in [Options].
	Timeout, StartTimeout time.Duration
	// Remember is how long a redelivery is recognised after its message was stored, 7 days by default.
	Remember time.Duration
	// UntilEmpty ends the ingest once the source has nothing left.
	UntilEmpty bool
	// Idle is the silence that counts as empty where a source cannot count its messages, 2 s by default.
	Idle time.Duration
	// Progress, unless nil, is called after each commit and each count of the backlog.
	Progress func(Ingested)
	// Logger takes warnings. By default it is [slog.Default].
	Logger *slog.Logger
}

// Ingested counts what an ingest has done.
type Ingested struct {
	// Stored messages are in the queue, and Refused ones among its dead letters. Duplicates added nothing.
	Stored, Refused, Duplicates int
	// Backlog is about how many messages the source has left, or [UnknownBacklog].
	Backlog int64
}

func (o IngestOptions) resolve() (IngestOptions, error) {
	shared, err := Options{
		Window: cmp.Or(o.Window, DefaultIngestWindow), Timeout: o.Timeout, StartTimeout: o.StartTimeout, Logger: o.Logger,
	}.resolve()
	o.Window, o.Timeout, o.StartTimeout, o.Logger = shared.Window, shared.Timeout, shared.StartTimeout, shared.Logger
	o.Remember, o.Idle = cmp.Or(o.Remember, DefaultRemember), cmp.Or(o.Idle, DefaultIdle)
	if err == nil && (o.Idle < 0 || o.Remember < 0 || o.Remember > farAhead) {
		err = fmt.Errorf("%w: the idle time and the time to remember IDs must be positive, and the latter under 99 years", storage.ErrInvalid)
	}
	return o, err
}

// Ingest moves a source's messages into a queue, in order, until ctx ends. Each is acknowledged to the
// source after it is stored, and its ID is remembered, so that a redelivery adds nothing.
// A message that the store refuses becomes a dead letter.
//
// It waits through outages of the broker and of the database. It fails with [ErrSettings] if the broker turns
// down its first connection. The end of ctx is an error only with [IngestOptions.UntilEmpty].
func Ingest(ctx context.Context, store *storage.Store, queue string, source Source, options IngestOptions) (Ingested, error) {
	options, err := options.resolve()
	if err != nil {
		return Ingested{}, err
	}
	log := options.Logger.With("queue", queue, "source", source.String())
	in := &ingest{
		IngestOptions: options, source: source, outage: outage{job: "ingest", of: "broker", log: log},
		to: &keeper{
			store: store, queue: queue, scope: source.String(), remember: options.Remember, log: log,
			outage: outage{job: "ingest", of: "database", log: log}, counts: Ingested{Backlog: UnknownBacklog},
		},
	}
	defer in.disconnect(ctx)
	if err = in.run(ctx); err != nil {
		err = fmt.Errorf("ingest from %s: %w", source, err)
	}
	return in.to.counts, err
}

// ingest is the broker's side of [Ingest].
type ingest struct {
	IngestOptions
	source Source
	to     *keeper
	outage outage
	// reader is nil between connections.
	reader Reader
	// starting is true while the first reader has given no message.
	starting bool
	// active is when the reader was opened or last acknowledged, and counted when it last gave its backlog.
	active, counted time.Time
	// drained says that the source looked empty, and that nothing has come since.
	drained bool
}

func (in *ingest) run(ctx context.Context) error {
	// The queue's name is checked first, since a source may make a subscription of it.
	if err := in.to.check(ctx); err != nil {
		return err
	}
	if err := in.outage.connectFirst(ctx, in.StartTimeout, in.connect); err != nil {
		return err
	}
	in.starting = true
	for ctx.Err() == nil {
		arrivals, err := in.read(ctx)
		switch {
		case err != nil:
		case len(arrivals) > 0:
			if err := in.to.keep(ctx, arrivals); err != nil {
				if ctx.Err() == nil {
					return err
				}
				in.to.log.WarnContext(ctx, "stopped before some messages were stored; the source keeps them", "error", err)
				continue
			}
			err = in.acknowledge(ctx, len(arrivals))
		case in.drained && ctx.Err() == nil:
			in.to.counts.Backlog = 0
			return nil
		}
		if err == nil {
			err = in.count(ctx, len(arrivals) == 0)
		}
		if err != nil {
			if in.starting && errors.Is(err, ErrSettings) {
				return err
			}
			in.disconnect(ctx)
			in.outage.wait(ctx, err)
		}
	}
	if in.UntilEmpty {
		return fmt.Errorf("the source is not empty yet: %w", context.Cause(ctx))
	}
	return nil
}

// connect opens a reader, unless there is one.
func (in *ingest) connect(ctx context.Context) error {
	if in.reader != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, in.Timeout)
	defer cancel()
	reader, err := in.source.Open(ctx, Reading{Queue: in.to.queue, Window: in.Window, Timeout: in.Timeout})
	if err == nil {
		in.reader, in.active, in.counted = reader, time.Now(), time.Time{}
	}
	return err
}

func (in *ingest) disconnect(ctx context.Context) {
	if in.reader == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(in.Timeout, stopGrace))
	defer cancel()
	in.reader.Close(ctx)
	in.reader, in.starting, in.drained = nil, false, false
}

// read returns no messages after a pause.
func (in *ingest) read(ctx context.Context) ([]Arrival, error) {
	if err := in.connect(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, pause)
	defer cancel()
	return in.reader.Read(ctx)
}

func (in *ingest) acknowledge(ctx context.Context, n int) error {
	in.starting, in.drained = false, false
	if left := &in.to.counts.Backlog; *left > 0 {
		*left = max(*left-int64(n), 0)
	}
	in.report()
	ctx, cancel := async.WithGrace(ctx, stopGrace)
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, in.Timeout)
	defer cancel()
	if err := in.reader.Ack(ctx); err != nil {
		return fmt.Errorf("acknowledge: %w", err)
	}
	in.active = time.Now()
	in.outage.end(ctx)
	return nil
}

// count asks for the backlog when that is due. This also finds a broker that has fallen silent.
func (in *ingest) count(ctx context.Context, idle bool) error {
	interval := in.Timeout
	if in.Progress != nil {
		interval = min(interval, countInterval)
	}
	if ctx.Err() != nil || time.Since(in.counted) < interval && (!idle || !in.UntilEmpty) {
		return nil
	}
	silence := time.Since(in.active) // time spent waiting for the answer must not count
	ctx, cancel := context.WithTimeout(ctx, in.Timeout)
	defer cancel()
	backlog, err := in.reader.Backlog(ctx)
	if err != nil {
		return fmt.Errorf("count the messages left: %w", err)
	}
	in.counted, in.to.counts.Backlog = time.Now(), backlog
	in.drained = in.UntilEmpty && idle && (backlog == 0 || backlog == UnknownBacklog && silence >= in.Idle)
	if silence > 10*pause { // a reader that fails as soon as it is used must not reset the back-off
		in.outage.end(ctx)
	}
	in.report()
	return nil
}

func (in *ingest) report() {
	if in.Progress != nil {
		in.Progress(in.to.counts)
	}
}
