// Package committer does group commit: it puts the writes and receives of concurrent
// callers into one transaction, so that they share one sync of the disk.
//
// [Committer.Write] queues a caller's batches. [Committer.Receive] puts a receiver on its
// queue's wait list. A worker takes the queued writes, adds one claim for each wait list
// that may have something to get, passes it all to [Config.Apply], and answers each caller.
// There is no timer: the next commit fills while this one syncs. A wait list joins the
// commit that sends to its queue, so one sync both stores a message and leases it.
//
// The invariants:
//
//   - Writes are taken in the order in which they came, except that those which only
//     settle go first. A commit is bounded, so a lease waits for one commit at most.
//   - A write is either taken for a commit or withdrawn by its caller, never both. So a
//     caller that gives up knows whether its write may have happened.
//   - One caller's fault fails no other. A refused batch is only a result. A commit that
//     fails as a whole is split in halves, in order, until the bad write is alone.
//     A small one that has met a lock is tried write by write: see singlyWhenBusy.
//   - A queue has one claim under way at most. If its receiver has left, what the claim
//     leased goes back before the next claim, which keeps the queue's order.
//   - A write that may free a key or end a hold wakes its queue, as a send does.
//   - A receiver that does not wait is told "empty" only by a claim that began after it came.
package committer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/halve"
	"github.com/restante-mq/restante/storage/driver"
)

// A commit stops taking writes at either of these. A message counts once for each of its queues.
const (
	commitCount = 4096
	commitBytes = 16 << 20
)

// singlyWhenBusy is how many writes and claims are tried one by one, and not in halves, once their
// commit has met another transaction's lock. Each half that holds the blocked write would wait
// out the server's lock timeout again, which takes as long as a hundred commits or more.
const singlyWhenBusy = 128

// Gathering a commit ends after maxYields in all, or after idleYields in a row that bring
// no caller. A yield with nothing else to run takes a fraction of a microsecond.
const (
	maxYields  = 4096
	idleYields = 256
)

var (
	// ErrClosed is storage.ErrClosed.
	ErrClosed = errors.New("already closed")
	// ErrStoreClosed answers callers once Close has begun.
	ErrStoreClosed = fmt.Errorf("the store is %w", ErrClosed)
)

// ApplyFunc makes one commit, as [driver.Driver.Apply] does.
type ApplyFunc func(context.Context, driver.Commit) (driver.CommitResult, error)

// Config is all that a committer knows of its store.
type Config struct {
	Apply ApplyFunc
	// Retry is Apply, repeated for as long as it meets another transaction's lock. A caller
	// whose write has met one calls it on its own goroutine, where that delays nobody else.
	Retry ApplyFunc
	// Overlap allows two commits at a time, so that a server works on one while the
	// client prepares the next. More would only make each commit smaller.
	Overlap bool
}

// Committer is safe for concurrent use.
type Committer struct {
	// These signals are for package waker. Waiting says that a receiver has found its queue empty,
	// PollSoon that a poll is likely to find work, and Changed that other processes may have work.
	Waiting, PollSoon, Changed async.Signal
	// Stopped is closed once Close has answered the last write.
	Stopped chan struct{}

	config Config
	// alive is the context of the workers' commits.
	alive context.Context
	// work wakes a worker, and gathering is held by the worker that gathers the next commit.
	work      async.Signal
	gathering sync.Mutex
	// running counts the workers, and the callers that commit inline.
	running sync.WaitGroup
	// Lease tokens count up from a random firstToken. So no restart, restore or reused
	// key repeats one, and a claim can tell which tokens this store gave out.
	firstToken int64
	tokens     atomic.Int64

	mu     sync.Mutex
	closed bool
	// writes are queued for a commit. Those that only settle come first, and settling counts them.
	writes   []*Write
	settling int
	// lists has a wait list for each queue with a receiver, and due those that need a claim.
	lists map[string]*waitList
	due   []*waitList
	// claimsOnly is true if the last commit served claims and no writes. The next must
	// take the writes, or they could starve.
	claimsOnly bool
	// arrivals counts the writes and receivers so far. It reaches expected once
	// every writer of the last commit has called again.
	arrivals, expected int
	// committing counts the commits under way.
	committing int
	// uncontended counts the writes in a row that found no other work.
	uncontended int
	// passAfter is when a claim may next pass expired deliveries.
	passAfter time.Time
}

// Start returns a running committer, which must be closed.
func Start(ctx context.Context, config Config) *Committer {
	const quarter = 1 << 61 // of the positive int64s
	c := &Committer{
		Waiting: async.NewSignal(), PollSoon: async.NewSignal(), Changed: async.NewSignal(), Stopped: make(chan struct{}),
		config: config, alive: ctx, work: async.NewSignal(), lists: map[string]*waitList{},
		firstToken: quarter + rand.Int64N(2*quarter),
	}
	c.running.Go(c.runWorker)
	if config.Overlap {
		c.running.Go(c.runWorker)
	}
	return c
}

