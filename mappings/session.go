package mappings

// Begin starts a transaction that reads what is committed.
type Begin struct{ Exec }

// Tune gives the transaction short lock timeouts, plans that use indexes, and a durable commit.
type Tune struct{ Exec }

// Commit ends a transaction.
type Commit struct{ Exec }

// Rollback undoes a transaction.
type Rollback struct{ Exec }

// Savepoint sets a savepoint in a caller's transaction. Name is unique, for engines that cannot release one.
type Savepoint struct {
	Exec
	Name string `db:"name"`
}

// ReleaseSavepoint keeps what was done since the savepoint.
type ReleaseSavepoint struct{ Exec }

// RollbackToSavepoint undoes what was done since the savepoint.
type RollbackToSavepoint struct {
	Exec
	Name string `db:"name"`
}

// Clock is the database's time.
type Clock struct {
	Now int64 `db:"now"`
}

// ReadClock gives the database's time.
type ReadClock struct{ Query[Clock] }

// Setting is one of the engine's settings.
type Setting struct {
	Name  string `db:"name"`
	Value string `db:"value"`
}

// Settings is a query whose rows are names and values.
type Settings struct{ Query[Setting] }

// Values returns the settings by name.
func (r *Settings) Values() map[string]string {
	values := make(map[string]string, len(r.Rows))
	for _, setting := range r.Rows {
		values[setting.Name] = setting.Value
	}
	return values
}

// ReadSettings gives the settings that the driver depends on.
type ReadSettings struct{ Settings }

// ReadReplication gives what the server shows of its replication.
type ReadReplication struct{ Settings }

// ReadTimeline gives the identity of a PostgreSQL cluster and its timeline, which each promotion advances.
type ReadTimeline struct{ Settings }

// ReadDurability gives the server's settings that an operator should know of.
type ReadDurability struct {
	Query[Setting]
	// Schema holds the tables, if there are any yet. An empty name means the connection's schema.
	Schema string `db:"schema"`
}

// BorrowSession gives a connection of the user's pool the settings that the driver depends on.
type BorrowSession struct{ Exec }

// ReturnSession puts back the settings that BorrowSession found.
type ReturnSession struct{ Exec }

// AdaptSession replaces only the settings that change what a statement means or finds.
type AdaptSession struct{ Exec }

// RestoreSession puts back the settings that AdaptSession found.
type RestoreSession struct{ Exec }

// Schema names a SQL schema.
type Schema struct {
	Name string `db:"name"`
}

// LocateTables gives the schema in which the connection finds our tables by their bare names.
type LocateTables struct{ Query[Schema] }

// Session describes the connection of a transaction.
type Session struct {
	// Location is the same by every route to a database, and differs for a copy of it.
	// It may change when the server restarts. For an embedded engine it is the file's path.
	Location string `db:"location"`
	// DefaultSchema is given where the schemas are what users call databases.
	DefaultSchema string `db:"default_schema"`
	// SeesCommits is 1 if each statement reads all that has been committed, and nothing else of others'.
	SeesCommits int `db:"sees_commits"`
	// LastKey is the key that the session last generated, if that can be put back, or else 0.
	LastKey int64 `db:"last_key"`
	// Standby is 1 if the server takes no writes until it is promoted. Not every dialect gives it.
	Standby int `db:"standby"`
	// Lacks, unless empty, names a setting without which our statements could give wrong results. Not every dialect gives it.
	Lacks string `db:"lacks"`
}

// JoinTransaction describes a transaction's session, and asks for a durable commit where a transaction can.
type JoinTransaction struct{ Query[Session] }

// LockFile takes an embedded engine's write lock in a caller's transaction.
type LockFile struct{ Exec }

// RestoreLastKey makes a key the one that the session last generated.
type RestoreLastKey struct {
	Exec
	Key int64 `db:"key"`
}

// Vacuum clears away dead rows, outside any transaction, where the engine leaves them.
type Vacuum struct{ Exec }

// FindBloat gives a row if the dead messages are a fifth as many as the live ones, or more.
type FindBloat struct{ Query[Key] }

// VacuumMessages is Vacuum for the messages, which that leaves out.
type VacuumMessages struct{ Exec }

// Listen subscribes the connection to notifications, where there are any.
type Listen struct{ Exec }

// Notify sends a notification, where there are any.
type Notify struct {
	Exec
	Payload string `db:"payload"`
}
