package storagetest

import (
	"context"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// passer has each claim treat even one expired delivery as a pile.
type passer struct{ driver.Driver }

func (p passer) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	commit.Claims = mapped(commit.Claims, func(claim driver.Claim) driver.Claim {
		claim.PassExpired = true
		return claim
	})
	return p.Driver.Apply(ctx, commit)
}

func (f *fixture) passing() *fixture {
	return f.on(f.openWrapped(func(d driver.Driver) driver.Driver { return passer{d} }))
}

func (f expiry) IsReadPastInAPile() {
	const pile = driver.DueLimit + beyondOneStep
	f.sendAll(queue, slices.Repeat([]storage.Message{{Key: "a", TTL: instant}}, pile)...)
	f.sendKeyed("a1", "a2", "b1")
	f.tick()
	f.must.NoError(f.take(queue).Release(f.ctx))
	f.expectDrained(queue, "a1", "b1", "a2")
	f.must.Equal(storage.Swept{Messages: pile}, f.sweep())
	f.expectVacant()
}

func (f expiry) HidesNoDueMessageInAPile() {
	messages := slices.Repeat([]storage.Message{{Delay: instant, TTL: 2 * instant}}, beyondOneStep)
	f.sendAll(queue, append(messages, storage.Message{Body: []byte("due"), Delay: 2 * instant}, text("ready"))...)
	f.tick()
	f.tick()
	f.must.Equal("due", string(f.take(queue).Body))
}

func (f expiry) KeepsTheOrderWhenReadPast() {
	expired := storage.Message{TTL: instant}
	for _, policy := range []storage.Policy{{}, {Strict: true}, {DeadLetterExpired: true}} {
		f.setPolicy(policy)
		f.sendAll(queue, expired, text("a"), expired, expired, text("b"), withPriority(9, expired), withPriority(0, text("c")))
		f.tick()
		passing := f.passing()
		a := passing.take(queue)
		if policy.Strict {
			f.must.Empty(passing.receive(queue))
		} else {
			f.must.NoError(passing.take(queue).Release(f.ctx))
		}
		f.must.NoError(a.Release(f.ctx))
		f.sendAll(queue, urgent("urgent"))
		passing.expectDrained(queue, "urgent", "a", "b", "c")
		f.sweep()
	}
	f.expectCounts(counts{Expired: 8, Dead: 4})
}

func (f expiry) OfAHolderIsNotReadPast() {
	f.withGrowingSpan(func(span time.Duration) bool {
		f.startOver()
		f.sendAll(queue, keyed("a1"), storage.Message{Key: "a", TTL: span}, keyed("a2"))
		f.must.NoError(f.expectOut("a1")[0].Ack(f.ctx))
		return f.counts(queue).Unswept == 0
	})
	f.await("the next holder expires", func() bool { return f.counts(queue).Unswept == 1 })
	f.sendKeyed("a3")
	f.passing().expectDrained(queue, "a2", "a3")
}

func (f expiry) FreesTheKeyOfAHolderThatWasReadPast() {
	f.withGrowingSpan(func(span time.Duration) bool {
		f.startOver()
		f.sendOne(queue, storage.Message{Key: "a", TTL: span})
		return len(f.receive(queue, storage.Lease(instant))) == 1
	})
	f.await("the holder expires", func() bool { return f.counts(queue).Unswept == 1 })
	f.sendKeyed("a1")
	f.must.Equal("a1", string(f.passing().take(queue).Body))
}
