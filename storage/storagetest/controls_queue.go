package storagetest

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

func (f *fixture) settings() storage.Queue {
	f.t.Helper()
	settings, err := f.store.Queue(f.ctx, queue)
	f.must.NoError(err)
	return settings
}

// expectQueues compares the names in both of the lists of queues.
func (f *fixture) expectQueues(want ...string) {
	f.t.Helper()
	listed, err := f.store.Queues(f.ctx)
	f.must.NoError(err)
	f.must.Equal(want, mapped(listed, func(q storage.Queue) string { return q.Name }))
	f.must.Equal(want, mapped(f.stats(), func(c counts) string { return c.Name }))
}

// heads asks a new store's driver.
func (f *fixture) heads() (heads []driver.Head) {
	f.t.Helper()
	f.openWrapped(func(d driver.Driver) driver.Driver {
		var err error
		heads, err = d.Heads(f.ctx, nil)
		f.must.NoError(err)
		return d
	})
	return heads
}

func (f controls) PauseReceivingInEveryStoreButNotSending() {
	other := f.on(f.open())
	f.subscribe(queue, "news")
	f.send(queue, "acked", "released", "lapsed")
	held := other.receive(queue)
	f.must.NoError(f.store.Pause(f.ctx, queue))
	f.must.NoError(f.store.Pause(f.ctx, queue))

	f.must.NoError(held[0].Ack(f.ctx))
	f.must.NoError(held[1].Release(f.ctx))
	f.must.NoError(held[2].Extend(f.ctx, instant))
	other.sendTo([]string{queue, "other"}, text("sent"))
	other.publish("news", storage.Message{Body: []byte("due"), Delay: instant})
	f.tick()
	f.restart()
	f.expectOut()
	other.expectOut()
	other.expectDrained("other", "sent")
	f.expectCounts(counts{Paused: true, Ready: 4})
	f.must.True(other.settings().Paused)
	f.must.Empty(f.heads(), "it would keep waking consumers")

	f.must.NoError(f.store.Resume(f.ctx, queue))
	other.expectDrained(queue, "released", "lapsed", "sent", "due")
	f.expectCounts(counts{})
}

func (f controls) PauseAQueueBeforeItsFirstMessage() {
	f.must.NoError(f.store.Pause(f.ctx, queue))
	f.on(f.open()).send(queue, "a")
	f.expectOut()
	f.expectWoken("a", func() error { return f.store.Resume(f.ctx, queue) })
}

func (f controls) KeepAPauseAndAPolicyApart() {
	policy := storage.Policy{MaxAttempts: 2, Strict: true}
	f.subscribe(queue, "news")
	f.must.NoError(f.store.Pause(f.ctx, queue))
	f.setPolicy(policy)
	f.send(queue, "a")
	f.expectOut()
	f.must.Equal(storage.Queue{Name: queue, Policy: policy.WithDefaults(), Paused: true, Patterns: []string{"news"}}, f.settings())
	f.must.NoError(f.store.Resume(f.ctx, queue))
	f.must.Equal(storage.Queue{Name: queue, Policy: policy.WithDefaults(), Patterns: []string{"news"}}, f.settings())
}

func (f controls) PauseAnAdoptedQueueIfEitherWas() {
	former := f.on(f.openAs("former"))
	for _, name := range []string{"neither", "ours", "theirs"} {
		f.send(name, "ours")
		former.send(name, "theirs")
	}
	f.must.NoError(f.store.Pause(f.ctx, "ours"))
	f.must.NoError(former.store.Pause(f.ctx, "theirs"))
	f.must.NoError(former.store.Pause(f.ctx, "unshared"))
	f.expectNumber(3)(f.store.Adopt(f.ctx, f.partition("former")))
	f.must.Equal([]counts{
		{Name: "neither", Ready: 2}, {Name: "ours", Ready: 2, Paused: true}, {Name: "theirs", Ready: 2, Paused: true}, {Name: "unshared", Paused: true},
	}, f.stats())
	f.must.Empty(f.receive("theirs"))
}

