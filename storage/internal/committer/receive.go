package committer

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
)

// Forever is a wait without end.
const Forever = time.Duration(math.MaxInt64)

// ErrSuspect says that the queue's head is a suspect, which the receiver may not have: see [driver.Plan.Suspect].
var ErrSuspect = errors.New("a suspect heads the queue")

// Leased is what a claim has leased to one receiver.
type Leased struct {
	Deliveries []driver.LoadedDelivery
	Policy     driver.Policy
	Paused     bool
	// Now is the database's time during the claim, and Started this host's before it.
	Now, Started time.Time
}

// receiver is one call of Receive. The committer's mutex guards it until done is closed.
type receiver struct {
	queue string
	share driver.Receiver
	// waits keeps it on the wait list when the queue is empty, and sawEmpty says that it was.
	waits, sawEmpty bool
	// abandoned says that its caller has given up.
	abandoned bool

	done   chan struct{}
	leased Leased
	err    error
}

func (r *receiver) finish(leased Leased, err error) {
	r.leased, r.err = leased, err
	close(r.done)
}

// waitList has the receivers of one queue, longest waiting first.
type waitList struct {
	queue     string
	receivers []*receiver
	// due says that it needs a claim, and claiming that one is under way. It is
	// in [Committer.due] exactly when it is due and not claiming.
	due, claiming bool
	// polled says that a poll made it due.
	polled bool
	// scanFar says that the last claim leased nothing but may get further, as when it only expired or blocked messages.
	scanFar bool
	// piled says that the next claim is to pass expired deliveries.
	piled bool
}

func (l *waitList) wantsMany() bool {
	return l.piled || len(l.receivers) > 0 && l.receivers[0].share.Count >= LargeClaim
}

func (l *waitList) fail(err error) {
	for _, r := range l.receivers {
		r.finish(Leased{}, err)
	}
	l.receivers = nil
}

// Receive leases a share of a queue's head, or nothing if the queue stays empty for the wait.
func (c *Committer) Receive(ctx context.Context, queue string, share driver.Receiver, wait time.Duration) (Leased, error) {
	if err := ctx.Err(); err != nil {
		return Leased{}, err
	}
	r := &receiver{queue: queue, share: share, waits: wait > 0, done: make(chan struct{})}
	if err := c.join(r); err != nil {
		return Leased{}, err
	}
	if wait > 0 && wait != Forever {
		timer := time.AfterFunc(wait, func() { c.endWait(r) })
		defer timer.Stop()
	}
	if !async.Wait(ctx, r.done) && c.abandon(r) {
		return Leased{}, ctx.Err()
	}
	return r.leased, r.err
}

func (c *Committer) join(r *receiver) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return ErrStoreClosed
	}
	l := c.lists[r.queue]
	if l == nil {
		l = &waitList{queue: r.queue}
		c.lists[r.queue] = l
	}
	l.receivers = append(l.receivers, r)
	c.arrivals++
	c.schedule(l)
	return nil
}

// endWait has a receiver answered as soon as one claim has been made for it.
func (c *Committer) endWait(r *receiver) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r.waits = false
	if r.sawEmpty {
		c.leave(r)
	}
}

// abandon withdraws a receiver. It reports false if that has been answered already.
func (c *Committer) abandon(r *receiver) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if async.IsClosed(r.done) {
		return false
	}
	r.abandoned = true
	c.leave(r)
	return true
}

// Wake has these queues' receivers claim again, here and in other processes.
func (c *Committer) Wake(queues ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.scheduleQueues(queues)
	c.Changed.Send()
}

// WakeAll has every receiver of this process claim again.
func (c *Committer) WakeAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.lists {
		c.schedule(l)
	}
}

// WakeDue takes the result of a poll. It wakes the receivers whose queues have a head
// that is due, and returns the time until the next head is, or [Forever].
func (c *Committer) WakeDue(heads []driver.Head) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := Forever
	for _, head := range heads {
		switch l := c.lists[head.Queue]; {
		case l == nil:
		case head.In > 0:
			next = min(next, head.In)
		default:
			l.polled = !l.due && !l.claiming
			c.schedule(l)
		}
	}
	return next
}

// HasReceivers reports whether any call of Receive is under way.
func (c *Committer) HasReceivers() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.lists) > 0
}

// Awaited returns the queues on which a call of Receive is under way. It is never nil.
func (c *Committer) Awaited() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.AppendSeq(make([]string, 0, len(c.lists)), maps.Keys(c.lists))
}

// leave answers a receiver with nothing, unless a claim has it. It needs mu, as do the methods below.
func (c *Committer) leave(r *receiver) {
	l := c.lists[r.queue]
	if l == nil {
		return
	}
	if i := slices.Index(l.receivers, r); i >= 0 {
		l.receivers = slices.Delete(l.receivers, i, i+1)
		close(r.done)
		c.dropIfIdle(l)
	}
}

func (c *Committer) dropIfIdle(l *waitList) {
	if len(l.receivers) == 0 && !l.claiming && !l.due {
		delete(c.lists, l.queue)
	}
}

// schedule gives a wait list a claim in the next commit, or after its claim that is under way.
func (c *Committer) schedule(l *waitList) {
	if !l.due && !l.claiming {
		c.due = append(c.due, l)
		c.work.Send()
	}
	l.due = true
}

func (c *Committer) scheduleQueues(queues []string) {
	for _, queue := range queues {
		if l := c.lists[queue]; l != nil {
			l.polled = false
			c.schedule(l)
		}
	}
}
