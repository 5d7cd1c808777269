package integration

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/faultproxy"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// A scan of so many uncommitted rows is likely to be under way when they commit.
func TestABatchThatCommitsDuringAReceiveKeepsItsOrder(t *testing.T) {
	const rounds, size = 6, 2000
	on(t, servers, func(s *site) {
		s.exec("CREATE TABLE orders (id INT PRIMARY KEY)")
		c := &caller{site: s, store: s.open()}
		for round := range rounds {
			queue := queue + strconv.Itoa(round)
			s.must.NoError(c.store.SetPolicy(s.ctx, queue, storage.Policy{Strict: round%2 == 1}))
			tx := c.begin()
			var batch storage.Batch
			for i := range size {
				batch.Send(queue, text(strconv.Itoa(i)))
			}
			_, err := tx.Apply(s.ctx, &batch)
			s.must.NoError(err)
			committed := make(chan error, 1)
			go func() { committed <- tx.commit() }()
			var got []*storage.Delivery
			for len(got) == 0 {
				got, err = c.store.Receive(s.ctx, queue)
				s.must.NoError(err)
			}
			s.must.NoError(receiveFrom(s, committed))
			s.must.Equal("0", string(got[0].Body), "in round %d", round)
		}
	})
}

// planning calls a function in the midst of each claim, which by then holds its locks.
type planning struct {
	driver.Driver
	during func()
}

func (p planning) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	for i, claim := range commit.Claims {
		commit.Claims[i].Planner = func(view driver.View) driver.Plan {
			p.during()
			return claim.Plan(view)
		}
	}
	return p.Driver.Apply(ctx, commit)
}

// beginSweep starts a sweep in another store. held returns once its claim holds its locks, which it keeps to the test's end.
func (s *site) beginSweep() (held func()) {
	locked, ended, swept := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	hold := sync.OnceFunc(func() {
		close(locked)
		<-ended
	})
	sweeper := s.openWith(faultdriver.Wrap(s.dialect.Open, func(d driver.Driver) driver.Driver { return planning{d, hold} }))
	go func() {
		_, err := sweeper.Sweep(context.WithoutCancel(s.ctx))
		swept <- err
	}()
	s.Cleanup(func() {
		close(ended)
		s.must.NoError(receiveFrom(s, swept))
	})
	return func() { receiveFrom(s, locked) }
}

func TestASweepHidesNoLapsedMessageFromAReceiver(t *testing.T) {
	on(t, servers, func(s *site) {
		store := s.open()
		s.send(store, queue, "lapsed", "later")
		s.take(store, queue, storage.Lease(time.Microsecond))
		s.beginSweep()()
		s.must.Equal("lapsed", string(s.take(store, queue).Body))
	})
}

func TestASweepHidesNoMessageThatIsReleasedLate(t *testing.T) {
	on(t, []engine{onMariaDB, onMySQL}, func(s *site) { // whose statements travel as text
		store := s.open()
		s.send(store, queue, "released", "later")
		late := s.take(store, queue, storage.Lease(time.Microsecond))
		proxy, dsn := faultproxy.StartURL(s, s.dsn)
		foundDue := proxy.StallAfter(faultproxy.Contains("lane = 2 AND place <="))
		held := s.at(dsn).beginSweep()
		receiveFrom(s, foundDue)
		s.must.NoError(late.Release(s.ctx))
		proxy.Resume()
		held()
		s.must.Equal("released", string(s.take(store, queue).Body))
	})
}