func (f controls) ChangeOneFieldOfAPolicy() {
	f.setPolicy(storage.Policy{Strict: true})
	got, err := f.open().UpdatePolicy(f.ctx, queue, func(p *storage.Policy) { p.MaxAttempts = 3 })
	f.must.NoError(err)
	want := storage.Policy{Strict: true, MaxAttempts: 3}.WithDefaults()
	f.must.Equal(want, got.WithDefaults())
	f.must.Equal(want, f.settings().Policy)

	_, err = f.store.UpdatePolicy(f.ctx, queue, func(p *storage.Policy) { p.Strict, p.MaxAttempts = false, -7 })
	f.must.ErrorIs(err, storage.ErrInvalid)
	f.must.Equal(want, f.settings().Policy)
}

func (f controls) LoseNoChangeOfAPolicyWhenStoresRace() {
	const rounds = 8
	changes := []func(*storage.Policy){
		func(p *storage.Policy) { p.MaxAttempts = p.WithDefaults().MaxAttempts + 1 },
		func(p *storage.Policy) { p.MaxAttempts = p.WithDefaults().MaxAttempts + 1 },
		func(p *storage.Policy) { p.Strict = true },
		func(p *storage.Policy) { p.HoldOnDead = true },
	}
	f.race(f.stores(len(changes)+1), func(worker int, store *storage.Store) error {
		if worker == len(changes) {
			return store.Pause(f.ctx, queue)
		}
		for range rounds {
			if _, err := store.UpdatePolicy(f.ctx, queue, changes[worker]); err != nil {
				return err
			}
		}
		return nil
	})
	want := storage.Policy{MaxAttempts: 7 + 2*rounds, Strict: true, HoldOnDead: true}
	f.must.Equal(storage.Queue{Name: queue, Policy: want.WithDefaults(), Paused: true}, f.settings())
}

func (f controls) RemoveOnePatternAndNoMessage() {
	other := f.on(f.open())
	f.subscribe(queue, "news", "news.*", "sport")
	f.subscribe("other", "news")
	f.must.Equal(2, other.publish("news", text("before")).Queues)
	for _, pattern := range []string{"news", "news", "unknown", ">"} {
		f.must.NoError(f.store.RemovePattern(f.ctx, queue, pattern))
	}
	f.must.NoError(f.store.RemovePattern(f.ctx, "unknown", "news"))
	f.must.Equal(1, other.publish("news", text("after")).Queues)
	other.publish("sport", text("sport"))
	f.must.Equal([]string{"news.*", "sport"}, f.settings().Patterns)
	f.expectDrained(queue, "before", "sport")
	f.expectQueues(queue, "other")
}

func (f controls) DeleteAQueueWithAllThatItHas() {
	other := f.on(f.open())
	f.subscribe(queue, "news")
	f.sendOne(queue, storage.Message{TTL: instant})
	f.tick()
	f.sweep()
	late := f.sendInEveryState()
	f.sendTo([]string{queue, "other"}, text("shared"))
	f.must.Equal(1, other.publish("news", text("news")).Queues)
	f.setPolicy(storage.Policy{MaxAttempts: 2, HoldOnDead: true, DeadLetterExpired: true})
	f.must.NoError(f.store.Pause(f.ctx, queue))

	deleted, err := f.store.DeleteQueue(f.ctx, queue)
	f.must.NoError(err)
	f.must.Contains([]int{9, 10}, deleted, "the expired one may have become a dead letter first")
	f.expectQueues("acked", "other")
	f.must.Equal(storage.Queue{Name: queue, Policy: storage.Policy{}.WithDefaults()}, other.settings())
	f.must.Equal(0, other.publish("news", text("late")).Queues)
	f.must.ErrorIs(late.Ack(f.ctx), storage.ErrLeaseLost)
	f.expectDrained("other", "elsewhere", "shared")

	other.sendOne(queue, named("dead"))
	f.expectCounts(counts{Ready: 1})
	f.expectDrained(queue, "dead")
}

func (f controls) DeleteOnlyTheirOwnPartitionsQueue() {
	neighbour := f.on(f.openAs("neighbour"))
	neighbour.setPolicy(storage.Policy{})
	f.send(queue, "a")
	f.expectNumber(1)(f.store.DeleteQueue(f.ctx, queue))
	f.expectQueues()
	neighbour.expectQueues(queue)
}

