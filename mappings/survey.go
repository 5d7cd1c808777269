package mappings

// Span is a range of places in a lane, with both of its ends.
type Span struct {
	Lane  int   `db:"lane"`
	First int64 `db:"first_place"`
	Last  int64 `db:"last_place"`
}

// MovedBand is the first band for deliveries that have moved. Bands divide a writer's spans, so that none covers places
// that are far apart. Those from 0 up to this are for sends, one for each priority. Those below 0 number a survey's own spans.
const MovedBand = 16

// SpanRow is a stored span of a queue. Total counts the deliveries that have arrived in it.
type SpanRow struct {
	Span
	Queue int64 `db:"queue_id"`
	Band  int   `db:"band"`
	Total int   `db:"total"`
	// Writer is the connection that wrote it, on MySQL.
	Writer int64 `db:"writer"`
}

// SurveyedSpan is a span, with the time at which it was read and that of its queue's last survey.
type SurveyedSpan struct {
	SpanRow
	Now, Surveyed int64
}

func (s *SurveyedSpan) fields() []any {
	return []any{&s.Now, &s.Surveyed, &s.Lane, &s.Band, &s.First, &s.Last, &s.Total}
}

// ReadSpans gives a queue's spans, or one in lane -1 if it has none. It gives no row if the queue is not surveyed.
type ReadSpans InQueue[SurveyedSpan]

// AddSpans stores spans.
type AddSpans struct {
	Exec
	Spans []SpanRow `db:"spans"`
}

// AddSpansPastSnapshot is AddSpans for a caller's transaction on a server that has innodb_snapshot_isolation.
type AddSpansPastSnapshot AddSpans

// AddSpansOf stores spans for those of the deliveries whose queues are surveyed.
type AddSpansOf ExecOnKeys

// HoldWrites waits until the stores' other transactions have ended, and keeps new ones waiting. See [CheckTables].
// PostgreSQL gives up after Wait, and MySQL after a second.
type HoldWrites struct {
	Exec
	Wait int64 `db:"wait"`
}

// StartSurvey gives a queue a survey without spans. It must follow HoldWrites.
type StartSurvey struct {
	Exec
	Partition int64 `db:"partition"`
	Queue     int64 `db:"queue"`
}

// StopSurvey marks a queue as not surveyed, and leaves its survey and spans.
type StopSurvey struct {
	Exec
	Queue int64 `db:"queue"`
}

// ListSurveyed gives the keys of a partition's surveyed queues.
type ListSurveyed InPartition[Key]

// Survey has the time at which a queue's first survey was made, and the next at which to ask whether it needs more.
type Survey struct {
	Started     int64 `db:"started"`
	Review      int64 `db:"review"`
	StrictOrder int   `db:"strict_order"`
}

// LockSurvey locks a queue's survey, unless it is locked.
type LockSurvey InQueue[Survey]

// ListPlaces gives the first places of a lane that are taken. It locks nothing.
type ListPlaces struct {
	Query[Key]
	Partition int64  `db:"partition"`
	Queue     int64  `db:"queue"`
	Spans     []Span `db:"spans"`
	Limit     int    `db:"limit"`
	Lane      int    `db:"lane"`
}

// TakeSpans gives a queue's committed spans, and dates its survey. DeleteSpans must follow.
type TakeSpans struct {
	Query[SpanRow]
	Queue  int64 `db:"queue"`
	Review int64 `db:"review"`
}

// DeleteSpans removes spans that have been taken. It must travel with the commit, since a caller's transaction would wait for it.
type DeleteSpans AddSpans

// FindIdleSpans gives the keys of the queues, of any partition, that have spans and are not surveyed.
type FindIdleSpans struct {
	Query[Key]
	Limit int `db:"limit"`
}

// DeleteSurvey removes a queue's survey, if it has one.
type DeleteSurvey StopSurvey

// Stop is a row in a lane that ends a scan. Its place counts from the present time if FromNow is 1.
type Stop struct {
	Key     int64 `db:"key"`
	Lane    int   `db:"lane"`
	Place   int64 `db:"place"`
	FromNow int   `db:"from_now"`
}

// InsertStops stores stops as deliveries with negative keys. The same transaction must delete them.
type InsertStops struct {
	Exec
	Partition int64  `db:"partition"`
	Queue     int64  `db:"queue"`
	Stops     []Stop `db:"stops"`
}
