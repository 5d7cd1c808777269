package delivery

// Usage is what a broker has counted, the scheduler's share aside.
type Usage struct {
	Memory, Unwritten, Reserved                     int64
	Incoming, Outgoing, ReadAhead                   int64
	Queues, TempQueues, Durables, Blocked, InFlight int
}

// Usage is zero once all is consumed and every session has closed.
func (b *Broker) Usage() Usage {
	b.mu.Lock()
	defer b.mu.Unlock()
	u := Usage{
		Memory: b.inMemory, Unwritten: b.tempUse.pending, Reserved: b.budget.storeUse.pending,
		Incoming: b.budget.pool.used, Outgoing: b.budget.outgoing + b.assignedBytes, ReadAhead: b.readAheadBytes,
		TempQueues: b.tempQueues - len(b.freeTempQueues), Durables: len(b.durables), Blocked: len(b.blocked),
	}
	for q := range b.queues {
		u.InFlight += q.inFlight
		if q.name != scheduledQueue {
			u.Queues++
		}
	}
	return u
}
