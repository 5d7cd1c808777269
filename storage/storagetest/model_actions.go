package storagetest

import (
	"slices"
	"strconv"
	"time"

	"github.com/restante-mq/restante/storage"
)

const modelTopic = "news"

// modelRun keeps two stores and the model in step.
type modelRun struct {
	*fixture
	sides  []*fixture
	queues []*modelQueue
	// received is every delivery so far, stale ones too.
	received []*storage.Delivery
	// suspects has the last suspect of each store, until it is settled.
	suspects [2]heldSuspect
	// destinations has where each ID was last stored.
	destinations map[string]string
	remembered   map[string]bool
	records      []storage.Message
	// versions has each record's, and read those that each store last saw.
	versions map[string]int64
	read     [2]map[string]int64
	sent     int
}

type heldSuspect struct {
	delivery *storage.Delivery
	lease    time.Duration
}

func (g *modelRun) do(s step) {
	side, q := g.sides[s.Store], g.queues[s.Queue]
	switch s.Op {
	case opSend, opPublish:
		g.sendBoth(side, q, s)
	case opSubscribe:
		side.subscribe(q.name, modelTopic)
		q.subscribed = true
	case opUnsubscribe:
		// Whether a purge takes expired messages along is the engine's choice.
		g.sweepBoth(side)
		q.subscribed = false
		g.expectNumber(q.remove(func(e *modelDelivery) bool { return !e.dead }))(side.store.Unsubscribe(g.ctx, q.name))
	case opRemovePattern:
		g.must.NoError(side.store.RemovePattern(g.ctx, q.name, modelTopic))
		q.subscribed = false
	case opCancel, opReschedule:
		g.changeBoth(side, q, s)
	case opPause:
		g.pauseBoth(side, q, s.Number < 3)
	case opDelete:
		g.deleteBoth(side, q)
	case opUpdatePolicy:
		g.switchHoldOnDead(side, q)
	case opReceive:
		g.receiveBoth(side, q, s)
	case opAck, opNack, opSnooze, opRelease, opReject, opExtend:
		g.settle(s)
	case opSweep:
		g.sweepBoth(side)
	case opReplay:
		dead := q.where(isDead)
		for _, e := range dead {
			e.dead, e.attempts = false, 0
		}
		g.expectNumber(len(dead))(side.store.ReplayAll(g.ctx, q.name))
	case opPurgeDead:
		g.expectNumber(q.remove(isDead))(side.store.PurgeAllDead(g.ctx, q.name))
	case opSet, opRemove, opSetIf, opRemoveIf:
		g.writeRecord(side, s)
	}
}

func (g *modelRun) tickIfAny(durations ...time.Duration) {
	if slices.Contains(durations, instant) {
		g.tick()
	}
}

// has reports whether any queue has the ID in a delivery that matches.
func (g *modelRun) has(id string, matches func(*modelDelivery) bool) bool {
	return slices.ContainsFunc(g.queues, func(q *modelQueue) bool {
		return slices.Contains(mapped(q.where(matches), deliveryID), id)
	})
}

func (g *modelRun) knows(id string) bool {
	return g.remembered[id] || g.has(id, func(*modelDelivery) bool { return true })
}

func (g *modelRun) sendBoth(side *fixture, q *modelQueue, s step) {
	// Some IDs recur, to meet duplicates and conflicts.
	id := "again " + strconv.Itoa(s.Number)
	g.sent++
	if s.Number > 1 {
		id = strconv.Itoa(g.sent)
	}
	m := storage.Message{ID: id, Key: s.Key, Body: []byte(id), Priority: storage.PriorityOf(s.Priority), Delay: s.Delay, TTL: s.TTL}
	destination, targets, send := q.name, []*modelQueue{q}, side.store.Send
	if s.Op == opPublish {
		destination, send = modelTopic, side.store.Publish
		targets = slices.DeleteFunc(slices.Clone(g.queues), func(q *modelQueue) bool { return !q.subscribed })
	}
	receipt, err := send(g.ctx, destination, m, storage.Remember(s.Remember))
	g.tickIfAny(s.Delay, s.TTL, s.Remember)

	switch {
	case s.TTL != 0 && s.Delay >= s.TTL:
		g.must.ErrorIs(err, storage.ErrInvalid)
	case g.knows(id) && g.destinations[id] != destination:
		g.must.ErrorIs(err, storage.ErrConflict)
	case g.knows(id):
		g.must.NoError(err)
		g.must.Equal(storage.Receipt{ID: id, Duplicate: true, Dead: g.has(id, isDead)}, receipt)
	default:
		g.must.NoError(err)
		g.must.Equal(storage.Receipt{ID: id, Queues: len(targets)}, receipt)
		for _, q := range targets {
			q.deliveries = append(q.deliveries, &modelDelivery{
				id: id, key: s.Key, priority: s.Priority, hidden: s.Delay == never, expires: s.TTL != 0, expired: s.TTL == instant,
			})
			g.destinations[id], g.remembered[id] = destination, s.Remember == never
		}
	}
}

