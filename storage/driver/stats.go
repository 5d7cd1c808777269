package driver

// MaxExact is the number of deliveries, and of records, up to which a partition's counts are exact.
const MaxExact = 100_000

// StatsQuery says what to count. The zero value is every queue, at a cost that does not grow with the backlog.
type StatsQuery struct {
	// Queue, unless empty, is the only one to count.
	Queue string
	// Exact forbids estimated counts, whatever that costs.
	Exact bool
}

// QueueStats counts a queue's messages. Each is counted once.
type QueueStats struct {
	Name   string
	Paused bool
	// Ready can be received now. It includes those whose delay, back-off or
	// lease has run out, and those that only wait for their key.
	Ready  int
	Leased int
	// Delayed wait for their delay or back-off to end.
	Delayed int
	Dead    int
	// Unswept have expired, leased or not, and still take up space.
	Unswept int
	// Expired is how many the sweep has removed since the queue was created.
	Expired int
	// Bytes is the sum of [Delivery.Size] over all the deliveries, dead and unswept too.
	Bytes int64
	// OldestEnvelope is that of the ready, leased or retrying delivery with the lowest
	// sequence, or empty if there is none. Of the deliveries that are due in the
	// delayed lane, a driver may consider only the first that has not expired, and
	// it may pass over the blocked lane.
	OldestEnvelope []byte
	Estimated      Estimated
}

// Estimated marks the figures of a queue that are estimates. A count that is marked
// is at least 1, even if there may be none, so zero always means none.
type Estimated struct {
	Ready, Leased, Delayed, Dead, Unswept, Bytes bool
	// Oldest says that the queue may have an older message. Unlike the counts, it may be marked below [MaxExact].
	Oldest bool
}

// Or returns the marks of a sum.
func (e Estimated) Or(o Estimated) Estimated {
	return Estimated{
		Ready: e.Ready || o.Ready, Leased: e.Leased || o.Leased, Delayed: e.Delayed || o.Delayed, Dead: e.Dead || o.Dead,
		Unswept: e.Unswept || o.Unswept, Bytes: e.Bytes || o.Bytes, Oldest: e.Oldest || o.Oldest,
	}
}

// AddCounts adds the numbers of a part of a queue to a sum, with their marks.
func AddCounts(sum, part *QueueStats) {
	sum.Ready, sum.Leased, sum.Delayed = sum.Ready+part.Ready, sum.Leased+part.Leased, sum.Delayed+part.Delayed
	sum.Dead, sum.Unswept, sum.Expired = sum.Dead+part.Dead, sum.Unswept+part.Unswept, sum.Expired+part.Expired
	sum.Bytes, sum.Estimated = sum.Bytes+part.Bytes, sum.Estimated.Or(part.Estimated)
}
