package storage_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

func TestWorkSettlesOnceAnOutageHasPassed(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a")
		var handled atomic.Int64
		stop := r.work(storage.WorkOptions{}, func(context.Context, *storage.Delivery) error {
			if handled.Add(1) == 1 {
				r.failWith(driver.ErrUnavailable)
			}
			return nil
		})
		time.Sleep(10 * time.Minute)
		r.heal()
		r.send("b")
		time.Sleep(time.Minute)
		require.NoError(t, stop())
		require.EqualValues(t, 2, handled.Load())
		r.requireGone("a")
	})
}

func TestAnOutageDoesNotChangeHowAHandlerSettled(t *testing.T) {
	snooze := func(ctx context.Context, d *storage.Delivery) error { return d.Snooze(ctx, time.Hour) }
	for name, c := range map[string]struct {
		settle   storage.Handler
		state    storage.State
		attempts int
		reason   string
	}{
		"a snooze":                 {snooze, storage.Delayed, 0, ""},
		"a snooze, left unchecked": {func(ctx context.Context, d *storage.Delivery) error { _ = snooze(ctx, d); return nil }, storage.Delayed, 0, ""},
		"a rejection":              {func(ctx context.Context, d *storage.Delivery) error { return d.Reject(ctx, "never") }, storage.Dead, 1, "never"},
		"a nack": {
			func(ctx context.Context, d *storage.Delivery) error { return d.NackAfter(ctx, time.Hour, "later") }, storage.Delayed, 1, "later",
		},
		// The handler may have acknowledged first, and then left its work undone.
		"an ack is not repeated": {func(ctx context.Context, d *storage.Delivery) error { return d.Ack(ctx) }, storage.Delayed, 1, "unavailable"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.send("a")
				stop := r.work(storage.WorkOptions{Receive: []storage.ReceiveOption{storage.Limit(1)}}, func(ctx context.Context, d *storage.Delivery) error {
					r.failWith(driver.ErrUnavailable)
					return c.settle(ctx, d)
				})
				time.Sleep(5 * time.Second)
				r.heal()
				require.NoError(t, stop())
				entry := r.find("a")
				require.Equal(t, c.state, entry.State)
				require.Equal(t, c.attempts, entry.Attempts)
				require.Contains(t, entry.Reason, c.reason)
			})
		})
	}
}

func TestWorkThatStopsInAnOutageSaysWhatItCouldNotSettle(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a")
		stop := r.work(storage.WorkOptions{}, func(context.Context, *storage.Delivery) error {
			r.failWith(driver.ErrUnavailable)
			return nil
		})
		require.ErrorIs(t, stop(), storage.ErrUnavailable)
		r.heal()
		require.Equal(t, "a", r.take(storage.Wait(time.Minute)).ID)
	})
}

func TestWorkStopsAtASettlementThatWillNeverSucceed(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a", "b")
		denied := errors.New("permission denied")
		r.refuse(denied, func(commit driver.Commit) bool {
			return slices.ContainsFunc(commit.Batches, func(b driver.Batch) bool {
				return len(b.Settlements) > 0 && b.Settlements[0].Action == driver.Ack
			})
		})
		ctx, cancel := context.WithTimeout(r.ctx, time.Hour)
		defer cancel()
		require.ErrorIs(t, r.Work(ctx, queue, succeed, storage.WorkOptions{}), denied)
		require.Equal(t, []string{"a", "b"}, r.inState(storage.Ready))
	})
}

func TestADatabaseThatHangsOnAnAckFailsTheShutdown(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.send("a")
		finish := make(chan struct{})
		stop := r.work(storage.WorkOptions{}, func(context.Context, *storage.Delivery) error { <-finish; return nil })
		defer r.stall()()
		close(finish)
		require.ErrorContains(t, stop(), "may be handled again")
	})
}
