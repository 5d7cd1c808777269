package mappings

// GuardIDs fails at once if an open transaction has written one of the IDs, on
// engines whose lock timeout is too coarse to do that.
type GuardIDs struct {
	Exec
	Partition int64    `db:"partition"`
	IDs       [][]byte `db:"ids"`
}

// KnownID is a stored or remembered ID. It is stale if its window has ended.
type KnownID struct {
	ID         []byte `db:"id"`
	Digest     []byte `db:"digest"`
	Stale      int    `db:"stale"`
	Remembered int    `db:"remembered"`
	Expires    int64  `db:"expires"`
	// Seq is that of a stored message.
	Seq int64 `db:"seq"`
}

// FindIDs gives the remembered IDs, then the stored ones. It takes no lock.
type FindIDs struct {
	Query[KnownID]
	Partition int64    `db:"partition"`
	IDs       [][]byte `db:"ids"`
}

// NewMessage is a message to store. Ordinals count from 0, and refs is its number of deliveries.
type NewMessage struct {
	Ordinal  int    `db:"ordinal"`
	ID       []byte `db:"id"`
	Digest   []byte `db:"digest"`
	Refs     int    `db:"refs"`
	Envelope []byte `db:"envelope"`
	Body     []byte `db:"body"`
}

// NewDelivery is a delivery of the message with that ordinal and ID. Its place is Offset plus the
// message's sequence if it is ready, and otherwise Offset plus the time of the send.
type NewDelivery struct {
	Ordinal   int    `db:"ordinal"`
	MessageID []byte `db:"message_id"`
	Queue     int64  `db:"queue"`
	Lane      int    `db:"lane"`
	Offset    int64  `db:"offset"`
	Priority  int    `db:"priority"`
	TTL       int64  `db:"ttl"`
	Size      int    `db:"size"`
	Shared    int    `db:"shared"`
	OrderKey  int64  `db:"order_key"`
}

// InsertMessage is a faster InsertMessages for one message with one delivery that has no delay and no TTL.
type InsertMessage struct {
	Exec
	Partition int64  `db:"partition"`
	ID        []byte `db:"id"`
	Digest    []byte `db:"digest"`
	Envelope  []byte `db:"envelope"`
	Body      []byte `db:"body"`
	Queue     int64  `db:"queue"`
	Offset    int64  `db:"offset"`
	Priority  int    `db:"priority"`
	Size      int    `db:"size"`
	OrderKey  int64  `db:"order_key"`
	// Surveyed has the queue if it is to get a span.
	Surveyed []int64 `db:"surveyed"`
}

// InsertMessages stores Count messages under rising sequences, and their deliveries.
// Their delays and TTLs count from Since, or from now if that is 0.
type InsertMessages struct {
	Exec
	Since      int64         `db:"since"`
	Partition  int64         `db:"partition"`
	Count      int           `db:"count"`
	Messages   []NewMessage  `db:"messages"`
	Deliveries []NewDelivery `db:"deliveries"`
	// Surveyed has the queues that are to get spans for their deliveries.
	Surveyed []int64 `db:"surveyed"`
}

// NewKey is the sequence that a message was given.
type NewKey struct {
	Seq int64  `db:"seq"`
	ID  []byte `db:"id"`
}

func (k *NewKey) fields() []any { return []any{&k.Seq, &k.ID} }

// ReadNewKeys gives the partition's messages in order, from the first that InsertMessages has just
// stored, or from From if that is later. It is for a dialect whose InsertMessages stores no deliveries.
type ReadNewKeys struct {
	Query[NewKey]
	Partition int64 `db:"partition"`
	From      int64 `db:"from"`
	Limit     int   `db:"limit"`
}

// PlacedDelivery is a delivery whose message's sequence is known.
type PlacedDelivery struct {
	NewDelivery
	Seq     int64 `db:"seq"`
	Place   int64 `db:"place"`
	Expires int64 `db:"expires"`
}

// InsertDeliveries stores the deliveries that such an InsertMessages has left out. Plain ones have no delay, TTL or order key.
type InsertDeliveries struct {
	Exec
	Partition int64            `db:"partition"`
	Plain     []PlacedDelivery `db:"plain"`
	Others    []PlacedDelivery `db:"others"`
}

// Message is a stored message.
type Message struct {
	Seq      int64  `db:"seq"`
	ID       []byte `db:"id"`
	Envelope []byte `db:"envelope"`
	Body     []byte `db:"body"`
}

func (m *Message) fields() []any { return []any{&m.Seq, &m.ID, &m.Envelope, &m.Body} }

// ReadMessages gives the messages of deliveries that are locked, in no order.
type ReadMessages BySeqs[Message]

// Content is a delivery's message and reason.
type Content struct {
	Delivery int64  `db:"delivery"`
	Reason   []byte `db:"reason"`
	Message
}

func (c *Content) fields() []any {
	return []any{&c.Delivery, &c.Seq, &c.ID, &c.Envelope, &c.Body, &c.Reason}
}

// ReadContents gives the contents of those deliveries that still exist, in no order.
type ReadContents ByKeys[Content]

// DeleteMessages removes messages that had one delivery.
type DeleteMessages struct {
	Exec
	Seqs []int64 `db:"seqs"`
}

// DropReferences subtracts Count from each message's number of deliveries, and removes the messages left with none.
type DropReferences struct {
	Exec
	Seqs  []int64 `db:"seqs"`
	Count int     `db:"count"`
}

// NewID is an ID to remember for a while.
type NewID struct {
	ID     []byte `db:"id"`
	Digest []byte `db:"digest"`
	Window int64  `db:"window"`
}

// RememberIDs adds IDs that are not remembered yet. Their windows count from Since, or from now if that is 0.
type RememberIDs struct {
	Exec
	Since     int64   `db:"since"`
	Partition int64   `db:"partition"`
	IDs       []NewID `db:"ids"`
}

// ForgetIDs removes remembered IDs.
type ForgetIDs struct {
	Exec
	Partition int64    `db:"partition"`
	IDs       [][]byte `db:"ids"`
}

// LockExpiredIDs locks IDs whose window has ended, skipping those that are locked.
type LockExpiredIDs FirstExpired[Expiring[[]byte]]
