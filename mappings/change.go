package mappings

// ListLocations gives all the deliveries of some messages, in no order. It takes no lock.
type ListLocations struct {
	Query[WholeDelivery]
	Partition int64   `db:"partition"`
	Seqs      []int64 `db:"seqs"`
}

// RescheduleDelivery puts a delivery in the delayed or the in-flight lane, with no token.
type RescheduleDelivery struct {
	Exec
	Key      int64 `db:"key"`
	Lane     int   `db:"lane"`
	Due      int64 `db:"due"`
	Attempts int   `db:"attempts"`
}

// DeleteCancelledMessage removes a message, unless it has more deliveries than Refs.
type DeleteCancelledMessage struct {
	Exec
	Seq  int64 `db:"seq"`
	Refs int   `db:"refs"`
}

// NarrowMessageGap stores an empty message and deletes it again. Its entry in the index
// of IDs lasts as long as the transaction, and bounds the gap that a later insert locks.
type NarrowMessageGap struct {
	Exec
	Partition int64  `db:"partition"`
	ID        []byte `db:"id"`
}

// NarrowRecordGap is NarrowMessageGap for records.
type NarrowRecordGap struct {
	Exec
	Partition  int64  `db:"partition"`
	Collection []byte `db:"collection"`
	ID         []byte `db:"id"`
}
