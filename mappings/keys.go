package mappings

import "errors"

// ErrStaleKey means that a cached key no longer belongs to its row, as after a restore or a failover.
var ErrStaleKey = errors.New("the database has gone back in time")

// Check marks a command that gives the number of cached keys that are stale. On engines that
// are sent the commit together with the check, the statement itself fails unless that is zero.
type Check struct{}

// GivesRows returns true.
func (Check) GivesRows() bool { return true }

// Scan returns [ErrStaleKey] if any key is wrong.
func (Check) Scan(rows Rows) error {
	var wrong int64
	for rows.Next() {
		if err := rows.Scan(&wrong); err != nil {
			return err
		}
	}
	if wrong != 0 {
		return ErrStaleKey
	}
	return rows.Err()
}

// Reset does nothing.
func (Check) Reset() {}

// CheckKeys checks the key of a partition and, unless Queue is 0, that of one of its queues.
// The key of a removed queue is stale, and so is that of one whose surveys have started or stopped.
type CheckKeys struct {
	Check
	Partition  int64  `db:"partition"`
	Broker     []byte `db:"broker"`
	Identifier []byte `db:"identifier"`
	Queue      int64  `db:"queue"`
	Name       []byte `db:"name"`
	Surveyed   int    `db:"surveyed"`
}

// QueueKey is a queue's name with its key.
type QueueKey struct {
	Key      int64  `db:"id"`
	Name     []byte `db:"name"`
	Surveyed int    `db:"surveyed"`
}

// CheckQueues checks the keys of Count different queues, which must fit in one statement.
type CheckQueues struct {
	Check
	Partition int64      `db:"partition"`
	Count     int        `db:"count"`
	Queues    []QueueKey `db:"queues"`
}

// FindPartitionKey gives the key of a partition, if it exists.
type FindPartitionKey struct {
	Query[Key]
	Broker     []byte `db:"broker"`
	Identifier []byte `db:"identifier"`
}

// FindQueueKeys is FindQueues that gives only keys and names.
type FindQueueKeys ByNames[Queue]
