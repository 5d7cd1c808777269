package storagetest

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

// scanner is a correct driver that reads a whole lane in one kind of operation.
type scanner struct {
	driver.Driver
	op   string
	lane driver.Lane
	read *atomic.Int64
}

func (s scanner) scanIn(ctx context.Context, op string) {
	s.read.Add(1)
	if op != s.op {
		return
	}
	name := queue
	if s.lane == driver.Blocked {
		name = keyedQueue
	}
	page, _ := s.Browse(ctx, driver.Query{Queue: name, Lane: s.lane, Bounds: driver.Bounds{Count: 2 * largeBacklog, Bytes: math.MaxInt32}})
	s.read.Add(int64(len(page.Deliveries)))
}

func (s scanner) Heads(ctx context.Context, queues []string) ([]driver.Head, error) {
	if queues == nil {
		s.scanIn(ctx, costOfHeads)
	}
	return s.Driver.Heads(ctx, queues)
}

func (s scanner) Find(ctx context.Context, queue, id string) (driver.Found, error) {
	s.scanIn(ctx, costOfFind)
	return s.Driver.Find(ctx, queue, id)
}

func (s scanner) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	op := operationOf(commit)
	s.scanIn(ctx, op)
	if op == costOfClaim && s.op == costOfView {
		commit.Claims = slices.Clone(commit.Claims)
		commit.Claims[0].Scan = 2 * largeBacklog
	}
	return s.Driver.Apply(ctx, commit)
}

func operationOf(commit driver.Commit) string {
	if len(commit.Claims) > 0 {
		return map[string]string{queue: costOfClaim, keyedQueue: costOfKeyedClaim}[commit.Claims[0].Queue]
	}
	switch batch := commit.Batches[0]; {
	case len(batch.Settlements) > 0:
		return map[string]string{queue: costOfAck, keyedQueue: costOfHandOver}[batch.Settlements[0].Queue]
	case len(batch.Changes) == 0:
		return costOfSend
	case batch.Changes[0].Cancel:
		return map[string]string{queue: costOfCancel, keyedQueue: costOfBlockedCancel}[batch.Changes[0].Queue]
	}
	return costOfReschedule
}

func TestADriverThatScansIsNotBounded(t *testing.T) {
	for _, c := range []struct {
		op   string
		lane driver.Lane
		// counts says that the database counts its own work.
		counts bool
	}{
		{op: costOfClaim, lane: driver.Ready},
		{op: costOfClaim, lane: driver.Delayed},
		{op: costOfClaim, lane: driver.Dead, counts: true},
		{op: costOfAck, lane: driver.InFlight},
		{op: costOfSend, lane: driver.Dead},
		{op: costOfHeads, lane: driver.Delayed},
		{op: costOfOpen, lane: driver.Ready},
		{op: costOfFind, lane: driver.Dead},
		{op: costOfHandOver, lane: driver.Blocked},
		{op: costOfView, counts: true}, // the counter misses this scan, but the View shows it
	} {
		t.Run(c.op, func(t *testing.T) {
			var read atomic.Int64
			database := Database{Open: faultdriver.Wrap(memory.New().Open, func(d driver.Driver) driver.Driver {
				s := scanner{d, c.op, c.lane, &read}
				s.scanIn(context.Background(), costOfOpen)
				return s
			})}
			if c.counts {
				database.Work = func() int { return int(read.Load()) }
			}
			small, large, exceeded := measureBacklogs(newFixture(t, database))
			require.Equal(t, []string{c.op}, exceeded, "small %v, large %v", small, large)
		})
	}
}
