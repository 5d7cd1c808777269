package mappings

// FirstExpired is a query for at most Limit of a partition's rows that have expired, at From or later, in that order.
type FirstExpired[R any] struct {
	Query[R]
	Partition int64 `db:"partition"`
	From      int64 `db:"from"`
	Limit     int   `db:"limit"`
}

// Expiring is a row's key and expiry. Where the rows come in no order, Expires is the query's From.
type Expiring[K any] struct {
	ID      K     `db:"id"`
	Expires int64 `db:"expires"`
}

// Expiry returns Expires.
func (e Expiring[K]) Expiry() int64 { return e.Expires }

// FindUnexpired gives the first deliveries of a lane, up to the place Last, that have not expired by Now.
// It takes no lock, and gives them even if they are locked. As for [ListTurns], an ID may be 0.
type FindUnexpired struct {
	Query[Turn]
	Partition int64 `db:"partition"`
	Queue     int64 `db:"queue"`
	Lane      int   `db:"lane"`
	Last      int64 `db:"last"`
	Now       int64 `db:"now"`
	Limit     int   `db:"limit"`
}

// FindExpiredHolders gives the ready or due deliveries that have expired by Now, and hold an order key with blocked deliveries.
type FindExpiredHolders struct {
	Query[Key]
	Queue int64 `db:"queue"`
	Now   int64 `db:"now"`
	Limit int   `db:"limit"`
}

// FindExpiredBeyond gives a row if more than Count of a partition's deliveries have expired by Now.
type FindExpiredBeyond struct {
	Query[Key]
	Partition int64 `db:"partition"`
	Now       int64 `db:"now"`
	Count     int   `db:"count"`
}
