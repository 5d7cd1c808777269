package integration

import (
	"database/sql"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// openWithDriver also returns the store's driver.
func (s *site) openWithDriver() (store *storage.Store, engine driver.Driver) {
	store = s.openWith(faultdriver.Wrap(s.dialect.Open, func(d driver.Driver) driver.Driver {
		engine = d
		return silent(d)
	}))
	return store, engine
}

// viewOfPass returns what a claim sees that passes expired deliveries, and changes nothing.
func (s *site) viewOfPass(engine driver.Driver, scan int) (seen driver.View) {
	claim := driver.Claim{Queue: queue, Token: 1, Scan: scan, PassExpired: true, Planner: func(view driver.View) driver.Plan {
		seen = view
		return driver.Plan{}
	}}
	_, err := engine.Apply(s.ctx, driver.Commit{Claims: []driver.Claim{claim}})
	s.must.NoError(err)
	return seen
}

func TestAPassLeavesOutWhatHasExpiredInEachLane(t *testing.T) {
	on(t, everywhere, func(s *site) {
		store, engine := s.openWithDriver()
		_, err := store.SendMany(s.ctx, queue, make([]storage.Message, 12))
		s.must.NoError(err)
		// Each lane gets two that have expired, and then two that have not.
		first := s.number("SELECT MIN(seq) FROM restante_deliveries")
		nth := "(seq - " + strconv.Itoa(first) + ")"
		s.exec("UPDATE restante_deliveries SET lane = 1, place = seq WHERE "+nth+" % 3 = 1",
			"UPDATE restante_deliveries SET lane = 2, place = seq, token = 1, attempts = 1 WHERE "+nth+" % 3 = 2",
			"UPDATE restante_deliveries SET expires = 1 WHERE "+nth+" < 6")

		view := s.viewOfPass(engine, 2)
		s.must.Equal([]int{2, 4}, []int{len(view.Ready), len(view.Due)})
		s.must.False(slices.ContainsFunc(slices.Concat(view.Ready, view.Due), func(d driver.Delivery) bool { return d.Expired(view.Now) }))
	})
}

// A short view would tell a receiver that nothing else is ready.
func TestAPassThatMeetsALockedDeliveryStillFillsItsView(t *testing.T) {
	on(t, []engine{onPostgres, onMariaDB}, func(s *site) {
		store, engine := s.openWithDriver()
		_, err := store.SendMany(s.ctx, queue, []storage.Message{{TTL: time.Microsecond}, {TTL: time.Microsecond}, {}, {}, {}})
		s.must.NoError(err)
		live := s.number("SELECT MIN(id) FROM restante_deliveries WHERE expires = 0")
		other, err := s.db().BeginTx(s.ctx, nil)
		s.must.NoError(err)
		defer other.Rollback()
		_, err = other.ExecContext(s.ctx, "UPDATE restante_deliveries SET attempts = 1 WHERE id = "+strconv.Itoa(live))
		s.must.NoError(err)

		view := s.viewOfPass(engine, 2)
		s.must.Len(view.Ready, 2)
		s.must.True(view.Ready[0].Expired(view.Now))
		s.must.EqualValues(live+1, view.Ready[1].Key)
	})
}

// InnoDB keeps the entries too, but counts none that it steps over.
func TestASweepGoesOnBehindWhatAnOldSnapshotKeeps(t *testing.T) {
	onPrivate(t, []engine{onPostgres}, func(s *site) {
		const count = 3000
		m := meter(s)
		store, engine := s.openWithDriver()
		step := func(from driver.SweepCursor) (result driver.SweepResult, work int) {
			before := m.work()
			result, err := engine.Sweep(s.ctx, driver.SweepStep{Limit: 1000, From: from})
			s.must.NoError(err)
			return result, m.work() - before
		}
		step(driver.SweepCursor{}) // which prepares the statements
		_, idle := step(driver.SweepCursor{})

		var batch storage.Batch
		for i := range count {
			message := storage.Message{ID: strconv.Itoa(i), TTL: time.Microsecond}
			batch.Send(queue, message, storage.Remember(time.Microsecond))
			batch.Set("sessions", message)
		}
		_, err := store.Apply(s.ctx, &batch)
		s.must.NoError(err)
		snapshot, err := s.db().BeginTx(s.ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		s.must.NoError(err)
		defer snapshot.Rollback()
		_, err = snapshot.ExecContext(s.ctx, "SELECT COUNT(*) FROM restante_queues")
		s.must.NoError(err)

		result := driver.SweepResult{More: true}
		for result.More {
			result, _ = step(result.Next)
		}
		s.must.Zero(s.rows("restante_deliveries") + s.rows("restante_records") + s.rows("restante_remembered"))
		_, resumed := step(result.Next)
		_, full := step(driver.SweepCursor{})
		s.Logf("%d pages when empty, %d going on, %d from the beginning", idle, resumed, full)
		s.must.Less(resumed, idle+20)
		s.must.Greater(full, idle+60)
	})
}
