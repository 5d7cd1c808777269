package storagetest

import (
	"strings"

	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// The tests here are of [storage.Policy.HoldOnDead].

// deadHolder leaves a1 dead, with a2 and a3 behind it.
func (f *fixture) deadHolder() {
	f.t.Helper()
	f.setPolicy(storage.Policy{HoldOnDead: true})
	f.must.NoError(f.holding("a1", "a2").Reject(f.ctx, "bad"))
	f.sendKeyed("a3")
	f.expectOut()
}

func (f keys) AreHeldByADeadLetterUntilItIsReplayed() {
	f.deadHolder()
	f.sweep()
	f.restart()
	f.sendAll(queue, withPriority(9, keyed("a-urgent")), keyed("b1"))
	f.expectDrained(queue, "b1")
	f.expectHeld(map[string]int{"a1": 3})
	f.expectCounts(counts{Ready: 3, Dead: 1})

	f.expectNumber(1)(f.store.Replay(f.ctx, queue, "a1"))
	f.must.NoError(f.expectOut("a1")[0].Reject(f.ctx, "still bad"))
	f.expectOut()
	f.expectNumber(1)(f.store.ReplayAll(f.ctx, queue))
	f.expectDrained(queue, "a1", "a-urgent", "a2", "a3")
	f.expectVacant()
}

func (f keys) AreHeldByADeadLetterUntilItIsDeleted() {
	f.deadHolder()
	f.expectNumber(1)(f.store.PurgeDead(f.ctx, queue, "a1"))
	f.must.NoError(f.expectOut("a2")[0].Reject(f.ctx, "bad"))
	f.expectNumber(1)(f.store.PurgeAllDead(f.ctx, queue))
	f.must.NoError(f.expectOut("a3")[0].Reject(f.ctx, "bad"))
	f.expectHeld(map[string]int{"a3": 0})

	f.expectNumber(1)(f.store.DeleteQueue(f.ctx, queue))
	f.setPolicy(storage.Policy{HoldOnDead: true})
	f.holding("a4")
}

func (f keys) GoOnWhenABatchDeletesTheirDeadHolder() {
	f.deadHolder()
	id := f.deadLetters(queue)[0].ID
	var b, alive storage.Batch
	b.Send("other", named("moved"))
	storage.Internal(private.Key{}).PurgeDeadIn(&b, queue, id)
	storage.Internal(private.Key{}).PurgeDeadIn(&alive, "other", "moved")
	f.apply(&b)
	f.must.Empty(f.deadLetters(queue))
	f.must.ErrorIs(errorOf(f.store.Apply(f.ctx, &alive)), storage.ErrNotFound)
	f.expectDrained("other", "moved")
	f.must.ErrorIs(errorOf(f.store.Apply(f.ctx, &b)), storage.ErrNotFound)
	f.expectDrained(queue, "a2", "a3")
	f.expectVacant()
}

func (f keys) AreHeldByADeadLetterThroughAPurge() {
	f.deadHolder()
	f.expectNumber(2)(f.store.Purge(f.ctx, queue))
	f.sendKeyed("a4")
	f.expectOut()
	f.expectHeld(map[string]int{"a1": 1})
}

func (f keys) AreHeldHoweverTheirHolderDies() {
	f.setPolicy(storage.Policy{HoldOnDead: true, DeadLetterExpired: true, MaxAttempts: 1})
	f.must.NoError(f.holding("a1", "a2").Nack(f.ctx, ""))
	f.must.NoError(f.holding("b1", "b2").Extend(f.ctx, instant))
	f.tick()
	f.expectOut()
	f.must.NoError(f.holding("c1", "c2").Extend(f.ctx, instant))
	f.tick()
	f.sweep()
	f.expectOut()
	f.expectHeld(map[string]int{"a1": 1, "b1": 1, "c1": 1})
}

func (f keys) AreHeldByAHolderThatExpiresIntoADeadLetter() {
	f.setPolicy(storage.Policy{HoldOnDead: true, DeadLetterExpired: true})
	holders := f.expiredHolders("a", "b")
	f.must.NoError(holders[0].Release(f.ctx))
	f.expectOut()
	f.must.NoError(holders[1].Release(f.ctx))
	f.sweep()
	f.expectOut()
	f.expectCounts(counts{Ready: 2, Dead: 2})
	f.expectNumber(2)(f.store.ReplayAll(f.ctx, queue))
	f.expectDrained(queue, "a1", "b1", "a2", "b2")
}

func (f keys) AreNotHeldByADeadLetterThatWasNeverOut() {
	f.setPolicy(storage.Policy{HoldOnDead: true, DeadLetterExpired: true})
	f.sendAll(queue, storage.Message{Key: "a", TTL: instant}, keyed("a2"))
	f.tick()
	f.expectDrained(queue, "a2")
	f.expectCounts(counts{Dead: 1})
}

func (f keys) GoOnWhenThePolicyStopsHoldingThem() {
	for _, stop := range []func(*storage.Store) error{
		func(s *storage.Store) error { return s.SetPolicy(f.ctx, queue, storage.Policy{}) },
		func(s *storage.Store) error {
			return errorOf(s.UpdatePolicy(f.ctx, queue, func(p *storage.Policy) { p.HoldOnDead = false }))
		},
	} {
		f.deadHolder()
		live := f.holding("b1", "b2")
		f.must.NoError(stop(f.open()))
		f.expectDrained(queue, "a2", "a3")
		f.expectHeld(map[string]int{"b1": 1})

		f.must.NoError(live.Reject(f.ctx, "received under the former policy"))
		f.expectDrained(queue, "b2")
		f.expectNumber(2)(f.store.PurgeAllDead(f.ctx, queue))
	}
}

func (f keys) AreAllFreedInStepsAmongThoseThatStayHeld() {
	f.setPolicy(storage.Policy{HoldOnDead: true})
	names := strings.Split("abcdefghijklmnopqrst", "")
	first := mapped(names, func(key string) string { return key + "1" })
	f.sendKeyed(first...)
	f.sendKeyed(mapped(names, func(key string) string { return key + "2" })...)
	var want []string
	for _, d := range f.expectOut(first...)[2*shortStep:] {
		f.must.NoError(d.Reject(f.ctx, "bad"))
		want = append(want, d.Key+"2")
	}
	f.must.NoError(f.beside(func() {}).SetPolicy(f.ctx, queue, storage.Policy{}))
	f.expectOut(want...)
}

func (f keys) AreHeldByAnAdoptedDeadLetterAsTheAdoptersPolicySays() {
	former := f.on(f.openAs("former"))
	former.deadHolder()
	f.expectNumber(3)(f.store.Adopt(f.ctx, f.partition("former")))
	f.expectOut()
	f.expectHeld(map[string]int{"a1": 2})

	former.setPolicy(storage.Policy{MaxAttempts: 2})
	f.expectNumber(3)(former.store.Adopt(f.ctx, f.store.Partition()))
	former.expectDrained(queue, "a2", "a3")
}

func (f keys) AreHeldOnlyByWhatDiesOnceThePolicySaysSo() {
	f.must.NoError(f.holding("a1", "a2").Reject(f.ctx, "bad"))
	holder := f.expectOut("a2")[0]
	f.sendKeyed("a3")
	f.setPolicy(storage.Policy{HoldOnDead: true})
	f.must.NoError(holder.Reject(f.ctx, "received under the former policy"))
	f.expectNumber(1)(f.store.PurgeDead(f.ctx, queue, "a1"))
	f.expectOut()
	f.expectHeld(map[string]int{"a2": 1})
}

func (f strictOrder) WaitsForItsDeadLettersIfThePolicySaysSo() {
	f.setPolicy(storage.Policy{Strict: true, HoldOnDead: true, MaxAttempts: 1})
	f.sendAll(queue, named("a"), named("b"), keyed("c"), keyed("d"), named("e"))
	f.must.NoError(f.expectOut("a")[0].Reject(f.ctx, "bad"))
	f.on(f.open()).expectOut()
	f.expectNumber(1)(f.store.ReplayAll(f.ctx, queue))
	f.must.NoError(f.expectOut("a")[0].Ack(f.ctx))

	f.must.NoError(f.expectOut("b")[0].Extend(f.ctx, instant))
	f.tick()
	f.expectOut()
	f.expectNumber(1)(f.store.PurgeDead(f.ctx, queue, "b"))
	f.must.NoError(f.expectOut("c")[0].Reject(f.ctx, "bad"))
	f.expectOut()

	f.setPolicy(storage.Policy{Strict: true})
	f.expectDrained(queue, "d", "e")
}

func (f strictOrder) IsTheSameWithKeys() {
	f.must.NoError(f.holding("a1", "a2").Release(f.ctx))
	f.setPolicy(storage.Policy{Strict: true})
	f.sendKeyed("b1", "a3", "b2")
	for _, id := range []string{"a1", "a2", "b1", "a3", "b2"} {
		f.must.NoError(f.expectOut(id)[0].Ack(f.ctx))
	}
	f.expectVacant()
}

func (f strictOrder) WaitsThroughASnooze() {
	f.setPolicy(storage.Policy{Strict: true})
	f.sendAll(queue, named("a"), named("b"))
	f.must.NoError(f.take(queue).Snooze(f.ctx, never))
	f.expectOut()
	f.cancel("a")
	f.expectOut("b")
}

func (f strictOrder) LetsNothingOvertakeWhatWaitedForADyingHolder() {
	f.setPolicy(storage.Policy{Strict: true, MaxAttempts: 1})
	f.must.NoError(f.holding("a1").Release(f.ctx))
	f.sendAll(queue, withPriority(9, keyed("a-urgent")), keyed("b1"))
	f.must.Equal([]string{"a1"}, bodies(f.abandon(1)))
	f.expectDrained(queue, "a-urgent", "b1")
}
