// Package mappings is the catalogue of what Restante asks of a SQL database. It is for
// reading, and may change in any release.
//
// A command is a struct. Its name is that of its SQL file in package scripts, its fields
// with a db tag are the parameters, and it embeds [Exec], or a [Query] with its row type.
// Common sets of parameters have a name, such as [ByKeys].
// To add one, declare it, list it in [Catalogue], and write scripts/shared/<Name>.sql.
//
// # Tables
//
// Each dialect's migrations create these, with restante_ before each name:
//
//	partitions     a broker's name and storage identity, with its broker lock
//	fences         the broker lock's token, which a broker's writes check
//	queues         a queue's name and policy
//	subscriptions  a queue's topic patterns, with their selectors
//	messages       each message once, under a sequence (seq), with its number of deliveries (refs)
//	deliveries     a message's row in one queue, in a lane and at a place; see [Delivery]
//	holders        the delivery that each order key of a queue waits for
//	surveys, spans where a queue's deliveries are among dead rows, on PostgreSQL and MySQL
//	remembered     the IDs by which a repeated send is known, each until its window ends
//	records        what a broker keeps beside its queues, such as sessions
//	schema         the migrations that have been applied
//
// A key is a row's integer primary key. Names travel as bytes, flags as 0 or 1,
// durations as microseconds, and times as microseconds since 1970, with 0 for never.
//
// # A message's way
//
// A send checks for duplicates with [FindIDs], and runs [InsertMessages]. A claim runs
// [LockReady], [LeaseDeliveries] and [ReadMessages]. An acknowledgement checks its token
// with [LockLeases], and runs [DeleteDeliveries] and then [DeleteMessages] or [DropReferences].
package mappings

import (
	"reflect"

	"github.com/jmoiron/sqlx"
)

// Command is a pointer to one of the catalogue's structs.
type Command interface {
	// GivesRows declares whether the command's statements give result sets.
	GivesRows() bool
	// Scan takes the rows of one of the command's statements.
	Scan(rows Rows) error
	// Reset forgets them, so that the command can run again.
	Reset()
}

// NameOf returns a command's name, which is also that of its script.
func NameOf(command Command) string { return reflect.TypeOf(command).Elem().Name() }

// Rows is a result set.
type Rows interface {
	Columns() ([]string, error)
	Next() bool
	Scan(dest ...any) error
	Err() error
	Close() error
}

// Exec marks a command that gives no rows.
type Exec struct{}

// GivesRows returns false.
func (Exec) GivesRows() bool { return false }

// Scan discards the rows of a statement that only locks or sets something.
func (Exec) Scan(rows Rows) error {
	for rows.Next() {
	}
	return rows.Err()
}

// Reset does nothing.
func (Exec) Reset() {}

// Query collects the rows of all of a command's statements.
type Query[R any] struct {
	Rows []R `db:"-"`
}

// positional is a row type that is read for every message. It lists its fields
// in the order of its columns, which spares the reflection.
type positional interface{ fields() []any }

// GivesRows returns true.
func (*Query[R]) GivesRows() bool { return true }

// Scan appends to Rows.
func (q *Query[R]) Scan(rows Rows) error {
	var row R
	if fast, ok := any(&row).(positional); ok {
		fields := fast.fields()
		for rows.Next() {
			if err := rows.Scan(fields...); err != nil {
				return err
			}
			q.Rows = append(q.Rows, row)
		}
		return rows.Err()
	}
	var more []R
	err := sqlx.StructScan(rows, &more)
	if q.Rows == nil {
		q.Rows = more
	} else {
		q.Rows = append(q.Rows, more...)
	}
	return err
}

// Reset empties Rows.
func (q *Query[R]) Reset() { q.Rows = nil }

