package database

import (
	"sync"
	"time"

	"github.com/restante-mq/restante/mappings"
)

// cacheGeneration is how many queues are cached before the older ones are dropped. Another process
// may remove a queue that this one never uses again, and nothing else would end its entry.
const cacheGeneration = 1 << 14

// keyCache holds the keys of the driver's partition and of its queues. A database that goes back in
// time forgets keys, and gives them to other rows. So whatever uses a cached key checks, in the same
// transaction, that its row still bears the same name. If one does not, the whole cache is replaced,
// unless its queue has only been removed.
type keyCache struct {
	partition int64
	// generation is that of the tables that the keys were read from. See tableState.
	generation int64

	mu           sync.RWMutex
	newer, older map[string]cacheEntry
}

// queueRef is what is cached of a queue. Each claim checks that strict is still right.
type queueRef struct {
	key    int64
	strict bool
	// keyed says that the last claim to meet any delivery met an order key.
	keyed bool
	// removed says that its row is marked as removed. Such a queue is never cached.
	removed bool
	// surveyed is checked with the key.
	surveyed bool
}

// claimsLock reports whether the queue's claims begin with its lock.
func (r queueRef) claimsLock() bool { return r.strict || r.keyed }

func refOf(row mappings.Queue) queueRef {
	return queueRef{key: row.ID, strict: row.StrictOrder != 0, removed: row.Removed != 0, surveyed: row.Surveyed != 0}
}

func (r queueRef) toCheck(name string) mappings.QueueKey {
	return mappings.QueueKey{Key: r.key, Name: []byte(name), Surveyed: flag(r.surveyed)}
}

type cacheEntry struct {
	queueRef
	// read is when the row was read, by the wall clock, which goes on while the host sleeps.
	read int64
}

func (c *keyCache) entry(name string) (cacheEntry, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	entry, ok := c.newer[name]
	if !ok {
		entry, ok = c.older[name]
	}
	return entry, ok
}

func (c *keyCache) cachedQueue(name string) (queueRef, bool) {
	entry, ok := c.entry(name)
	return entry.queueRef, ok
}

// isRecent reports whether a queue's row was read so lately that no removal with that grace can drop it
// soon. A transaction whose check may miss the mark, because its snapshot is old, uses no other key.
func (c *keyCache) isRecent(name string, grace time.Duration) bool {
	entry, ok := c.entry(name)
	return ok && time.Since(time.UnixMicro(entry.read)) < grace/2
}

func (c *keyCache) cacheQueues(refs map[string]queueRef) {
	if len(refs) == 0 {
		return
	}
	now := time.Now().UnixMicro()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.newer == nil || len(c.newer) >= cacheGeneration {
		c.newer, c.older = map[string]cacheEntry{}, c.newer
	}
	for name, ref := range refs {
		if !ref.removed {
			c.newer[name] = cacheEntry{queueRef: ref, read: now}
		}
	}
}

func (c *keyCache) forget(names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range names {
		delete(c.newer, name)
		delete(c.older, name)
	}
}
