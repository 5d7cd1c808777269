package storage

import (
	"slices"
	"sync"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// countedQueues is how many queues have counts of their own.
const countedQueues = 2000

// Activity is what one store has committed since it was opened. It leaves out
// other processes, and writes made inside a caller's transaction.
type Activity struct {
	// Queues has up to 2,000 queues by name. The name "" has the rest, the queues that
	// have been removed, and the expired messages that a sweep has made dead letters.
	Queues map[string]QueueActivity
	// CommitSeconds is how long commits took, and CommitSize how many messages
	// and records each one stored, handed out or settled.
	CommitSeconds, CommitSize Histogram
}

// QueueActivity counts what has happened to a queue's messages.
type QueueActivity struct {
	Sent, Acked int64
	// Redelivered were handed out for a second attempt or a later one.
	Redelivered  int64
	DeadLettered int64
}

// Histogram counts values by size.
type Histogram struct {
	// AtMost has, for each bound, the number of values that were no greater.
	AtMost map[float64]uint64
	Count  uint64
	Sum    float64
}

// Activity returns the counts so far.
func (s *Store) Activity() Activity {
	m := s.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	activity := Activity{Queues: map[string]QueueActivity{}, CommitSeconds: m.seconds.histogram(), CommitSize: m.size.histogram()}
	for name, counts := range m.queues {
		activity.Queues[name] = *counts
	}
	return activity
}

// meter keeps a store's [Activity].
type meter struct {
	mu            sync.Mutex
	queues        map[string]*QueueActivity
	seconds, size buckets
}

func newMeter() *meter {
	return &meter{
		queues:  map[string]*QueueActivity{},
		seconds: newBuckets(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10),
		size:    newBuckets(1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096),
	}
}

// countDeadLetters returns copies of the claims, which store in counts how many dead letters each plans.
func countDeadLetters(claims []driver.Claim) (counting []driver.Claim, counts []int) {
	counting, counts = slices.Clone(claims), make([]int, len(claims))
	for i, claim := range claims {
		counting[i].Planner = func(view driver.View) driver.Plan {
			plan := claim.Plan(view)
			counts[i] = 0 // a driver may plan again
			for _, deliveries := range plan.DeadLetter {
				counts[i] += len(deliveries)
			}
			return plan
		}
	}
	return counting, counts
}

func (m *meter) countCommit(commit driver.Commit, committed driver.CommitResult, deadLetters []int, took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	size := 0
	for i, result := range committed.Batches {
		if result.Err == nil {
			size += m.countBatch(&commit.Batches[i], result)
		}
	}
	for i, claimed := range committed.Claims {
		if claimed.Err != nil {
			continue
		}
		queue := commit.Claims[i].Queue
		if deadLetters[i] > 0 {
			m.of(queue).DeadLettered += int64(deadLetters[i])
		}
		for _, deliveries := range claimed.Deliveries {
			size += len(deliveries)
			for j := range deliveries {
				if deliveries[j].Attempts > 1 {
					m.of(queue).Redelivered++
				}
			}
		}
	}
	if size > 0 { // a claim on an empty queue is no commit
		m.seconds.observe(took.Seconds())
		m.size.observe(float64(size))
	}
}

func (m *meter) countBatch(batch *driver.Batch, result driver.BatchResult) (size int) {
	for i := range batch.Inserts {
		for _, queue := range batch.Inserts[i].Queues {
			if !result.Duplicate[i] {
				m.of(queue).Sent++
			}
		}
	}
	for i := range batch.Settlements {
		if s := &batch.Settlements[i]; s.Action == driver.Ack {
			m.of(s.Queue).Acked++
		} else if s.Action == driver.DeadLetter {
			m.of(s.Queue).DeadLettered++
		}
	}
	return len(batch.Inserts) + len(batch.Settlements) + len(batch.Changes) + len(batch.Records)
}

func (m *meter) countSweep(deadLetters int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if deadLetters > 0 {
		m.of("").DeadLettered += int64(deadLetters)
	}
}

// names returns the queues that have counts of their own.
func (m *meter) names() map[string]bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	names := make(map[string]bool, len(m.queues))
	for name := range m.queues {
		names[name] = true
	}
	delete(names, "")
	return names
}

// forget adds the counts of a queue that has been removed to the rest, which makes room for another's.
func (m *meter) forget(queue string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := m.queues[queue]
	if counts == nil {
		return
	}
	delete(m.queues, queue)
	rest := m.of("")
	rest.Sent += counts.Sent
	rest.Acked += counts.Acked
	rest.Redelivered += counts.Redelivered
	rest.DeadLettered += counts.DeadLettered
}

// of returns a queue's counts, which it creates if they are new. It needs mu.
func (m *meter) of(queue string) *QueueActivity {
	if driver.IsTemporaryFeed(queue) {
		return &QueueActivity{}
	}
	if len(m.queues) >= countedQueues && m.queues[queue] == nil {
		queue = ""
	}
	counts := m.queues[queue]
	if counts == nil {
		counts = &QueueActivity{}
		m.queues[queue] = counts
	}
	return counts
}

// buckets has a count for each bound, and one for the values above them all.
type buckets struct {
	bounds []float64
	counts []uint64
	sum    float64
}

func newBuckets(bounds ...float64) buckets {
	return buckets{bounds: bounds, counts: make([]uint64, len(bounds)+1)}
}

func (b *buckets) observe(value float64) {
	i, _ := slices.BinarySearch(b.bounds, value)
	b.counts[i]++
	b.sum += value
}

func (b *buckets) histogram() Histogram {
	h := Histogram{AtMost: map[float64]uint64{}, Sum: b.sum}
	for i, count := range b.counts {
		h.Count += count
		if i < len(b.bounds) {
			h.AtMost[b.bounds[i]] = h.Count
		}
	}
	return h
}
