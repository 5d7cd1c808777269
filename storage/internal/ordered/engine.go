// Package ordered is the driver for every embedded engine that keeps keys in
// order. Such an engine supplies an [Engine] and nothing else.
package ordered

import "context"

// Engine is a map from keys to values, in the byte order of the keys.
type Engine interface {
	// View calls read with a state that does not change until read returns.
	View(ctx context.Context, read func(Reader) error) error
	// Update calls write while no other update runs, and then makes all of its
	// changes durable. If write fails, none of them happens.
	Update(ctx context.Context, write func(Writer) error) error
	// Close ends one driver's use of the engine.
	Close() error
}

// Reader reads inside a transaction. Values must not be changed.
type Reader interface {
	// Get returns a value that is valid until the transaction ends.
	Get(key string) (value []byte, found bool, err error)
	// Scan visits a range until visit returns false. A value is valid during
	// its visit, which may read but never writes.
	Scan(keys Range, visit func(key string, value []byte) bool) error
}

// Writer writes inside a transaction, and reads what it has written.
type Writer interface {
	Reader
	// Set stores head followed by tail, which spares a body one copy. It may
	// keep head, and tail until the transaction ends.
	Set(key string, head, tail []byte) error
	// Delete does nothing if the key is absent.
	Delete(key string) error
	// Freed tells the engine that a message of this size was deleted, so that it can plan compactions.
	Freed(size int)
	// Cramped reports whether what space is left must be kept for the writes that free some.
	Cramped() bool
}

// Range is the keys from From up to, but without, To.
type Range struct {
	From, To string
	// Reverse visits the last key first.
	Reverse bool
	// Expired, unless nil, tells by their values the keys that this scan has no use for, nor any later one that sets it.
	// An engine may visit them or not.
	Expired func(value []byte) bool
}
