package driver

import "time"

// Lane is the state of a delivery, and the ordered part of its queue that it is in. The values are stored.
type Lane int

// The lanes. Deliveries that tie are ordered by key.
const (
	// Ready deliveries are ordered by falling priority, then by sequence.
	Ready Lane = 0
	// Delayed deliveries were sent with a delay, or rescheduled before their turn. They are ordered by due time.
	Delayed Lane = 1
	// InFlight deliveries are leased or, without a token, wait to be retried. They
	// are ordered by due time.
	InFlight Lane = 2
	// Dead deliveries are ordered by sequence. They have no token and no expiry.
	Dead Lane = 3
	// Expired deliveries only wait for the sweep. They have no token.
	Expired Lane = 4
	// Blocked deliveries wait for the holder of their [OrderKey]. They are ordered by that
	// key, and then by falling priority. In all else they count as ready.
	Blocked Lane = 5
)

// Delivery is one message's state in one queue.
type Delivery struct {
	// Key identifies the delivery in its partition. Deliveries of one queue get
	// rising keys, though a key may be reused once its delivery is gone.
	Key int64
	// Seq is the message's sequence: greater than that of every message that
	// was already stored when it was sent.
	Seq      int64
	Lane     Lane
	Priority int
	OrderKey OrderKey
	// Due is when a delay, a back-off or a lease ends. It is zero outside the
	// delayed and in-flight lanes.
	Due time.Time
	// Died is when it entered the dead lane. It is zero outside that, and if it is unknown.
	Died time.Time
	// Expires is zero for never.
	Expires  time.Time
	Attempts int
	// Token is the last holder's proof, or zero once the holder has settled.
	// It outlasts the lease, so a late holder succeeds unless it was overtaken.
	// It is negative if a lapse refunds the attempt: see [Receiver.Forward] and [Return].
	Token int64
	// Lapsed is set by a [Plan] on a delivery that it takes from a holder who never
	// settled it. It is not stored.
	Lapsed bool
	// Size is the length of the envelope and body.
	Size int
}

// Expired reports whether the delivery is invisible at now.
func (d Delivery) Expired(now time.Time) bool {
	return !d.Expires.IsZero() && !d.Expires.After(now)
}

// Leased reports whether a consumer holds the delivery at now.
func (d Delivery) Leased(now time.Time) bool {
	return d.Lane == InFlight && d.Token != 0 && d.Due.After(now)
}

// CountedAttempts is the delivery's attempts once its lease has ended unsettled.
func (d Delivery) CountedAttempts() int {
	if d.Token < 0 {
		return d.Attempts - 1
	}
	return d.Attempts
}

// RescheduledLane is where a [Change] puts the delivery, given whether it is its key's started
// [Holder]. One that has its key or a strict queue's turn keeps that, as through a [Snooze].
func (d Delivery) RescheduledLane(holdsKey bool) Lane {
	if holdsKey || d.Lane == InFlight {
		return InFlight
	}
	return Delayed
}

// Content is what a message says. The envelope holds its topic, headers and other
// fields, encoded by package storage. A driver looks inside neither it nor the body.
type Content struct {
	ID       string
	Envelope []byte
	Body     []byte
}

// Size is the length of the envelope and body.
func (c Content) Size() int { return len(c.Envelope) + len(c.Body) }

// LoadedDelivery is a delivery with its message's content.
type LoadedDelivery struct {
	Delivery
	Content
	// Note is the last value given to [SetNote].
	Note []byte
	// Reason says why a dead delivery died, or why another was last retried. A claim may leave it out.
	Reason string
	// At is set by Browse. A page that begins after it begins with this delivery.
	At Cursor
	// Unshared, which a driver may leave unset, says that the message has never had another delivery.
	Unshared bool
}

// Cursor is a driver's position in a listing. The zero value is the start.
type Cursor struct {
	Place, Key int64
}

// Before returns the cursor that comes just before, where cursors sort by place and then by key.
func (c Cursor) Before() Cursor { return Cursor{Place: c.Place, Key: c.Key - 1} }

// Bounds limits a page. It holds at most Count elements, and ends with the one
// that brings its size to Bytes.
type Bounds struct {
	After Cursor
	Count int
	Bytes int
}

// Query asks for a page of a lane. An unknown queue is empty.
type Query struct {
	Queue string
	Lane  Lane
	Bounds
}

// Page is a part of a lane. It may be empty though More is set.
type Page struct {
	Now        time.Time
	Deliveries []LoadedDelivery
	Next       Cursor
	More       bool
}

// Head is the first delivery of a lane.
type Head struct {
	Queue string
	Lane  Lane
	// In is the time until the delivery is due: zero or less if it is, and always
	// zero in the ready lane.
	In time.Duration
}

// Found is a stored message, with some or all of its deliveries.
type Found struct {
	Now time.Time
	ExportedMessage
}
