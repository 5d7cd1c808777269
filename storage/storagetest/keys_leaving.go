package storagetest

import (
	"slices"
	"strconv"
	"time"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// The tests here have a key's holder leave, in each way that it can.

func (f keys) GoOnWhenTheirHolderDies() {
	f.setPolicy(storage.Policy{MaxAttempts: 1})
	f.must.NoError(f.holding("a1", "a2", "a3", "a4", "a5").Reject(f.ctx, "bad"))
	f.must.NoError(f.expectOut("a2")[0].Nack(f.ctx, "on its last attempt"))
	f.must.NoError(f.expectOut("a3")[0].Extend(f.ctx, instant))
	f.tick()
	f.must.NoError(f.expectOut("a4")[0].Extend(f.ctx, instant))
	f.tick()
	f.sweep()
	f.expectOut("a5")
	f.must.Equal([]string{"a1", "a2", "a3", "a4"}, entryBodies(f.deadLetters(queue)))
}

func (f keys) MakeAReplayedMessageWaitForTheNewHolder() {
	f.must.NoError(f.holding("a1", "a2", "a3", "a4").Reject(f.ctx, "bad"))
	f.must.NoError(f.expectOut("a2")[0].Reject(f.ctx, "bad"))
	holder := f.expectOut("a3")[0]
	f.expectNumber(1)(f.store.PurgeDead(f.ctx, queue, "a2"))
	f.expectNumber(1)(f.store.ReplayAll(f.ctx, queue))
	f.expectOut()
	f.must.NoError(holder.Ack(f.ctx))
	f.expectDrained(queue, "a1", "a4")
}

// startOver empties the queue.
func (f *fixture) startOver() {
	f.t.Helper()
	f.must.NoError(errorOf(f.store.Purge(f.ctx, queue)))
	f.sweep()
	f.must.NoError(errorOf(f.store.PurgeAllDead(f.ctx, queue)))
}

// expiredHolders leases the first of two messages of each key, and returns those once they have expired.
func (f *fixture) expiredHolders(names ...string) (holders []*storage.Delivery) {
	f.t.Helper()
	f.withGrowingSpan(func(span time.Duration) bool {
		f.startOver()
		var messages []storage.Message
		for _, key := range names {
			messages = append(messages, storage.Message{Key: key, Body: []byte(key + "1"), TTL: span}, storage.Message{Key: key, Body: []byte(key + "2")})
		}
		f.sendAll(queue, messages...)
		holders = f.receive(queue)
		return len(holders) == len(names) && !slices.ContainsFunc(holders, func(d *storage.Delivery) bool { return d.Expires.IsZero() })
	})
	f.await("the holders expire", func() bool { return f.counts(queue).Unswept == len(names) })
	return holders
}

func (f keys) GoOnWhenTheirHolderExpires() {
	for _, policy := range []storage.Policy{{}, {DeadLetterExpired: true}, {HoldOnDead: true}} {
		f.setPolicy(policy)
		holders := f.expiredHolders("a", "b", "c", "d")
		f.sweep()
		f.expectOut() // they are still out

		f.must.NoError(holders[0].Release(f.ctx))
		f.expectOut("a2")
		f.must.NoError(holders[1].NackAfter(f.ctx, never, ""))
		f.must.NoError(holders[2].Extend(f.ctx, instant))
		f.tick()
		f.sweep()
		f.expectOut("b2", "c2")
		f.must.NoError(holders[3].Ack(f.ctx))
		f.expectOut("d2")
	}
}

func (f keys) PassOverWhatExpiredWhileItWaited() {
	f.withGrowingSpan(func(span time.Duration) bool {
		f.startOver()
		f.sendKeyed("a1", "b1", "c1")
		holders := f.expectOut("a1", "b1", "c1")
		f.sendAll(queue,
			storage.Message{Key: "a", TTL: span}, storage.Message{Key: "b", TTL: span}, storage.Message{Key: "c", TTL: span},
			keyed("a3"), keyed("b3"), keyed("c3"))
		f.expectOut()
		f.must.NoError(holders[0].Ack(f.ctx)) // its successor expires after the hand-over
		if f.counts(queue).Unswept > 0 {
			return false
		}
		f.await("they expire", func() bool { return f.counts(queue).Unswept == 3 })
		f.must.ElementsMatch([]string{"b1", "c1", "a3", "b3", "c3"}, entryBodies(f.peek(queue)))
		f.must.NoError(holders[1].Ack(f.ctx))
		f.must.ElementsMatch([]string{"a3", "b3"}, f.drain(queue))

		f.sweep()
		f.must.Zero(f.counts(queue).Unswept)
		f.expectOut()
		f.must.NoError(holders[2].Ack(f.ctx))
		f.expectDrained(queue, "c3")
		f.expectVacant()
		return true
	})
}

func (f keys) AreFreedByAPurgeOrADeletion() {
	for _, remove := range []func(*storage.Store) (int, error){
		func(s *storage.Store) (int, error) { return s.Purge(f.ctx, queue) },
		func(s *storage.Store) (int, error) { return s.Unsubscribe(f.ctx, queue) },
		func(s *storage.Store) (int, error) { return s.DeleteQueue(f.ctx, queue) },
	} {
		f.sendKeyed("a1", "a2", "b1", "b2", "b3", "c1", "c2", "d1", "d2")
		out := f.expectOut("a1", "b1", "c1", "d1")
		f.must.NoError(out[1].Ack(f.ctx))
		f.must.NoError(out[2].Release(f.ctx))
		f.must.NoError(out[3].NackAfter(f.ctx, never, ""))
		f.expectNumber(8)(remove(f.open()))
		f.expectVacant()

		f.sendKeyed("a4", "b4", "c4", "d4", "a5")
		next := f.expectOut("a4", "b4", "c4", "d4")
		f.must.ErrorIs(out[0].Ack(f.ctx), storage.ErrLeaseLost)
		f.expectOut()
		f.must.NoError(f.store.Ack(f.ctx, next...))
		f.expectDrained(queue, "a5")
	}
}

func (f keys) GoOnWithWhatIsSentDuringAPurge() {
	f.holding(ofKey("a", 3*shortStep)...)
	var sent []string
	f.must.NoError(errorOf(f.beside(func() {
		sent = append(sent, "a-meanwhile "+strconv.Itoa(len(sent)))
		f.sendKeyed(sent[len(sent)-1])
		f.receive(queue)
	}).Purge(f.ctx, queue)))

	left := entryBodies(f.peek(queue))
	f.must.NoError(errorOf(f.store.Recall(f.ctx, queue)))
	f.expectDrained(queue, slices.DeleteFunc(sent, func(id string) bool { return !slices.Contains(left, id) })...)
	f.expectVacant()
}

func (f keys) GoOnWhenTheirHolderIsCancelled() {
	f.must.NoError(f.holding(ofKey("a", 7)...).NackAfter(f.ctx, never, ""))
	f.cancel("a2") // which only waits
	f.expectOut()
	f.cancel("a0") // in its back-off
	f.must.NoError(f.expectOut("a1")[0].Release(f.ctx))
	f.cancel("a1") // ready again
	f.cancel("a3") // whose turn had come
	f.must.NoError(f.expectOut("a4")[0].Extend(f.ctx, instant))
	f.tick()

	var b storage.Batch
	b.Cancel(queue, "a4") // lapsed
	b.Cancel(queue, "a5") // next, in the same commit
	f.apply(&b)
	f.expectDrained(queue, "a6")
	f.expectVacant()
}

func (f keys) GoOnWhenAMessageIsRescheduledBeforeItStarts() {
	holder := f.holding(ofKey("a", 5)...)
	f.reschedule("a2", never) // which only waits
	f.expectOut()
	f.must.NoError(holder.Ack(f.ctx))
	f.reschedule("a1", never) // whose turn had come
	holder = f.expectOut("a3")[0]

	f.reschedule("a2", 0)
	f.reschedule("a1", 0)
	f.expectOut()
	f.must.NoError(holder.Ack(f.ctx))
	f.expectDrained(queue, "a1", "a2", "a4")
	f.expectVacant()
}

func (f keys) StayWithAHolderThatIsRescheduled() {
	holder := f.holding("a1", "a2")
	f.sendOne(queue, withPriority(9, keyed("a-urgent")))
	for _, putBack := range []func() error{
		func() error { return holder.NackAfter(f.ctx, never, "") },
		func() error { return holder.Release(f.ctx) },
		func() error { return holder.Extend(f.ctx, instant) },
	} {
		f.must.NoError(putBack())
		f.tick()
		f.reschedule("a1", never)
		f.must.Equal(storage.Delayed, f.find("a1").State)
		f.expectOut()
		f.expectHeld(map[string]int{"a1": 2})
		f.reschedule("a1", 0)
		holder = f.expectOut("a1")[0]
	}
	f.must.NoError(holder.Ack(f.ctx))
	f.expectDrained(queue, "a-urgent", "a2")
	f.expectVacant()
}

func (f keys) LetAHolderThatIsRunNowGoFirstBehindManyThatAreDue() {
	f.must.NoError(f.holding("a1", "a2").NackAfter(f.ctx, never, ""))
	f.sendAll(queue, slices.Repeat([]storage.Message{withPriority(1, storage.Message{Delay: instant})}, driver.DueLimit)...)
	f.tick()
	f.reschedule("a1", 0)
	f.must.Equal("a1", f.take(queue).ID)
}

func (f keys) KeepTheirHoldersWhenAdopted() {
	former := f.on(f.openAs("former"))
	former.sendKeyed("a1", "a2", "b1", "b2", "c1", "c2", "d1", "d2", "d3")
	theirs := former.expectOut("a1", "b1", "c1", "d1")
	f.must.NoError(theirs[0].NackAfter(f.ctx, never, ""))
	f.must.NoError(former.store.Release(f.ctx, theirs[1], theirs[2]))
	f.must.NoError(theirs[3].Ack(f.ctx))
	ours := f.holding("b-ours", "b-next")
	f.sendAll(queue, keyed("a-ours"), withPriority(9, keyed("c-ours")))

	f.expectNumber(8)(f.store.Adopt(f.ctx, f.partition("former")))
	f.expectDrained(queue, "c1", "d2", "c-ours", "d3", "c2")
	f.must.NoError(ours.Ack(f.ctx))
	f.must.ElementsMatch([]string{"b1", "b2", "b-next"}, f.drain(queue))
	f.cancel("a1")
	f.must.ElementsMatch([]string{"a2", "a-ours"}, f.drain(queue))
	f.expectVacant()

	former.sendKeyed("a3", "b3", "c3", "d4")
	former.expectOut("a3", "b3", "c3", "d4")
}

func (f keys) KeepTheirOrderInAQueueThatIsAdoptedWhole() {
	former := f.on(f.openAs("former"))
	f.must.NoError(former.holding("a1", "a2", "a3").Release(f.ctx))
	f.expectNumber(3)(f.store.Adopt(f.ctx, f.partition("former")))
	f.sendOne(queue, withPriority(9, keyed("a-urgent")))
	f.expectDrained(queue, "a1", "a-urgent", "a2", "a3")
}
