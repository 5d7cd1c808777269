package delivery_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

var (
	orders = delivery.Queue("orders")
	prices = delivery.Topic("prices")

	client = delivery.SessionOptions{Mode: delivery.Client}
	plain  = delivery.ConsumerOptions{}
)

const (
	// moment is shorter than any back-off, lease or timeout.
	moment = 10 * time.Millisecond
	// backoff is the default policy's first.
	backoff = time.Second
)

// faultyDriver lets a test delay or fail the commits that write.
type faultyDriver struct {
	driver.Driver
	fault atomic.Pointer[func() error]
	// writes counts those commits.
	writes atomic.Int64
	// unanswered has the next of them succeed, and report an unknown outcome.
	unanswered atomic.Bool
	// claimUnanswered is that for the next commit that claims.
	claimUnanswered atomic.Bool
	// blind fails every read of the queues' settings.
	blind atomic.Bool
	// purgeFailure, unless nil, is the error of every purge.
	purgeFailure atomic.Pointer[error]
	// widest is the most deliveries that one commit has added.
	widest atomic.Int64
	// behind is how far the clock that claims report is behind the host's.
	behind atomic.Int64
}

func (d *faultyDriver) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	if len(commit.Batches) > 0 {
		d.writes.Add(1)
		if fault := d.fault.Load(); fault != nil {
			if err := (*fault)(); err != nil {
				return driver.CommitResult{}, err
			}
		}
	}
	var deliveries int64
	for _, batch := range commit.Batches {
		for _, insert := range batch.Inserts {
			deliveries += int64(len(insert.Queues))
		}
	}
	d.widest.Store(max(d.widest.Load(), deliveries))
	result, err := d.Driver.Apply(ctx, commit)
	if len(commit.Batches) > 0 && d.unanswered.Swap(false) || len(commit.Claims) > 0 && d.claimUnanswered.Swap(false) {
		return driver.CommitResult{}, storage.ErrOutcomeUnknown
	}
	for i := range result.Claims {
		setBack(&result.Claims[i], time.Duration(d.behind.Load()))
	}
	return result, err
}

func (d *faultyDriver) Catalog(ctx context.Context, filter driver.QueueFilter) (driver.Catalog, error) {
	if d.blind.Load() {
		return driver.Catalog{}, storage.ErrUnavailable
	}
	return d.Driver.Catalog(ctx, filter)
}

func (d *faultyDriver) Purge(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	if failure := d.purgeFailure.Load(); failure != nil {
		return driver.StepResult{}, *failure
	}
	return d.Driver.Purge(ctx, target, step)
}

func setBack(claim *driver.ClaimResult, by time.Duration) {
	claim.Now = claim.Now.Add(-by)
	for _, deliveries := range claim.Deliveries {
		for i := range deliveries {
			if !deliveries[i].Expires.IsZero() {
				deliveries[i].Expires = deliveries[i].Expires.Add(-by)
			}
		}
	}
}

// Heads takes time, or the store would pause for none after a poll. Go's race
// detector can crash when goroutines of one bubble select on timers that are already due.
func (d *faultyDriver) Heads(ctx context.Context, queues []string) ([]driver.Head, error) {
	time.Sleep(time.Nanosecond)
	return d.Driver.Heads(ctx, queues)
}

func (d *faultyDriver) inject(fault func() error) { d.fault.Store(&fault) }
func (d *faultyDriver) fail()                     { d.inject(func() error { return storage.ErrUnavailable }) }
func (d *faultyDriver) heal()                     { d.fault.Store(nil) }

// stall blocks every write until resume.
func (d *faultyDriver) stall() (resume func()) {
	resumed := make(chan struct{})
	d.inject(func() error { <-resumed; return nil })
	return func() { close(resumed) }
}

func openStore(t *testing.T, open storage.Opener, dsn string) (*storage.Store, *faultyDriver) {
	t.Helper()
	faulty := &faultyDriver{}
	return teststore.Open(t, faultdriver.Wrap(open, func(d driver.Driver) driver.Driver {
		faulty.Driver = d
		return faulty
	}), dsn), faulty
}

// rig is a broker, and a producer that waits for every outcome.
type rig struct {
	*delivery.Broker
	t        *testing.T
	ctx      context.Context
	engine   *memory.Engine
	driver   *faultyDriver
	log      *fixture.Log
	producer *delivery.Session
}

