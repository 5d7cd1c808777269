package storage_test

import (
	"context"
	"iter"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

const queue = "orders"

// applyHook stands in for a driver's Apply. It calls apply to let it through.
type applyHook func(ctx context.Context, commit driver.Commit, apply func() (driver.CommitResult, error)) (driver.CommitResult, error)

// hookedDriver is the memory driver with faults.
type hookedDriver struct {
	driver.Driver
	hook atomic.Pointer[applyHook]
	// outage, while set, is the error of every call that polls, locks, sweeps or purges, and of Apply.
	outage  atomic.Pointer[error]
	commits atomic.Int64
	polls   atomic.Int64
}

func (d *hookedDriver) failure() error {
	if err := d.outage.Load(); err != nil {
		return *err
	}
	return nil
}

func (d *hookedDriver) failInOutage(method string, call func() error) error {
	if err := d.failure(); err != nil && (method == "Lock" || method == "Sweep" || method == "Purge") {
		return err
	}
	return call()
}

func (d *hookedDriver) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	if err := d.failure(); err != nil {
		return driver.CommitResult{}, err
	}
	apply := func() (driver.CommitResult, error) {
		d.commits.Add(1)
		return d.Driver.Apply(ctx, commit)
	}
	if hook := d.hook.Load(); hook != nil {
		return (*hook)(ctx, commit, apply)
	}
	return apply()
}

func (d *hookedDriver) Heads(ctx context.Context, queues []string) ([]driver.Head, error) {
	d.polls.Add(1)
	if err := d.failure(); err != nil {
		return nil, err
	}
	return d.Driver.Heads(ctx, queues)
}

// rig is a store on a hooked driver.
type rig struct {
	*storage.Store
	t      *testing.T
	ctx    context.Context
	engine *memory.Engine
	driver *hookedDriver
	log    *fixture.Log
}

// simulate runs a test on a simulated clock, which moves only when every
// goroutine is blocked. The test fails if one outlives the store.
func simulate(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, memory.New(), storage.Options{})) })
}

func newRig(t *testing.T, engine *memory.Engine, options storage.Options) *rig {
	t.Helper()
	return newWrappedRig(t, engine, options, func(d driver.Driver) driver.Driver { return d })
}

func newWrappedRig(t *testing.T, engine *memory.Engine, options storage.Options, wrap func(driver.Driver) driver.Driver) *rig {
	t.Helper()
	r := &rig{t: t, ctx: t.Context(), engine: engine, driver: &hookedDriver{}, log: &fixture.Log{}}
	if options.Identity.Name == "" {
		options.Identity.Name = "test"
	}
	options.Logger = r.log.Logger()
	var err error
	r.Store, err = storage.Open(r.ctx, func(ctx context.Context, config driver.Config) (_ driver.Driver, err error) {
		r.driver.Driver, err = engine.Open(ctx, config)
		r.driver.Driver = faultdriver.New(r.driver.Driver, r.driver.failInOutage)
		return wrap(r.driver), err
	}, "", options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

// another plays a second process.
func (r *rig) another() *rig { return newRig(r.t, r.engine, storage.Options{}) }

func (r *rig) intercept(hook applyHook) { r.driver.hook.Store(&hook) }

func (r *rig) failWith(err error) { r.driver.outage.Store(&err) }

func (r *rig) heal() {
	r.driver.hook.Store(nil)
	r.driver.outage.Store(nil)
}

// refuse fails the commits that match.
func (r *rig) refuse(err error, matches func(driver.Commit) bool) {
	r.intercept(func(_ context.Context, commit driver.Commit, apply func() (driver.CommitResult, error)) (driver.CommitResult, error) {
		if matches(commit) {
			return driver.CommitResult{}, err
		}
		return apply()
	})
}

// loseAnswers makes each commit, and then reports err.
func (r *rig) loseAnswers(err error) {
	r.intercept(func(_ context.Context, _ driver.Commit, apply func() (driver.CommitResult, error)) (driver.CommitResult, error) {
		_, _ = apply()
		return driver.CommitResult{}, err
	})
}

// stall blocks every commit until resume is called or its context ends.
func (r *rig) stall() (resume func()) {
	resumed := make(chan struct{})
	r.intercept(func(ctx context.Context, _ driver.Commit, apply func() (driver.CommitResult, error)) (driver.CommitResult, error) {
		select {
		case <-resumed:
		case <-ctx.Done():
		}
		return apply()
	})
	return func() { close(resumed) }
}

// occupy keeps the committer busy until resume, so that later calls share the next commit.
func (r *rig) occupy() (resume func()) {
	resume = r.stall()
	begin(func() error { return fixture.ErrorOf(r.Send(r.ctx, "elsewhere", storage.Message{})) })
	r.heal()
	return resume
}

// begin returns when the call has ended or is blocked.
func begin(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	synctest.Wait()
	return done
}

func (r *rig) beginSend(ctx context.Context, id string) <-chan error {
	return begin(func() error { return fixture.ErrorOf(r.Send(ctx, queue, storage.Message{ID: id})) })
}

func (r *rig) send(ids ...string) {
	r.t.Helper()
	for _, id := range ids {
		require.NoError(r.t, fixture.ErrorOf(r.Send(r.ctx, queue, storage.Message{ID: id})))
	}
}

func (r *rig) take(options ...storage.ReceiveOption) *storage.Delivery {
	r.t.Helper()
	deliveries, err := r.Receive(r.ctx, queue, options...)
	require.NoError(r.t, err)
	require.Len(r.t, deliveries, 1)
	return deliveries[0]
}

func (r *rig) consumer(options ...storage.ReceiveOption) *storage.Consumer {
	r.t.Helper()
	c, err := r.Consumer(queue, options...)
	require.NoError(r.t, err)
	return c
}

func (r *rig) next(c *storage.Consumer) *storage.Delivery {
	r.t.Helper()
	d, err := c.Next(r.ctx)
	require.NoError(r.t, err)
	return d
}

// inState returns the IDs of the queue's messages in a state.
func (r *rig) inState(state storage.State) []string {
	r.t.Helper()
	var ids []string
	for entry, err := range r.Peek(r.ctx, queue) {
		require.NoError(r.t, err)
		if entry.State == state {
			ids = append(ids, entry.ID)
		}
	}
	return ids
}

func inserts(id string) func(driver.Commit) bool {
	return func(commit driver.Commit) bool {
		for _, batch := range commit.Batches {
			for _, insert := range batch.Inserts {
				if insert.ID == id {
					return true
				}
			}
		}
		return false
	}
}

func firstError[T any](values iter.Seq2[T, error]) error {
	for _, err := range values {
		return err
	}
	return nil
}
