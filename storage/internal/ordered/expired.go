package ordered

import (
	"encoding/binary"

	"github.com/restante-mq/restante/storage/driver"
)

// This file serves [driver.Claim.PassExpired]. A lane's index has each delivery's expiry, so that a pass
// reads no row, and [Extents] remembers how far one got.

func (row deliveryRow) laneValue() []byte {
	if row.Expires.IsZero() {
		return nil
	}
	return make(encoder, 0, binary.MaxVarintLen64).time(row.Expires)
}

// unexpired is [tx.deliveries] for a lane, without those that its index shows to have expired.
func (t *tx) unexpired(lane Range, limit int) (rows []deliveryRow) {
	now, passed := micros(t.now), 0
	lane.Expired = func(value []byte) bool {
		expires, size := binary.Varint(value)
		return size > 0 && expires <= now
	}
	t.scan(lane, func(key string, value decoder) bool {
		if passed < driver.PassLimit && lane.Expired(value.rest) {
			passed++
		} else if len(rows) < limit {
			rows = append(rows, t.delivery(lastNumber(key)))
		}
		return len(rows) < limit
	})
	return rows
}

// expiredHolders returns the first of a queue's ready or due holders that have expired, and have blocked deliveries.
func (t *tx) expiredHolders(q queueRow) (rows []deliveryRow) {
	t.scan(under(t.holderPrefix(q.number)), func(_ string, value decoder) bool {
		if h := decodeHolder(value); len(h.spans) > 0 {
			if row := t.delivery(h.Delivery); row.Expired(t.now) && !row.Due.After(t.now) {
				rows = append(rows, row)
			}
		}
		return len(rows) < driver.DueLimit
	})
	return rows
}
