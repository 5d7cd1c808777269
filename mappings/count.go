package mappings

// Counts counts a queue's deliveries by state. The rest of Total are ready.
type Counts struct {
	Queue   int64 `db:"queue_id"`
	Total   int   `db:"total"`
	Leased  int   `db:"leased"`
	Delayed int   `db:"not_due"`
	Dead    int   `db:"dead"`
	Unswept int   `db:"unswept"`
	Bytes   int64 `db:"bytes"`
	// OldestEnvelope is that of the ready, leased or retrying delivery with the lowest sequence, if any.
	OldestEnvelope []byte `db:"oldest_envelope"`
}

// CountDeliveries gives a row for each queue that has deliveries, of those whose keys are in a range.
type CountDeliveries struct {
	Query[Counts]
	Partition int64 `db:"partition"`
	First     int64 `db:"first"`
	Last      int64 `db:"last"`
}

// SkipDeliveries gives the key of the delivery that follows the first Count in the index of lanes, if there is one.
type SkipDeliveries struct {
	Query[Key]
	Partition int64 `db:"partition"`
	Count     int   `db:"count"`
}

// FindAnyExpired gives the key of one expired delivery, if there is any.
type FindAnyExpired InPartition[Key]

// Counted is the part of a [Delivery] that counting it needs.
type Counted struct {
	ID      int64 `db:"id"`
	Queue   int64 `db:"queue_id"`
	Seq     int64 `db:"seq"`
	Lane    int   `db:"lane"`
	Place   int64 `db:"place"`
	Token   int64 `db:"token"`
	Expires int64 `db:"expires"`
	Size    int   `db:"size"`
}

func (c *Counted) fields() []any {
	return []any{&c.ID, &c.Queue, &c.Seq, &c.Lane, &c.Place, &c.Token, &c.Expires, &c.Size}
}

// Window is the keys from First up to, but without, Beyond.
type Window struct {
	First  int64 `db:"first"`
	Beyond int64 `db:"beyond"`
}

// SampleDeliveries gives the first Limit deliveries of each window, of whatever partition.
type SampleDeliveries struct {
	Query[Counted]
	Windows []Window `db:"windows"`
	Limit   int      `db:"limit"`
}

// Section is the places of a queue's lane from First up to, but without, Beyond.
type Section struct {
	Queue  int64 `db:"queue"`
	Lane   int   `db:"lane"`
	First  int64 `db:"first"`
	Beyond int64 `db:"beyond"`
}

// ReadSections gives the first Limit deliveries of each section.
type ReadSections struct {
	Query[Counted]
	Partition int64     `db:"partition"`
	Sections  []Section `db:"sections"`
	Limit     int       `db:"limit"`
}

// Envelope is a message's.
type Envelope struct {
	Seq      int64  `db:"seq"`
	Envelope []byte `db:"envelope"`
}

// ReadEnvelopes gives those of the messages that are still there.
type ReadEnvelopes BySeqs[Envelope]

// ReadNextEnvelope gives that of the head of a queue's ready lane, unless it has expired.
type ReadNextEnvelope struct {
	Query[Envelope]
	Partition int64 `db:"partition"`
	Queue     int64 `db:"queue"`
}

// Collection counts some records of one. Total and Bytes leave out those that have expired.
type Collection struct {
	Name    []byte `db:"collection"`
	Visited int    `db:"visited"`
	Total   int    `db:"total"`
	Bytes   int64  `db:"bytes"`
}

// CountCollections counts the first Limit records of the collections from First on. It gives a row for each collection, in no order.
type CountCollections struct {
	Query[Collection]
	Partition int64  `db:"partition"`
	First     []byte `db:"first"`
	Limit     int    `db:"limit"`
}

// RecordSize is the part of a record that counting it needs.
type RecordSize struct {
	Seq  int64 `db:"seq"`
	Size int   `db:"size"`
	Live int   `db:"live"`
}

// SampleRecords gives a collection's first Limit records from the sequence First up to, but without, Beyond.
type SampleRecords struct {
	Query[RecordSize]
	Partition  int64  `db:"partition"`
	Collection []byte `db:"collection"`
	First      int64  `db:"first"`
	Beyond     int64  `db:"beyond"`
	Limit      int    `db:"limit"`
}
