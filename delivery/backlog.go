package delivery

import (
	"container/heap"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage"
)

const (
	// messageOverhead is about the memory that the broker spends on a message beyond its size.
	messageOverhead = 320
	// Past the memory limit, a queue that is being consumed may still have smallBacklog ready in
	// memory, so it keeps flowing when others have filled every limit. For this, all queues
	// share an overdraft: as much again as the limit, and at least minOverdraft.
	smallBacklog = 64 << 10
	minOverdraft = 16 << 20
)

// memoryMessage is a message that the broker keeps in memory. Subscribers share it.
type memoryMessage struct {
	storage.Message
	expires time.Time // zero for never
	// persistent is set on a live subscriber's copy of a persistent message.
	persistent bool
	// unspillable is set on somebody else's publish that the temporary store would refuse.
	unspillable bool
	size        int64
	// sender is the ID of the session that sent it, if that is this broker's.
	sender string
	// death is nil unless it is the copy of a dead letter.
	death *death
	// deliveries counts the queues that have it in memory.
	deliveries int
}

func (m *memoryMessage) footprint() int64 { return m.size + messageOverhead }

func (m *memoryMessage) expired(now time.Time) bool {
	return !m.expires.IsZero() && !m.expires.After(now)
}

// memoryDelivery is a [memoryMessage] in one queue.
type memoryDelivery struct {
	*memoryMessage
	seq      uint64
	attempts int
	// seen is true if a consumer has had it, though the attempt may have been refunded.
	seen bool
	// isolate is as in [decision].
	isolate bool
}

// deliveryHeap orders by priority and then by age.
type deliveryHeap []*memoryDelivery

func (h deliveryHeap) Len() int      { return len(h) }
func (h deliveryHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }

func (h deliveryHeap) Less(i, j int) bool {
	if a, b := h[i].Priority.Level(), h[j].Priority.Level(); a != b {
		return a > b
	}
	return h[i].seq < h[j].seq
}

func (h *deliveryHeap) Push(value any) { *h = append(*h, value.(*memoryDelivery)) }

func (h *deliveryHeap) Pop() any {
	last := len(*h) - 1
	d := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return d
}

func (q *queue) hasBacklogLocked() bool { return len(q.ready) > 0 || q.spill.active() }

// fitsInMemoryLocked reports whether a new message need not spill. A nil one stands for a large one that no other queue has.
func (q *queue) fitsInMemoryLocked(m *memoryMessage) bool {
	limit := q.broker.limits.Memory
	return !q.spill.active() && (q.broker.inMemory < limit || q.readyBytes < min(smallBacklog, limit) && q.mayOverdrawLocked(m))
}

// mayOverdrawLocked keeps the second half of the overdraft for the queues that have little
// in memory, so that a few consumers that never acknowledge do not stop the others.
func (q *queue) mayOverdrawLocked(m *memoryMessage) bool {
	b := q.broker
	overdraft, used := max(minOverdraft, b.limits.Memory), b.inMemory-b.limits.Memory
	switch {
	case len(q.consumers) == 0 || q.bytes >= overdraft:
		return false
	case used < overdraft/2 || m != nil && m.deliveries > 0 && m.size > smallBacklog: // the latter is in memory already
		return true
	default:
		return q.bytes < smallBacklog && (used < overdraft || m != nil && m.size <= smallBacklog)
	}
}

// putLocked adds a message that has been admitted.
func (q *queue) putLocked(m *memoryMessage) {
	if q.skips(m) || q.broker.discardsLocked(q.name) {
		q.removeIfUnusedLocked()
		return
	}
	if q.fitsInMemoryLocked(m) || q.broker.temp == nil || m.unspillable {
		q.keepInMemoryLocked(m)
	} else {
		q.spillLocked(m)
	}
	q.dispatchLocked()
}

// skips reports whether a subscriber with [ConsumerOptions.NoLocal] has sent the message itself.
func (q *queue) skips(m *memoryMessage) bool { return q.noLocal != "" && q.noLocal == m.sender }

func (q *queue) keepInMemoryLocked(m *memoryMessage) {
	q.seq++
	q.bytes += m.footprint()
	q.broker.inMemory += messageOverhead
	m.deliveries++
	if m.deliveries == 1 {
		q.broker.inMemory += m.size
	}
	d := &memoryDelivery{memoryMessage: m, seq: q.seq}
	if q.dead != nil {
		q.dead.keptLocked(d)
	}
	q.pushLocked(d)
}

// freeLocked undoes [queue.keepInMemoryLocked] for a delivery that has left ready.
func (q *queue) freeLocked(d *memoryDelivery) {
	q.bytes -= d.footprint()
	q.broker.inMemory -= messageOverhead
	d.deliveries--
	if d.deliveries == 0 {
		q.broker.inMemory -= d.size
	}
	if q.dead != nil {
		q.dead.freedLocked(d)
	}
	q.broker.roomChangedLocked()
}

func (q *queue) pushLocked(d *memoryDelivery) {
	if len(q.ready) == 0 && len(q.waitList) > 0 {
		q.lastProgress = time.Now()
	}
	heap.Push(&q.ready, d)
	q.readyBytes += d.footprint()
	q.mayExpire = q.mayExpire || !d.expires.IsZero()
}

func (q *queue) popLocked() *memoryDelivery {
	d := heap.Pop(&q.ready).(*memoryDelivery)
	q.readyBytes -= d.footprint()
	q.broker.roomChangedLocked()
	if q.copier != nil {
		q.copier.room.Send()
	}
	return d
}

// putBackLocked returns an in-flight delivery to its own place, unless its subscription or its owner has ended.
// A listing's copy goes too: a dead letter is read again if it is still there.
func (q *queue) putBackLocked(d *memoryDelivery) {
	d.seen = true
	unsubscribed := q.subscriber && len(q.consumers) == 0 && q.broker.routes.byQueue[q.name] == nil
	if unsubscribed || q.listing != nil || q.broker.discardsLocked(q.name) {
		q.freeLocked(d)
	} else {
		q.pushLocked(d)
	}
}

// dropBacklogLocked is for a subscription that has ended.
func (q *queue) dropBacklogLocked() {
	q.dropReadyLocked(func(*memoryDelivery) bool { return true })
	q.dropSpillLocked()
}

func (q *queue) dropReadyLocked(unwanted func(*memoryDelivery) bool) {
	q.mayExpire = false
	q.ready = slices.DeleteFunc(q.ready, func(d *memoryDelivery) bool {
		if !unwanted(d) {
			q.mayExpire = q.mayExpire || !d.expires.IsZero()
			return false
		}
		q.readyBytes -= d.footprint()
		q.freeLocked(d)
		return true
	})
	heap.Init(&q.ready)
}
