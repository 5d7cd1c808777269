package storagetest

import (
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/restante-mq/restante/storage"
)

type strictOrder struct{ *fixture }

func (f strictOrder) LeasesOnlyTheHeadAcrossStores() {
	other := f.on(f.open())
	f.setPolicy(storage.Policy{Strict: true})
	f.send(queue, "a", "b")
	head := f.receive(queue)
	f.must.Equal([]string{"a"}, bodies(head))
	f.sendOne(queue, urgent("urgent"))
	f.must.Empty(other.receive(queue))

	f.must.NoError(head[0].Ack(f.ctx))
	other.expectDrained(queue, "urgent", "b")
}

func (f strictOrder) WaitsThroughTheHeadsBackOff() {
	f.setPolicy(storage.Policy{Strict: true, Backoff: never})
	f.send(queue, "a", "b")
	f.must.NoError(f.take(queue).Nack(f.ctx, ""))
	f.must.Empty(f.on(f.open()).receive(queue))
	f.expectCounts(counts{Ready: 1, Delayed: 1})
}

func (f strictOrder) KeepsTheHeadsTurnUntilItDies() {
	f.setPolicy(storage.Policy{Strict: true, MaxAttempts: 3})
	f.send(queue, "head", "b")
	f.must.NoError(f.take(queue).NackAfter(f.ctx, instant, ""))
	f.sendOne(queue, urgent("urgent"))
	f.tick()
	for range 2 {
		f.sweep()
		f.must.Equal([]string{"head"}, bodies(f.abandon(2)))
	}
	f.expectDrained(queue, "urgent", "b")
	f.expectCounts(counts{Dead: 1})
}

func (f strictOrder) KeepsTheHeadsTurnThroughAReschedule() {
	f.setPolicy(storage.Policy{Strict: true, Backoff: never})
	head := f.sendOne(queue, text("head")).ID
	f.must.NoError(f.take(queue).Nack(f.ctx, ""))
	f.sendOne(queue, urgent("urgent"))
	f.reschedule(head, 2*never)
	f.must.Empty(f.receive(queue))
	f.reschedule(head, 0)
	f.expectDrained(queue, "head", "urgent")
}

func (f strictOrder) PassesOverExpiredAndDelayedMessages() {
	f.setPolicy(storage.Policy{Strict: true})
	f.sendAll(queue, storage.Message{TTL: instant}, storage.Message{TTL: instant}, storage.Message{Delay: never}, text("a"))
	f.tick()
	f.expectDrained(queue, "a")
}

func (f strictOrder) OrdersProcessingAmongCompetingStores() {
	const total = 30
	f.setPolicy(storage.Policy{Strict: true})
	f.send(queue, numbered(total)...)

	var mu sync.Mutex
	var processed []string
	var workers errgroup.Group
	ctx, stop := f.untilDone(total)
	for _, store := range []*storage.Store{f.store, f.open(), f.open()} {
		workers.Go(func() error {
			return f.consume(ctx, store, func(d *storage.Delivery) error {
				mu.Lock()
				processed = append(processed, string(d.Body))
				mu.Unlock()
				defer stop()
				return d.Ack(f.ctx)
			})
		})
	}
	f.must.NoError(workers.Wait())
	f.must.Equal(numbered(total), processed)
}
