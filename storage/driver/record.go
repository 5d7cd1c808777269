package driver

import "time"

const (
	// OwnCollections begins the names of the collections that a store keeps for itself. They are never exported.
	OwnCollections = "restante."
	// PastOwnCollections is the first name that sorts after all of those.
	PastOwnCollections = "restante/"
	// PresenceCollection gives [PartitionInfo.HasConsumer], by an unexpired record whose ID is the partition's identity.
	PresenceCollection = OwnCollections + "consumers"
)

// RecordKey identifies a record in its partition.
type RecordKey struct {
	Collection, ID string
}

// RecordWrite stores or removes a record. Replacing an unexpired record keeps
// its place in the collection, and nothing else of it.
type RecordWrite struct {
	Collection string
	// Remove makes it a removal, for which only the ID counts.
	Remove bool
	Content
	Topic string
	// TTL is zero for never.
	TTL time.Duration
	// Version is a [NewVersion], which is stored with the record.
	Version int64
	// Conditional refuses the batch unless the record has the version Expected. That of
	// a record that does not exist, or has expired, is zero.
	Conditional bool
	Expected    int64
}

func (w RecordWrite) versionAfter() int64 {
	if w.Remove {
		return 0
	}
	return w.Version
}

// Key identifies the record written.
func (w RecordWrite) Key() RecordKey { return RecordKey{w.Collection, w.ID} }

// Selection picks records from a collection.
type Selection struct {
	Collection string
	// ID, unless empty, picks one record.
	ID string
	// Topic, unless nil, picks the records of exactly that topic.
	Topic *string
}

// RecordQuery asks for a page of records.
type RecordQuery struct {
	Selection
	Bounds
}

// Record is a stored record.
type Record struct {
	Content
	// Expires is zero for never.
	Expires time.Time
	// Version is 1 for a record that was stored without one.
	Version int64
}

// CollectionStats counts a collection's records, and the size of their envelopes and bodies.
type CollectionStats struct {
	Name    string
	Records int
	Bytes   int64
	// Estimated marks both figures as estimates. Records is then at least 1, even if all have expired.
	Estimated bool
}

// RecordPage is a part of a selection. It may be empty though More is set.
type RecordPage struct {
	Now     time.Time
	Records []Record
	Next    Cursor
	More    bool
}
