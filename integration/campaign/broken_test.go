package main

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/integration/campaign/internal/worker"
	"github.com/restante-mq/restante/storage/driver"
)

// broken opens SQLite behind a defect.
func broken(wrap func(driver.Driver) driver.Driver) driver.Opener {
	return func(ctx context.Context, config driver.Config) (driver.Driver, error) {
		d, err := sqlite.Open(ctx, config)
		if err != nil {
			return nil, err
		}
		return wrap(d), nil
	}
}

// hasty confirms sends at once, and commits them some batches later.
type hasty struct {
	driver.Driver
	mu     sync.Mutex
	behind []driver.Batch
}

func newHasty(d driver.Driver) driver.Driver { return &hasty{Driver: d} }

func (h *hasty) Apply(ctx context.Context, batch driver.Batch) (driver.Outcome, error) {
	const lag = 16
	if len(batch.Claims) > 0 || slices.ContainsFunc(batch.Groups, func(g driver.Group) bool { return len(g.Inserts) == 0 }) {
		return h.Driver.Apply(ctx, batch)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.behind) == lag {
		if _, err := h.Driver.Apply(ctx, h.behind[0]); err != nil {
			return driver.Outcome{}, err
		}
		h.behind = h.behind[1:]
	}
	h.behind = append(h.behind, batch)
	var outcome driver.Outcome
	for _, group := range batch.Groups {
		outcome.Results = append(outcome.Results, driver.Result{Duplicate: make([]bool, len(group.Inserts))})
	}
	return outcome, nil
}

// leaseless acknowledges by key alone, as a DELETE without the token would: it
// removes the entry whoever holds it, and does not mind if it has gone.
type leaseless struct{ driver.Driver }

func newLeaseless(d driver.Driver) driver.Driver { return leaseless{d} }

func (l leaseless) Apply(ctx context.Context, batch driver.Batch) (driver.Outcome, error) {
	outcome, err := l.Driver.Apply(ctx, batch)
	for i, result := range outcome.Results {
		if errors.Is(result.Err, driver.ErrLeaseLost) && batch.Groups[i].Settles[0].Action == driver.Ack {
			l.remove(ctx, batch.Groups[i].Settles[0].Key)
			outcome.Results[i] = driver.Result{}
		}
	}
	return outcome, err
}

func (l leaseless) remove(ctx context.Context, key int64) {
	for _, queue := range worker.Queues() {
		page, _ := l.Browse(ctx, driver.Query{Queue: queue.Name, Lane: driver.Taken, Bounds: driver.Bounds{Count: 1000, Bytes: 1 << 20}})
		if i := slices.IndexFunc(page.Items, func(item driver.Item) bool { return item.Key == key && item.Token != 0 }); i >= 0 {
			ack := driver.Settle{Key: key, Token: page.Items[i].Token, Action: driver.Ack}
			_, _ = l.Driver.Apply(ctx, driver.Batch{Groups: []driver.Group{{Settles: []driver.Settle{ack}}}})
		}
	}
}
