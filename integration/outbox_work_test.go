package integration

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/faultproxy"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// work runs Store.Work until the function that it returns is called, which checks that it ends well.
func (s *site) work(store *storage.Store, options storage.WorkOptions, handler storage.Handler) (stop func()) {
	ctx, cancel := context.WithCancel(s.ctx)
	s.Cleanup(cancel)
	ended := make(chan error, 1)
	go func() { ended <- store.Work(ctx, queue, handler, options) }()
	return func() {
		s.Helper()
		s.must.Empty(ended, "the work has ended by itself")
		cancel()
		s.must.NoError(receiveFrom(s, ended))
	}
}

// settlementCounter counts the settlements that a store writes outside an outbox.
type settlementCounter struct {
	driver.Driver
	count *atomic.Int64
}

func (d settlementCounter) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	for _, batch := range commit.Batches {
		d.count.Add(int64(len(batch.Settlements)))
	}
	return d.Driver.Apply(ctx, commit)
}

// ackIn acknowledges a message and records an order for it.
func ackIn(ctx context.Context, tx transaction, d *storage.Delivery) error {
	if err := tx.Ack(ctx, d); err != nil {
		return err
	}
	return tx.exec(fmt.Sprintf("INSERT INTO orders VALUES (%s)", d.Body))
}

// awaitNack returns the queue's first message, once it is in its back-off.
func (s *site) awaitNack(store *storage.Store) (entry storage.Entry) {
	s.Helper()
	s.await("the message is nacked", func() bool {
		entries := s.peek(store, queue)
		s.must.NotEmpty(entries)
		entry = entries[0]
		return entry.State == storage.Delayed
	})
	return entry
}

func leasing(d time.Duration) storage.WorkOptions {
	return storage.WorkOptions{Receive: []storage.ReceiveOption{storage.Lease(d)}}
}

func TestWorkSettlesNothingAfterAHandlersCommit(t *testing.T) {
	asCallers(t, everywhere, func(c *caller) {
		var settlements atomic.Int64
		log := &fixture.Log{}
		c.options.Logger = log.Logger()
		c.store = c.openWith(faultdriver.Wrap(c.dialect.Open, func(d driver.Driver) driver.Driver { return settlementCounter{d, &settlements} }))
		// One key, so that nothing is prefetched and then released.
		for _, body := range []string{"1", "2", "3"} {
			_, err := c.store.Send(c.ctx, queue, storage.Message{Key: "customer", Body: []byte(body)})
			c.must.NoError(err)
		}
		results := make(chan error, 10)
		stop := c.work(c.store, leasing(time.Hour), func(ctx context.Context, d *storage.Delivery) error {
			tx := c.begin()
			err := errors.Join(ackIn(ctx, tx, d), tx.commit())
			results <- err
			return err
		})
		for range 3 {
			c.must.NoError(receiveFrom(c.site, results))
		}
		stop()
		c.must.Empty(results)
		c.must.Equal(3, c.rows("orders"))
		c.must.Empty(c.peek(c.store, queue))
		c.must.Zero(settlements.Load())
		c.must.NotContains(log.String(), "level=WARN")
	})
}

func TestWorkNacksAfterAHandlersRollbackAndError(t *testing.T) {
	asCallers(t, everywhere, func(c *caller) {
		c.must.NoError(c.store.SetPolicy(c.ctx, queue, storage.Policy{Backoff: time.Hour}))
		c.send(c.store, queue, "1")
		stop := c.work(c.store, leasing(time.Hour), func(ctx context.Context, d *storage.Delivery) error {
			tx := c.begin()
			return errors.Join(ackIn(ctx, tx, d), tx.rollback(), errors.New("out of stock"))
		})
		entry := c.awaitNack(c.store)
		stop()
		c.must.Equal("out of stock", entry.Reason)
		c.must.Equal(1, entry.Attempts)
		c.must.Equal([]storage.Entry{entry}, c.peek(c.store, queue), "stopping leaves it to its back-off")
		c.must.Zero(c.rows("orders"))
	})
}

func TestWorkDoesNotAcknowledgeAfterAHandlersRollbackAndNil(t *testing.T) {
	asCallers(t, everywhere, func(c *caller) {
		c.send(c.store, queue, "1")
		rolledBack, again := false, make(chan *storage.Delivery, 10)
		stop := c.work(c.store, leasing(time.Second), func(ctx context.Context, d *storage.Delivery) error {
			if rolledBack {
				again <- d
				return nil
			}
			tx := c.begin()
			// Under repeatable read a renewal may fail this attempt, and then the next one does the same.
			err := errors.Join(ackIn(ctx, tx, d), tx.rollback())
			rolledBack = err == nil
			return err
		})
		c.must.True(receiveFrom(c.site, again).Lapsed)
		stop()
		c.must.Zero(c.rows("orders"))
	})
}

