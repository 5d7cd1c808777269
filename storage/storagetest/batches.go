package storagetest

import "github.com/restante-mq/restante/storage"

type batches struct{ *fixture }

// mixed prepares a batch with every kind of write.
func (f batches) mixed() *storage.Batch {
	f.subscribe("subscriber", "news")
	f.send(queue, "in")
	f.set(collection, named("old"))
	var b storage.Batch
	b.Ack(f.take(queue))
	b.Send("out", named("sent"), storage.Remember(never))
	b.Publish("news", named("published"))
	b.Set(collection, named("new"))
	b.Remove(collection, "old")
	return &b
}

func (f batches) expectRefused(b *storage.Batch, want error) {
	f.t.Helper()
	before := f.stats()
	_, err := f.store.Apply(f.ctx, b)
	f.must.ErrorIs(err, want)
	f.must.Equal(before, f.stats())
	f.expectRecords([]string{"old"})
	f.must.False(f.sendOne("out", named("sent")).Duplicate)
}

func (f batches) MakeEveryKindOfWriteTogether() {
	f.must.Equal(storage.Result{
		Receipts: []storage.Receipt{{ID: "sent", Queues: 1}, {ID: "published", Queues: 1}},
		Set:      []string{"new"},
		Removed:  []bool{true},
	}, f.apply(f.mixed()))
	f.must.Equal([]counts{{Name: queue}, {Name: "out", Ready: 1}, {Name: "subscriber", Ready: 1}}, f.stats())
	f.expectRecords([]string{"new"})
}

func (f batches) WriteNothingIfALeaseIsLost() {
	b := f.mixed()
	f.send(queue, "lost")
	lost := f.take(queue)
	f.must.NoError(lost.Release(f.ctx))
	b.Ack(lost)
	f.expectRefused(b, storage.ErrLeaseLost)
}

func (f batches) WriteNothingIfAnIDConflicts() {
	b := f.mixed()
	f.sendOne("elsewhere", named("taken"))
	b.Send("out", named("taken"))
	f.expectRefused(b, storage.ErrConflict)
}

func (f batches) WriteNothingIfAMandatoryMessageHasNoSubscriber() {
	b := f.mixed()
	b.Publish("unheard", text("a"), storage.Mandatory())
	f.expectRefused(b, storage.ErrNoSubscribers)
}

func (f batches) MayBeEmpty() {
	f.must.Empty(f.apply(&storage.Batch{}).Receipts)
	f.must.NoError(f.store.Ack(f.ctx))
}

func (f batches) HoldThousandsOfMessagesInOrder() {
	want := numbered(2200)
	f.sendAll(queue, mapped(want, named)...)
	receipts, err := f.store.SendMany(f.ctx, queue, mapped(want, named))
	f.must.NoError(err)
	f.must.Equal(mapped(want, func(id string) storage.Receipt { return storage.Receipt{ID: id, Duplicate: true} }), receipts)

	var held []*storage.Delivery
	for deliveries := f.receive(queue); len(deliveries) > 0; deliveries = f.receive(queue) {
		held = append(held, deliveries...)
	}
	f.must.Equal(want, bodies(held))
	var b storage.Batch
	b.Ack(held...)
	f.apply(&b)
	f.expectVacant()
}

func (f batches) FanOutToMoreThanAThousandQueues() {
	names := numbered(1100)
	f.sendTo(names, text("shared"))
	stats := f.stats()
	f.must.Len(stats, len(names))
	for _, s := range stats {
		f.must.Equal(counts{Name: s.Name, Ready: 1}, s)
	}
	f.expectDrained(names[0], "shared")
	f.expectDrained(names[len(names)-1], "shared")
}
