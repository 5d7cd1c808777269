package mochi

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/restante-mq/restante/storage"
)

const retryInterval = time.Second

// postponedQueue has the wills, inline messages and the like that met a database outage. Nobody
// can be told to send them again, so they stay in memory, and are stored ahead of any later message.
type postponedQueue struct {
	nonEmpty atomic.Bool
	storing  singleflight.Group

	mu    sync.Mutex
	queue []*change
	size  int64
}

// memory estimates the bytes that a change takes while it is postponed.
func (c *change) memory() int64 { return 4<<10 + c.size }

func isOutage(err error) bool {
	return errors.Is(err, storage.ErrUnavailable) || errors.Is(err, storage.ErrOutcomeUnknown) || errors.Is(err, context.DeadlineExceeded)
}

// commit stores a change. In an outage it postpones one that cannot be refused.
func (h *hook) commit(c *change) error {
	if c.batch.Len() == 0 {
		return nil
	}
	if c.unrefusable && h.postponed.nonEmpty.Load() && h.postpone(c) {
		return nil
	}
	err := h.storePostponed()
	if err == nil {
		err = h.storeOne(c)
	}
	if c.unrefusable && isOutage(err) && h.postpone(c) {
		h.Log.Warn("cannot store a will or an inline message; will keep trying", "error", err)
		return nil
	}
	return err
}

func (h *hook) storeOne(c *change) error {
	err := h.apply(&c.batch)
	if err == nil {
		h.budget.Stored(c.queued)
	}
	return err
}

// postpone reports false if a quarter of the memory limit is postponed already.
func (h *hook) postpone(c *change) bool {
	q := &h.postponed
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.size >= h.limits.Memory/4 {
		return false
	}
	c.postponed = true
	q.queue, q.size = append(q.queue, c), q.size+c.memory()
	q.nonEmpty.Store(true)
	return true
}

func (h *hook) retryPostponed() {
	if err := h.storePostponed(); err != nil {
		h.Log.Debug("still cannot store a will or an inline message", "error", err)
	}
}

// storePostponed fails only in an outage. Concurrent callers share one attempt.
func (h *hook) storePostponed() error {
	q := &h.postponed
	if !q.nonEmpty.Load() {
		return nil
	}
	_, err, _ := q.storing.Do("", func() (any, error) {
		for q.nonEmpty.Load() {
			q.mu.Lock()
			c := q.queue[0] // only this function removes any
			q.mu.Unlock()
			if err := h.storeOne(c); isOutage(err) {
				return nil, err
			} else if err != nil {
				h.Log.Error("cannot store a will or an inline message", "error", err)
			}
			q.mu.Lock()
			q.size -= c.memory()
			q.queue[0], q.queue = nil, q.queue[1:]
			q.nonEmpty.Store(len(q.queue) > 0)
			q.mu.Unlock()
		}
		return nil, nil
	})
	return err
}
