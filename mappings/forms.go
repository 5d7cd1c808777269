package mappings

// Many commands have the same parameters. Each is declared as one of these forms.

// ExecOnKeys changes the rows with the given keys.
type ExecOnKeys struct {
	Exec
	Keys []int64 `db:"keys"`
}

// ByKeys is a query for the rows with the given keys.
type ByKeys[R any] struct {
	Query[R]
	Keys []int64 `db:"keys"`
}

// BySeqs is a query for the messages or records with the given sequences.
type BySeqs[R any] struct {
	Query[R]
	Seqs []int64 `db:"seqs"`
}

// InPartition is a query for a partition's rows.
type InPartition[R any] struct {
	Query[R]
	Partition int64 `db:"partition"`
}

// FirstInPartition is a query for at most Limit of a partition's rows.
type FirstInPartition[R any] struct {
	Query[R]
	Partition int64 `db:"partition"`
	Limit     int   `db:"limit"`
}

// ByNames is a query for a partition's queues with the given names.
type ByNames[R any] struct {
	Query[R]
	Partition int64    `db:"partition"`
	Names     [][]byte `db:"names"`
}

// InQueue is a query for a queue's rows.
type InQueue[R any] struct {
	Query[R]
	Partition int64 `db:"partition"`
	Queue     int64 `db:"queue"`
}

// InSpans is a query for at most Limit of a queue's deliveries. A dialect
// that has surveys reads only the spans, and the others read whole lanes.
type InSpans[R any] struct {
	Query[R]
	Partition int64  `db:"partition"`
	Queue     int64  `db:"queue"`
	Spans     []Span `db:"spans"`
	Limit     int    `db:"limit"`
}
