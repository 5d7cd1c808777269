package delivery

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

const (
	// readAheadIdle is how long a message that was read ahead may lie untaken before it is left to other processes.
	readAheadIdle = time.Second
	// unthrottledPerCleanup keeps the throttled queues moving while the others' messages lie untaken.
	unthrottledPerCleanup = 4
)

// storeReader reads a queue's stored messages, one ahead of its consumers. They all share
// it, so nothing is set aside for one that stalls. The mutex guards it.
//
// Messages that return to the store must not be overtaken by those read ahead of them. So whoever
// returns some pauses the reader and then rewinds it, which releases what was read ahead too.
type storeReader struct {
	// consumer is the one in use. It was opened with [storage.Forward] if forwards is true.
	// other, unless nil, is one of the opposite kind, which may still have leases to renew.
	consumer, other *storage.Consumer
	forwards        bool
	// readAhead, unless nil, is the next message, which was read at readAt.
	readAhead *storage.Delivery
	readAt    time.Time
	// fetched is nil unless a fetch is under way, and is closed when that ends.
	fetched     chan struct{}
	cancelFetch context.CancelFunc
	// pauses counts the rewinds that are owed.
	pauses int
	// throttled is true while its queue is in [Broker.throttled].
	throttled bool
}

// forwardsLocked reports whether no handler of the queue's messages runs in this
// process. A crash of the process is then no fault of theirs, and costs no attempt.
func (q *queue) forwardsLocked() bool { return q.localConsumers == 0 }

// openReaderLocked gives the queue a reader of the kind that its consumers need. A change of kind takes a rewind.
func (q *queue) openReaderLocked() error {
	r, forwards := q.reader, q.forwardsLocked()
	if q.isLive() || q.listing != nil || r != nil && r.forwards == forwards {
		return nil
	}
	if r == nil || r.other == nil {
		options := []storage.ReceiveOption{storage.Lease(q.broker.lease)}
		if forwards {
			options = append(options, storage.Forward())
		}
		consumer, err := q.broker.store.Consumer(q.name, options...)
		if err != nil {
			return err
		}
		if r == nil {
			q.reader = &storeReader{consumer: consumer, forwards: forwards}
			return nil
		}
		r.other = consumer
	}
	q.startRewindLocked()
	return nil
}

func (q *queue) closeReaderLocked() {
	r := q.reader
	if r == nil {
		return
	}
	q.swapReadAheadLocked(nil)
	q.reader = nil
	for _, consumer := range []*storage.Consumer{r.consumer, r.other} {
		if consumer != nil {
			q.broker.spawnLocked(func() { q.warnUnreturned(consumer.Close()) })
		}
	}
}

func (q *queue) swapReadAheadLocked(d *storage.Delivery) (previous *storage.Delivery) {
	r := q.reader
	previous, r.readAhead = r.readAhead, d
	q.broker.readAheadBytes += largeSize(d) - largeSize(previous)
	if d != nil {
		r.readAt = time.Now()
	}
	return previous
}

// largeSize returns the size of a body that is over [LargeBody], and otherwise zero.
func largeSize(d *storage.Delivery) int64 {
	if d == nil || len(d.Body) <= LargeBody {
		return 0
	}
	return int64(len(d.Body))
}

// peekStoredLocked returns the next stored message, if that needs no wait.
func (q *queue) peekStoredLocked() *storage.Delivery {
	r, b := q.reader, q.broker
	if r == nil || r.pauses > 0 {
		return nil
	}
	if r.readAhead != nil && storage.Internal(private.Key{}).Expired(r.readAhead) {
		expired := q.swapReadAheadLocked(nil)
		b.spawnLocked(func() { q.warnUnreturned(ignoreLeaseLost(expired.Release(b.ctx))) })
	}
	if r.readAhead == nil && r.fetched == nil {
		if d := storage.Internal(private.Key{}).TryNext(r.consumer); q.needsOwnerCheckLocked(d) {
			q.startFetchLocked(func(context.Context) (*storage.Delivery, error) { return d, nil })
		} else {
			q.swapReadAheadLocked(d)
		}
	}
	return r.readAhead
}

