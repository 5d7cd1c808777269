package integration

import (
	"context"
	"errors"
	"math"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// keyed returns a message whose body is its ID, and whose key is the first letter of that.
func keyed(id string) storage.Message { return storage.Message{ID: id, Key: id[:1], Body: []byte(id)} }

func (s *site) sendKeyed(store *storage.Store, ids ...string) {
	s.Helper()
	for _, id := range ids {
		_, err := store.Send(s.ctx, queue, keyed(id))
		s.must.NoError(err)
	}
}

// holding sends the messages of one key, and returns the first once the rest are blocked.
func (c *caller) holding(ids ...string) *storage.Delivery {
	c.Helper()
	c.sendKeyed(c.store, ids...)
	holder := c.take(c.store, queue)
	c.must.Equal(ids[0], holder.ID)
	c.must.Empty(c.drain(c.store, queue))
	return holder
}

// inTransaction commits what write does.
func (c *caller) inTransaction(write func(transaction) error) {
	c.Helper()
	tx := c.begin()
	c.must.NoError(write(tx))
	c.must.NoError(tx.commit())
}

// beside returns another store, and a site for its calls. The test fails if one of them meets a lock.
func (c *caller) beside() (*site, *storage.Store) {
	ctx, stalled := context.WithCancel(c.ctx)
	c.Cleanup(stalled)
	beside := c.at(c.dsn)
	beside.ctx = ctx
	return beside, c.openWatched(func(err error) {
		c.Error("stalled:", err)
		stalled()
	})
}

func (c *caller) requireNoKeyHeld() {
	c.Helper()
	_, err := c.store.Sweep(c.ctx)
	c.must.NoError(err)
	c.requireNothingStored()
	c.must.Zero(c.rows("restante_holders"), "holders")
}

func TestOutboxHandsAKeyOverOnlyWhenItCommits(t *testing.T) {
	asCallers(t, everywhere, func(c *caller) {
		other := c.open()
		c.inTransaction(func(tx transaction) error {
			var batch storage.Batch
			batch.Send(queue, keyed("a1"))
			batch.SendTo([]string{queue, "other"}, keyed("a2"))
			batch.Send(queue, keyed("a3"))
			_, err := tx.Apply(c.ctx, &batch)
			return err
		})
		holder := c.take(c.store, queue)
		c.must.Empty(c.drain(other, queue))

		tx := c.begin()
		c.must.NoError(tx.Ack(c.ctx, holder))
		c.must.NoError(tx.rollback())
		c.must.Empty(c.drain(other, queue))

		// No sweep runs, so a receiver that waits already can only learn of the hand-over by its poll.
		var next []*storage.Delivery
		received := make(chan error, 1)
		go func() {
			var err error
			next, err = other.Receive(c.ctx, queue, storage.Wait(patience()))
			received <- err
		}()
		c.inTransaction(func(tx transaction) error { return tx.Ack(c.ctx, holder) })
		c.must.NoError(receiveFrom(c.site, received))
		c.must.Equal("a2", next[0].ID)
		c.must.NoError(next[0].Release(c.ctx))

		holder = c.take(c.store, queue)
		c.inTransaction(func(tx transaction) error {
			c.sendIn(tx, queue, keyed("a4"))
			return tx.Ack(c.ctx, holder)
		})
		swept, err := other.Sweep(c.ctx)
		c.must.NoError(err)
		c.must.Zero(swept)
		c.must.Equal([]string{"a3", "a4"}, c.drain(other, queue))
		c.must.Equal([]string{"a2"}, c.drain(other, "other"))
		c.requireNoKeyHeld()
	})
}

func TestOutboxShowsNothingOfAHolderThatItHasAcknowledged(t *testing.T) {
	asCallers(t, everywhere, func(c *caller) {
		holder := c.holding("a1", "a2")
		c.inTransaction(func(tx transaction) error { return tx.Ack(c.ctx, holder) })
		_, err := c.store.Find(c.ctx, queue, "a1")
		c.must.ErrorIs(err, storage.ErrNotFound)
		c.must.ErrorIs(c.store.Cancel(c.ctx, queue, "a1"), storage.ErrNotFound)
		for held, err := range c.store.HeldKeys(c.ctx, queue) {
			c.must.NoError(err)
			c.Error("a key is held by", held.Holder.ID)
		}
		stats := c.stats(c.store)[0]
		c.must.Equal([]int{1, 0, 0}, []int{stats.Ready, stats.Leased, stats.Unswept})

		deleted, err := c.store.DeleteQueue(c.ctx, queue)
		c.must.NoError(err)
		c.must.Equal(1, deleted)
		c.must.Empty(c.stats(c.store))
		c.requireNoKeyHeld()
	})
}

func TestAHandOverThatAnOutboxOwesSurvivesAMove(t *testing.T) {
	on(t, everywhere, func(s *site) {
		s.exec("CREATE TABLE orders (id INT PRIMARY KEY)")
		c := &caller{site: s, store: s.open()}
		holder := c.holding("a1", "a2", "a3")
		c.inTransaction(func(tx transaction) error { return tx.Ack(c.ctx, holder) })

		s.options.Identity.Name = "copy"
		copied := s.open()
		_, err := c.store.CopyTo(s.ctx, copied, storage.TransferOptions{})
		s.must.NoError(err)
		s.must.Equal([]string{"a2", "a3"}, s.drain(copied, queue))

		_, err = copied.Adopt(s.ctx, c.store.Partition())
		s.must.NoError(err)
		s.must.Equal([]string{"a2", "a3"}, s.drain(copied, queue))
	})
}

func TestOutboxSendsOnAKeyedMessageThatItHasAcknowledged(t *testing.T) {
	asCallers(t, everywhere, func(c *caller) {
		holder := c.holding("a1", "a2")
		c.inTransaction(func(tx transaction) error {
			c.must.NoError(tx.Ack(c.ctx, holder))
			c.must.False(c.sendIn(tx, queue, holder.Message).Duplicate)
			return nil
		})
		c.must.Equal([]string{"a2", "a1"}, c.drain(c.store, queue))
		c.requireNoKeyHeld()
	})
}

func TestOutboxCancelsWithTheCallersRows(t *testing.T) {
	asCallers(t, everywhere, func(c *caller) {
		c.must.NoError(c.holding("a1", "a2", "a3").NackAfter(c.ctx, time.Hour, ""))
		c.must.NoError(c.holding("dead").Reject(c.ctx, "bad"))
		leased := c.holding("leased")
		_, err := c.store.SendTo(c.ctx, []string{queue, "other"}, named("shared", "shared"))
		c.must.NoError(err)
		_, err = c.store.Send(c.ctx, queue, storage.Message{ID: "reminder", Delay: time.Hour})
		c.must.NoError(err)
		before := c.peek(c.store, queue)

		cancel := func(tx transaction) error {
			c.sendIn(tx, queue, named("own", "own"))
			for _, id := range []string{"a1", "a2", "shared", "reminder", "own"} {
				c.must.NoError(tx.Cancel(c.ctx, queue, id), id)
				c.must.ErrorIs(tx.Cancel(c.ctx, queue, id), storage.ErrNotFound, id)
			}
			c.must.ErrorIs(tx.Cancel(c.ctx, queue, "leased"), storage.ErrLeased)
			c.must.ErrorIs(tx.Cancel(c.ctx, queue, "dead"), storage.ErrDead)
			c.must.ErrorIs(tx.Cancel(c.ctx, "unknown", "a3"), storage.ErrNotFound)
			return tx.exec("INSERT INTO orders VALUES (1)")
		}
		tx := c.begin()
		c.must.NoError(cancel(tx))
		c.must.NoError(tx.rollback())
		c.must.Equal(before, c.peek(c.store, queue))

		c.inTransaction(cancel)
		c.must.Equal([]string{"a3"}, c.drain(c.open(), queue))
		c.must.Equal([]string{"shared"}, c.drain(c.store, "other"))
		c.must.NoError(leased.Ack(c.ctx))
		_, err = c.store.PurgeAllDead(c.ctx, queue)
		c.must.NoError(err)
		c.requireNoKeyHeld()
	})
}

// requireStale checks the answer to a write that rests on what has changed since the snapshot.
// Under repeatable read, PostgreSQL may fail the transaction instead.
func (c *caller) requireStale(err, want error) {
	c.Helper()
	c.must.Error(err)
	if !c.way.repeatable {
		c.must.ErrorIs(err, want)
	}
}

func TestOutboxCancelsNothingThatWasReceivedAfterItsSnapshot(t *testing.T) {
	asCallers(t, servers, func(c *caller) {
		c.sendKeyed(c.store, "a1")
		tx := c.begin()
		holder := c.take(c.store, queue)
		c.requireStale(tx.Cancel(c.ctx, queue, "a1"), storage.ErrLeased)
		c.must.NoError(tx.rollback())
		c.must.NoError(holder.Ack(c.ctx))
	})
}

func TestAnOpenOutboxHoldsUpOnlyItsOwnKeys(t *testing.T) {
	asCallers(t, servers, func(c *caller) {
		beside, other := c.beside()
		acked := c.holding("a1", "a2")
		c.must.NoError(c.holding("b1", "b2").NackAfter(c.ctx, time.Hour, ""))
		neighbour := c.holding("c1", "c2")
		_, err := c.store.Set(c.ctx, "sessions", named("m", "before"))
		c.must.NoError(err)

		tx := c.begin()
		c.must.NoError(tx.Ack(c.ctx, acked))
		c.must.NoError(tx.Cancel(c.ctx, queue, "b1"))
		c.sendIn(tx, queue, keyed("d1"))
		for _, id := range []string{"m", "new"} {
			_, err = tx.Set(c.ctx, "sessions", named(id, "inside"))
			c.must.NoError(err)
		}

		c.must.NoError(neighbour.Ack(beside.ctx))
		beside.sendKeyed(other, "a3", "b3", "d2", "e1", "e2")
		c.must.ElementsMatch([]string{"c2", "d2", "e1", "e2"}, beside.drain(other, queue))
		beside.sendKeyed(other, "f1")
		c.must.NoError(other.Cancel(beside.ctx, queue, "f1"))
		c.must.NoError(other.Pause(beside.ctx, queue))
		c.must.NoError(other.Resume(beside.ctx, queue))
		_, err = other.UpdatePolicy(beside.ctx, queue, func(p *storage.Policy) { p.MaxAttempts = 3 })
		c.must.NoError(err)
		for _, id := range []string{"l", "n", "z"} {
			_, err = other.SetIf(beside.ctx, "sessions", named(id, "beside"), 0)
			c.must.NoError(err)
		}
		_, err = other.Sweep(beside.ctx)
		c.must.NoError(err)

		c.must.NoError(tx.commit())
		c.must.Equal([]string{"a2", "b2", "d1", "a3", "b3"}, c.drain(other, queue))
		c.requireNoKeyHeld()
	})
}

func TestAKeyKeepsItsOrderPastAnOpenOutboxThatCancelsItsNextMessage(t *testing.T) {
	asCallers(t, servers, func(c *caller) {
		beside, other := c.beside()
		for _, commits := range []bool{true, false} {
			c.must.NoError(c.holding("a1", "a2", "a3").Release(c.ctx))
			holder := beside.take(other, queue)
			tx := c.begin()
			c.must.NoError(tx.Cancel(c.ctx, queue, "a2"))

			c.must.NoError(holder.Ack(beside.ctx))
			beside.sendKeyed(other, "a4", "b1")
			c.must.Equal([]string{"b1"}, beside.drain(other, queue))

			end, want := tx.rollback, []string{"a2", "a3", "a4"}
			if commits {
				end, want = tx.commit, want[1:]
			}
			c.must.NoError(end())
			for _, id := range want {
				d := c.take(other, queue)
				c.must.Equal(id, d.ID)
				c.must.NoError(d.Ack(c.ctx))
			}
			c.requireNoKeyHeld()
		}
	})
}

func TestAnOpenOutboxThatCancelsInManyKeysCostsOthersLittle(t *testing.T) {
	const keys = driver.DueLimit + 10
	on(t, []engine{onPostgres, onMariaDB}, func(s *site) {
		// A store that spins uses up the transactions that it is allowed, and its call fails.
		var allowed atomic.Int64
		allowed.Store(math.MaxInt64)
		store := s.openWith(faultdriver.Hooked(s.dialect.Open, func(method string, call func() error) error {
			if (method == "Apply" || method == "Sweep") && allowed.Add(-1) < 0 {
				return errors.New("too many transactions")
			}
			return call()
		}))
		s.exec("CREATE TABLE orders (id INT PRIMARY KEY)")
		c := &caller{site: s, store: store, way: way{engine: s.engine}}
		var sends, cancels storage.Batch
		for i := range 2 * keys {
			sends.Send(queue, storage.Message{ID: strconv.Itoa(i), Key: strconv.Itoa(i % keys)})
			if i >= keys {
				cancels.Cancel(queue, strconv.Itoa(i))
			}
		}
		_, err := store.Apply(s.ctx, &sends)
		s.must.NoError(err)
		var holders []*storage.Delivery
		for len(holders) < keys {
			taken, err := store.Receive(s.ctx, queue, storage.Max(storage.MaxReceive), storage.Lease(time.Hour))
			s.must.NoError(err)
			s.must.NotEmpty(taken)
			holders = append(holders, taken...)
		}
		s.must.Empty(s.drain(store, queue))
		acked := c.holding("a1", "a2")

		open := c.begin()
		_, err = open.Apply(s.ctx, &cancels)
		s.must.NoError(err)
		s.must.NoError(store.Ack(s.ctx, holders...))
		c.inTransaction(func(tx transaction) error { return tx.Ack(s.ctx, acked) })

		lastKey := func() int { return s.number("SELECT MAX(id) FROM restante_deliveries") }
		before := lastKey()
		allowed.Store(3) // a receive, its ack, and a receive of nothing
		s.must.Equal([]string{"a2"}, s.drain(store, queue))
		s.must.Less(lastKey()-before, keys/10, "rows written")
		allowed.Store(3)
		_, err = store.Sweep(s.ctx)
		s.must.NoError(err)

		allowed.Store(math.MaxInt64)
		s.must.NoError(open.rollback())
		s.must.Len(s.drain(store, queue), keys)
		c.requireNoKeyHeld()
	})
}

func TestOutboxLosesNothingToTheDeletionOfItsQueue(t *testing.T) {
	asCallers(t, servers, func(c *caller) {
		beside, other := c.beside()
		remove := func() {
			_, err := other.DeleteQueue(beside.ctx, queue)
			c.must.NoError(err)
			_, err = other.Sweep(beside.ctx)
			c.must.NoError(err)
		}
		for _, sentFirst := range []bool{true, false} {
			c.requireDelivery(c.store)
			tx := c.begin()
			if !sentFirst {
				remove()
			}
			c.sendIn(tx, queue, text("kept"))
			if sentFirst {
				remove()
			}
			c.must.NoError(tx.commit())
			_, err := other.Sweep(c.ctx)
			c.must.NoError(err)
			stats := c.stats(other)
			c.must.Len(stats, 1)
			c.must.Equal(1, stats[0].Ready)
			c.must.Equal([]string{"kept"}, c.drain(c.open(), queue))
		}
	})
}

func (s *site) records(store *storage.Store) (bodies []string) {
	s.Helper()
	for record, err := range store.Get(s.ctx, "sessions") {
		s.must.NoError(err)
		bodies = append(bodies, string(record.Body))
	}
	return bodies
}

func TestOutboxWritesRecordsWithTheCallersRows(t *testing.T) {
	asCallers(t, everywhere, func(c *caller) {
		first, err := c.store.SetIf(c.ctx, "sessions", named("changed", "first"), 0)
		c.must.NoError(err)
		_, err = c.store.Set(c.ctx, "sessions", named("removed", "removed"))
		c.must.NoError(err)

		var last int64
		write := func(tx transaction) error {
			second, err := tx.SetIf(c.ctx, "sessions", named("changed", "second"), first)
			c.must.NoError(err)
			var batch storage.Batch
			batch.Send(queue, text("beside a stale version"))
			batch.SetIf("sessions", named("changed", "stale"), first)
			_, err = tx.Apply(c.ctx, &batch)
			c.must.ErrorIs(err, storage.ErrChanged)
			last, err = tx.SetIf(c.ctx, "sessions", named("changed", "third"), second)
			c.must.NoError(err)

			for _, want := range []bool{true, false} {
				existed, err := tx.Remove(c.ctx, "sessions", "removed")
				c.must.NoError(err)
				c.must.Equal(want, existed)
			}
			_, err = tx.Set(c.ctx, "sessions", text("new"))
			c.must.NoError(err)
			c.must.Equal([]string{"first", "removed"}, c.records(c.store))
			return tx.exec("INSERT INTO orders VALUES (1)")
		}
		tx := c.begin()
		c.must.NoError(write(tx))
		c.must.NoError(tx.rollback())

		c.inTransaction(write)
		c.must.Equal([]string{"third", "new"}, c.records(c.store))
		c.must.NoError(c.store.RemoveIf(c.ctx, "sessions", "changed", last))
		c.requireNothingStored()
	})
}

func TestOutboxSeesARecordThatChangedAfterItsSnapshot(t *testing.T) {
	asCallers(t, servers, func(c *caller) {
		var version int64
		for range 2 { // it is absent at first
			tx := c.begin()
			next, err := c.store.SetIf(c.ctx, "sessions", named("a", "beside"), version)
			c.must.NoError(err)
			_, err = tx.SetIf(c.ctx, "sessions", named("a", "stale"), version)
			c.requireStale(err, storage.ErrChanged)
			c.must.NoError(tx.rollback())
			version = next
		}
	})
}