func (f controls) LeaveAConsumerOfADeletedQueueWaitingForItsName() {
	consumer, err := f.open().Consumer(queue)
	f.must.NoError(err)
	for _, body := range numbered(3) {
		f.send(queue, body)
		d, err := consumer.Next(f.ctx)
		f.must.NoError(err)
		f.must.Equal(body, string(d.Body))
		f.must.NoError(d.Ack(f.ctx))
		f.expectNumber(0)(f.store.DeleteQueue(f.ctx, queue))
		f.sweep()
		f.expectQueues()
	}
}

// An engine may give a removed queue's number to the next queue.
func (f controls) MisleadNoStoreThatKnewADeletedQueue() {
	stale := f.on(f.open())
	for i, use := range []func(){
		func() { stale.send(queue, "kept") },
		func() { stale.sendTo([]string{queue, "third"}, text("kept")) },
		func() { f.send(queue, "kept"); stale.must.Equal([]string{"kept"}, entryBodies(stale.peek(queue))) },
		func() { f.send(queue, "kept"); stale.must.NoError(stale.take(queue).Release(f.ctx)) },
		func() { f.sendOne(queue, named("kept")); stale.reschedule("kept", 0) },
		func() { stale.subscribe(queue, "news"); f.publish("news", text("kept")) },
		func() { stale.setPolicy(storage.Policy{Strict: true}); f.send(queue, "kept") },
		func() { stale.expectOut(); f.send(queue, "kept") },
		func() { stale.expectNumber(0)(stale.store.Purge(f.ctx, queue)); f.send(queue, "kept") },
	} {
		stale.send(queue, "known")
		stale.expectDrained(queue, "known")
		f.expectNumber(0)(f.store.DeleteQueue(f.ctx, queue))
		f.sweep()
		successor := fmt.Sprint("successor ", i)
		f.send(successor, "untouched", "too")

		use()
		f.expectDrained(queue, "kept")
		f.must.Equal([]string{"untouched", "too"}, bodies(f.receive(successor)))
		f.expectNumber(2)(f.store.DeleteQueue(f.ctx, successor))
	}
}

// remover returns a call that has a new store's driver remove the queue, if that has the default policy.
func (f *fixture) remover() func() (int, error) {
	f.t.Helper()
	var opened driver.Driver
	f.openWrapped(func(d driver.Driver) driver.Driver {
		opened = d
		return d
	})
	return func() (int, error) { return opened.RemoveQueues(f.ctx, []driver.Queue{{Name: queue}}, 0) }
}

func (f controls) RemoveNoQueueThatIsInUse() {
	remove := f.remover()
	f.expectNumber(0)(remove())
	for name, use := range map[string]func(){
		"ready":      func() { f.send(queue, "a") },
		"delayed":    func() { f.sendOne(queue, storage.Message{Delay: never}) },
		"leased":     func() { f.holding("a1") },
		"dead":       func() { f.deadLetter("a") },
		"subscribed": func() { f.subscribe(queue, "news") },
		"paused":     func() { f.must.NoError(f.store.Pause(f.ctx, queue)) },
		"policy":     func() { f.setPolicy(storage.Policy{HoldOnDead: true}) },
	} {
		use()
		removed, err := remove()
		f.must.NoError(err, name)
		f.must.Zero(removed, name)
		f.expectQueues(queue)
		f.must.NoError(errorOf(f.store.DeleteQueue(f.ctx, queue)), name)
		f.expectQueues()
	}
	f.setPolicy(storage.Policy{})
	f.expectNumber(1)(remove())
}

