package file

import (
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/tidwall/btree"

	"github.com/restante-mq/restante/storage/internal/ordered"
)

// recordOverhead is the most that a batch adds to a key and its value.
const recordOverhead = 11

// reader is an [ordered.Reader] on a snapshot, or on the database during an update.
type reader struct {
	from pebble.Reader
	// scratch holds the key of the call in progress.
	scratch []byte
	// values holds what Get has returned, for as long as it has room.
	values []byte
}

// hold returns a copy of a value in two parts, which lasts until the transaction ends.
func (r *reader) hold(head, tail []byte) []byte {
	start := len(r.values)
	if start+len(head)+len(tail) > cap(r.values) {
		return slices.Concat(head, tail)
	}
	r.values = append(append(r.values, head...), tail...)
	return slices.Clip(r.values[start:])
}

func (r *reader) key(key string) []byte {
	r.scratch = append(r.scratch[:0], key...)
	return r.scratch
}

func (r *reader) Get(key string) ([]byte, bool, error) {
	value, closer, err := r.from.Get(r.key(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	return r.hold(value, nil), true, closer.Close()
}

func (r *reader) Scan(keys ordered.Range, visit func(string, []byte) bool) error {
	it, err := r.from.NewIter(&pebble.IterOptions{LowerBound: []byte(keys.From), UpperBound: []byte(keys.To)})
	if err != nil {
		return err
	}
	first, next := it.First, it.Next
	if keys.Reverse {
		first, next = it.Last, it.Prev
	}
	for more := first(); more; more = next() {
		value, err := it.ValueAndErr()
		if err != nil || !visit(string(it.Key()), value) {
			break
		}
	}
	return it.Close() // which returns any error of its own
}

// writer is an [ordered.Writer] that keeps its changes sorted until the commit. Pebble inserts
// sorted keys faster, and this tree is quicker to read than one of Pebble's indexed batches.
type writer struct {
	reader
	folder *folder
	// changes has the place in log of each key's last change. Small entries keep the tree quick to insert into.
	changes btree.Map[string, int]
	log     []change
	freed   int64
	// size is enough for a batch of the changes.
	size int
}

// change has its value in two parts, so that a body is copied only into the batch.
type change struct {
	key        string
	head, tail []byte
	deleted    bool
}

func (w *writer) value(c change) []byte {
	if len(c.tail) == 0 {
		return c.head
	}
	return w.hold(c.head, c.tail)
}

func (w *writer) add(c change) error {
	w.changes.Set(c.key, len(w.log))
	w.log = append(w.log, c)
	w.size += recordOverhead + len(c.key) + len(c.head) + len(c.tail)
	return nil
}

func (w *writer) Set(key string, head, tail []byte) error {
	return w.add(change{key: key, head: head, tail: tail})
}

func (w *writer) Delete(key string) error { return w.add(change{key: key, deleted: true}) }

func (w *writer) Freed(size int) { w.freed += int64(size) }

func (w *writer) Get(key string) ([]byte, bool, error) {
	if i, changed := w.changes.Get(key); changed {
		return w.value(w.log[i]), !w.log[i].deleted, nil
	}
	return w.reader.Get(key)
}

// Scan merges the uncommitted changes into a scan of the database.
func (w *writer) Scan(keys ordered.Range, visit func(string, []byte) bool) error {
	var changes []int
	w.changes.Ascend(keys.From, func(key string, i int) bool {
		if key < keys.To {
			changes = append(changes, i)
		}
		return key < keys.To
	})
	if keys.Reverse {
		slices.Reverse(changes)
	}
	goOn := true
	nextKey := func() string { return w.log[changes[0]].key }
	visitChange := func() {
		c := w.log[changes[0]]
		goOn = c.deleted || visit(c.key, w.value(c))
		changes = changes[1:]
	}
	err := w.reader.Scan(keys, func(key string, value []byte) bool {
		for goOn && len(changes) > 0 && nextKey() != key && (nextKey() < key) != keys.Reverse {
			visitChange()
		}
		if goOn && len(changes) > 0 && nextKey() == key {
			visitChange()
		} else if goOn {
			goOn = visit(key, value)
		}
		return goOn
	})
	for err == nil && goOn && len(changes) > 0 {
		visitChange()
	}
	return err
}

// newBatch has room for the changes, since growing a large one would leave as much again as garbage.
func (w *writer) newBatch(db *pebble.DB) *pebble.Batch {
	const spare = 128 // for the batch's header and the count of commits
	return db.NewBatchWithSize(spare + w.size)
}

func (w *writer) fill(batch *pebble.Batch) (err error) {
	w.changes.Scan(func(key string, i int) bool {
		if c := w.log[i]; c.deleted {
			err = batch.Delete(w.key(key), nil)
		} else {
			record := batch.SetDeferred(len(key), len(c.head)+len(c.tail))
			copy(record.Key, key)
			copy(record.Value[copy(record.Value, c.head):], c.tail)
			err = record.Finish()
		}
		return err == nil
	})
	return err
}
