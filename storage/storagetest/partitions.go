package storagetest

import (
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

func opensTogether(t *testing.T, database Database) {
	t.Helper()
	f := newStorelessFixture(t, database)
	stores := make([]*storage.Store, 8)
	var opening errgroup.Group
	for i := range stores {
		opening.Go(func() (err error) {
			stores[i], err = storage.Open(f.ctx, database.Open, database.DSN, f.options(f.partition(ownIdentity)))
			return err
		})
	}
	err := opening.Wait()
	for _, store := range stores {
		if store != nil {
			f.closeAtEnd(store)
		}
	}
	f.must.NoError(err)

	f.race(stores, func(_ int, store *storage.Store) error {
		_, err := store.Send(f.ctx, queue, storage.Message{})
		return err
	})
	f.store = stores[0]
	f.must.Equal([]counts{{Name: queue, Ready: len(stores)}}, f.stats())
	f.must.Len(f.ownPartitions(), 1)
}

type partitions struct{ *fixture }

func (f partitions) former() *fixture { return f.on(f.openAs("former")) }

func (f partitions) adopt() (int, error) { return f.store.Adopt(f.ctx, f.partition("former")) }

func (f partitions) ShareNothing() {
	otherBroker := f.options(storage.Partition{Broker: f.broker + "-other", Identity: ownIdentity})
	f.subscribe(queue, "news")
	f.setPolicy(storage.Policy{Strict: true})
	f.sendOne(queue, named("a"), storage.Remember(never))
	f.set(collection, named("a"))
	f.lock(f.store)

	for _, other := range []*fixture{f.former(), f.on(f.openWith(f.database.Open, otherBroker))} {
		f.must.Empty(other.stats())
		f.must.Empty(other.receive(queue))
		other.expectRecords(nil)
		f.must.Equal(0, other.publish("news", text("news")).Queues)
		other.sendAll(queue, storage.Message{ID: "a"}, text("b"))
		f.must.Len(other.receive(queue), 2)
		f.expectNumber(2)(other.store.Unsubscribe(f.ctx, queue))
		f.expectNumber(0)(other.store.Clear(f.ctx, collection))
		f.lock(other.store)
	}
	f.publish("news", text("news"))
	f.expectDrained(queue, "a", "news")
	f.expectRecords([]string{"a"})
}

func (f partitions) AreListedAndCountedFromAnyOther() {
	f.former().send(queue, "a", "b")
	f.must.Equal([]storage.PartitionInfo{
		{Partition: f.partition("former"), Occupied: true}, {Partition: f.partition(ownIdentity)},
	}, f.ownPartitions())

	stats, err := f.store.StatsOf(f.ctx, f.partition("former"))
	f.must.NoError(err)
	f.must.Equal([]counts{{Name: queue, Ready: 2}}, mapped(stats, f.countsOf))
	_, err = f.store.StatsOf(f.ctx, f.partition("unknown"))
	f.must.ErrorIs(err, storage.ErrNotFound)
}

func (f partitions) AreNotOccupiedByTheStoresOwnRecords() {
	f.must.NoError(f.store.Subscribe(f.ctx, queue, "news"))
	f.must.NoError(f.store.RemovePattern(f.ctx, queue, "news"))
	f.expectNumber(1)(f.store.Count(f.ctx, driver.OwnCollections+"unsubscribed"))
	f.must.False(f.info().Occupied)
	for _, name := range []string{"a", "restante", "restante-", driver.PastOwnCollections, "z"} {
		f.set(name, named("a"))
		f.must.True(f.info().Occupied, name)
		f.expectNumber(1)(f.store.Clear(f.ctx, name))
	}
}

func (f partitions) HaveAConsumerUntilItsRecordExpires() {
	var d driver.Driver
	f.openWrapped(func(opened driver.Driver) driver.Driver { d = opened; return d })
	announce := func(identity string, ttl time.Duration) {
		write := driver.RecordWrite{
			Collection: driver.PresenceCollection, Content: driver.Content{ID: identity, Envelope: []byte{0}}, TTL: ttl, Version: driver.NewVersion(),
		}
		result, err := d.Apply(f.ctx, driver.Commit{Batches: []driver.Batch{{Records: []driver.RecordWrite{write}}}})
		f.must.NoError(err)
		f.must.NoError(result.Batches[0].Err)
	}
	announce("adopted", never)
	f.must.False(f.info().HasConsumer)
	announce(ownIdentity, never)
	f.must.Equal(storage.PartitionInfo{Partition: f.partition(ownIdentity), HasConsumer: true}, f.info())
	announce(ownIdentity, instant)
	f.tick()
	f.must.False(f.info().HasConsumer)
}

func (f partitions) KeepStateAndOrderWhenAdopted() {
	former := f.former()
	former.send(queue, "dead", "nacked", "lapsed", "first")
	former.sendTo([]string{queue, "other"}, text("shared"))
	former.sendAll(queue, storage.Message{Delay: never}, storage.Message{TTL: instant})
	held := former.receive(queue, storage.Max(3))
	f.must.NoError(held[0].Reject(f.ctx, "bad"))
	f.must.NoError(held[1].NackAfter(f.ctx, never, ""))
	f.must.NoError(storage.Internal(private.Key{}).SetNote(f.ctx, held[2], []byte("note")))
	f.must.NoError(held[2].Extend(f.ctx, instant))
	f.send(queue, "ours")
	f.tick()

	f.expectNumber(7)(f.adopt())
	former.expectVacant()
	f.must.ErrorIs(held[2].Ack(f.ctx), storage.ErrLeaseLost)
	f.expectCounts(counts{Ready: 4, Delayed: 2, Dead: 1, Unswept: 1})
	f.must.Equal("bad", f.deadLetters(queue)[0].Reason)
	lapsed := f.take(queue)
	f.must.Equal(2, lapsed.Attempt)
	f.must.Equal("note", string(lapsed.Note))
	f.expectDrained(queue, "first", "shared", "ours")
	f.expectDrained("other", "shared")
	f.must.Equal(storage.Swept{Messages: 1}, f.sweep())
}

func (f partitions) UniteSubscriptionsWhenAdopted() {
	former := f.former()
	former.subscribe(queue, "news", "sport")
	former.subscribe("other", "news")
	f.subscribe(queue, "news")
	f.must.Equal(1, f.publish("news", text("before")).Queues)
	f.must.Equal(2, former.publish("news", text("theirs")).Queues)

	f.expectNumber(1)(f.adopt())
	f.must.Equal(2, f.publish("news", text("after")).Queues)
	f.must.Equal(1, f.publish("sport", text("sport")).Queues)
	f.must.Equal(0, former.publish("news", text("late")).Queues)
}

func (f partitions) LetTheAdoptersOwnSettingsWin() {
	former := f.former()
	for _, name := range []string{queue, "theirs"} {
		f.must.NoError(former.store.SetPolicy(f.ctx, name, storage.Policy{MaxAttempts: 2}))
	}
	f.setPolicy(storage.Policy{MaxAttempts: 3})
	former.set(collection, named("theirs"), storage.Message{ID: "both", Body: []byte("lost")})
	f.set(collection, named("both"))
	for _, side := range []struct {
		*fixture
		messages []storage.Message
	}{{former, []storage.Message{named("theirs"), {ID: "both"}}}, {f.fixture, []storage.Message{named("both")}}} {
		_, err := side.store.SendMany(f.ctx, queue, side.messages, storage.Remember(never))
		f.must.NoError(err)
		side.drain(queue)
	}

	f.expectNumber(0)(f.adopt())
	listed, err := f.store.Queues(f.ctx)
	f.must.NoError(err)
	f.must.Equal([]int{3, 2}, mapped(listed, func(q storage.Queue) int { return q.Policy.MaxAttempts }))
	f.must.ElementsMatch([]string{"theirs", "both"}, recordBodies(f.get(collection)))
	f.must.True(f.sendOne(queue, named("theirs")).Duplicate)
	f.must.True(f.sendOne(queue, named("both")).Duplicate)
	former.expectVacant()
}

func (f partitions) AreNotAdoptedWhileInUse() {
	_, err := f.adopt()
	f.must.ErrorIs(err, storage.ErrNotFound)

	former := f.former()
	former.send(queue, "a")
	held := former.take(queue)
	_, err = f.adopt()
	f.must.ErrorIs(err, storage.ErrInUse)
	f.must.NoError(held.Release(f.ctx))

	lock := f.lock(former.store)
	_, err = f.adopt()
	f.must.ErrorIs(err, storage.ErrInUse)
	f.must.NoError(lock.Release(f.ctx))
	f.expectNumber(1)(f.adopt())
}

func (f partitions) AreLeftWholeWhenAnAdoptionConflicts() {
	former := f.former()
	former.subscribe("theirs", "news")
	former.sendAll(queue, named("a"), named("both"))
	f.sendOne(queue, named("both"))

	_, err := f.adopt()
	f.must.ErrorIs(err, storage.ErrConflict)
	f.must.Equal([]counts{{Name: queue, Ready: 1}}, f.stats())
	f.must.Equal(1, former.publish("news", text("news")).Queues)
	former.expectDrained(queue, "a", "both")
}

func (f partitions) LeaveNothingWhenDestroyed() {
	doomed := f.former()
	doomed.subscribe(queue, "news")
	doomed.sendOne(queue, named("a"), storage.Remember(never))
	doomed.take(queue)
	doomed.set(collection, named("a"))
	f.lock(doomed.store)
	f.send(queue, "ours")

	f.must.NoError(doomed.store.Destroy(f.ctx))
	f.must.ErrorIs(doomed.store.Destroy(f.ctx), storage.ErrClosed)
	f.must.Len(f.ownPartitions(), 1)
	f.expectDrained(queue, "ours")

	reborn := f.former()
	f.must.Equal(storage.PartitionInfo{Partition: f.partition("former")}, reborn.info())
	f.must.Empty(reborn.stats())
	f.must.False(reborn.sendOne(queue, named("a")).Duplicate)
}