func TestWorkRollsBackAndNacksAfterAPanicInATransaction(t *testing.T) {
	on(t, everywhere, func(s *site) {
		s.exec("CREATE TABLE orders (id INT PRIMARY KEY)")
		store := s.open()
		s.must.NoError(store.SetPolicy(s.ctx, queue, storage.Policy{Backoff: time.Hour}))
		s.send(store, queue, "1")
		stop := s.work(store, leasing(time.Hour), func(ctx context.Context, d *storage.Delivery) error {
			tx, err := s.db().BeginTx(ctx, nil) // with no deferred rollback
			if err != nil {
				return err
			}
			_, err = tx.ExecContext(ctx, "INSERT INTO orders VALUES (1)")
			if err := errors.Join(err, store.Outbox(database.Tx(tx)).Ack(ctx, d)); err != nil {
				return err
			}
			panic("out of stock")
		})
		entry := s.awaitNack(store)
		stop()
		s.must.Contains(entry.Reason, "panic: out of stock")
		s.must.Equal(1, entry.Attempts)
		s.must.Zero(s.rows("orders"))
		s.await("the connection is back in its pool", func() bool { return s.db().Stats().InUse == 0 })
	})
}

// No context ends a transaction of pgx, or one that was begun without the handler's.
func TestWorkGoesOnPastATransactionThatAPanicLeftOpen(t *testing.T) {
	asCallers(t, startable, func(c *caller) {
		c.send(c.store, queue, "1")
		panicked, leaked, handled := false, make(chan transaction, 1), make(chan string, 10)
		stop := c.work(c.store, leasing(time.Second), func(ctx context.Context, d *storage.Delivery) error {
			if !panicked {
				tx := c.begin()
				if err := ackIn(ctx, tx, d); err != nil {
					return errors.Join(err, tx.rollback())
				}
				panicked = true
				leaked <- tx
				panic("out of stock")
			}
			handled <- string(d.Body)
			return nil
		})
		tx := receiveFrom(c.site, leaked)
		c.send(c.store, queue, "2")
		c.must.Equal("2", receiveFrom(c.site, handled))
		c.must.NoError(tx.rollback())
		c.must.Equal("1", receiveFrom(c.site, handled))
		stop()
		c.must.Zero(c.rows("orders"))
	})
}

func TestWorkRidesOutAnOutage(t *testing.T) {
	on(t, servers, func(s *site) {
		s.exec("CREATE TABLE orders (id INT PRIMARY KEY)")
		direct, log := s.open(), &fixture.Log{}
		proxy, dsn := faultproxy.StartURL(s, s.dsn)
		far := s.at(dsn)
		far.options.Logger = log.Logger()
		store, db := far.open(), far.pool()
		s.must.NoError(direct.SetPolicy(s.ctx, queue, storage.Policy{Backoff: time.Millisecond}))
		s.send(direct, queue, "plain", "in a transaction")

		var mu sync.Mutex
		runs := map[string]int{}
		running, cut := make(chan struct{}, 10), make(chan struct{})
		awaitCut := func() {
			running <- struct{}{}
			<-cut
		}
		stop := s.work(store, storage.WorkOptions{Concurrency: 3}, func(ctx context.Context, d *storage.Delivery) error {
			mu.Lock()
			runs[string(d.Body)]++
			mu.Unlock()
			if string(d.Body) != "in a transaction" {
				awaitCut()
				return nil
			}
			tx, err := db.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			defer tx.Rollback()
			_, err = tx.ExecContext(ctx, "INSERT INTO orders VALUES (1)")
			if err := errors.Join(err, store.Outbox(database.Tx(tx)).Ack(ctx, d)); err != nil {
				return err
			}
			awaitCut()
			return tx.Commit()
		})
		receiveFrom(s, running)
		receiveFrom(s, running)

		proxy.Refuse()
		proxy.CutAll()
		close(cut)
		s.await("the ack, the nack and a receive have all failed", func() bool {
			return strings.Count(log.String(), "cannot settle a message; will keep trying") == 2 && strings.Contains(log.String(), "cannot receive")
		})
		s.send(direct, queue, "during")
		proxy.Accept()

		s.await("all are acknowledged", func() bool { return len(s.peek(direct, queue)) == 0 })
		stop()
		s.must.Equal(map[string]int{"plain": 1, "in a transaction": 2, "during": 1}, runs)
		s.must.Equal(1, s.rows("orders"))
	})
}
