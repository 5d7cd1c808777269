package integration

import (
	"context"
	"database/sql"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// tiedCount messages fill far more pages of an index than a step of one row reads.
const tiedCount = 6000

// sendTied sends messages that are all due at one moment, and so have the same place in their lane.
func (s *site) sendTied(store *storage.Store) {
	s.Helper()
	_, err := store.SendMany(s.ctx, queue, slices.Repeat([]storage.Message{{At: time.Now().Add(time.Hour)}}, tiedCount))
	s.must.NoError(err)
}

func TestAPageCostsTheSameAnywhereAmongTies(t *testing.T) {
	onPrivate(t, []engine{onSQLite, onPostgres, onMariaDB}, func(s *site) {
		m := meter(s)
		store := m.open()
		s.sendTied(store)
		s.must.NoError(store.Close())
		if m.disk != nil {
			s = m.at(m.disk.DSN())
		}
		browse := func(after driver.Cursor, count int) (page driver.Page, cost int) {
			var engine driver.Driver
			s.openWith(faultdriver.Wrap(s.dialect.Open, func(d driver.Driver) driver.Driver {
				engine = d
				return silent(d)
			}))
			before := m.work()
			page, err := engine.Browse(s.ctx, driver.Query{
				Queue: queue, Lane: driver.Delayed, Bounds: driver.Bounds{After: after, Count: count, Bytes: math.MaxInt32},
			})
			s.must.NoError(err)
			s.must.Len(page.Deliveries, count)
			return page, m.work() - before
		}
		most, _ := browse(driver.Cursor{}, tiedCount-1)
		_, first := browse(driver.Cursor{}, 1)
		_, last := browse(most.Next, 1)
		s.Logf("%d for the first, %d for the last", first, last)
		s.must.Less(last, 2*first)
	})
}

// stepMeter puts a step of one row before each step of a cleanup, and notes its work if it finds a row.
type stepMeter struct {
	driver.Driver
	work  func() int
	costs []int
	// idle is called after a step of a purge that finds nothing.
	idle func()
}

func (m *stepMeter) Purge(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	one := step
	one.Limit = 1
	before := m.work()
	first, err := m.Driver.Purge(ctx, target, one)
	if err != nil || !first.More {
		m.idle()
		return first, err
	}
	m.costs = append(m.costs, m.work()-before)
	step.After, step.Below = first.Next, first.Below
	rest, err := m.Driver.Purge(ctx, target, step)
	rest.Count += first.Count
	return rest, err
}

func (m *stepMeter) Drop(ctx context.Context, limit int) (bool, error) {
	before := m.work()
	if more, err := m.Driver.Drop(ctx, 1); err != nil || !more {
		return more, err
	}
	m.costs = append(m.costs, m.work()-before)
	return m.Driver.Drop(ctx, limit)
}

func TestACleanupDoesNotStepOverWhatItHasDeleted(t *testing.T) {
	onPrivate(t, []engine{onPostgres}, func(s *site) {
		steps := &stepMeter{work: meter(s).work, idle: func() {}}
		store := s.openWith(faultdriver.Wrap(s.dialect.Open, func(d driver.Driver) driver.Driver {
			steps.Driver = silent(d)
			return steps
		}))
		// The snapshot keeps what is deleted in the index.
		snapshot, err := s.db().BeginTx(s.ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		s.must.NoError(err)
		defer snapshot.Rollback()
		_, err = snapshot.ExecContext(s.ctx, "SELECT 1")
		s.must.NoError(err)
		purge := func() {
			purged, err := store.Purge(s.ctx, queue)
			s.must.NoError(err)
			s.must.Equal(tiedCount, purged)
		}
		s.sendTied(store)
		purge()
		base := steps.costs[1] // the first step also plans
		requireFlat := func() {
			s.Helper()
			s.Log("pages a step:", steps.costs)
			// A pass steps over the others' rows once, when it begins.
			s.must.Less(slices.Min(steps.costs[len(steps.costs)/2:]), 2*base)
			steps.costs = nil
		}
		requireFlat()

		// A consumer blocks these just after the purge has found the blocked lane empty.
		_, err = store.SendMany(s.ctx, queue, slices.Repeat([]storage.Message{{Key: "hot"}}, tiedCount))
		s.must.NoError(err)
		steps.idle = sync.OnceFunc(func() {
			for range 2 {
				_, err := store.Receive(s.ctx, queue, storage.Lease(time.Hour))
				s.must.NoError(err)
			}
		})
		purge()
		requireFlat()

		s.sendTied(store)
		s.must.NoError(store.Destroy(s.ctx))
		requireFlat()
		s.requireNothingStored()
	})
}
