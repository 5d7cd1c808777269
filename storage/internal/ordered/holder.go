package ordered

import (
	"cmp"
	"slices"

	"github.com/restante-mq/restante/storage/driver"
)

// queueKey is an order key in one queue.
type queueKey struct {
	queue int64
	key   driver.OrderKey
}

func (row deliveryRow) queueKey() queueKey { return queueKey{row.queue, row.OrderKey} }

// holderRow is the state of an order key that is in use. Its Delivery is zero if the key has no holder.
type holderRow struct {
	queueKey
	driver.Holder
	// spans bound the key's blocked deliveries that have not expired, by falling priority. They spare a
	// hand-over the tombstones of those before it, as [Extents] would if it could keep every key in memory.
	spans []span
	// changed says that the transaction has yet to save it.
	changed bool
}

// span bounds the keys of some deliveries with one priority. Its ends need not exist.
type span struct {
	priority    int
	first, last int64
}

func (t *tx) holderPrefix(queue int64) string { return t.prefix + holderTable + number(queue) }

func (t *tx) holderKey(k queueKey) string { return t.holderPrefix(k.queue) + number(int64(k.key)) }

func decodeHolder(d decoder) *holderRow {
	h := &holderRow{
		queueKey: queueKey{firstNumber(d.key[tableSize:]), driver.OrderKey(lastNumber(d.key))},
		Holder:   driver.Holder{Delivery: d.number(), Started: d.flag()},
	}
	for d.more() {
		h.spans = append(h.spans, span{priority: d.count(), first: d.number(), last: d.number()})
	}
	return h
}

func (h *holderRow) encode() []byte {
	e := newEncoder().number(h.Delivery).flag(h.Started)
	for _, s := range h.spans {
		e = e.count(s.priority).number(s.first).number(s.last)
	}
	return e
}

// widen makes the spans cover another.
func (h *holderRow) widen(s span) {
	i, found := slices.BinarySearchFunc(h.spans, s, func(a, b span) int { return cmp.Compare(b.priority, a.priority) })
	if found {
		h.spans[i].first, h.spans[i].last = min(h.spans[i].first, s.first), max(h.spans[i].last, s.last)
	} else {
		h.spans = slices.Insert(h.spans, i, s)
	}
}

// holder returns a key's state as the transaction has left it so far.
func (t *tx) holder(k queueKey) *holderRow {
	if h := t.holders[k]; h != nil {
		return h
	}
	h := &holderRow{queueKey: k}
	if d, found := t.get(t.holderKey(k)); found {
		h = decodeHolder(d)
	}
	if t.holders == nil {
		t.holders = map[queueKey]*holderRow{}
	}
	t.holders[k] = h
	return h
}

// changeHolder is holder for a caller that changes it. [tx.handOver] saves it.
func (t *tx) changeHolder(k queueKey) *holderRow {
	h := t.holder(k)
	if !h.changed {
		h.changed, t.changedHolders = true, append(t.changedHolders, h)
	}
	return h
}

// storedHolders reads the first rows of a range of the holder table.
func (t *tx) storedHolders(keys Range, limit int) (holders []*holderRow) {
	t.scan(keys, func(_ string, value decoder) bool {
		holders = append(holders, decodeHolder(value))
		return len(holders) < limit
	})
	return holders
}

// hold makes a delivery the started holder of its key.
func (t *tx) hold(row deliveryRow) {
	t.changeHolder(row.queueKey()).Holder = driver.Holder{Delivery: row.Key, Started: true}
}

func (t *tx) holdsKey(row deliveryRow) bool {
	return row.OrderKey != 0 && t.holder(row.queueKey()).Holder == driver.Holder{Delivery: row.Key, Started: true}
}

// block moves a delivery to the blocked lane.
func (t *tx) block(row deliveryRow) {
	t.changeHolder(row.queueKey()).widen(span{priority: row.Priority, first: row.Key, last: row.Key})
	t.replaceDelivery(row, row.waitingIn(driver.Blocked))
}

// giveUpKey leaves a delivery's key to be handed over, if it is the holder.
func (t *tx) giveUpKey(row deliveryRow) {
	if row.OrderKey != 0 && t.holder(row.queueKey()).Delivery == row.Key {
		t.changeHolder(row.queueKey()).Holder = driver.Holder{}
	}
}

// mayHoldKey reports whether a delivery is in a lane where it would keep its key.
func (t *tx) mayHoldKey(row deliveryRow) bool {
	if row.Lane == driver.Dead {
		return t.holdsKey(row) && t.numberedQueue(row.queue).policy.HoldOnDead
	}
	return row.Lane != driver.Delayed && row.Lane != driver.Expired
}

// handOver finds a holder for each key that was given up, and saves those that have changed.
// It waits for the end of a step, so that it moves no delivery whose row the step has already read.
func (t *tx) handOver() {
	for _, h := range t.changedHolders {
		if h.Delivery == 0 {
			t.unblockFirst(h)
		}
		if h.Delivery == 0 {
			t.delete(t.holderKey(h.queueKey))
		} else {
			t.set(t.holderKey(h.queueKey), h.encode())
		}
		h.changed = false
	}
	t.changedHolders = nil
}

// unblockFirst makes a key's first blocked delivery ready, and its holder. It leaves expired ones to the sweep.
func (t *tx) unblockFirst(h *holderRow) {
	for h.Delivery == 0 && len(h.spans) > 0 {
		first := t.firstBlocked(h, h.spans[0])
		h.Delivery, h.spans[0].first = first.Key, first.Key+1
		if first.Key == 0 || first.Key == h.spans[0].last {
			h.spans = h.spans[1:]
		}
		if first.Key != 0 {
			t.replaceDelivery(first, first.waitingIn(driver.Ready))
		}
	}
}

// firstBlocked returns a span's first delivery that has not expired, or one whose key is zero.
func (t *tx) firstBlocked(h *holderRow, s span) (first deliveryRow) {
	// Most spans have one delivery, and reading it spares a scan of a lane that another key may have filled.
	if s.first == s.last {
		if d, found := t.get(t.deliveryKey(s.first)); found {
			if row := decodeDelivery(d); row.Lane == driver.Blocked && row.queueKey() == h.queueKey && !row.Expired(t.now) {
				return row
			}
		}
	}
	t.scan(t.blockedIn(h, s), func(key string, _ decoder) bool {
		if row := t.delivery(lastNumber(key)); !row.Expired(t.now) {
			first = row
		}
		return first.Key == 0
	})
	return first
}

// blockedIn is the range of the lane index that one of a key's spans covers.
func (t *tx) blockedIn(h *holderRow, s span) Range {
	prefix := t.lanePrefix(driver.Blocked, h.queue) + number(place(driver.Delivery{Lane: driver.Blocked, OrderKey: h.key, Priority: s.priority}))
	return Range{From: prefix + number(s.first), To: prefix + number(s.last+1)}
}