func (g *modelRun) receiveBoth(side *fixture, q *modelQueue, s step) {
	if !q.policy.Strict && slices.ContainsFunc(q.exhausted(), holdsKey) {
		g.sweepBoth(side) // a claim that frees a key may hand out other keys first
	}
	count := 1 + s.Number%4
	got, want := side.receive(q.name, storage.Max(count), storage.Lease(s.Span)), q.next(count)
	if q.hasObstacles() && len(got) > 0 {
		want = want[:min(len(want), len(got))]
	}
	suspect := len(want) > 0 && q.suspects(want[0], s.Store)
	if suspect && g.suspects[s.Store].lease == never {
		want, suspect = nil, false
	}
	g.must.Equal(mapped(want, deliveryID), bodies(got))
	if suspect {
		g.suspects[s.Store] = heldSuspect{delivery: got[0], lease: s.Span}
	}
	for i, e := range want {
		e.attempts, e.holder, e.store, e.holdsKey = e.attempts+1, got[i], s.Store, e.key != ""
		e.leaseFor(s.Span)
		g.must.Equal(e.attempts, got[i].Attempt)
	}
	g.received = append(g.received, got...)
	if len(got) > 0 {
		g.tickIfAny(s.Span)
	}
}

func (g *modelRun) settle(s step) {
	if len(g.received) == 0 {
		return
	}
	d := g.received[len(g.received)-1-s.Number/2%len(g.received)]
	q := g.queues[slices.IndexFunc(g.queues, func(q *modelQueue) bool { return q.name == d.Queue })]
	held := q.where(func(e *modelDelivery) bool { return e.holder == d })
	e := append(held, &modelDelivery{})[0] // a former holder changes only a stand-in

	var err error
	switch s.Op {
	case opAck:
		err = d.Ack(g.ctx)
		q.remove(func(other *modelDelivery) bool { return other == e })
	case opNack:
		err = d.NackAfter(g.ctx, s.Span, "")
		e.holder, e.hidden = nil, s.Span == never
		if e.attempts == q.policy.MaxAttempts {
			q.kill(e)
		}
	case opSnooze:
		err = d.Snooze(g.ctx, s.Span)
		e.holder, e.hidden, e.attempts = nil, s.Span == never, e.attempts-1
	case opRelease:
		err = d.Release(g.ctx)
		e.holder, e.hidden, e.inFlight, e.attempts = nil, false, false, e.attempts-1
	case opReject:
		err = d.Reject(g.ctx, "")
		q.kill(e)
	default:
		err = d.Extend(g.ctx, s.Span)
		e.leaseFor(s.Span)
	}
	for i, suspect := range g.suspects {
		switch {
		case suspect.delivery != d:
		case s.Op != opExtend:
			g.suspects[i] = heldSuspect{}
		case err == nil:
			g.suspects[i].lease = s.Span
		}
	}
	if len(held) == 0 {
		g.must.ErrorIs(err, storage.ErrLeaseLost)
		return
	}
	g.must.NoError(err)
	g.tickIfAny(s.Span)
}

func (g *modelRun) sweepBoth(side *fixture) {
	total := 0
	for _, q := range g.queues {
		removed := q.remove(isExpired)
		q.swept, total = q.swept+removed, total+removed
		if !q.paused {
			q.deadLetterExhausted()
		}
	}
	g.must.Equal(total, side.sweep().Messages)
}

func (g *modelRun) compareContents() {
	occupied := len(g.records) > 0
	g.sweepBoth(g.fixture)
	for _, q := range g.queues {
		pending := q.where(func(e *modelDelivery) bool { return !e.dead })
		g.must.ElementsMatch(mapped(pending, deliveryID), entryBodies(g.peek(q.name)))
		g.must.Equal(mapped(q.where(isDead), deliveryID), entryBodies(g.deadLetters(q.name)))
		occupied = occupied || len(q.deliveries) > 0
	}
	g.must.Equal(occupied, g.info().Occupied)
}