// Close fails the receivers, and returns when the last write is answered. Call it once.
func (c *Committer) Close() {
	c.mu.Lock()
	c.closed = true
	for _, l := range c.lists {
		l.fail(ErrStoreClosed)
	}
	c.mu.Unlock()
	c.work.Send()
	c.running.Wait()
	close(c.Stopped)
}

func (c *Committer) runWorker() {
	for {
		writes, claims := c.awaitWork()
		if len(writes)+len(claims) == 0 {
			return
		}
		c.commit(c.alive, writes, claims)
	}
}

// awaitWork returns the work of one commit, or none once the committer has closed.
func (c *Committer) awaitWork() ([]*Write, []*claim) {
	c.gathering.Lock()
	defer c.gathering.Unlock()
	for {
		c.gather()
		writes, claims, closed := c.takeWork()
		if closed || len(writes)+len(claims) > 0 {
			return writes, claims
		}
		<-c.work
	}
}

// gather yields for as long as that brings more callers. Those just answered are usually about
// to call again, perhaps on another processor, so it yields longer while several have not.
func (c *Committer) gather() {
	seen, idle := -1, 0
	for range maxYields {
		c.mu.Lock()
		arrivals, missing := c.arrivals, c.expected-c.arrivals
		c.mu.Unlock()
		idle++
		if arrivals != seen {
			seen, idle = arrivals, 0
		} else if missing < 2 || idle > idleYields {
			return
		}
		runtime.Gosched()
	}
}

func (c *Committer) takeWork() (writes []*Write, claims []*claim, closed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A large claim takes long, so it gets a commit of its own while the other worker takes the writes.
	c.claimsOnly = !c.claimsOnly && c.config.Overlap && len(c.due) > 0 && c.due[0].wantsMany()
	if c.claimsOnly {
		claims = c.takeClaims()
	}
	if len(claims) == 0 {
		writes = c.takeWrites()
		claims = c.takeClaims()
	}
	return writes, claims, c.closed
}

// commit answers all of the writes and claims, in as few transactions as will succeed.
func (c *Committer) commit(ctx context.Context, writes []*Write, claims []*claim) {
	n := len(writes) // the claims are numbered after the writes
	halve.Run(n+len(claims), func(from, to int) (split bool) {
		writes, claims := writes[min(from, n):min(to, n)], claims[max(from-n, 0):max(to-n, 0)]
		started := time.Now()
		result, err := c.apply(ctx, writes, claims, started)
		switch {
		case err == nil:
			c.answer(writes, claims, result, started)
		case to-from > 1 && to-from <= singlyWhenBusy && IsBusy(err):
			for i := range writes {
				c.commit(ctx, writes[i:i+1], nil)
			}
			for i := range claims {
				c.commit(ctx, nil, claims[i:i+1])
			}
		case to-from > 1 && MayBeOneCallersFault(err):
			return true
		default:
			for _, w := range writes {
				w.finish(nil, err)
			}
			for _, cl := range claims {
				c.failClaim(cl, err)
			}
		}
		return false
	})
}

// MayBeOneCallersFault reports whether a commit that failed is worth splitting.
func MayBeOneCallersFault(err error) bool {
	return !slices.ContainsFunc([]error{driver.ErrOutcomeUnknown, driver.ErrUnavailable, driver.ErrLockLost, ErrClosed},
		func(general error) bool { return errors.Is(err, general) })
}

func (c *Committer) apply(ctx context.Context, writes []*Write, claims []*claim, started time.Time) (driver.CommitResult, error) {
	commit := driver.Commit{Claims: boundedClaims(claims)}
	for _, w := range writes {
		commit.Batches = append(commit.Batches, w.batches...)
	}
	c.mu.Lock()
	c.committing++
	c.mu.Unlock()
	result, err := c.config.Apply(ctx, commit)
	c.mu.Lock()
	c.committing--
	c.expected = c.arrivals + len(writes)
	c.restAfterPass(commit.Claims, started)
	c.mu.Unlock()
	return result, err
}

// answer gives each caller its part of a commit that has succeeded.
func (c *Committer) answer(writes []*Write, claims []*claim, result driver.CommitResult, started time.Time) {
	var served []*claim
	var releases []*Write
	for i, cl := range claims {
		if err := result.Claims[i].Err; err != nil {
			c.failClaim(cl, err)
			continue
		}
		served = append(served, cl)
		releases = append(releases, c.answerClaim(cl, result.Claims[i], started)...)
	}
	var woken []string
	delays := false
	for _, w := range writes {
		woken = append(woken, w.wakes...)
		delays = delays || w.delays
		w.finish(result.Batches[:len(w.batches)], nil)
		result.Batches = result.Batches[len(w.batches):]
	}
	c.commit(c.alive, releases, nil)
	c.endClaims(served, woken)
	if delays {
		c.PollSoon.Send()
	}
	if len(woken) > 0 {
		c.Changed.Send()
	}
}
