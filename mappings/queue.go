package mappings

// Policy is a queue's policy.
type Policy struct {
	MaxAttempts       int   `db:"max_attempts"`
	Backoff           int64 `db:"backoff"`
	MaxBackoff        int64 `db:"max_backoff"`
	DeadLetterExpired int   `db:"dead_letter_expired"`
	StrictOrder       int   `db:"strict_order"`
	HoldOnDead        int   `db:"hold_on_dead"`
}

// Queue is a queue. Expired counts its messages that the sweep has removed.
type Queue struct {
	ID      int64  `db:"id"`
	Name    []byte `db:"name"`
	Expired int    `db:"expired"`
	Paused  int    `db:"paused"`
	// Removed is when the queue was removed, if its row only waits to be dropped.
	Removed int64 `db:"removed"`
	// Surveyed is 1 if its writers must add spans. Only FindQueues gives it.
	Surveyed int `db:"surveyed"`
	Policy
}

// FindQueues looks queues up by name.
type FindQueues ByNames[Queue]

// ListQueues gives a partition's queues in no order, without those that are marked as removed.
type ListQueues InPartition[Queue]

// ListQueuesBetween gives the first queues in a range of names, with those that are marked as removed.
type ListQueuesBetween struct {
	Query[Queue]
	Partition int64  `db:"partition"`
	First     []byte `db:"first"`
	Beyond    []byte `db:"beyond"`
	Limit     int    `db:"limit"`
}

// CreateQueues adds queues with the default policy.
type CreateQueues struct {
	Exec
	Partition int64    `db:"partition"`
	Names     [][]byte `db:"names"`
}

// QueueState is a queue's policy, whether any delayed or in-flight delivery has come
// due, and the time at which that was read.
type QueueState struct {
	Now int64 `db:"now"`
	Due int   `db:"due"`
	// Owed is 1 if a hand-over is owed. HasDead is 1 if a strict queue must wait for a dead letter.
	Owed    int `db:"owed"`
	HasDead int `db:"has_dead"`
	Paused  int `db:"paused"`
	Policy
}

// ReadQueue gives a queue's state, with which a claim begins.
type ReadQueue struct {
	Query[QueueState]
	Partition int64 `db:"partition"`
	Queue     int64 `db:"queue"`
	// A dialect that has surveys looks only within these places.
	DelayedFrom  int64 `db:"delayed_from"`
	InFlightFrom int64 `db:"in_flight_from"`
	OwedFrom     int64 `db:"owed_from"`
	OwedTo       int64 `db:"owed_to"`
}

// LockQueue makes a queue's claims and hand-overs run one at a time, if it is strict or they meet order keys.
type LockQueue struct {
	Exec
	Queue int64 `db:"queue"`
}

// WritePolicy replaces a queue's policy, and revives it.
type WritePolicy struct {
	Exec
	Queue int64 `db:"queue"`
	Policy
}

// WritePaused pauses or resumes a queue, and revives it.
type WritePaused struct {
	Exec
	Queue  int64 `db:"queue"`
	Paused int   `db:"paused"`
}

// AddToExpiredCount adds to a queue's count of swept messages.
type AddToExpiredCount struct {
	Exec
	Queue int64 `db:"queue"`
	Swept int   `db:"swept"`
}

// Subscription is one pattern of a queue. Its selector may be empty.
type Subscription struct {
	Queue    int64  `db:"queue_id"`
	Pattern  []byte `db:"pattern"`
	Selector []byte `db:"selector"`
}

// ListSubscriptions gives a partition's subscriptions, in no order.
type ListSubscriptions InPartition[Subscription]

// FindSubscriptions gives those of some queues, in no order.
type FindSubscriptions ByKeys[Subscription]

// AddSubscription adds a subscription that the queue does not have yet.
type AddSubscription struct {
	Exec
	Queue    int64  `db:"queue"`
	Pattern  []byte `db:"pattern"`
	Selector []byte `db:"selector"`
}

// DeleteSubscriptions removes all of a queue's subscriptions.
type DeleteSubscriptions struct {
	Exec
	Queue int64 `db:"queue"`
}

// DeleteSubscription removes one of a queue's subscriptions.
type DeleteSubscription struct {
	Exec
	Queue   int64  `db:"queue"`
	Pattern []byte `db:"pattern"`
}
