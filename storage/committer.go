package storage

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// A commit stops taking on writes at either of these.
const (
	commitCount = 4096
	commitBytes = 16 << 20
)

// committer writes all that is waiting in one transaction, then answers each
// caller. It has no timer: the next batch fills while this one syncs.
//
// Receivers wait here too, in a line for each queue. A line joins the commit
// that sends to its queue, so one sync both stores a message and leases it.
type committer struct {
	store   *Store
	kick    chan struct{}
	stopped chan struct{}

	mu     sync.Mutex
	closed bool
	writes []*write
	// lines has the queues on which a receiver waits, and due those to claim from next.
	lines map[string]*line
	due   []*line
	// arrivals counts writes and receivers, to show whether more are coming.
	arrivals int
}

func newCommitter(s *Store) *committer {
	return &committer{store: s, kick: make(chan struct{}, 1), stopped: make(chan struct{}), lines: map[string]*line{}}
}

// poke wakes whoever waits on a channel with room for one.
func poke(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (c *committer) submit(w *write) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errStoreClosed()
	}
	c.enqueue(w)
	return nil
}

func (c *committer) enqueue(w *write) {
	w.done = make(chan struct{})
	c.writes = append(c.writes, w)
	c.arrivals++
	poke(c.kick)
}

// close dismisses the receivers and returns when the last write is answered.
func (c *committer) close() {
	c.mu.Lock()
	c.closed = true
	for _, l := range c.lines {
		l.dismiss(errStoreClosed())
	}
	c.mu.Unlock()
	poke(c.kick)
	<-c.stopped
}

func (c *committer) run() {
	defer close(c.stopped)
	for {
		c.gather()
		writes, rounds, closed := c.next()
		switch {
		case len(writes)+len(rounds) > 0:
			c.commit(writes, rounds)
		case closed:
			return
		default:
			<-c.kick
		}
	}
}

// gather yields for as long as that brings more callers: those just answered
// are usually about to return.
func (c *committer) gather() {
	for seen, yields := -1, 0; yields < 64; yields++ {
		c.mu.Lock()
		arrivals := c.arrivals
		c.mu.Unlock()
		if arrivals == seen {
			return
		}
		seen = arrivals
		runtime.Gosched()
	}
}

// next takes the work of one commit.
func (c *committer) next() (writes []*write, rounds []*round, closed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var taken, count, size int
	for ; taken < len(c.writes) && count < commitCount && size < commitBytes; taken++ {
		if w := c.writes[taken]; w.decided.CompareAndSwap(false, true) {
			writes = append(writes, w)
			n, bytes := w.weight()
			count, size = count+n, size+bytes
			c.markDue(w.wakes, false)
		}
	}
	c.writes = slices.Delete(c.writes, 0, taken)
	return writes, c.startRounds(), c.closed
}

func (c *committer) commit(writes []*write, rounds []*round) {
	var batch driver.Batch
	for _, w := range writes {
		batch.Groups = append(batch.Groups, w.groups...)
	}
	for _, r := range rounds {
		batch.Claims = append(batch.Claims, r.claim)
	}
	started := time.Now()
	outcome, err := c.store.apply(c.store.alive, batch)
	if err == nil {
		c.answer(writes, rounds, outcome, started)
		return
	}
	if len(writes)+len(rounds) > 1 && mayBeOneCallersFault(err) {
		for i := range writes {
			c.commit(writes[i:i+1], nil)
		}
		for i := range rounds {
			c.commit(nil, rounds[i:i+1])
		}
		return
	}
	for _, w := range writes {
		w.finish(nil, err)
	}
	for _, r := range rounds {
		c.failRound(r, err)
	}
}

func mayBeOneCallersFault(err error) bool {
	return !slices.ContainsFunc([]error{ErrOutcomeUnknown, ErrUnavailable, ErrLockLost, ErrClosed},
		func(general error) bool { return errors.Is(err, general) })
}

func (c *committer) answer(writes []*write, rounds []*round, outcome driver.Outcome, started time.Time) {
	for i, r := range rounds {
		c.finishRound(r, outcome.Grants[i], started)
	}
	var woke, timed bool
	results := outcome.Results
	for _, w := range writes {
		woke, timed = woke || len(w.wakes) > 0, timed || w.timed
		w.finish(results[:len(w.groups)], nil)
		results = results[len(w.groups):]
	}
	if timed {
		c.store.waker.hurry()
	}
	if woke {
		c.store.waker.announce()
	}
}
