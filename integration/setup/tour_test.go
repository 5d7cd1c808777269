package setup

import (
	"iter"
	"time"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

func (s *site) send(store *storage.Store, body string) {
	s.Helper()
	_, err := store.Send(s.ctx, queue, storage.Message{Body: []byte(body)})
	s.must.NoError(err)
}

func (s *site) take(store *storage.Store, queue string) *storage.Delivery {
	s.Helper()
	deliveries, err := store.Receive(s.ctx, queue, storage.Wait(patience), storage.Lease(time.Hour))
	s.must.NoError(err)
	s.must.Len(deliveries, 1)
	return deliveries[0]
}

func (s *site) roundTrip(store *storage.Store) {
	s.Helper()
	s.send(store, "there and back")
	d := s.take(store, queue)
	s.must.Equal("there and back", string(d.Body))
	s.must.NoError(d.Ack(s.ctx))
}

func (s *site) expectOne(n int, err error) {
	s.Helper()
	s.must.NoError(err)
	s.must.Equal(1, n)
}

func length[T any](items iter.Seq2[T, error]) (n int, err error) {
	for _, err = range items {
		n++
	}
	return n, err
}

// tour does each kind of thing that a store can do, once.
func (s *site) tour(open storage.Opener) {
	s.Helper()
	store := s.openWith(open)
	lock, err := store.Lock(s.ctx, storage.LockOptions{Lease: time.Hour})
	s.must.NoError(err)
	s.roundTrip(store)
	s.tourTopics(store)
	s.tourRecords(store)
	s.tourOutbox(store)
	s.must.NoError(lock.Release(s.ctx))
	s.tourPartitions(store, open)
}

func (s *site) tourTopics(store *storage.Store) {
	const exact = "\x00'\"\\?\xff"
	s.must.NoError(store.SetPolicy(s.ctx, "strict", storage.Policy{Strict: true}))
	for _, name := range []string{"strict", "audit"} {
		s.must.NoError(store.Subscribe(s.ctx, name, "orders.>"))
	}
	_, err := store.Publish(s.ctx, "orders.ü", storage.Message{ID: "one", Body: []byte(exact)}, storage.Remember(time.Hour))
	s.must.NoError(err)
	d := s.take(store, "strict")
	s.must.Equal(exact, string(d.Body))
	s.must.NoError(d.Extend(s.ctx, time.Hour))
	s.must.NoError(storage.Internal(private.Key{}).SetNote(s.ctx, d, []byte("note")))
	s.must.NoError(d.Release(s.ctx))
	s.must.NoError(s.take(store, "strict").NackAfter(s.ctx, time.Millisecond, "later"))
	s.must.NoError(s.take(store, "strict").Reject(s.ctx, "never"))
	s.expectOne(length(store.DeadLetters(s.ctx, "strict")))
	s.expectOne(store.ReplayAll(s.ctx, "strict"))
	s.expectOne(length(store.Peek(s.ctx, "strict")))
	s.expectOne(store.Purge(s.ctx, "strict"))
	s.expectOne(store.Unsubscribe(s.ctx, "audit"))

	_, err = store.Send(s.ctx, queue, storage.Message{ID: "brief", TTL: time.Microsecond}, storage.Remember(time.Microsecond))
	s.must.NoError(err)
	fixture.Until(s.T, "the sweep finds the expired message", func() bool {
		swept, err := store.Sweep(s.ctx)
		s.must.NoError(err)
		return swept.Messages == 1
	})
}

func (s *site) tourRecords(store *storage.Store) {
	for _, id := range []string{"a", "b", "b"} {
		_, err := store.Set(s.ctx, "retained", storage.Message{ID: id, Topic: id})
		s.must.NoError(err)
	}
	s.expectOne(length(store.Get(s.ctx, "retained", storage.WithTopic("b"))))
	removed, err := store.Remove(s.ctx, "retained", "a")
	s.must.NoError(err)
	s.must.True(removed)
	s.expectOne(store.Clear(s.ctx, "retained"))
}

func (s *site) tourOutbox(store *storage.Store) {
	s.send(store, "order")
	var b storage.Batch
	b.Ack(s.take(store, queue))
	b.Send(queue, storage.Message{Body: []byte("invoice")})
	tx, err := s.db().BeginTx(s.ctx, nil)
	s.must.NoError(err)
	defer tx.Rollback()
	_, err = store.Outbox(database.Tx(tx)).Apply(s.ctx, &b)
	s.must.NoError(err)
	s.must.NoError(tx.Commit())
	s.expectOne(store.Purge(s.ctx, queue))
}

func (s *site) tourPartitions(store *storage.Store, open storage.Opener) {
	former := s.at(s.dsn)
	former.options.Identity.Name = "former"
	old := former.openWith(open)
	s.send(old, "stranded")
	s.must.NoError(old.Close())
	s.expectOne(store.Adopt(s.ctx, old.Partition()))
	stats, err := store.Stats(s.ctx)
	s.must.NoError(err)
	s.must.Equal(1, stats[len(stats)-1].Ready)
	partitions, err := store.Partitions(s.ctx)
	s.must.NoError(err)
	for i := range partitions {
		partitions[i].HasConsumer = false // that depends on how long the tour has taken
	}
	s.must.Contains(partitions, storage.PartitionInfo{Partition: store.Partition(), Occupied: true})
	s.must.NoError(store.Destroy(s.ctx))
}
