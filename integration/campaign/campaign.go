package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/restante-mq/restante/integration/campaign/internal/check"
	"github.com/restante-mq/restante/integration/campaign/internal/history"
	"github.com/restante-mq/restante/integration/campaign/internal/worker"
	"github.com/restante-mq/restante/storage"
)

const (
	// A round has at most one fault and roundMessages, and its load lasts at least roundLength.
	roundMessages = 5000
	roundLength   = worker.Lease
	// backlogLimit holds back the next round, so that the small disk is enough.
	backlogLimit = 10_000
	// patience is how long a round or the drain may take before the store counts as stuck.
	patience = 2 * time.Minute
)

type config struct {
	engineName       string
	engine           engine
	seed             uint64
	faults, messages int
	timeout          time.Duration
	// folder takes the logs.
	folder   string
	keep     bool
	progress io.Writer
}

type campaign struct {
	config
	site    site
	members []*member
	pace    *pace
	// store is the campaign's own, and has no proxy.
	store *storage.Store

	injected []history.Fault
	faultLog *os.File
	missed   int
}

// run leaves nothing behind but the logs. A store that got stuck gives both a
// result and an error.
func run(ctx context.Context, config config) (_ *result, err error) {
	if err := checkPlatform(); err != nil {
		return nil, err
	}
	started := time.Now()
	ctx, stop := context.WithTimeoutCause(ctx, config.timeout, errors.New("the campaign's time is up"))
	defer stop()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	stopWatching := watchClock()
	defer stopWatching()
	c := &campaign{config: config, pace: newPace()}
	defer func() { err = errors.Join(err, c.close()) }()
	if err := c.open(ctx, fail); err != nil {
		return nil, err
	}
	stuck := c.load(ctx)
	if stuck != nil && !errors.Is(stuck, errStuck) {
		return nil, stuck
	}
	h, err := c.conclude(ctx)
	if err != nil {
		return nil, errors.Join(stuck, err)
	}
	h.Slack = stopWatching()
	r := &result{config: config, history: h, report: check.History(h), missed: c.missed, noDisk: c.site.disk == nil}
	r.took = time.Since(started)
	return r, stuck
}

func (c *campaign) open(ctx context.Context, fail func(error)) (err error) {
	if c.faultLog, err = os.Create(filepath.Join(c.folder, "faults.log")); err != nil {
		return err
	}
	if err := c.site.open(ctx, c.config); err != nil {
		return err
	}
	if err := c.reopenStore(ctx); err != nil {
		return err
	}
	if err := worker.Prepare(ctx, c.store); err != nil {
		return err
	}
	for _, role := range worker.Roles() {
		m := &member{Spec: worker.Spec{Role: role, Engine: c.engineName, Folder: c.folder, Seed: c.seed}, pace: c.pace, fail: fail}
		if m.DSN, m.proxy, err = c.site.entrance(); err != nil {
			return err
		}
		c.members = append(c.members, m)
		if err := m.start(); err != nil {
			return err
		}
	}
	return nil
}

func (c *campaign) reopenStore(ctx context.Context) (err error) {
	if c.store != nil {
		c.store.Close()
	}
	c.store, err = storage.Open(ctx, c.engine.open, c.site.dsn, worker.StoreOptions())
	return err
}

func (c *campaign) close() error {
	for _, m := range c.members {
		m.close()
	}
	if c.store != nil {
		c.store.Close()
	}
	c.faultLog.Close()
	return c.site.close()
}

var errStuck = errors.New("the store is stuck")

// load plays the rounds, and then lets the consumers empty their queues.
func (c *campaign) load(ctx context.Context) error {
	faults := c.schedule()
	rounds := max(len(faults), (c.messages+roundMessages-1)/roundMessages)
	for i := range rounds {
		var f *fault
		if next := i * len(faults) / rounds; next < (i+1)*len(faults)/rounds {
			f = &faults[next]
		}
		if err := c.play(ctx, i*c.messages/rounds, (i+1)*c.messages/rounds, f); err != nil {
			return fmt.Errorf("round %d: %w", i+1, err)
		}
		if (i+1)%10 == 0 {
			fmt.Fprintf(c.progress, "round %d of %d\n", i+1, rounds)
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errStuck)
	defer cancel()
	return c.awaitBacklog(ctx, 0)
}

// play takes the count of confirmed messages from one number to another.
func (c *campaign) play(ctx context.Context, from, to int, f *fault) error {
	var ramping sync.WaitGroup
	defer ramping.Wait()
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errStuck)
	defer cancel()
	ramping.Go(func() { c.pace.ramp(ctx, from, to, roundLength) })
	if f != nil {
		if err := c.pace.awaitConfirmed(ctx, from+(to-from)*f.at/100); err != nil {
			return err
		}
		if err := c.inject(ctx, *f); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
	}
	if err := c.pace.awaitConfirmed(ctx, to); err != nil {
		return err
	}
	return c.awaitBacklog(ctx, backlogLimit)
}

// inject cuts off a victim that a trap has missed.
func (c *campaign) inject(ctx context.Context, f fault) error {
	record := history.Fault{Kind: f.name, Begin: history.Now()}
	struck, err := f.inject(ctx, f)
	if err == nil && !struck {
		c.missed++
		f.kind = cutOff()
		record.Kind = f.name
		_, err = f.inject(ctx, f)
	}
	if record.End = history.Now(); f.victim != nil {
		record.Worker = f.victim.Name
	}
	c.injected = append(c.injected, record)
	fmt.Fprintf(c.faultLog, "%d %d %s %s\n", record.Begin, record.End, record.Kind, record.Worker)
	return err
}

// awaitBacklog waits until at most limit messages are left for the consumers.
func (c *campaign) awaitBacklog(ctx context.Context, limit int) error {
	var state any
	for ; ctx.Err() == nil; sleep(ctx, 50*time.Millisecond) {
		stats, err := c.store.Stats(ctx)
		if err != nil {
			if ctx.Err() == nil {
				state = err
			}
			continue
		}
		backlog := 0
		for _, queue := range stats {
			if queue.Name != worker.Parked {
				backlog += pendingIn(queue)
			}
		}
		if state = stats; backlog <= limit {
			return nil
		}
	}
	return fmt.Errorf("%w: %+v", context.Cause(ctx), state)
}

// conclude kills all that could still write, and reads what has survived.
func (c *campaign) conclude(ctx context.Context) (*history.History, error) {
	for _, m := range c.members {
		m.close()
	}
	if err := c.site.crash(); err != nil {
		return nil, err
	}
	if err := c.reopenStore(ctx); err != nil {
		return nil, err
	}
	final, err := takeSnapshot(ctx, c.store)
	if err != nil {
		return nil, err
	}
	calls, err := history.ReadCalls(c.folder)
	return &history.History{
		Queues: worker.Queues(), Calls: calls, Faults: c.injected, Final: final, SkipsLocked: c.engine.skipsLocked,
	}, err
}
