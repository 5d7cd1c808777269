package integration

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/restante-mq/restante/storage"
)

func TestWorkKeepsEachKeysOrderThroughEveryOutcome(t *testing.T) {
	failed := errors.New("out of tea")
	asCallers(t, everywhere, func(c *caller) {
		c.must.NoError(c.store.SetPolicy(c.ctx, queue, storage.Policy{Backoff: time.Millisecond}))
		c.sendKeyed(c.store, "a1", "b1", "c1", "d1", "a2", "b2", "c2", "d2")
		// What each key's messages meet the first time.
		setbacks := map[string]storage.Handler{
			"a": func(context.Context, *storage.Delivery) error { panic(failed) },
			"b": func(ctx context.Context, d *storage.Delivery) error {
				return errors.Join(d.Snooze(ctx, time.Millisecond), failed)
			},
			"c": func(ctx context.Context, d *storage.Delivery) error { return d.Release(ctx) },
			"d": func(ctx context.Context, d *storage.Delivery) error {
				tx := c.begin()
				assert.NoError(c, errors.Join(tx.Ack(ctx, d), tx.rollback()))
				return failed
			},
		}
		ctx, stop := context.WithCancel(c.ctx)
		defer stop()
		var mu sync.Mutex
		seen, calls := map[string][]string{}, 0
		c.must.NoError(c.store.Work(ctx, queue, func(handling context.Context, d *storage.Delivery) error {
			mu.Lock()
			seen[d.Key] = append(seen[d.Key], fmt.Sprint(d.ID, ".", d.Attempt))
			first := len(seen[d.Key])%2 == 1
			if calls++; calls == 16 {
				stop()
			}
			mu.Unlock()
			switch {
			case first:
				return setbacks[d.Key](handling, d)
			case d.Key == "d":
				tx := c.begin()
				assert.NoError(c, errors.Join(tx.Ack(handling, d), tx.commit()))
			}
			return nil
		}, storage.WorkOptions{Concurrency: 4, Receive: []storage.ReceiveOption{storage.Lease(time.Hour)}}))

		c.must.Equal(map[string][]string{
			"a": {"a1.1", "a1.2", "a2.1", "a2.2"}, "b": {"b1.1", "b1.1", "b2.1", "b2.1"},
			"c": {"c1.1", "c1.1", "c2.1", "c2.1"}, "d": {"d1.1", "d1.2", "d2.1", "d2.2"},
		}, seen)
		c.must.Empty(c.peek(c.store, queue))
		c.requireNoKeyHeld()
	})
}
