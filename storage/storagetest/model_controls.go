package storagetest

import (
	"slices"
	"strconv"

	"github.com/restante-mq/restante/storage"
)

// changeBoth finds a message, and cancels or reschedules it.
func (g *modelRun) changeBoth(side *fixture, q *modelQueue, s step) {
	e := &modelDelivery{id: "unknown", expired: true}
	candidates := q.deliveries
	if holders := q.where(holdsKey); len(holders) > 0 && s.Number%2 == 0 {
		candidates = holders
	}
	if len(candidates) > 0 {
		e = candidates[s.Number/2%len(candidates)]
	}

	entry, err := side.store.Find(g.ctx, q.name, e.id)
	refusal := map[storage.State]error{storage.Leased: storage.ErrLeased, storage.Dead: storage.ErrDead}[e.state()]
	if e.expired {
		refusal = storage.ErrNotFound
		g.must.ErrorIs(err, refusal)
	} else {
		g.must.NoError(err)
		g.must.Equal([]any{e.state(), e.attempts, e.key}, []any{entry.State, entry.Attempts, entry.Key})
	}

	// When a message with no attempt left would die of being rescheduled is the engine's choice.
	if s.Op == opCancel || slices.Contains(q.exhausted(), e) {
		g.must.ErrorIs(side.store.Cancel(g.ctx, q.name, e.id), refusal)
		q.remove(func(other *modelDelivery) bool { return other == e && refusal == nil })
		return
	}
	if refusal == nil && e.expires && s.Span == never {
		refusal = storage.ErrInvalid
	}
	g.must.ErrorIs(side.store.Reschedule(g.ctx, q.name, e.id, s.Span), refusal)
	if refusal == nil {
		e.holder, e.hidden, e.inFlight = nil, s.Span == never, e.inFlight || e.holdsKey
		g.tickIfAny(s.Span)
	}
}

func (g *modelRun) pauseBoth(side *fixture, q *modelQueue, paused bool) {
	change := side.store.Resume
	if paused {
		change = side.store.Pause
	}
	g.must.NoError(change(g.ctx, q.name))
	q.paused = paused
}

// deleteBoth then makes a new queue with the same policy.
func (g *modelRun) deleteBoth(side *fixture, q *modelQueue) {
	g.expectNumber(len(q.deliveries) - len(q.where(isExpired)))(side.store.DeleteQueue(g.ctx, q.name))
	g.must.Len(g.stats(), len(g.queues)-1)
	*q = modelQueue{name: q.name, policy: q.policy}
	g.must.NoError(side.store.SetPolicy(g.ctx, q.name, q.policy))
}

func (g *modelRun) switchHoldOnDead(side *fixture, q *modelQueue) {
	q.policy.HoldOnDead = !q.policy.HoldOnDead
	got, err := side.store.UpdatePolicy(g.ctx, q.name, func(p *storage.Policy) { p.HoldOnDead = !p.HoldOnDead })
	g.must.NoError(err)
	g.must.Equal(q.policy.WithDefaults(), got)
	for _, e := range q.where(isDead) {
		e.holdsKey = false
	}
}

// writeRecord makes a conditional write at the version that its store saw last.
func (g *modelRun) writeRecord(side *fixture, s step) {
	g.sent++
	m := storage.Message{ID: strconv.Itoa(s.Number % 3), Body: []byte(strconv.Itoa(g.sent)), TTL: s.TTL}
	i := slices.IndexFunc(g.records, func(other storage.Message) bool { return other.ID == m.ID })
	former, read := g.versions[m.ID], g.read[s.Store][m.ID]
	var refusal error
	if (s.Op == opSetIf || s.Op == opRemoveIf) && read != former {
		refusal = storage.ErrChanged
	}
	switch s.Op {
	case opRemove:
		existed, err := side.store.Remove(g.ctx, collection, m.ID)
		g.must.NoError(err)
		g.must.Equal(i >= 0, existed)
	case opRemoveIf:
		g.must.ErrorIs(side.store.RemoveIf(g.ctx, collection, m.ID, read), refusal)
	case opSetIf:
		g.must.ErrorIs(errorOf(side.store.SetIf(g.ctx, collection, m, read)), refusal)
	default:
		side.set(collection, m)
	}
	g.tickIfAny(s.TTL)
	switch stays := (s.Op == opSet || s.Op == opSetIf) && s.TTL != instant; {
	case refusal != nil:
	case stays && i >= 0:
		g.records[i] = m
	case stays:
		g.records = append(g.records, m)
	case i >= 0:
		g.records = slices.Delete(g.records, i, i+1)
	}

	stored := side.get(collection)
	g.must.Equal(mapped(g.records, func(m storage.Message) string { return string(m.Body) }), recordBodies(stored))
	g.expectNumber(len(stored))(side.store.Count(g.ctx, collection))
	g.versions = map[string]int64{}
	for _, record := range stored {
		g.versions[record.ID] = record.Version
	}
	g.read[s.Store] = g.versions
	if former != 0 {
		g.must.Equal(refusal != nil, g.versions[m.ID] == former, "only a write changes the version")
	}
}
