package storage_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

// underSnapshot plays a database in which a sweep from the beginning takes some time, and then a second step.
type underSnapshot struct {
	driver.Driver
	cost          time.Duration
	full, resumed atomic.Int64
}

func (*underSnapshot) InProcess() driver.InProcess { return nil }

func (d *underSnapshot) Sweep(_ context.Context, step driver.SweepStep) (driver.SweepResult, error) {
	full := step.From == driver.SweepCursor{}
	if full {
		d.full.Add(1)
		time.Sleep(d.cost)
	} else {
		d.resumed.Add(1)
	}
	return driver.SweepResult{Next: driver.SweepCursor{Deliveries: 1}, More: full}, nil
}

func TestASweepFromTheBeginningIsPacedByItsCost(t *testing.T) {
	for cost, anHour := range map[time.Duration]int{time.Millisecond: 120, 2 * time.Second: 30, time.Minute: 10} {
		synctest.Test(t, func(t *testing.T) {
			slow := &underSnapshot{cost: cost}
			store, err := storage.Open(t.Context(), faultdriver.Wrap(memory.Open, func(d driver.Driver) driver.Driver {
				slow.Driver = d
				return slow
			}), "", storage.Options{Identity: storage.Identity{Name: "test"}})
			require.NoError(t, err)
			defer func() { require.NoError(t, store.Close()) }()
			time.Sleep(time.Hour)
			require.InDelta(t, anHour, slow.full.Load(), 1)
			require.Greater(t, slow.resumed.Load(), int64(90), "the sweep goes on in between")

			before := slow.full.Load()
			_, err = store.Sweep(t.Context())
			require.NoError(t, err)
			require.Greater(t, slow.full.Load(), before, "one that is asked for reaches everything")
		})
	}
}