// fetchLocked starts to read a stored message ahead, unless one is there or on its way.
func (q *queue) fetchLocked() {
	if r := q.reader; r != nil && r.pauses == 0 && !r.throttled && r.fetched == nil && r.readAhead == nil {
		q.startFetchLocked(r.consumer.Next)
	}
}

func (q *queue) startFetchLocked(next func(context.Context) (*storage.Delivery, error)) {
	r, b := q.reader, q.broker
	ctx, cancel := context.WithCancel(b.ctx)
	r.fetched, r.cancelFetch = make(chan struct{}), cancel
	b.spawnLocked(func() {
		defer cancel()
		d, err := next(ctx)
		b.mu.Lock()
		defer b.mu.Unlock()
		if q.needsOwnerCheckLocked(d) {
			if err = q.checkOwnerLocked(ctx, d); err != nil {
				b.mu.without(func() { q.warnUnreturned(ignoreLeaseLost(d.Release(b.ctx))) })
				d = nil
			}
		}
		close(r.fetched)
		r.fetched = nil
		switch {
		case q.reader != r: // it has closed, which releases d
		case err != nil && ctx.Err() == nil:
			for c := range q.consumers {
				c.endLocked(err)
			}
		default:
			q.swapReadAheadLocked(d)
			q.dispatchLocked()
			q.throttleLocked()
		}
	})
}

// throttleLocked releases a large message that no consumer has taken, if those of other
// queues fill their room. A consumer of many queues would otherwise fill the memory.
func (q *queue) throttleLocked() {
	r, b := q.reader, q.broker
	if r != nil && largeSize(r.readAhead) > 0 && b.readAheadBytes-largeSize(r.readAhead) >= b.limits.inTransit() {
		r.throttled, b.throttled = true, append(b.throttled, q)
		q.startRewindLocked()
	}
}

// unthrottleLocked lets the first so many throttled queues read again.
func (b *Broker) unthrottleLocked(count int) {
	count = min(count, len(b.throttled))
	for _, q := range b.throttled[:count] {
		if q.reader != nil {
			q.reader.throttled = false
			q.fetchLocked()
		}
	}
	b.throttled = slices.Delete(b.throttled, 0, count)
}

// pause stops the reader from handing out messages. The caller owes a [queue.rewind].
func (r *storeReader) pause() {
	r.pauses++
	if r.fetched != nil {
		r.cancelFetch()
	}
}

// rewind ends a pause. It calls release, which returns so many in-flight messages to the
// store, and then releases what was read ahead. All are delivered again in their first order.
func (q *queue) rewind(ctx context.Context, inFlight int, release func() error) (err error) {
	b := q.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	r := q.reader
	if r != nil && r.fetched != nil {
		fetched := r.fetched
		b.mu.without(func() { <-fetched })
	}
	if r == nil || q.reader != r { // the broker has closed, and released them
		return nil
	}
	readAhead, consumer := q.swapReadAheadLocked(nil), r.consumer
	if r.other != nil && r.forwards != q.forwardsLocked() {
		r.consumer, r.other, r.forwards = r.other, r.consumer, !r.forwards
	}
	b.mu.without(func() {
		err = release() // the oldest go first, since other processes are not paused
		var released error
		if readAhead != nil {
			released = ignoreLeaseLost(readAhead.Release(ctx))
		}
		q.warnUnreturned(errors.Join(released, ignoreLeaseLost(storage.Internal(private.Key{}).ReleasePrefetched(ctx, consumer))))
	})
	r.pauses--
	q.settledLocked(inFlight)
	return err
}

func (q *queue) startRewindLocked() {
	q.reader.pause()
	q.broker.spawnLocked(func() { q.warnUnreturned(q.rewind(q.broker.ctx, 0, func() error { return nil })) })
}

func (q *queue) rewindIfIdleLocked(now time.Time) {
	if r := q.reader; r != nil && r.pauses == 0 && r.readAhead != nil && now.Sub(r.readAt) >= readAheadIdle {
		q.startRewindLocked()
	}
}
