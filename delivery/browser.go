package delivery

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// browser is the [listing] of a consumer with [ConsumerOptions.Browse]. It goes through the places where
// a queue keeps messages. Each is bounded by what was there at the start, so it ends beside a busy producer.
type browser struct {
	parts []browsePart
	// shown has the IDs of the messages that it has met on the move, and so may meet again.
	shown map[string]bool
}

// browsePart returns the next page of one place, and whether that is its last.
type browsePart func(context.Context) (page []*memoryMessage, last bool, err error)

// newBrowser lists the stored messages, then the non-persistent ones, and then any dead letters that the name stands for.
func (c *Consumer) newBrowser(ctx context.Context) (*listing, error) {
	b, name := c.broker, c.from.name
	queues, err := b.store.Stats(ctx)
	if err != nil {
		return nil, err
	}
	w := &browser{shown: map[string]bool{}}
	if i := slices.IndexFunc(queues, func(q storage.QueueStats) bool { return q.Name == name }); i >= 0 {
		left, _, err := countExactly(ctx, b.store, &queues[i])
		if err != nil {
			return nil, err
		}
		// Those that consumers hold come first, since they are the oldest.
		for _, from := range []storage.Position{storage.FirstHandedOut, storage.FirstDelayed, storage.FirstWaiting, storage.FirstBlocked} {
			w.parts = append(w.parts, w.stored(b.store, name, from, &left))
		}
	}
	b.mu.with(func() {
		if q := b.named[name]; q != nil {
			w.parts = append(w.parts, inMemoryPart(q, q.seq), spilledPart(q, q.spill.since, b.spillSeq))
		}
	})
	for i := range queues {
		if source := queues[i].Name; queues[i].Dead > 0 && c.mayTakeDeadLetters(ctx, source) {
			_, dead, err := countExactly(ctx, b.store, &queues[i])
			if err != nil {
				return nil, err
			}
			w.parts = append(w.parts, c.whilePermitted(source, w.stored(b.store, source, storage.FirstDead, &dead)))
		}
	}
	return &listing{read: w.read}, nil
}

// countExactly counts a queue again if it was estimated, since too low a bound would cut its list short.
func countExactly(ctx context.Context, store *storage.Store, q *storage.QueueStats) (pending, dead int, _ error) {
	if q.Estimated == (storage.Estimated{}) {
		return q.Ready + q.Leased + q.Delayed, q.Dead, nil
	}
	counted, err := storage.Internal(private.Key{}).Snapshot(ctx, store, q.Name)
	if errors.Is(err, storage.ErrNotFound) {
		return 0, 0, nil
	}
	return counted.Messages, counted.Dead, err
}

// whilePermitted ends a list of dead letters once the consumer's user is refused their source.
func (c *Consumer) whilePermitted(source string, part browsePart) browsePart {
	return func(ctx context.Context) (page []*memoryMessage, last bool, err error) {
		if page, last, err = part(ctx); err == nil && !c.mayTakeDeadLetters(ctx, source) {
			return nil, true, nil
		}
		return page, last, err
	}
}

func (w *browser) read(ctx context.Context) (page []*memoryMessage, last bool, err error) {
	if len(w.parts) == 0 {
		return nil, true, nil
	}
	if page, last, err = w.parts[0](ctx); last {
		w.parts = w.parts[1:]
	}
	return page, false, err
}

// stored lists a part of a queue in the store, and counts what it shows off left.
func (w *browser) stored(store *storage.Store, queue string, from storage.Position, left *int) browsePart {
	return func(ctx context.Context) (page []*memoryMessage, last bool, _ error) {
		entries, next, err := readEntries(ctx, store, queue, from)
		if err != nil {
			return nil, false, err
		}
		part := from.Start()
		for i := 0; i < len(entries) && *left > 0; i++ {
			entry := &entries[i]
			if part == storage.FirstDelayed && entry.State == storage.Delayed { // the rest are due later still
				return page, true, nil
			}
			if part != storage.FirstDead && w.shown[entry.ID] {
				continue
			}
			if part == storage.FirstHandedOut {
				w.shown[entry.ID] = true
			}
			page, *left = append(page, copyOfEntry(entry)), *left-1
		}
		from = next
		return page, next == "" || *left == 0, nil
	}
}

// inMemoryPart lists a queue's messages in memory, ready or held, up to a number.
func inMemoryPart(q *queue, end uint64) browsePart {
	var after uint64
	return func(context.Context) (page []*memoryMessage, last bool, _ error) {
		q.broker.mu.Lock()
		defer q.broker.mu.Unlock()
		// The heap has no order to resume in, so each page looks at all of it.
		var found []*memoryDelivery
		first := uint64(math.MaxUint64)
		q.eachInMemoryLocked(func(d *memoryDelivery) {
			if d.seq > after {
				first = min(first, d.seq)
			}
		})
		if first > end {
			return nil, true, nil
		}
		after = min(first+4*pageCount, end)
		q.eachInMemoryLocked(func(d *memoryDelivery) {
			if first <= d.seq && d.seq <= after {
				found = append(found, d)
			}
		})
		slices.SortFunc(found, func(a, b *memoryDelivery) int { return cmp.Compare(a.seq, b.seq) })
		for _, d := range found {
			page = append(page, d.memoryMessage)
		}
		return page, after == end, nil
	}
}

func (q *queue) eachInMemoryLocked(visit func(*memoryDelivery)) {
	for _, d := range q.ready {
		visit(d)
	}
	for c := range q.consumers {
		for e := c.held.Front(); e != nil; e = e.Next() {
			if r := receivedAt(e); r.queue == q && r.inMemory != nil {
				visit(r.inMemory)
			}
		}
	}
}

// spilledPart lists a queue's spill up to a number, unless that is no longer the one which began at since.
func spilledPart(q *queue, since, end uint64) browsePart {
	b, from, newer := q.broker, storage.FirstWaiting, 0
	return func(ctx context.Context) (page []*memoryMessage, last bool, _ error) {
		var tempQueue string
		var writing bool
		look := func() {
			tempQueue, writing = "", q.spill.hasUnwritten(end)
			if q.spill.since == since && !q.spill.dropped {
				tempQueue = q.spill.tempQueue
			}
		}
		b.mu.with(look)
		if tempQueue == "" {
			return nil, true, nil
		}
		if writing { // which passes as an outage does
			return nil, false, storage.ErrUnavailable
		}
		entries, next, err := readEntries(ctx, b.temp, tempQueue, from)
		b.mu.with(look) // the name may have gone to another queue during the read
		if err != nil || tempQueue == "" {
			return nil, err == nil, err
		}
		from = next
		for i := range entries {
			if d := decodeSpilled(entries[i].Message, entries[i].Expires); d.seq <= end {
				page = append(page, d.memoryMessage)
			}
		}
		newer += len(entries) - len(page) // which a higher priority may put first
		return page, next == "" || newer >= storage.MaxBatch, nil
	}
}
