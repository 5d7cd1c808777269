package mappings

import "sync/atomic"

// CheckTables fails with [ErrStaleKey] if the tables have been recreated since Generation, as by loading a dump.
// If it is fatal, it also shares the lock that [HoldWrites] waits for.
type CheckTables struct {
	Check
	Schema     string `db:"schema"`
	Generation int64  `db:"generation"`
	// Fatal is 1 to have the statement itself fail, which stops a commit that is sent together with the check.
	Fatal int `db:"fatal"`
	// Server is set to [Tables.Server] if the check passes.
	Server *atomic.Int64
}

// Scan takes one row.
func (c *CheckTables) Scan(rows Rows) error {
	for rows.Next() {
		var wrong, server int64
		if err := rows.Scan(&wrong, &server); err != nil {
			return err
		}
		if wrong != 0 {
			return ErrStaleKey
		}
		c.Server.Store(server)
	}
	return rows.Err()
}

// Tables is what the catalog says of the store's tables.
type Tables struct {
	Present int `db:"present"`
	Missing int `db:"missing"`
	// Unindexed counts the unique indexes that are missing.
	Unindexed int `db:"unindexed"`
	// Generation is a value with which they pass [CheckTables] until they are next recreated.
	Generation int64 `db:"generation"`
	// Newest changes with each table that is created. Where nothing shows that a dump has
	// been loaded to its end, Quiet is the seconds for which it must first stay the same.
	Newest int64 `db:"newest"`
	Quiet  int   `db:"quiet"`
	// Server differs between a primary and the replica that takes over from it.
	Server int64 `db:"server"`
}

// InspectTables tells how far a restore has come. It gives no row on an engine that restores a backup atomically.
type InspectTables struct {
	Query[Tables]
	Schema string `db:"schema"`
	// Generation is the last one known.
	Generation int64 `db:"generation"`
}

// LastKey is a table's highest key.
type LastKey struct {
	Table string `db:"name"`
	Key   int64  `db:"last_key"`
}

// ProbeTables reads each table, and so waits for one that is being loaded. It gives the highest
// key of queues, messages, deliveries and records, and 0 for the other tables.
type ProbeTables struct{ Query[LastKey] }

// ReadCounters gives the last key that each table's sequence has issued, where a dump restores
// sequences apart from the rows and the user may see them.
type ReadCounters struct{ Query[LastKey] }

// ReadLineage gives a name that a database shares only with its physical copies, if there is one.
type ReadLineage struct{ Query[Schema] }

// LimitWaits sets a short lock timeout for a write outside a transaction. The write then gives way to a
// restore that is dropping tables, before the server picks either as a deadlock's victim.
type LimitWaits struct{ Exec }
