package mappings

// Delivery is a message's row in one queue.
//
// The lanes are 0 ready, 1 delayed, 2 in-flight, 3 dead, 4 expired and 5 blocked. A caller's transaction leaves
// what it cannot finish removing in lane 6, or in lane 7 if an order key may have to be handed over.
//
// Place orders a lane: it is the due time in the delayed and in-flight lanes, and the sequence in the dead lane.
// In the ready lane it is the sequence plus 2^56 for each step of priority below 9, and in the blocked lane 16 times
// the order key plus 1 for each such step. Shared is 1 if the message has, or has had, other deliveries.
type Delivery struct {
	ID       int64  `db:"id"`
	Queue    int64  `db:"queue_id"`
	Seq      int64  `db:"seq"`
	Lane     int    `db:"lane"`
	Place    int64  `db:"place"`
	Priority int    `db:"priority"`
	Attempts int    `db:"attempts"`
	Token    int64  `db:"token"`
	Expires  int64  `db:"expires"`
	Size     int    `db:"size"`
	Shared   int    `db:"shared"`
	Note     []byte `db:"note"`
	OrderKey int64  `db:"order_key"`
	Died     int64  `db:"died"`
}

func (d *Delivery) fields() []any {
	return []any{
		&d.ID, &d.Queue, &d.Seq, &d.Lane, &d.Place, &d.Priority, &d.Attempts, &d.Token, &d.Expires, &d.Size, &d.Shared, &d.Note,
		&d.OrderKey, &d.Died,
	}
}

// LockReady locks the first deliveries of the ready lane, skipping those that are locked.
type LockReady InSpans[Delivery]

// FindDue gives the keys of the first due deliveries of the delayed lane, and then of the in-flight lane.
type FindDue struct {
	Query[Key]
	Partition int64  `db:"partition"`
	Queue     int64  `db:"queue"`
	Spans     []Span `db:"spans"`
	Limit     int    `db:"limit"`
	Now       int64  `db:"now"`
}

// ListInFlight gives the last in-flight deliveries and the first ready one, even if another
// claim has locked them. A strict queue tells by them whether a message is still out.
type ListInFlight InSpans[Delivery]

// TryLockDeliveries is LockDeliveries, but skips those that are locked.
type TryLockDeliveries ByKeys[Delivery]

// LockDeliveries locks deliveries, waiting briefly at most.
type LockDeliveries ByKeys[Delivery]

// Lease is the part of a delivery that settling it needs.
type Lease struct {
	ID        int64 `db:"id"`
	Partition int64 `db:"partition_id"`
	Queue     int64 `db:"queue_id"`
	Seq       int64 `db:"seq"`
	Token     int64 `db:"token"`
	Shared    int   `db:"shared"`
	OrderKey  int64 `db:"order_key"`
}

func (l *Lease) fields() []any {
	return []any{&l.ID, &l.Partition, &l.Queue, &l.Seq, &l.Token, &l.Shared, &l.OrderKey}
}

// LockLeases is LockDeliveries with only the columns that a settlement needs.
type LockLeases ByKeys[Lease]

// ReadLeases is LockLeases without the lock.
type ReadLeases ByKeys[Lease]

// Head is the first place in a queue's lane.
type Head struct {
	Name   []byte `db:"name"`
	Paused int    `db:"paused"`
	Lane   int    `db:"lane"`
	Place  int64  `db:"place"`
	Now    int64  `db:"now"`
}

// RefreshStatistics renews the statistics on which a good plan for ListHeads depends.
type RefreshStatistics struct {
	Exec
	Schema string `db:"schema"`
}

// ListHeads gives the head of each lane of each queue, skipping through the index.
type ListHeads InPartition[Head]

// Heads has the first place in each of a queue's lanes that a claim reads, or [NoPlace].
type Heads struct {
	Name     []byte `db:"name"`
	Now      int64  `db:"now"`
	Ready    int64  `db:"ready_place"`
	Delayed  int64  `db:"delayed_place"`
	InFlight int64  `db:"in_flight_place"`
	Owed     int64  `db:"owed_place"`
	// Surveyed is the key of a surveyed queue, whose places are then left out. Otherwise it is 0.
	Surveyed int64 `db:"surveyed"`
}

// NoPlace stands for the head of an empty lane.
const NoPlace = -1

// FindHeads gives the heads of those of the queues that are not paused.
type FindHeads ByNames[Heads]

// ListLane gives the deliveries of a lane that come after a place and key.
type ListLane struct {
	Query[Delivery]
	Partition int64 `db:"partition"`
	Queue     int64 `db:"queue"`
	Lane      int   `db:"lane"`
	Place     int64 `db:"place"`
	Key       int64 `db:"key"`
	Limit     int   `db:"limit"`
}

// FindDelivery gives a message's delivery in a queue's ready or dead lane, where its
// place is the offset plus its sequence.
type FindDelivery struct {
	Query[Delivery]
	Partition int64  `db:"partition"`
	Queue     int64  `db:"queue"`
	Lane      int    `db:"lane"`
	Offset    int64  `db:"offset"`
	ID        []byte `db:"id"`
}

// Expired is an expired delivery, and whether its queue dead-letters such deliveries.
type Expired struct {
	Expiring[int64]
	DeadLetterExpired int `db:"dead_letter_expired"`
}

// FindExpired gives expired deliveries that are not leased.
type FindExpired FirstExpired[Expired]

// ListAnyDeliveries gives some of a partition's deliveries. An engine that keeps deleted rows
// in its indexes gives only those after a queue, lane, place and key.
type ListAnyDeliveries ListLane