func newRig(t *testing.T, store *storage.Store, options delivery.Options) *rig {
	t.Helper()
	r := &rig{t: t, ctx: t.Context(), log: &fixture.Log{}}
	options.Logger = r.log.Logger()
	var err error
	r.Broker, err = delivery.Open(r.ctx, store, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	r.producer = r.session(delivery.SessionOptions{Sending: delivery.WaitAlways})
	return r
}

func newMemoryRig(t *testing.T, engine *memory.Engine, options delivery.Options) *rig {
	t.Helper()
	store, faulty := openStore(t, engine.Open, "")
	r := newRig(t, store, options)
	r.engine, r.driver = engine, faulty
	return r
}

// simulate runs a test on a simulated clock, which moves only when every
// goroutine is blocked. The test fails if one outlives the broker.
func simulate(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Helper()
	simulateWith(t, delivery.Options{}, test)
}

func simulateWith(t *testing.T, options delivery.Options, test func(t *testing.T, r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newMemoryRig(t, memory.New(), options)) })
}

// eitherWay simulates a test with persistent messages, and then with others.
func eitherWay(t *testing.T, test func(t *testing.T, r *rig, kind delivery.Message)) {
	t.Helper()
	for name, kind := range map[string]delivery.Message{"persistent": {}, "non-persistent": {NonPersistent: true}} {
		t.Run(name, func(t *testing.T) { simulate(t, func(t *testing.T, r *rig) { test(t, r, kind) }) })
	}
}

// another plays a second process on the same store.
func (r *rig) another() *rig { return newMemoryRig(r.t, r.engine, delivery.Options{}) }

func (r *rig) session(options delivery.SessionOptions) *delivery.Session {
	r.t.Helper()
	s, err := r.Session(options)
	require.NoError(r.t, err)
	return s
}

func (r *rig) consumer(s *delivery.Session, from delivery.Destination, options delivery.ConsumerOptions) *delivery.Consumer {
	r.t.Helper()
	c, err := s.Consumer(r.ctx, from, options)
	require.NoError(r.t, err)
	return c
}

// reader returns a consumer in an Auto session of its own.
func (r *rig) reader(from delivery.Destination, options delivery.ConsumerOptions) *delivery.Consumer {
	r.t.Helper()
	return r.consumer(r.session(delivery.SessionOptions{}), from, options)
}

func (r *rig) send(to delivery.Destination, ids ...string) {
	r.t.Helper()
	r.sendLike(delivery.Message{}, to, ids...)
}

func (r *rig) sendLike(m delivery.Message, to delivery.Destination, ids ...string) {
	r.t.Helper()
	for _, m.ID = range ids {
		require.NoError(r.t, fixture.ErrorOf(r.producer.Send(r.ctx, to, m)))
	}
}

func (r *rig) receiveWithin(c *delivery.Consumer, patience time.Duration) (*delivery.Received, error) {
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	return c.Receive(ctx)
}

// next returns a message that is there at once, by the simulated clock.
func (r *rig) next(c *delivery.Consumer) *delivery.Received {
	r.t.Helper()
	m, err := r.receiveWithin(c, moment)
	require.NoError(r.t, err)
	return m
}

// drain returns all that is there at once, by the simulated clock.
func (r *rig) drain(c *delivery.Consumer) []*delivery.Received {
	r.t.Helper()
	return r.drainWithin(c, moment)
}

// drainWithin returns all that comes before a silence of that length.
func (r *rig) drainWithin(c *delivery.Consumer, silence time.Duration) (all []*delivery.Received) {
	r.t.Helper()
	for {
		m, err := r.receiveWithin(c, silence)
		if err != nil {
			require.ErrorIs(r.t, err, context.DeadlineExceeded)
			return all
		}
		all = append(all, m)
	}
}

// stored returns the IDs that the store has in a queue, dead letters aside.
func (r *rig) stored(queue string) (ids []string) {
	r.t.Helper()
	for entry, err := range r.Store().Peek(r.ctx, queue) {
		require.NoError(r.t, err)
		ids = append(ids, entry.ID)
	}
	return ids
}

func (r *rig) dead(queue string) []storage.Entry {
	r.t.Helper()
	return fixture.Collect(r.t, r.Store().DeadLetters(r.ctx, queue))
}

// begin returns when the call has ended or is blocked.
func begin(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	synctest.Wait()
	return done
}

func (r *rig) beginSend(s *delivery.Session, to delivery.Destination, m delivery.Message) <-chan error {
	return begin(func() error { return fixture.ErrorOf(s.Send(r.ctx, to, m)) })
}

// pass moves the simulated clock, and lets all that has come due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func ids(messages []*delivery.Received) (ids []string) {
	for _, m := range messages {
		ids = append(ids, m.ID)
	}
	return ids
}
