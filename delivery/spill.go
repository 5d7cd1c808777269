package delivery

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

const (
	// A spill is written and read in pages, which end at either of these.
	pageCount = 256
	pageBytes = 1 << 20
	// maxUnwritten is the bytes on their way to the temporary store at which producers wait.
	maxUnwritten = 4 << 20
	// spillsAtOnce bounds the pages being written or read, which no limit counts meanwhile.
	spillsAtOnce = 2
	spillRetry   = time.Second
	// placeholderID is as long as the ID that a message without one will get.
	placeholderID = "00000000-0000-0000-0000-000000000000"
	// keyedMark takes the place of a spilled message's persistence if it has a key, which makes it persistent.
	keyedMark = "keyed"
)

// spill is the part of a queue's backlog that is past the memory limit, and goes to the temporary
// store. It comes after all that is in memory, so while it has anything, new messages join it.
// One worker at a time writes it and reads it back. The mutex guards it.
type spill struct {
	// tempQueue is its queue in the temporary store, and empty while it needs none.
	tempQueue string
	// since is the number of its first message there, and writing that of the first in a page being written, or zero.
	since, writing uint64
	// written is true if that may have messages, which precede the unwritten.
	written   bool
	unwritten []memoryDelivery
	// lastRead has, for each priority, the number of the last message that came back.
	lastRead [10]uint64
	// dropped is true if tempQueue is to be purged, and running while there is a worker.
	dropped, running bool
}

func (s *spill) active() bool { return s.written || len(s.unwritten) > 0 }

// hasUnwritten reports whether a message up to that number has yet to reach the temporary store.
func (s *spill) hasUnwritten(end uint64) bool {
	return s.writing != 0 && s.writing <= end || len(s.unwritten) > 0 && s.unwritten[0].seq <= end
}

// emptyTemp removes what an earlier run left. It does not wrap a failure, which
// would pass for an outage of the main store and be waited out under the broker lock.
func emptyTemp(ctx context.Context, temp *storage.Store) error {
	queues, err := temp.Queues(ctx)
	for i := 0; err == nil && i < len(queues); i++ {
		_, err = temp.Purge(ctx, queues[i].Name)
	}
	if err != nil && ctx.Err() == nil {
		return errors.New(err.Error())
	}
	return err
}

func (q *queue) spillLocked(m *memoryMessage) {
	b, s := q.broker, &q.spill
	if s.tempQueue == "" {
		s.since = b.spillSeq + 1
		// A store keeps a row for each name until that is deleted, so names are used again.
		if n := len(b.freeTempQueues); n > 0 {
			s.tempQueue, b.freeTempQueues = b.freeTempQueues[n-1], b.freeTempQueues[:n-1]
		} else {
			b.tempQueues++
			s.tempQueue = strconv.Itoa(b.tempQueues)
		}
	}
	b.spillSeq++
	s.unwritten = append(s.unwritten, memoryDelivery{memoryMessage: m, seq: b.spillSeq})
	b.tempUse.pending += m.footprint()
}

// takePage removes the first unwritten messages. Their bytes stay pending until the caller has placed them.
func (s *spill) takePage() (page []memoryDelivery, bytes int64) {
	n := 0
	for ; n < min(pageCount, len(s.unwritten)) && bytes < pageBytes; n++ {
		bytes += s.unwritten[n].footprint()
	}
	page = slices.Clone(s.unwritten[:n])
	clear(s.unwritten[:n])
	s.unwritten = s.unwritten[n:]
	return page, bytes
}

// wantsRefillLocked reports whether consumers have emptied the memory, and it may take another page.
func (q *queue) wantsRefillLocked() bool {
	if len(q.ready) > 0 || len(q.consumers) == 0 {
		return false
	}
	allowed := q.mayOverdrawLocked(nil)
	q.broker.congested = q.broker.congested || !allowed && q.bytes == 0
	return allowed
}

// wakeSpillLocked starts the spill's worker, if there is work and none is running.
func (q *queue) wakeSpillLocked() {
	s, b := &q.spill, q.broker
	if s.tempQueue == "" || s.running || len(s.unwritten) == 0 && !s.dropped && s.written && !q.wantsRefillLocked() {
		return
	}
	s.running = true
	b.spawnLocked(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for b.ctx.Err() == nil && q.stepSpillLocked() {
			b.roomChangedLocked()
			q.dispatchLocked()
		}
		s.running = false
		q.removeIfUnusedLocked()
	})
}

// stepSpillLocked does the worker's next task, and reports whether there was one. It unlocks.
func (q *queue) stepSpillLocked() bool {
	s, b := &q.spill, q.broker
	b.mu.without(func() { b.tempAccess <- struct{}{} })
	defer func() { <-b.tempAccess }()
	switch {
	case s.dropped:
		purged := b.useTempLocked(func() error {
			_, err := b.temp.Purge(b.ctx, s.tempQueue)
			return err
		})
		if purged {
			s.dropped, s.written = false, false
		}
	case s.written && q.wantsRefillLocked():
		q.readPageLocked()
	case len(s.unwritten) > 0 && q.wantsRefillLocked():
		page, bytes := s.takePage()
		b.tempUse.pending -= bytes
		for _, d := range page {
			q.unspillLocked(d)
		}
	case len(s.unwritten) > 0:
		q.writePageLocked()
	case !s.written:
		b.freeTempQueues, s.tempQueue = append(b.freeTempQueues, s.tempQueue), ""
		return false
	default:
		return false
	}
	return true
}

