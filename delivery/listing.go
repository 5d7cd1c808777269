package delivery

import (
	"cmp"
	"context"
	"errors"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

const (
	// listingCount is the most entries in a page. With the first of the next, that is one read of the store.
	listingCount = 63
	// listingsAtOnce bounds the pages being read, which no limit counts meanwhile.
	listingsAtOnce = 2
)

// listing fills a queue in memory with copies of messages that stay where they are: those
// that a browser sees, or dead letters. It reads a page only when a consumer has found the
// queue empty, and keeps just a position between pages. The mutex guards it.
type listing struct {
	// read returns the next page, and whether that is the last, which for a browser is empty.
	// It is called without the mutex, by one goroutine at a time.
	read func(context.Context) (page []*memoryMessage, last bool, err error)
	// finished is true after the last page, and running while one is being read.
	finished, running bool
}

// wakeListingLocked starts to read the next page if it is wanted.
func (q *queue) wakeListingLocked() {
	l := q.listing
	if l == nil || l.running || l.finished || len(q.ready) > 0 || len(q.waitList) == 0 || !q.mayOverdrawLocked(nil) {
		return
	}
	l.running = true
	q.broker.spawnLocked(q.readListing)
}

// readListing adds a page to the queue, and ends a browser that has had the last.
// An outage gives an empty page, after a pause.
func (q *queue) readListing() {
	l, b := q.listing, q.broker
	if b.listings.Lock(b.ctx) != nil { // the broker has closed, and so have the consumers
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	var page []*memoryMessage
	var last bool
	var err error
	if q.mayOverdrawLocked(nil) { // the listings that were ahead may have taken the room
		b.mu.without(func() { page, last, err = l.read(b.ctx) })
	}
	b.listings.Unlock() // under the mutex, so the next finds this page counted
	if storage.IsTransient(err) || errors.Is(err, context.DeadlineExceeded) {
		page, last, err = nil, false, nil
		b.mu.without(func() { async.Sleep(b.ctx, pollInterval) })
	}
	l.running, l.finished = false, last
	switch {
	case len(q.consumers) == 0:
	case err != nil || last && q.dead == nil:
		for c := range q.consumers {
			c.endLocked(cmp.Or(err, ErrEndOfQueue))
		}
	default:
		for _, m := range page {
			q.keepInMemoryLocked(m)
		}
		q.dispatchLocked()
	}
}

// readEntries reads a page of one part of a queue. next is empty after the last.
func readEntries(ctx context.Context, store *storage.Store, queue string, from storage.Position) (page []storage.Entry, next storage.Position, _ error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var bytes int64
	for entry, err := range store.Browse(ctx, queue, from) {
		if err != nil {
			return nil, from, err
		}
		if len(page) == listingCount || bytes >= pageBytes {
			return page, entry.Position, nil
		}
		page, bytes = append(page, entry), bytes+sizeOf(&entry.Message)
	}
	return page, "", nil
}

// copyOfEntry returns a listed message as one for a queue in memory.
func copyOfEntry(entry *storage.Entry) *memoryMessage {
	m := &memoryMessage{Message: entry.Message, persistent: true, size: sizeOf(&entry.Message)}
	if entry.State == storage.Dead {
		m.death = &death{queue: entry.Queue, reason: entry.Reason}
	} else {
		m.expires = entry.Expires
	}
	return m
}
