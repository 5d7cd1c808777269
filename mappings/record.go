package mappings

// RecordHead is a record without its content. It is live until it expires.
type RecordHead struct {
	Seq     int64  `db:"seq"`
	ID      []byte `db:"id"`
	Topic   []byte `db:"topic"`
	Size    int    `db:"size"`
	Version int64  `db:"version"`
	Live    int    `db:"live"`
}

// LockRecords locks records by ID.
type LockRecords struct {
	Query[RecordHead]
	Partition  int64    `db:"partition"`
	Collection []byte   `db:"collection"`
	IDs        [][]byte `db:"ids"`
}

// FindRecords is LockRecords without the lock.
type FindRecords LockRecords

// LockRecordsBySeq locks records by sequence.
type LockRecordsBySeq BySeqs[RecordHead]

// FindRecord looks one record up.
type FindRecord struct {
	Query[RecordHead]
	Partition  int64  `db:"partition"`
	Collection []byte `db:"collection"`
	ID         []byte `db:"id"`
}

// ListRecords gives a collection's records after a sequence.
type ListRecords struct {
	Query[RecordHead]
	Partition  int64  `db:"partition"`
	Collection []byte `db:"collection"`
	After      int64  `db:"after"`
	Limit      int    `db:"limit"`
}

// ListTopicRecords is ListRecords for one topic.
type ListTopicRecords struct {
	Query[RecordHead]
	Partition  int64  `db:"partition"`
	Collection []byte `db:"collection"`
	Topic      []byte `db:"topic"`
	After      int64  `db:"after"`
	Limit      int    `db:"limit"`
}

// Record is a stored record.
type Record struct {
	Seq        int64  `db:"seq"`
	Partition  int64  `db:"partition_id"`
	Collection []byte `db:"collection"`
	ID         []byte `db:"id"`
	Topic      []byte `db:"topic"`
	Envelope   []byte `db:"envelope"`
	Body       []byte `db:"body"`
	Expires    int64  `db:"expires"`
	Version    int64  `db:"version"`
}

// ReadRecords gives those of the records that are live, in no order.
type ReadRecords BySeqs[Record]

// NewRecord is a record to store.
type NewRecord struct {
	Ordinal    int    `db:"ordinal"`
	Collection []byte `db:"collection"`
	ID         []byte `db:"id"`
	Topic      []byte `db:"topic"`
	TTL        int64  `db:"ttl"`
	Size       int    `db:"size"`
	Version    int64  `db:"version"`
	Envelope   []byte `db:"envelope"`
	Body       []byte `db:"body"`
}

// InsertRecords stores records under rising sequences.
type InsertRecords struct {
	Exec
	Partition int64       `db:"partition"`
	Records   []NewRecord `db:"records"`
}

// UpdateRecord replaces a record in its place.
type UpdateRecord struct {
	Exec
	Seq      int64  `db:"seq"`
	Topic    []byte `db:"topic"`
	TTL      int64  `db:"ttl"`
	Size     int    `db:"size"`
	Version  int64  `db:"version"`
	Envelope []byte `db:"envelope"`
	Body     []byte `db:"body"`
}

// DeleteRecords removes records.
type DeleteRecords struct {
	Exec
	Seqs []int64 `db:"seqs"`
}

// LockExpiredRecords locks expired records, skipping those that are locked, and gives their sequences.
type LockExpiredRecords FirstExpired[Expiring[int64]]

// CountRecords counts a collection's live records.
type CountRecords struct {
	Query[Total]
	Partition  int64  `db:"partition"`
	Collection []byte `db:"collection"`
}

// CountTopicRecords is CountRecords for one topic.
type CountTopicRecords struct {
	Query[Total]
	Partition  int64  `db:"partition"`
	Collection []byte `db:"collection"`
	Topic      []byte `db:"topic"`
}
