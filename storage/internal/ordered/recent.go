package ordered

import "bytes"

// These bound the memory of [Recent] to a few megabytes.
const (
	recentRows    = 8192
	recentRowSize = 256
)

// Recent keeps in memory the rows that a commit most often reads back from those just
// before it: deliveries, holders, queues, partitions and the counter. A read of a
// log-structured engine costs far more than that of a map, and grows with its levels.
//
// The zero value is ready to use. It must see every update of the engine, and
// be replaced by the zero value when one that has written is rolled back.
type Recent struct {
	// rows has nil for an order key that is known to have no holder.
	rows map[string][]byte
}

// Wrap returns a writer that reads these rows from memory, and keeps them up to date.
func (r *Recent) Wrap(w Writer) Writer { return &rowCache{Writer: w, Recent: r} }

type rowCache struct {
	Writer
	*Recent
}

func isCached(key string) bool {
	if !inTable(key) {
		return key == counterKey || key[:1] == partitionTable
	}
	table := tableOf(key)
	return table == deliveryTable || table == holderTable || table == queueTable
}

func isHolder(key string) bool { return inTable(key) && tableOf(key) == holderTable }

// keep starts afresh when it is full, which costs each row in use one more read.
func (r *Recent) keep(key string, value []byte) {
	if len(value) > recentRowSize {
		delete(r.rows, key)
		return
	}
	if r.rows == nil {
		r.rows = map[string][]byte{}
	}
	if len(r.rows) >= recentRows {
		clear(r.rows)
	}
	r.rows[key] = value
}

func (c *rowCache) Get(key string) ([]byte, bool, error) {
	if !isCached(key) {
		return c.Writer.Get(key)
	}
	if value, known := c.rows[key]; known {
		return value, value != nil, nil
	}
	value, found, err := c.Writer.Get(key)
	// A delivery that is read is about to be written.
	if err == nil && len(value) > 0 && !isDelivery(key) {
		c.keep(key, bytes.Clone(value))
	}
	return value, found, err
}

func isDelivery(key string) bool { return inTable(key) && tableOf(key) == deliveryTable }

func (c *rowCache) Set(key string, head, tail []byte) error {
	switch {
	case !isCached(key):
	case len(head) == 0 || len(tail) > 0:
		delete(c.rows, key)
	default:
		c.keep(key, head)
	}
	return c.Writer.Set(key, head, tail)
}

func (c *rowCache) Delete(key string) error {
	if isHolder(key) {
		c.keep(key, nil)
	} else if isCached(key) {
		delete(c.rows, key)
	}
	return c.Writer.Delete(key)
}
