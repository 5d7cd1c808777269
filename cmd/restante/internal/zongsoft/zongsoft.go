// Package zongsoft copies the pending messages of Zongsoft's QueueServer from its
// table into the queues that the ZeroMQ adapter delivers from.
//
// It keeps no note of how far it got. The store remembers each ID in the commit
// that stores its message, so a later copy adds only what an earlier one did not.
package zongsoft

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/restante-mq/restante/internal/halve"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage"
)

const (
	// maxRow is more than any row of Zongsoft's, whose largest body takes a third more as base64.
	maxRow = storage.MaxBody * 3 / 2
	// forever is the longest that a store remembers an ID.
	forever = 100 * 365 * 24 * time.Hour
	// clockMargin keeps an ID past its message's expiry, for a later copy on a host whose clock is behind.
	clockMargin = 24 * time.Hour
)

var errGone = errors.New("it is no longer found by its identifier; is Zongsoft's server still running?")

// Result counts rows by what became of them.
type Result struct {
	Copied int
	// Known rows were copied before, or their publishers have sent them again.
	Known   int
	Expired int
	// Failed rows could not be read, or were refused by the store.
	Failed int
}

// Rows is the sum.
func (r Result) Rows() int { return r.Copied + r.Known + r.Expired + r.Failed }

// Observer hears how a copy goes. Neither function may be nil.
type Observer struct {
	// Failed is called for each row that is left out for a fault of its own.
	Failed   func(id string, reason error)
	Progress func(Result)
}

// CopyTo stores the messages in order. A row's own fault is no error, and stops no other row.
func (b *Backlog) CopyTo(ctx context.Context, store *storage.Store, observer Observer) (Result, error) {
	c := copier{Backlog: b, store: store, observer: observer}
	err := b.eachBatch(func(heads []mappings.ZongsoftHead) error {
		sends, err := c.read(ctx, heads)
		if err != nil {
			return fmt.Errorf("Messaging_Message in %v: %w", b.table, err)
		}
		err = c.write(ctx, sends)
		observer.Progress(c.result)
		return err
	})
	return c.result, err
}

type copier struct {
	*Backlog
	store    *storage.Store
	observer Observer
	result   Result
}

type send struct {
	queue   string
	message storage.Message
}

func (s *send) addTo(batch *storage.Batch) {
	window := forever
	if s.message.TTL > 0 {
		window = min(s.message.TTL+clockMargin, forever)
	}
	batch.Send(s.queue, s.message, storage.Remember(window))
}

func (c *copier) fail(id string, reason error) {
	c.result.Failed++
	c.observer.Failed(id, reason)
}

// read returns the messages of the rows that are sound and have not expired.
func (c *copier) read(ctx context.Context, heads []mappings.ZongsoftHead) ([]send, error) {
	var ids []string
	for _, head := range heads {
		if head.Size > maxRow {
			c.fail(head.ID, fmt.Errorf("it has %d bytes, more than any message of Zongsoft's", head.Size))
		} else {
			ids = append(ids, head.ID)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	found, err := c.table.Read(ctx, c.namespace, ids)
	if err != nil {
		return nil, err
	}
	rows := make(map[string]*mappings.ZongsoftRow, len(found))
	for i := range found {
		rows[found[i].ID] = &found[i]
	}
	sends := make([]send, 0, len(ids))
	for _, id := range ids {
		if rows[id] == nil {
			c.fail(id, errGone)
			continue
		}
		now := time.Now()
		m, err := decode(rows[id], now)
		switch ttl, expired := m.TTL(now); {
		case expired:
			c.result.Expired++
		case err != nil:
			c.fail(id, err)
		default:
			sends = append(sends, send{m.Queue(), storage.Message{
				ID: m.ID, Body: m.Data, Producer: m.Identity, Timestamp: m.Timestamp, Headers: m.Headers(), TTL: ttl,
			}})
		}
	}
	return sends, nil
}

// write stores messages in one commit, or in several if the store refuses some of them.
func (c *copier) write(ctx context.Context, sends []send) (stopped error) {
	halve.Run(len(sends), func(from, to int) (split bool) {
		if stopped != nil {
			return false
		}
		switch err := c.apply(ctx, sends[from:to]); {
		case !errors.Is(err, storage.ErrConflict) && !errors.Is(err, storage.ErrInvalid) && !errors.Is(err, storage.ErrTooLarge):
			stopped = err
		case to-from > 1:
			return true
		default:
			c.fail(sends[from].message.ID, err)
		}
		return false
	})
	return stopped
}

func (c *copier) apply(ctx context.Context, sends []send) error {
	var batch, known storage.Batch
	for i := range sends {
		sends[i].addTo(&batch)
	}
	result, err := c.store.Apply(ctx, &batch)
	if err != nil {
		return err
	}
	for i, receipt := range result.Receipts {
		if receipt.Duplicate {
			sends[i].addTo(&known)
		}
	}
	c.result.Known += known.Len()
	c.result.Copied += len(sends) - known.Len()
	// A duplicate stores nothing, and its first copy may have come from a publisher, who asks for no remembering.
	return storage.Internal(private.Key{}).RememberSends(ctx, c.store, &known)
}
