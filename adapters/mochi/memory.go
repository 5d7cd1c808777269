package mochi

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"golang.org/x/sync/semaphore"

	"github.com/restante-mq/restante/storage"
)

const (
	// pendingOverhead estimates the bytes of a [pending].
	pendingOverhead = 112
	// minBuffer is what each connection may have on its way out, however full the memory is.
	minBuffer = 16 << 10
	// maxExcess is how far backlogs may pass the limit before a subscriber is evicted. They can pass
	// it, since a publisher waits only after its message is pushed, and a will does not wait at all.
	maxExcess = 64 << 20
	// qos0Wait is how long the publisher of a QoS 0 message waits for a subscriber that is behind.
	qos0Wait = 250 * time.Millisecond
)

var errBehind = packets.Code{Code: packets.ErrQuotaExceeded.Code, Reason: "a subscriber is too far behind"}

// backlogMemory bounds all backlogs together.
type backlogMemory struct {
	// limit bounds used, which counts each message once.
	limit int64
	used  atomic.Int64
}

func (m *backlogMemory) free() int64 { return m.limit - m.used.Load() }

// fits reports whether a backlog may grow. It may be as large as what is still
// free, so those that are far behind always leave room for those that keep up.
func (m *backlogMemory) fits(backlog, more int64) bool {
	return backlog+more <= minBuffer || backlog < m.free()
}

func (m *backlogMemory) nearlyFull() bool { return m.free() < m.limit/8 }

func (m *backlogMemory) farOverLimit() bool { return m.free() < -maxExcess }

// chargeLocked counts elements against the backlog and against the limit.
func (b *backlog) chargeLocked(elements ...pending) {
	for i := range elements {
		p, used := &elements[i], int64(pendingOverhead)
		if p.message != nil && p.message.refs.Add(1) == 1 {
			used = p.size()
		}
		b.size += p.size()
		b.hook.backlogMemory.used.Add(used)
	}
}

// refundLocked undoes chargeLocked, and wakes the publishers that wait for room.
func (b *backlog) refundLocked(elements ...pending) {
	for i := range elements {
		p, freed := &elements[i], int64(pendingOverhead)
		if p.message != nil && p.message.refs.Add(-1) == 0 {
			freed = p.size()
		}
		b.size -= p.size()
		b.hook.backlogMemory.used.Add(-freed)
	}
	b.shedding = b.shedding && b.size > 0
	b.refused = b.refused && b.fullLocked()
	b.shrunk.Send()
}

func (b *backlog) fullLocked() bool { return !b.closed && !b.hook.backlogMemory.fits(b.size, 0) }

func (b *backlog) isFull() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.fullLocked()
}

func (b *backlog) isClosed() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.closed
}

// refuses reports whether the backlog is full, for a publisher that does not wait.
func (b *backlog) refuses() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refused = b.fullLocked()
	return b.refused
}

// awaitRoom returns once the backlog has room or has closed. The publisher of a QoS 0 message
// gives a deadline, after which the backlog starts shedding.
func (b *backlog) awaitRoom(deadline time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if deadline.IsZero() {
		b.waiters++
		defer func() { b.waiters-- }()
	}
	for b.fullLocked() {
		wait := qos0Wait // other backlogs free memory without closing shrunk
		if !deadline.IsZero() {
			wait = time.Until(deadline)
		}
		if wait <= 0 || b.shedding && !deadline.IsZero() {
			b.shedding = true
			return
		}
		shrunk := b.shrunk.Next()
		b.mu.Unlock()
		select {
		case <-shrunk:
		case <-time.After(wait):
		}
		b.mu.Lock()
	}
}

// sendMemory bounds the messages that have been read from the store for subscribers, until they are written.
type sendMemory struct {
	room  *semaphore.Weighted
	limit int64
	// waiters counts the reservations that wait for room.
	waiters atomic.Int64

	mu sync.Mutex
	// bodies has one copy of each body, by message ID, for all the sessions that are being sent it.
	bodies map[string]*sharedBody
}

type sharedBody struct {
	id      string
	payload []byte
	// reserved is the room that it holds.
	reserved int64
	refs     int
}

func newSendMemory(limit int64) *sendMemory {
	return &sendMemory{room: semaphore.NewWeighted(limit), limit: limit, bodies: map[string]*sharedBody{}}
}

// reservation is a connection's share of [sendMemory] for one send.
type reservation struct {
	*connection
	// spare is room that it has acquired and not assigned to a body.
	spare  atomic.Int64
	bodies []*sharedBody
	held   bool
}

// await acquires room for that many bytes. Waiters are served in order.
func (r *reservation) await(ctx context.Context, size int64) error {
	if size <= minBuffer {
		return nil
	}
	m := r.hook.sendMemory
	size = min(size, m.limit)
	if !m.room.TryAcquire(size) {
		m.waiters.Add(1)
		defer m.waiters.Add(-1)
		if err := m.room.Acquire(ctx, size); err != nil {
			return connectionError{err}
		}
	}
	r.spare.Add(size)
	r.hold()
	return nil
}

func (r *reservation) hold() {
	if !r.held {
		r.held = true
		r.reservations.Add(1)
	}
}

// share points the deliveries at the bodies that are in memory already, and acquires room for the rest. If there
// is none it changes nothing and returns the bytes lacking, unless the caller has already waited in await.
func (r *reservation) share(deliveries []*storage.Delivery, waited bool) (lacking int64) {
	for _, d := range deliveries {
		lacking += int64(len(d.Body) + len(d.Headers[topicHeader]) + len(d.Headers[propertiesHeader]))
	}
	if lacking <= minBuffer {
		return 0
	}
	m := r.hook.sendMemory
	m.mu.Lock()
	defer m.mu.Unlock()
	known := make([]*sharedBody, len(deliveries))
	for i, d := range deliveries {
		if b := m.bodies[d.ID]; b != nil && bytes.Equal(b.payload, d.Body) {
			known[i], lacking = b, lacking-int64(len(d.Body))
		}
	}
	spare := r.spare.Swap(0)
	if need := min(lacking, m.limit) - spare; need > 0 && m.room.TryAcquire(need) {
		spare += need
	} else if lacking > minBuffer && !waited {
		return lacking
	}
	for i, d := range deliveries {
		b := known[i]
		if b == nil {
			b = &sharedBody{id: d.ID, payload: d.Body, reserved: min(spare, int64(len(d.Body)))}
			m.bodies[d.ID] = b
			spare -= b.reserved
			lacking -= int64(len(d.Body))
		}
		b.refs++
		d.Body, r.bodies = b.payload, append(r.bodies, b)
	}
	r.spare.Store(min(spare, lacking)) // for the headers
	m.room.Release(spare - min(spare, lacking))
	r.hold()
	return 0
}

// releaseSpare may be called from any goroutine.
func (r *reservation) releaseSpare() {
	if spare := r.spare.Swap(0); spare > 0 {
		r.hook.sendMemory.room.Release(spare)
	}
}

func (r *reservation) release() {
	if !r.held {
		return
	}
	r.releaseSpare()
	r.reservations.Add(-1)
	m := r.hook.sendMemory
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, b := range r.bodies {
		b.refs--
		if b.refs > 0 {
			continue
		}
		m.room.Release(b.reserved)
		if m.bodies[b.id] == b {
			delete(m.bodies, b.id)
		}
	}
	r.bodies, r.held = nil, false
}