// Catalogue returns one of each command.
func Catalogue() []Command {
	return []Command{
		&Begin{}, &Tune{}, &Commit{}, &Rollback{}, &Savepoint{}, &ReleaseSavepoint{}, &RollbackToSavepoint{},
		&ReadClock{}, &ReadSettings{}, &ReadDurability{}, &ReadReplication{}, &ReadTimeline{}, &Listen{}, &Notify{},
		&Vacuum{}, &FindBloat{}, &VacuumMessages{},
		&ReadServer{}, &PrepareSession{}, &ReadProgress{},
		&BorrowSession{}, &ReturnSession{}, &AdaptSession{}, &RestoreSession{},
		&LocateTables{}, &JoinTransaction{}, &LockFile{}, &RestoreLastKey{},
		&FindSchema{}, &CreateSchema{}, &ReadSchema{}, &LockSchema{}, &UnlockSchema{},
		&FindSharding{}, &ReadPlacement{}, &ReadWorker{}, &HoldPlacement{}, &ShareClock{}, &AdvanceSequence{},

		&FindPartition{}, &ReadPartition{}, &ListPartitions{}, &CreatePartition{}, &DeletePartition{},
		&CheckKeys{}, &CheckQueues{}, &FindPartitionKey{}, &FindQueueKeys{}, &WriteLock{}, &WriteFence{}, &HoldFence{}, &WriteSubscriptionsVersion{},
		&FindLease{}, &FindClashingMessage{}, &FindClashingRecords{}, &FindClashingIDs{},
		&CountMessages{}, &MoveQueue{}, &MovePartition{}, &ListSchemas{},

		&FindQueues{}, &ListQueues{}, &CreateQueues{}, &ReadQueue{}, &LockQueue{}, &WritePolicy{}, &AddToExpiredCount{},
		&ListQueuesBetween{}, &ListSubscriptions{}, &FindSubscriptions{}, &AddSubscription{}, &DeleteSubscriptions{},

		&GuardIDs{}, &FindIDs{}, &InsertMessage{}, &InsertMessages{}, &ReadNewKeys{}, &InsertDeliveries{},
		&ReadMessages{}, &ReadContents{}, &DeleteMessages{}, &DropReferences{},
		&RememberIDs{}, &ForgetIDs{}, &LockExpiredIDs{},

		&LockReady{}, &FindDue{}, &ListInFlight{}, &TryLockDeliveries{}, &LockDeliveries{}, &LockLeases{}, &ReadLeases{},
		&RefreshStatistics{}, &ListHeads{}, &FindHeads{}, &ListLane{}, &FindDelivery{}, &FindExpired{}, &ListAnyDeliveries{},
		&LeaseDeliveries{}, &ExtendDeliveries{}, &PromoteDeliveries{}, &ReleaseDeliveries{}, &ReturnDeliveries{}, &RetryDeliveries{}, &DeadLetterDeliveries{},
		&ExpireDeliveries{}, &MarkDeliveriesAcked{}, &ReplayDeliveries{}, &RecallDeliveries{}, &SetNotes{}, &DeleteDeliveries{},
		&AckUnsharedDeliveries{}, &RestoreDelivery{},
		&FindLastDelivery{}, &FindLastRecord{}, &ListLaneBelow{}, &ListPending{},

		&ReadHolders{}, &ListHolders{}, &InsertHolders{}, &DeleteHolders{}, &DeleteFreeHolders{},
		&BlockDeliveries{}, &FindFirstBlocked{}, &CountBlocked{},
		&FindUnexpired{}, &FindExpiredHolders{}, &FindExpiredBeyond{},
		&ListTurns{}, &PeekDeliveries{}, &MarkDeliveriesOwed{}, &AddOwed{}, &SnoozeDeliveries{},

		&ReadSpans{}, &AddSpans{}, &AddSpansPastSnapshot{}, &AddSpansOf{}, &TakeSpans{}, &DeleteSpans{}, &FindIdleSpans{}, &ListPlaces{},
		&HoldWrites{}, &StartSurvey{}, &StopSurvey{}, &ListSurveyed{}, &LockSurvey{}, &DeleteSurvey{}, &InsertStops{},

		&LockRecords{}, &LockRecordsBySeq{}, &FindRecord{}, &ListRecords{}, &ListTopicRecords{}, &ReadRecords{},
		&InsertRecords{}, &UpdateRecord{}, &DeleteRecords{}, &LockExpiredRecords{},

		&WritePaused{}, &DeleteSubscription{}, &LockQueues{}, &FindOccupiedQueues{}, &MarkQueuesRemoved{}, &ReviveQueues{},
		&FindRemovedQueues{}, &FindOpenSends{}, &DropRemovedQueues{},
		&ListLocations{}, &RescheduleDelivery{}, &DeleteCancelledMessage{}, &NarrowMessageGap{}, &NarrowRecordGap{},
		&FindRecords{}, &CountRecords{}, &CountTopicRecords{},

		&CountDeliveries{}, &SkipDeliveries{}, &FindAnyExpired{}, &SampleDeliveries{}, &ReadSections{},
		&ReadEnvelopes{}, &ReadNextEnvelope{}, &CountCollections{}, &SampleRecords{},

		&ScanMessages{}, &ScanDeliveries{}, &CountOrphans{}, &ReadWholeMessages{}, &ListIDs{},
		&FindNextCollection{}, &ReadAnyRecords{}, &RestoreRecord{},

		&CheckTables{}, &InspectTables{}, &ProbeTables{}, &ReadCounters{}, &ReadLineage{}, &LimitWaits{},

		&ListMissingPartitions{}, &RestorePartition{}, &FindUsedQueues{}, &DiscardQueues{}, &FindUsedPartition{}, &DiscardPartition{},
		&ListAllQueues{}, &ListAllSubscriptions{}, &CountOrphanedSubscriptions{},
		&ScanMessageSizes{}, &ReadMessageRows{}, &LockMessages{}, &WriteReferences{},
		&ScanDeliveryRows{}, &ReadDeliveryRows{}, &FindDeliveriesOf{}, &MoveDeliveries{}, &MarkDeliveriesShared{}, &AddDelivery{},

		&ListZongsoftNamespaces{}, &ListZongsoftRows{}, &ReadZongsoftRows{},
	}
}
