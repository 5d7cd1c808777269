package mappings

// Holder is the delivery that an order key waits for in one queue. It is written only under [LockQueue].
type Holder struct {
	OrderKey int64 `db:"order_key"`
	// Delivery is 0 while the key is vacant: its next delivery was locked when it was to be handed over.
	// It is -1 in a row that only says that the key has no holder.
	Delivery int64 `db:"delivery_id"`
	Started  int   `db:"started"`
	// HasBlocked is 0 if the key has no blocked delivery, which spares looking for one.
	HasBlocked int `db:"has_blocked"`
	// BlockedFrom is where to begin looking: a delivery's key, plus 2^56 for each step of priority below 9.
	BlockedFrom int64 `db:"blocked_from"`
}

func (h *Holder) fields() []any {
	return []any{&h.OrderKey, &h.Delivery, &h.Started, &h.HasBlocked, &h.BlockedFrom}
}

// ReadHolders gives the holders of those order keys that have one.
type ReadHolders struct {
	Query[Holder]
	Queue     int64   `db:"queue"`
	OrderKeys []int64 `db:"order_keys"`
}

// ListHolders gives a queue's holders after an order key, in order. It leaves out the rows that say there is none.
type ListHolders struct {
	Query[Holder]
	Queue int64 `db:"queue"`
	After int64 `db:"after"`
	Limit int   `db:"limit"`
}

// InsertHolders adds holders for order keys that have none.
type InsertHolders struct {
	Exec
	Queue   int64    `db:"queue"`
	Holders []Holder `db:"holders"`
}

// DeleteHolders removes the holders of order keys.
type DeleteHolders struct {
	Exec
	Queue     int64   `db:"queue"`
	OrderKeys []int64 `db:"order_keys"`
}

// DeleteFreeHolders removes the next rows that say that a key has no holder, and gives their order keys.
type DeleteFreeHolders struct {
	Query[Key]
	Queue int64 `db:"queue"`
	After int64 `db:"after"`
	Limit int   `db:"limit"`
}

// BlockDeliveries moves deliveries to the blocked lane, and keeps their tokens.
type BlockDeliveries ExecOnKeys

// FirstBlocked is the key of an order key's first blocked delivery that has not expired.
// It is 0 if there is none, and -1 if a lock hides it.
type FirstBlocked struct {
	OrderKey int64 `db:"order_key"`
	ID       int64 `db:"id"`
}

// FindFirstBlocked gives a row for each of the order keys, which must have holders. It takes no lock.
type FindFirstBlocked struct {
	Query[FirstBlocked]
	Partition int64         `db:"partition"`
	Queue     int64         `db:"queue"`
	From      []BlockedFrom `db:"from"`
}

// BlockedFrom is a place and a key that none of an order key's blocked deliveries comes before.
type BlockedFrom struct {
	OrderKey int64 `db:"order_key"`
	Place    int64 `db:"place"`
	Key      int64 `db:"key"`
}

// CountBlocked counts the blocked deliveries from one place to another that have not expired, up to Limit.
type CountBlocked struct {
	Query[Total]
	Partition int64 `db:"partition"`
	Queue     int64 `db:"queue"`
	First     int64 `db:"first"`
	Last      int64 `db:"last"`
	Limit     int   `db:"limit"`
}

// Turn is a delivery with an order key, and its place in the ready lane.
type Turn struct {
	ID       int64 `db:"id"`
	OrderKey int64 `db:"order_key"`
	Place    int64 `db:"place"`
}

func (t *Turn) fields() []any { return []any{&t.ID, &t.OrderKey, &t.Place} }

// ListTurns gives the ready deliveries before a place that have an order key, even if they are locked.
// The ID is 0 for one that is known only from an uncommitted row.
type ListTurns struct {
	Query[Turn]
	Partition int64  `db:"partition"`
	Queue     int64  `db:"queue"`
	Spans     []Span `db:"spans"`
	Before    int64  `db:"before"`
}

// PeekDeliveries gives those of the deliveries that exist, in no order. It waits for no lock.
type PeekDeliveries ByKeys[Delivery]

// MarkDeliveriesOwed is MarkDeliveriesAcked for deliveries with an order key. One that is
// its message's only delivery lets go of the message, which can then be deleted.
type MarkDeliveriesOwed ExecOnKeys

// AddOwed adds a row without a message to lane 7, so that a vacant key's hand-over is tried again.
type AddOwed struct {
	Exec
	Partition int64 `db:"partition"`
	Queue     int64 `db:"queue"`
	OrderKey  int64 `db:"order_key"`
}