func (f controls) LoseNothingThatIsSentAsItsQueueIsRemoved() {
	const senders, each = 2, 25
	stores, remove := f.stores(senders+1), f.remover()
	var sending atomic.Int64
	sending.Store(senders)
	var got collector
	f.race(stores, func(worker int, store *storage.Store) error {
		if worker == senders {
			for sending.Load() > 0 {
				if _, err := remove(); err != nil && !errors.Is(err, driver.ErrBusy) {
					return err
				}
			}
			return nil
		}
		defer sending.Add(-1)
		for _, id := range ofKey("ab"[worker:worker+1], each) {
			if _, err := store.Send(f.ctx, queue, keyed(id)); err != nil {
				return err
			}
			deliveries, err := store.Receive(f.ctx, queue, storage.Max(senders), storage.Lease(never))
			if err != nil {
				return err
			}
			for _, d := range deliveries {
				got.add(d)
			}
			if err := store.Ack(f.ctx, deliveries...); err != nil {
				return err
			}
		}
		return nil
	})
	f.must.ElementsMatch(slices.Concat(ofKey("a", each), ofKey("b", each)), append(got.bodies, f.drain(queue)...))
	f.expectVacant()
}

func (f controls) AccountForEveryMessageSentBesideDeletions() {
	const senders, each = 2, 25
	var sending, deleted atomic.Int64
	sending.Store(senders)
	f.race(f.stores(senders+1), func(worker int, store *storage.Store) error {
		for worker == senders && sending.Load() > 0 {
			n, err := store.DeleteQueue(f.ctx, queue)
			deleted.Add(int64(n))
			if err != nil {
				return err
			}
		}
		if worker == senders {
			return nil
		}
		defer sending.Add(-1)
		for range each {
			if _, err := store.Send(f.ctx, queue, text("during")); err != nil {
				return err
			}
		}
		return nil
	})
	f.must.Len(f.drain(queue), senders*each-int(deleted.Load()))
	f.expectVacant()
}

// controlWrites are calls that would each change a partition whose queue has the
// message "ready" and the pattern "news", and that has the queue "paused".
func (f *fixture) controlWrites(s *storage.Store) map[string]func() error {
	return map[string]func() error{
		"cancel":         func() error { return s.Cancel(f.ctx, queue, "ready") },
		"reschedule":     func() error { return s.Reschedule(f.ctx, queue, "ready", never) },
		"pause":          func() error { return s.Pause(f.ctx, queue) },
		"resume":         func() error { return s.Resume(f.ctx, "paused") },
		"delete":         func() error { return errorOf(s.DeleteQueue(f.ctx, queue)) },
		"remove pattern": func() error { return s.RemovePattern(f.ctx, queue, "news") },
		"set if":         func() error { return errorOf(s.SetIf(f.ctx, collection, named("new"), 0)) },
		"update policy": func() error {
			return errorOf(s.UpdatePolicy(f.ctx, queue, func(p *storage.Policy) { p.Strict = true }))
		},
	}
}

func (f controls) OnlyLookInAReadOnlyStore() {
	f.sendOne(queue, named("ready"))
	f.subscribe(queue, "news")
	f.set(collection, named("a"))
	f.must.NoError(f.store.Pause(f.ctx, "paused"))
	before := f.exported()
	options := f.options(f.store.Partition())
	options.ReadOnly = true
	reader := f.on(f.openWith(f.database.Open, options))
	for name, write := range f.controlWrites(reader.store) {
		f.must.ErrorIs(write(), storage.ErrReadOnly, name)
	}
	f.must.Equal(storage.Ready, reader.find("ready").State)
	reader.expectHeld(nil)
	f.expectNumber(1)(reader.store.Count(f.ctx, collection))
	f.must.Len(reader.collections(), 1)
	f.must.Equal(before, f.exported())
}

func (f controls) AreFencedInTheDriver() {
	f.deadHolder()
	f.must.NoError(f.store.SetPolicy(f.ctx, "empty", storage.Policy{}))
	lock := f.lock(f.store)
	f.must.NoError(lock.Release(f.ctx))
	f.lock(f.store)
	f.openWrapped(func(d driver.Driver) driver.Driver {
		fence := driver.Fence(lock.Token())
		f.must.ErrorIs(errorOf(d.RemoveQueues(f.ctx, []driver.Queue{{Name: "empty"}}, fence)), storage.ErrLockLost)
		f.must.ErrorIs(errorOf(d.FreeKeys(f.ctx, queue, driver.Step{Fence: fence, Limit: 1})), storage.ErrLockLost)
		return d
	})
	f.expectQueues("empty", queue)
}
