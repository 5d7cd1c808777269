package mappings

// Partition is a partition with its broker lock. LockStamp changes with each write of the lock, and Token is the fence.
type Partition struct {
	ID                   int64  `db:"id"`
	Broker               []byte `db:"broker"`
	Identifier           []byte `db:"identifier"`
	SubscriptionsVersion int64  `db:"subscriptions_version"`
	LockOwner            []byte `db:"lock_owner"`
	LockUntil            int64  `db:"lock_until"`
	LockStamp            int64  `db:"lock_stamp"`
	Token                int64  `db:"token"`
	Now                  int64  `db:"now"`
}

// FindPartition looks a partition up by name.
type FindPartition struct {
	Query[Partition]
	Broker     []byte `db:"broker"`
	Identifier []byte `db:"identifier"`
}

// ReadPartition looks a partition up by key.
type ReadPartition InPartition[Partition]

// PartitionSummary is a partition as an operator sees it. It is occupied if it has a message, or a record that is not the store's own.
type PartitionSummary struct {
	Broker      []byte `db:"broker"`
	Identifier  []byte `db:"identifier"`
	LockOwner   []byte `db:"lock_owner"`
	Locked      int    `db:"locked"`
	Occupied    int    `db:"occupied"`
	HasConsumer int    `db:"has_consumer"`
}

// ListPartitions gives every partition, in no order. The store's own collections sort from Own to before PastOwn.
type ListPartitions struct {
	Query[PartitionSummary]
	Own      []byte `db:"own"`
	PastOwn  []byte `db:"past_own"`
	Presence []byte `db:"presence"`
}

// CreatePartition adds a partition and its fence.
type CreatePartition struct {
	Exec
	Broker     []byte `db:"broker"`
	Identifier []byte `db:"identifier"`
}

// DeletePartition removes a partition that has no deliveries left, with the rest of its rows.
type DeletePartition struct {
	Exec
	Partition int64 `db:"partition"`
}

// WriteLock replaces the broker lock if its stamp is still Seen.
type WriteLock struct {
	Exec
	Partition int64  `db:"partition"`
	Seen      int64  `db:"seen"`
	Stamp     int64  `db:"stamp"`
	Owner     []byte `db:"owner"`
	Until     int64  `db:"until"`
}

// WriteFence raises the fence if the broker lock has that stamp. It waits for writes under the old fence.
type WriteFence struct {
	Exec
	Partition int64 `db:"partition"`
	Stamp     int64 `db:"stamp"`
	Token     int64 `db:"token"`
}

// HoldFence keeps the fence from changing until the commit. If it has changed
// already, the command fails with an error that the dialect classifies as a lost race.
type HoldFence struct {
	Exec
	Partition int64 `db:"partition"`
	Token     int64 `db:"token"`
}

// WriteSubscriptionsVersion tells other processes that a partition's subscriptions have changed.
type WriteSubscriptionsVersion struct {
	Exec
	Partition int64 `db:"partition"`
	Version   int64 `db:"version"`
}

// Key is an integer key.
type Key struct {
	ID int64 `db:"id"`
}

// Name is a name in bytes: a message's ID, or a collection.
type Name struct {
	ID []byte `db:"id"`
}

// FindLease gives the keys of deliveries that are leased now.
type FindLease FirstInPartition[Key]

// FindClashingMessage gives IDs that both partitions store.
type FindClashingMessage struct {
	Query[Name]
	Source int64 `db:"source"`
	Target int64 `db:"target"`
	Limit  int   `db:"limit"`
}

// RecordClash is the sequences of two records with the same collection and ID.
type RecordClash struct {
	Source        int64 `db:"source"`
	Target        int64 `db:"target"`
	TargetExpires int64 `db:"target_expires"`
}

// FindClashingRecords gives the records that both partitions have.
type FindClashingRecords struct {
	Query[RecordClash]
	Source int64 `db:"source"`
	Target int64 `db:"target"`
}

// IDClash is an ID that two partitions remember.
type IDClash struct {
	ID            []byte `db:"id"`
	TargetExpires int64  `db:"target_expires"`
}

// FindClashingIDs gives the IDs that both partitions remember.
type FindClashingIDs struct {
	Query[IDClash]
	Source int64 `db:"source"`
	Target int64 `db:"target"`
}

// MoveQueue gives a queue's deliveries to a queue of another partition.
type MoveQueue struct {
	Exec
	Source      int64 `db:"source"`
	SourceQueue int64 `db:"source_queue"`
	Target      int64 `db:"target"`
	TargetQueue int64 `db:"target_queue"`
}

// MovePartition gives a partition's messages, records and remembered IDs to another.
type MovePartition struct {
	Exec
	Source int64 `db:"source"`
	Target int64 `db:"target"`
}

// Total is a count.
type Total struct {
	Total int `db:"total"`
}

// CountMessages counts a partition's messages.
type CountMessages InPartition[Total]