// useTempLocked unlocks for a call on the temporary store, and reports whether it succeeded. After a failure it pauses.
func (b *Broker) useTempLocked(call func() error) bool {
	b.mu.Unlock()
	defer b.mu.Lock()
	err := call()
	if err != nil && b.ctx.Err() == nil {
		b.log.Warn("cannot use the temporary store; will keep trying", "error", err)
		async.Sleep(b.ctx, spillRetry)
	}
	return err == nil
}

// writePageLocked unlocks. After a failure the page is unwritten again.
func (q *queue) writePageLocked() {
	s, b := &q.spill, q.broker
	page, bytes := s.takePage()
	s.written, s.writing = true, page[0].seq
	succeeded := b.useTempLocked(func() error {
		_, err := b.temp.SendMany(b.ctx, s.tempQueue, encodePage(page), storage.Internal(private.Key{}).Untraced())
		return err
	})
	s.writing = 0
	if !succeeded && !s.dropped {
		s.unwritten = append(page, s.unwritten...)
		return
	}
	b.tempUse.pending -= bytes
	if succeeded {
		for _, d := range page {
			b.tempUse.add(d.size)
		}
	}
}

// readPageLocked unlocks. A page that a failure leaves in the temporary store comes
// again once the pause has outlasted its lease, and is recognised by its numbers.
func (q *queue) readPageLocked() {
	s, b := &q.spill, q.broker
	var page []*storage.Delivery
	succeeded := b.useTempLocked(func() (err error) {
		page, err = b.temp.Receive(b.ctx, s.tempQueue, storage.Max(pageCount), storage.Lease(spillRetry), storage.Forward())
		if err != nil {
			return err
		}
		return b.temp.Ack(b.ctx, page...)
	})
	if succeeded {
		s.written = len(page) > 0
	}
	for _, stored := range page {
		d := decodeSpilled(stored.Message, expiryOnThisClock(stored))
		b.tempUse.stored -= d.size
		q.unspillLocked(d)
	}
}

// unspillLocked moves a message to memory, unless it has come back before.
func (q *queue) unspillLocked(d memoryDelivery) {
	if last := &q.spill.lastRead[d.Priority.Level()]; d.seq > *last && !q.spill.dropped {
		*last = d.seq
		q.keepInMemoryLocked(d.memoryMessage)
	}
}

func (q *queue) dropSpillLocked() {
	s := &q.spill
	for _, d := range s.unwritten {
		q.broker.tempUse.pending -= d.footprint()
	}
	s.unwritten, s.dropped = nil, s.tempQueue != ""
	q.wakeSpillLocked()
}

// encodePage leaves out what has expired.
func encodePage(page []memoryDelivery) []storage.Message {
	messages := make([]storage.Message, 0, len(page))
	now := time.Now()
	for _, d := range page {
		if d.expired(now) {
			continue
		}
		m := d.forSpill()
		m.ID = strconv.FormatUint(d.seq, 10)
		if !d.expires.IsZero() {
			m.TTL = d.expires.Sub(now)
		}
		messages = append(messages, m)
	}
	return messages
}

// forSpill frees the ID for the spill's own number, since subscribers' copies share theirs.
// The ID and the persistence become the last two tags, where no tag of the sender's can be taken for them.
// A key becomes the tag before those, or the temporary store would let other messages overtake.
func (m *memoryMessage) forSpill() storage.Message {
	spilled, id := m.Message, cmp.Or(m.ID, placeholderID)
	spilled.ID, spilled.Key = "", ""
	if m.Key == "" {
		spilled.Tags = append(slices.Clip(m.Tags), id, strconv.FormatBool(m.persistent))
	} else {
		spilled.Tags = append(slices.Clip(m.Tags), m.Key, id, keyedMark)
	}
	return spilled
}

func decodeSpilled(d storage.Message, expires time.Time) memoryDelivery {
	seq, _ := strconv.ParseUint(d.ID, 10, 64) // zero for what the broker did not write, which is then skipped
	m := &memoryMessage{Message: d, expires: expires}
	if own := len(d.Tags) - 2; own >= 0 {
		m.ID, m.persistent = d.Tags[own], d.Tags[own+1] == "true"
		if d.Tags[own+1] == keyedMark && own > 0 {
			own--
			m.Key, m.persistent = d.Tags[own], true
		}
		m.Tags = append([]string(nil), d.Tags[:own]...)
	}
	m.size = sizeOf(&m.Message)
	return memoryDelivery{memoryMessage: m, seq: seq}
}
