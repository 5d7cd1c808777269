package storage

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// State is where a message stands in a queue.
type State string

// The states.
const (
	// Ready can be received now, unless it waits for its key or its queue is paused.
	Ready State = "ready"
	// Leased is held by a consumer.
	Leased State = "leased"
	// Delayed is hidden until its delay or back-off ends.
	Delayed State = "delayed"
	// Dead stays until it is replayed or purged.
	Dead State = "dead"
)

// The reasons that the store itself gives for a dead letter.
const (
	// ReasonExpired is for a queue with [Policy.DeadLetterExpired].
	ReasonExpired = driver.ReasonExpired
	// ReasonLapsed says that the lease of the last attempt lapsed.
	ReasonLapsed = driver.ReasonLapsed
)

// Entry is a message in a listing of a queue. Listing it does not receive it.
type Entry struct {
	Message
	Queue string
	State State
	// Blocked says that it is ready, but has been set aside until its key is free.
	// That happens when a receive meets it.
	Blocked bool
	// Attempts is how often it has been handed out.
	Attempts int
	// Due is when its lease, delay or back-off ends, and otherwise zero.
	Due time.Time
	// Expires is zero for never.
	Expires time.Time
	// Died is when it became a dead letter. It is zero for any other, and if the time is unknown.
	Died time.Time
	// Reason says why a dead letter died, or why another message was last nacked or cannot be read.
	Reason string
	// Position is where it stands, until it is received or comes due. Only a listing of the queue sets it.
	Position Position
}

// Position is a place in one of a queue's five parts, for [Store.Browse]. It is
// text that may be shown and kept, but means nothing in another store.
type Position string

// The start of each part.
const (
	// FirstWaiting begins the ready messages, in order.
	FirstWaiting Position = "waiting"
	// FirstBlocked begins those that wait for their key, each key's together and in order.
	FirstBlocked Position = "blocked"
	// FirstHandedOut begins those that are leased or in their back-off, by due time.
	FirstHandedOut Position = "out"
	// FirstDelayed begins those that were sent with a delay, or rescheduled before their turn, by due time.
	FirstDelayed Position = "delayed"
	// FirstDead begins the dead letters, in the order in which they were sent.
	FirstDead Position = "dead"
)

// Start returns the start of the position's part.
func (p Position) Start() Position {
	start, _, _ := strings.Cut(string(p), ".")
	return Position(start)
}

func (p Position) parse() (lane driver.Lane, after driver.Cursor, err error) {
	lane, known := map[Position]driver.Lane{
		FirstWaiting: driver.Ready, FirstBlocked: driver.Blocked,
		FirstHandedOut: driver.InFlight, FirstDelayed: driver.Delayed, FirstDead: driver.Dead,
	}[p.Start()]
	if known && p != p.Start() {
		_, err = fmt.Sscanf(string(p[len(p.Start()):]), ".%d.%d", &after.Place, &after.Key)
	}
	if !known || err != nil || after.Place < 0 || after.Key < 0 {
		return 0, after, invalid("%.80q is not a position", p)
	}
	return lane, after, nil
}

// Peek yields a queue's messages and changes nothing. First come the
// ready ones, in order, and those that wait for their key; then those that have been handed
// out, and then the delayed, each by due time. It reads in pages, so a message that moves
// meanwhile may be missed or seen twice. An error ends the loop.
func (s *Store) Peek(ctx context.Context, queue string) iter.Seq2[Entry, error] {
	return s.browse(ctx, queue, FirstWaiting, FirstBlocked, FirstHandedOut, FirstDelayed)
}

// DeadLetters yields a queue's dead letters, in the order in which they were
// sent. An error ends the loop.
func (s *Store) DeadLetters(ctx context.Context, queue string) iter.Seq2[Entry, error] {
	return s.browse(ctx, queue, FirstDead)
}

// Browse is [Store.Peek] from a position to the end of its part. Its cost does
// not grow with what comes before.
func (s *Store) Browse(ctx context.Context, queue string, from Position) iter.Seq2[Entry, error] {
	return s.browse(ctx, queue, from)
}

func (s *Store) browse(ctx context.Context, queue string, parts ...Position) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for _, from := range parts {
			lane, after, err := from.parse()
			if err := cmp.Or(checkQueue(queue), err); err != nil {
				yield(Entry{}, err)
				return
			}
			query := driver.Query{Queue: queue, Lane: lane, Bounds: firstPage(after)}
			for more := true; more; {
				page, err := call(ctx, s, func(ctx context.Context) (driver.Page, error) { return s.driver.Browse(ctx, query) })
				if err != nil {
					yield(Entry{}, err)
					return
				}
				for i := range page.Deliveries {
					d := &page.Deliveries[i]
					entry := newEntry(queue, d, page.Now)
					entry.Position = Position(fmt.Sprintf("%s.%d.%d", from.Start(), d.At.Place, d.At.Key))
					if !yield(entry, nil) {
						return
					}
				}
				query.Bounds, more = nextPage(query.Bounds, page.Next), page.More
			}
		}
	}
}

// firstPage is small, since many callers stop early.
func firstPage(after driver.Cursor) driver.Bounds {
	return driver.Bounds{After: after, Count: 64, Bytes: pageBytes}
}

func nextPage(last driver.Bounds, after driver.Cursor) driver.Bounds {
	return driver.Bounds{After: after, Count: min(4*last.Count, pageCount), Bytes: pageBytes}
}

func newEntry(queue string, d *driver.LoadedDelivery, now time.Time) Entry {
	m, damage := decodeSized(d.Content, d.Delivery.Size)
	return entryOf(m, damage, driver.ExportedDelivery{Delivery: d.Delivery, Queue: queue, Reason: d.Reason}, now)
}

// entryOf is newEntry for a message that is decoded already, perhaps with damage.
func entryOf(m Message, damage error, d driver.ExportedDelivery, now time.Time) Entry {
	entry := Entry{
		Message: m, Queue: d.Queue, State: Ready, Blocked: d.Lane == driver.Blocked,
		Attempts: d.CountedAttempts(), Expires: d.Expires, Died: d.Died, Reason: d.Reason,
	}
	if damage != nil && entry.Reason == "" {
		entry.Reason = damage.Error()
	}
	switch {
	case d.Lane == driver.Dead:
		entry.State = Dead
	case d.Leased(now):
		entry.State, entry.Due, entry.Attempts = Leased, d.Due, d.Attempts
	case d.Due.After(now):
		entry.State, entry.Due = Delayed, d.Due
	}
	return entry
}
