package journal

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// headCache remembers what the database has to hand out, so that a claim asks
// there only if something is due.
type headCache struct {
	// heads are by queue, and their times count from read.
	heads map[string][]driver.Head
	read  time.Time
	// due has each queue that has a head, and when the first can be claimed.
	due map[string]time.Time
	// stale is true if the database was written to after read. Even then due misses no queue.
	stale bool
}

// expect comes before a write that may give the database more to hand out in some queues.
func (d *journalDriver) expect(queues ...string) {
	for _, queue := range queues {
		d.headCache.due[queue], d.headCache.stale, d.mayHold[queue] = time.Time{}, true, true
	}
}

// expectChunk comes before a chunk is written to the database, and returns its queues.
func (d *journalDriver) expectChunk(chunk driver.Chunk) (queues []string) {
	for _, message := range chunk.Messages {
		for _, delivery := range message.Deliveries {
			queues = append(queues, delivery.Queue)
		}
	}
	d.expect(queues...)
	return queues
}

func (d *journalDriver) refreshHeads(ctx context.Context) error {
	if !d.headCache.stale {
		return nil
	}
	if err := d.prepare(ctx); err != nil {
		return err
	}
	return d.readHeads(ctx, nil)
}

// readHeads replaces what the cache has of some queues, or of all if that is nil.
func (d *journalDriver) readHeads(ctx context.Context, queues []string) error {
	var heads []driver.Head
	asked := time.Now()
	err := d.call(ctx, 0, func(ctx context.Context) (err error) {
		heads, err = d.database.Heads(ctx, queues)
		return err
	})
	if err != nil {
		return err
	}
	cache, occupied, replaced := &d.headCache, make(map[string]bool, len(heads)), queues
	for _, head := range heads {
		occupied[head.Queue] = true
		if head.Lane != driver.Delayed {
			d.mayHold[head.Queue] = true
		}
	}
	if queues == nil {
		replaced = slices.Collect(maps.Keys(cache.due))
	}
	var gone []string
	for _, queue := range replaced {
		if _, had := cache.due[queue]; had && !occupied[queue] {
			gone = append(gone, queue)
		}
	}
	if err := d.noticePauses(ctx, gone); err != nil {
		return err
	}
	if queues == nil {
		*cache = headCache{read: asked, heads: make(map[string][]driver.Head, len(occupied)), due: make(map[string]time.Time, len(occupied))}
	}
	for _, queue := range queues {
		delete(cache.heads, queue)
		delete(cache.due, queue)
	}
	for _, head := range heads {
		cache.add(head, asked)
	}
	return nil
}

// add takes a head that was read at the given time.
func (c *headCache) add(head driver.Head, read time.Time) {
	due := read.Add(head.In)
	if first, known := c.due[head.Queue]; !known || due.Before(first) {
		c.due[head.Queue] = due
	}
	if head.Lane != driver.Ready {
		head.In = due.Sub(c.read)
	}
	c.heads[head.Queue] = append(c.heads[head.Queue], head)
}

// noticePauses is for queues whose heads have gone from the database. If one was paused there
// without the journal, the journal must not hand out its own, newer messages in their place.
func (d *journalDriver) noticePauses(ctx context.Context, names []string) error {
	queues, err := d.readQueues(ctx, names)
	if err != nil {
		return err
	}
	for _, name := range names {
		if q, found := queues[name]; !found {
			delete(d.mayHold, name)
		} else if q.Paused {
			if err := d.journal.UpdateQueue(ctx, name, func(q *driver.Queue) { q.Paused = true }, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *journalDriver) Heads(ctx context.Context, queues []string) ([]driver.Head, error) {
	release, err := d.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	for _, queue := range queues {
		d.inUse[queue] = true
	}
	if err := d.refreshHeads(ctx); err != nil {
		return nil, err
	}
	heads, err := d.journal.Heads(ctx, queues)
	if err != nil {
		return nil, err
	}
	if queues == nil {
		queues = slices.Collect(maps.Keys(d.headCache.heads))
	}
	for _, queue := range queues {
		for _, head := range d.headCache.heads[queue] {
			if head.Lane != driver.Ready {
				head.In -= time.Since(d.headCache.read)
			}
			heads = append(heads, head)
		}
	}
	slices.SortFunc(heads, func(a, b driver.Head) int {
		return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Lane, b.Lane), cmp.Compare(a.In, b.In))
	})
	return slices.CompactFunc(heads, func(a, b driver.Head) bool { return a.Queue == b.Queue && a.Lane == b.Lane }), nil
}
