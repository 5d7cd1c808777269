package mappings

// These commands read Zongsoft's table, Messaging_Message. Unlike ours, it has names and times as text.

// ListZongsoftNamespaces gives the namespaces that have rows.
type ListZongsoftNamespaces struct {
	Limit int `db:"limit"`
	Query[ZongsoftNamespace]
}

// ZongsoftNamespace is Zongsoft's partition.
type ZongsoftNamespace struct {
	Name string `db:"name"`
	Rows int    `db:"row_count"`
}

// ListZongsoftRows passes each row of a namespace to Each, oldest first. No index has
// that order, so it is one sort, whose result is not kept. It cannot be run again.
type ListZongsoftRows struct {
	Namespace string `db:"namespace"`
	Each      func(ZongsoftHead)
}

// ZongsoftHead names a row.
type ZongsoftHead struct {
	ID string
	// Size is the bytes of the columns whose length has no limit.
	Size int64
}

// GivesRows returns true.
func (*ListZongsoftRows) GivesRows() bool { return true }

// Scan calls Each.
func (l *ListZongsoftRows) Scan(rows Rows) error {
	for rows.Next() {
		var head ZongsoftHead
		if err := rows.Scan(&head.ID, &head.Size); err != nil {
			return err
		}
		l.Each(head)
	}
	return rows.Err()
}

// Reset does nothing.
func (*ListZongsoftRows) Reset() {}

// ReadZongsoftRows gives whole rows, in any order.
type ReadZongsoftRows struct {
	Namespace string   `db:"namespace"`
	IDs       []string `db:"ids"`
	Query[ZongsoftRow]
}

// ZongsoftRow has NULL as empty. Its times are in UTC, unless they end in an offset.
type ZongsoftRow struct {
	ID         string `db:"id"`
	Topic      string `db:"topic"`
	Identity   []byte `db:"producer"`
	Tags       []byte `db:"tags"`
	Timestamp  []byte `db:"sent"`
	Expiration []byte `db:"expires"`
	Data       []byte `db:"envelope"`
}
