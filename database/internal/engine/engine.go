// Package engine is the contract between the SQL driver and a dialect, and the code that dialects share.
package engine

import (
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// Spec describes a dialect.
type Spec struct {
	// Name is the engine's, for messages.
	Name   string
	Syntax statement.Syntax
	// Migrations has the numbered DDL in a folder named migrations. Each file
	// ends by adding its own row to the schema table.
	Migrations fs.FS
	// DefaultSchema is where the tables usually are if the user names no schema. Only printed SQL assumes it.
	DefaultSchema string
	// Amend, unless nil, adapts a migration to servers that its file, once released, cannot be changed for.
	Amend func(migration string) string
	// Embedded engines have one writer at a time, and no schemas.
	Embedded bool
	// AtomicSend is true if the statements of one round trip succeed or fail together,
	// without a transaction or savepoint around them.
	AtomicSend bool
	// DirectAcks is true if the dialect has the AckUnsharedDeliveries command.
	DirectAcks bool
	// CommitChecksLock is true if its HoldFence command also fails for a broker lock that has lapsed.
	CommitChecksLock bool
	// ReadsBackKeys is true if its InsertMessages command leaves the deliveries to ReadNewKeys and InsertDeliveries.
	ReadsBackKeys bool
	// LocksGaps is true if a caller's transaction may lock the gaps of an index, which stops the inserts of others.
	LocksGaps bool
	// TracelessCommit is true if a write that is undone before its commit leaves nothing to see. On MySQL
	// it would be an errant transaction in a replica's log, and on SQLite it would change the file.
	TracelessCommit bool
	// IndexesVersions is true if each version of a row has index entries of its own, which a look-up by key steps over.
	IndexesVersions bool
	// OverrunsRanges is true if a scan goes on past the end of its range for as long as the entries are dead.
	OverrunsRanges bool
	// SlowLook is how long a look at a queue's first places may take before the queue is surveyed. It is 0 if the dialect has no surveys.
	SlowLook time.Duration

	// CheckDSN refuses a DSN that Connect would not understand, and returns any schema that it names.
	// It makes no connection or file. It is nil for the caller's own pool.
	CheckDSN func(dsn string) (schema string, err error)
	// Connect opens a pool. Its errors never hold a password.
	Connect func(ctx context.Context, dsn string) (Pool, error)
	// ConnectReadOnly is set where Connect would create or change the database.
	// It fails with [ErrAbsent] if there is none.
	ConnectReadOnly func(dsn string) (Pool, error)
	// ConnectForTrial is set with ConnectReadOnly. Its pool may write, but opening it changes
	// nothing. It also returns the settings that Connect would have changed.
	ConnectForTrial func(dsn string) (_ Pool, implied map[string]string, _ error)
	// Inspect, unless nil, refuses the settings of a connection, as the ReadSettings command gives them.
	Inspect func(settings map[string]string) error
	// Shield, unless nil, wraps a caller's transaction, so that its session's settings change no result.
	Shield func(callers Sender) Sender
	// Hazards are looked for in the result of the ReadDurability command.
	Hazards []Hazard
	// Replication, unless nil, explains the result of the ReadReplication command.
	Replication func(facts map[string]string) driver.Replication
	// Citus is nil except on PostgreSQL.
	Citus *Citus
	// Classify says what an error means. It goes by the error's code wherever there is one.
	Classify func(err error) Fault
}

// Citus is what changes for a schema that the server, a coordinator, keeps on a worker.
type Citus struct {
	// Syntax is that of scripts that run only inside a transaction, after Tune or ShareClock.
	Syntax statement.Syntax
	// CheckPlacement refuses a placement on which the store's guarantees cannot be kept.
	CheckPlacement func(placement mappings.Placement, schema string, readOnly bool) error
	// Replication describes the whole, given the coordinator's and the rows of the ReadWorker command.
	Replication func(placement mappings.Placement, coordinator driver.Replication, worker map[string]string) driver.Replication
	// Classify takes the place of the dialect's.
	Classify func(err error) Fault
}

// Require returns a [Spec.Inspect] that needs one setting to have a value. Its error asks for that by the given wording.
func Require(setting, value, wording string) func(map[string]string) error {
	return func(settings map[string]string) error {
		if settings[setting] != value {
			return fmt.Errorf("%w: the store needs connections with %s", driver.ErrInvalid, wording)
		}
		return nil
	}
}

// Hazard is a setting that gives a [driver.Finding] when it has certain values.
type Hazard struct {
	Setting      string
	When         func(value string) bool
	Serious      bool
	Risk, Remedy string
	// NoRollback is true if it keeps a transaction from being undone.
	NoRollback bool
}

// OneOf returns a [Hazard.When] that ignores letter case.
func OneOf(values ...string) func(string) bool {
	return func(value string) bool { return slices.Contains(values, strings.ToLower(value)) }
}

// Always is the [Hazard.When] of a setting that is listed only when it is at fault.
func Always(string) bool { return true }

// Traits is what the driver must allow for, on any of the servers that a pool has connected to.
type Traits struct {
	// MaxPacket is the most bytes that a server takes at once, or 0 for no limit. PacketSetting is what raises it.
	MaxPacket     int
	PacketSetting string
	Galera        bool
	// SnapshotIsolation is true if the latest server has innodb_snapshot_isolation, whether or not that is on.
	SnapshotIsolation bool
}

// Purpose is what a connection is wanted for. Each has a spare connection of its own, so that it waits for no other.
type Purpose int

const (
	ForReading Purpose = iota
	ForWriting
	// forLocking is any work whose context comes from [ForLock].
	forLocking
)

// Pool lends connections.
type Pool interface {
	DB() *sql.DB
	Acquire(ctx context.Context, purpose Purpose) (Conn, error)
	// Start is called once the tables are ready, and statements name their schema.
	// Until then a connection is as the pool makes it, but for the AdaptSession command.
	Start(renderer *statement.Renderer)
	// Traits covers the server of each connection that has sent something.
	Traits() Traits
	// Close leaves a pool of the user's open.
	Close() error
	// String says where the data is, without a password.
	String() string
}

// Sender runs statements on one connection.
type Sender interface {
	// Send runs statements in order, and stops at the first error.
	Send(ctx context.Context, statements []statement.Statement) error
	// Pipelines reports whether Send can take the statements that follow one of this
	// command's in the same round trip. If not, Send is given that statement alone.
	Pipelines(first mappings.Command) bool
}

// Conn is a borrowed connection.
type Conn interface {
	Sender
	// Release returns it, or closes it if it is broken.
	Release(broken bool)
}

// Listener is a [Pool] whose engine has notifications.
type Listener interface {
	// Listen runs statements on a connection of its own, and then reports each
	// notification's payload until ctx ends or the connection fails.
	Listen(ctx context.Context, statements []statement.Statement, heard func(payload string)) error
}
