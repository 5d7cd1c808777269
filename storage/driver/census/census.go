// Package census counts a large partition at a cost that does not grow with it, for an engine that keeps no counts.
//
// What is small is counted: each lane's index is read up to a limit. What is large is estimated from a sample
// of the rows' keys, which shows every state and size in its true share. Nothing is stored, so writes pay nothing.
package census

import (
	"cmp"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// Limit is how many rows are counted exactly: [driver.Config.MaxExact].
type Limit int

// LimitOf returns that of a driver.
func LimitOf(config driver.Config) Limit { return Limit(cmp.Or(config.MaxExact, driver.MaxExact)) }

// small is the size up to which a section is counted, however many such there are.
func (l Limit) small() int { return int(l) / 100 }

// medium is the size up to which a collection is counted, and a section if there are few such.
func (l Limit) medium() int { return int(l) / 10 }

// Tally is a count of deliveries.
type Tally struct {
	driver.QueueStats
	// Oldest is the sequence of the message whose envelope the statistics lack, or zero for none.
	Oldest int64
}

// Add counts a delivery n times.
func (t *Tally) Add(delivery *driver.Delivery, now time.Time, n int) {
	if Count(&t.QueueStats, delivery, now, n) {
		t.noteOldest(delivery.Seq)
	}
}

func (t *Tally) noteOldest(seq int64) {
	if seq != 0 && (t.Oldest == 0 || seq < t.Oldest) {
		t.Oldest = seq
	}
}

func (t *Tally) total() int { return t.Ready + t.Leased + t.Delayed + t.Dead + t.Unswept }

// Count adds a delivery to its queue's statistics n times, where n may be -1. It reports
// whether the delivery is ready, leased or to be retried, and so may be the queue's oldest.
func Count(stats *driver.QueueStats, delivery *driver.Delivery, now time.Time, n int) bool {
	stats.Bytes += int64(n) * int64(delivery.Size)
	switch {
	case delivery.Lane == driver.Dead:
		stats.Dead += n
		return false
	case delivery.Lane == driver.Expired || delivery.Expired(now):
		stats.Unswept += n
		return false
	case delivery.Leased(now):
		stats.Leased += n
	case delivery.Due.After(now):
		stats.Delayed += n
		return delivery.Lane == driver.InFlight
	default:
		stats.Ready += n
	}
	return true
}
