package ordered

import (
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

type deliveryRow struct {
	driver.Delivery
	queue int64
	// id is the message's ID, and shared is true if it has had other deliveries. With them an ack reads only this row.
	id     string
	shared bool
	note   []byte
	reason string
}

func (t *tx) deliveryKey(key int64) string { return t.prefix + deliveryTable + number(key) }

func decodeDelivery(d decoder) deliveryRow {
	row := deliveryRow{
		Delivery: driver.Delivery{
			Key: lastNumber(d.key), Seq: d.number(), Lane: driver.Lane(d.count()), Priority: d.count(),
			Due: d.time(), Expires: d.time(), Attempts: d.count(), Token: d.number(), Size: d.count(),
		},
		queue: d.number(), id: d.text(), shared: d.flag(), note: d.bytes(), reason: d.text(),
	}
	if d.more() {
		row.OrderKey, row.Died = driver.OrderKey(d.number()), d.time()
	}
	return row
}

func (row deliveryRow) encode() []byte {
	e := newEncoder().number(row.Seq).count(int(row.Lane)).count(row.Priority).
		time(row.Due).time(row.Expires).count(row.Attempts).number(row.Token).count(row.Size).
		number(row.queue).text(row.id).flag(row.shared).bytes(row.note).text(row.reason)
	if row.OrderKey != 0 || !row.Died.IsZero() {
		e = e.number(int64(row.OrderKey)).time(row.Died)
	}
	return e
}

func (t *tx) delivery(key int64) deliveryRow { return decodeDelivery(t.mustGet(t.deliveryKey(key))) }

// deliveries reads the first deliveries of an index. Each key of the index ends in a delivery's key.
func (t *tx) deliveries(index Range, limit int) []deliveryRow {
	keys := t.keys(index, limit)
	deliveries := make([]deliveryRow, len(keys))
	for i, key := range keys {
		deliveries[i] = t.delivery(lastNumber(key))
	}
	return deliveries
}

func (t *tx) load(row deliveryRow) driver.LoadedDelivery {
	return driver.LoadedDelivery{Delivery: row.Delivery, Content: t.content(row.Seq), Note: row.note, Reason: row.reason}
}

// indexKeys returns a delivery's key in the lane index, and in the expiry index or else "".
// If its lease outlasts its expiry it is indexed at the lease's end, so the sweep leaves it alone.
func (t *tx) indexKeys(row deliveryRow) (lane, expiry string) {
	lane = t.laneKey(&row)
	if !row.Expires.IsZero() {
		from := row.Expires
		if row.Leased(from) {
			from = row.Due
		}
		expiry = t.prefix + deliveryExpiryTable + number(micros(from)) + number(row.Key)
	}
	return lane, expiry
}

func (t *tx) linkDelivery(row deliveryRow) {
	lane, expiry := t.indexKeys(row)
	t.set(lane, row.laneValue())
	t.reindex("", expiry)
	t.set(t.deliveryKey(row.Key), row.encode())
}

// unlinkDelivery removes a delivery and its index keys, but not its message.
func (t *tx) unlinkDelivery(row deliveryRow) {
	lane, expiry := t.indexKeys(row)
	t.reindex(lane, "")
	t.reindex(expiry, "")
	t.delete(t.deliveryKey(row.Key))
}

// removeDelivery also removes the message, if this was its last delivery.
func (t *tx) removeDelivery(row deliveryRow) {
	t.unlinkDelivery(row)
	t.giveUpKey(row)
	if row.shared {
		m := t.message(row.id)
		m.deliveries--
		if m.deliveries > 0 {
			t.saveMessage(m)
			return
		}
	}
	t.delete(t.messageKey(row.id))
	t.delete(contentKey(row.Seq))
	t.bytesAdded -= int64(row.Size)
	t.writer.Freed(row.Size)
}

func (t *tx) replaceDelivery(old, next deliveryRow) {
	oldLane, oldExpiry := t.indexKeys(old)
	lane, expiry := t.indexKeys(next)
	if lane != oldLane {
		t.delete(oldLane)
	}
	if lane != oldLane || !next.Expires.Equal(old.Expires) {
		t.set(lane, next.laneValue())
	}
	t.reindex(oldExpiry, expiry)
	t.set(t.deliveryKey(next.Key), next.encode())
	if next.OrderKey != 0 && !t.mayHoldKey(next) {
		t.giveUpKey(next)
	}
}

// movedTo returns the delivery in a lane that has no due times, with no token.
func (row deliveryRow) movedTo(lane driver.Lane) deliveryRow {
	row = row.waitingIn(lane)
	row.Token = 0
	return row
}

// waitingIn is movedTo for a delivery that keeps its token.
func (row deliveryRow) waitingIn(lane driver.Lane) deliveryRow {
	row.Lane, row.Due, row.Died = lane, time.Time{}, time.Time{}
	return row
}

func (row deliveryRow) deadLettered(reason string, now time.Time) deliveryRow {
	row = row.movedTo(driver.Dead)
	row.Expires, row.Died, row.reason = time.Time{}, now, reason
	return row
}
