package storage

import (
	"context"
	"iter"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// State is where a message stands in a queue.
type State string

// The states.
const (
	// Ready can be received now.
	Ready State = "ready"
	// Leased is held by a consumer.
	Leased State = "leased"
	// Delayed waits for its delay or back-off to end.
	Delayed State = "delayed"
	// Dead waits to be replayed or purged.
	Dead State = "dead"
)

// Entry is a message seen in a queue without taking it.
type Entry struct {
	Message
	State State
	// Attempts is how often it has been handed out.
	Attempts int
	// Due is when its lease, delay or back-off ends, and otherwise zero.
	Due time.Time
	// Expires is zero for never.
	Expires time.Time
	// Reason says why a dead letter died.
	Reason string
}

// Peek yields a queue's messages and changes nothing. First come those waiting
// their turn, in order; then those that have been handed out, and then the
// delayed, each by due time. It reads in pages, so a message that moves
// meanwhile may be missed or seen twice. An error ends the loop.
func (s *Store) Peek(ctx context.Context, queue string) iter.Seq2[Entry, error] {
	return s.browse(ctx, queue, driver.Ready, driver.Taken, driver.Delayed)
}

// DeadLetters yields a queue's dead letters, in the order in which they were
// sent. An error ends the loop.
func (s *Store) DeadLetters(ctx context.Context, queue string) iter.Seq2[Entry, error] {
	return s.browse(ctx, queue, driver.Dead)
}

func (s *Store) browse(ctx context.Context, queue string, lanes ...driver.Lane) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if err := checkQueue(queue); err != nil {
			yield(Entry{}, err)
			return
		}
		for _, lane := range lanes {
			query := driver.Query{Queue: queue, Lane: lane, Bounds: firstPage()}
			for more := true; more; {
				page, err := call(ctx, s, func(ctx context.Context) (driver.Page, error) { return s.driver.Browse(ctx, query) })
				if err != nil {
					yield(Entry{}, err)
					return
				}
				for i := range page.Items {
					if !yield(newEntry(&page.Items[i], page.Now), nil) {
						return
					}
				}
				query.Bounds, more = nextPage(query.Bounds, page.Next), page.More
			}
		}
	}
}

// firstPage is small, since many callers stop early.
func firstPage() driver.Bounds { return driver.Bounds{Count: 64, Bytes: pageBytes} }

func nextPage(last driver.Bounds, after driver.Cursor) driver.Bounds {
	return driver.Bounds{After: after, Count: min(4*last.Count, pageCount), Bytes: pageBytes}
}

func newEntry(item *driver.Item, now time.Time) Entry {
	m, _ := decodeMessage(item.Content) // a damaged envelope must not hide the ID and body
	entry := Entry{Message: m, State: Ready, Attempts: item.Attempts, Expires: item.Expires, Reason: item.Reason}
	switch {
	case item.Lane == driver.Dead:
		entry.State = Dead
	case item.Leased(now):
		entry.State, entry.Due = Leased, item.Due
	case item.Due.After(now):
		entry.State, entry.Due = Delayed, item.Due
	}
	return entry
}
