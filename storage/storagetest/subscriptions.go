package storagetest

import (
	"slices"

	"github.com/restante-mq/restante/storage"
)

type subscriptions struct{ *fixture }

func (f subscriptions) MatchBySegment() {
	want := map[string][]string{
		"a.b":   {"a.b"},
		"a.*":   {"a.b", "a.c"},
		"*.b.*": {"a.b.c"},
		"a.>":   {"a", "a.b", "a.c", "a.b.c"},
		">":     {"a", "a.b", "a.c", "a.b.c", "A.b", "ab"},
	}
	for pattern := range want {
		f.subscribe("for "+pattern, pattern)
	}
	for _, topic := range want[">"] {
		f.publish(topic, text(topic))
	}
	for pattern, topics := range want {
		f.expectDrained("for "+pattern, topics...)
	}
	f.expectVacant()
}

func (f subscriptions) DeliverOnceHoweverManyPatternsMatch() {
	f.subscribe(queue, "a.b", "a.*", "a.b", ">")
	f.restart()
	f.must.Equal(1, f.publish("a.b", text("once")).Queues)
	f.must.Equal("a.b", f.take(queue).Topic)
	f.must.Empty(f.receive(queue))

	listed, err := f.store.Queues(f.ctx)
	f.must.NoError(err)
	f.must.Equal([]storage.Queue{{Name: queue, Policy: storage.Policy{}.WithDefaults(), Patterns: []string{">", "a.*", "a.b"}}}, listed)
}

func (f subscriptions) StoreNothingWhenNoneMatches() {
	f.subscribe(queue, "other")
	receipt, err := f.store.Publish(f.ctx, "news", named("a"), storage.Remember(never))
	f.must.NoError(err)
	f.must.Equal(storage.Receipt{ID: "a"}, receipt)
	_, err = f.store.Publish(f.ctx, "news", named("a"), storage.Mandatory())
	f.must.ErrorIs(err, storage.ErrNoSubscribers)
	f.expectVacant()

	f.subscribe(queue, "news")
	f.must.Equal(storage.Receipt{ID: "a", Queues: 1}, f.publish("news", named("a")))
}

func (f subscriptions) TakeEffectAtOnceInEveryStore() {
	other := f.on(f.open())
	for i, name := range numbered(3) {
		f.must.Equal(i, f.publish("news", text("news")).Queues)
		other.subscribe(name, "news")
	}
	f.must.Equal(3, f.publish("news", text("news")).Queues)
	f.expectNumber(3)(other.store.Unsubscribe(f.ctx, "0"))
	f.must.Equal(2, f.publish("news", text("news")).Queues)
	f.expectDrained("0")
}

func (f subscriptions) MissNothingWhileOthersSubscribeAndPublish() {
	stores := []*storage.Store{f.store, f.open(), f.open()}
	names := numbered(5 * len(stores))
	f.race(stores, func(worker int, store *storage.Store) error {
		for _, name := range names[5*worker:][:5] {
			if err := store.Subscribe(f.ctx, name, "news."+name); err != nil {
				return err
			}
			publisher := stores[(worker+1)%len(stores)]
			if _, err := publisher.Publish(f.ctx, "news."+name, text(name), storage.Mandatory()); err != nil {
				return err
			}
		}
		return nil
	})
	slices.Sort(names)
	f.must.Equal(mapped(names, func(name string) counts { return counts{Name: name, Ready: 1} }), f.stats())
}

func (f subscriptions) LeaveDeadLettersAndOtherQueuesWhenEnded() {
	f.subscribe(queue, "news", "sport")
	f.subscribe("other", "news")
	f.publish("news", text("dead"))
	f.publish("news", text("pending"))
	f.must.NoError(f.take(queue).Reject(f.ctx, "bad"))

	f.expectNumber(1)(f.store.Unsubscribe(f.ctx, queue))
	f.must.Equal(0, f.publish("sport", text("late")).Queues)
	f.expectCounts(counts{Dead: 1})
	f.expectDrained("other", "dead", "pending")
}
