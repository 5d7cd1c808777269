package delivery

import (
	"cmp"
	"context"
	"time"
)

// Allowance is how many bytes a client may have on their way in when the shared
// room is all taken. So small messages never wait for other clients' large ones.
const Allowance = 32 << 10

// Peer is how the broker reaches the connection of a client in another process.
type Peer struct {
	// CutOff must end the connection. It is called once at most, on a goroutine of its own.
	CutOff func(reason error)
	// Holding, unless nil, reports whether the client has messages to acknowledge. A send
	// of such a client waits only so long, since its acknowledgements may be stuck behind that.
	Holding func() bool
	// Eager says that the adapter calls Receive again as soon as it has queued a message for the
	// client. A queue's eager consumers take turns, and each may have 1 MiB set aside for it.
	Eager bool
}

// Intake is one connection's share of the memory for messages on their way in, which is
// half of [Limits.Memory] for all together. The goroutine that reads the connection
// reserves; any may release.
//
// A reservation that a slow client leaves unused for 200 ms goes to those who wait. If they
// still wait, and clients that have added less than 1 MiB to an unfinished body or
// transaction in [Limits.Stall] hold over half of the room, the slowest are cut off.
type Intake struct {
	budget *Budget
	peer   Peer

	// Of the body being read, arrived bytes have come and rest are to come. reserved is the room kept for those.
	arrived, rest, reserved int64
	// uncommitted bytes are in open transactions, and submitted ones on their way to the store.
	uncommitted, submitted  int64
	requestedAt, reservedAt time.Time
	// slow is true if it has lost a reservation for this body by not using it.
	slow bool
	// admissible, unless nil, reports whether the limits have room for the message being read. It needs the mutex.
	admissible func() bool
	// blocked is true while a send of its session waits at a limit.
	blocked bool
	// transactions counts its session's open ones.
	transactions int
	// keptPaceAt is when the client last completed [minPace] bytes, and sincePace what it has sent since.
	keptPaceAt time.Time
	sincePace  int64
	// granted is nil unless it waits for room, and is closed when it gets that.
	granted chan struct{}
	// holding is the last answer of [Peer.Holding].
	holding, cutOff bool
}

// Intake opens a connection's share. It must be closed.
func (b *Budget) Intake(peer Peer) *Intake {
	in := &Intake{budget: b, peer: peer}
	b.mu.with(func() { b.pool.intakes[in] = struct{}{} })
	return in
}

func (in *Intake) totalLocked() int64 {
	return in.arrived + in.reserved + in.uncommitted + in.submitted
}

// unfinishedLocked returns the bytes that stay in memory until the client sends more.
func (in *Intake) unfinishedLocked() int64 {
	if in.rest > 0 {
		return in.arrived + in.reserved + in.uncommitted
	}
	return in.uncommitted
}

func (in *Intake) withinAllowanceLocked() bool {
	return in.totalLocked()-in.reserved+in.rest <= Allowance
}

// Reserve waits until there is room for the rest of a body, of so many bytes.
// Call it before each read, since room that a slow client leaves unused goes to others.
// It fails with [ErrFull] only for a client that is [Peer.Holding], when no waiter gets room for long.
func (in *Intake) Reserve(ctx context.Context, rest int) error {
	b, pool := in.budget, &in.budget.pool
	b.mu.Lock()
	defer b.mu.Unlock()
	began := time.Now()
	if in.unfinishedLocked() == 0 {
		in.sincePace, in.keptPaceAt = 0, began
	}
	in.rest = int64(rest)
	if in.reserved >= in.rest || in.slow && in.reserved > 0 {
		return nil
	}
	in.requestedAt = began
	pool.request(in)
	for in.granted != nil {
		granted, holding := in.granted, false
		b.mu.without(func() {
			holding = in.isHolding()
			await(ctx, granted, time.After(reservationSpan))
		})
		in.holding = holding
		now := time.Now()
		pool.reclaim(now)
		// Twice the stall time, so that stalled clients are cut off first, which may make the room.
		stuck := holding && min(now.Sub(began), now.Sub(pool.grantedAt)) >= 2*b.limits.Stall
		if in.granted != nil && (stuck || ctx.Err() != nil) {
			pool.stopWaiting(in)
			return cmp.Or[error](ctx.Err(), &FullError{Memory, b.limits.Memory})
		}
	}
	return nil
}

func (in *Intake) isHolding() bool { return in.peer.Holding != nil && in.peer.Holding() }

// Arrived counts bytes of the body that have been read.
func (in *Intake) Arrived(bytes int) {
	in.budget.mu.Lock()
	defer in.budget.mu.Unlock()
	n := int64(bytes)
	covered := min(n, in.reserved)
	in.arrived, in.rest, in.reserved = in.arrived+n, max(in.rest-n, 0), in.reserved-covered
	in.budget.pool.used += n - covered
	in.sincePace += n
	if in.sincePace >= minPace {
		in.sincePace, in.keptPaceAt = 0, time.Now()
	}
}

// Done frees the body's room, once the body is stored or dropped, or a session has it.
func (in *Intake) Done() { in.budget.mu.with(in.doneLocked) }

func (in *Intake) doneLocked() {
	freed := in.arrived + in.reserved
	in.arrived, in.rest, in.reserved, in.slow, in.admissible = 0, 0, 0, false, nil
	in.budget.pool.add(in, -freed)
}

// Hold counts bytes that stay in memory after [Intake.Done], on their way to the
// store. A negative number frees them.
func (in *Intake) Hold(bytes int64) { in.budget.mu.with(func() { in.addSubmittedLocked(bytes) }) }

func (in *Intake) addSubmittedLocked(bytes int64) {
	in.submitted += bytes
	in.budget.pool.add(in, bytes)
}

func (in *Intake) addUncommittedLocked(bytes int64) {
	in.uncommitted += bytes
	in.budget.pool.uncommitted += bytes
	in.budget.pool.add(in, bytes)
}

// AwaitStore returns once the store is under its limit, for a protocol that writes to
// it by itself. It fails with [ErrFull] under [Limits.Refuse], and after
// [Limits.Stall] for a client that is [Peer.Holding].
func (in *Intake) AwaitStore(ctx context.Context) error {
	b := in.budget
	if b.limits.Store == 0 {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	began, holding := time.Now(), false
	for b.storeUse.unmeasured || b.storeUse.full() {
		if ctx.Err() != nil || b.storeUse.full() && (b.limits.Refuse || holding && time.Since(began) >= b.limits.Stall) {
			return cmp.Or[error](ctx.Err(), &FullError{Store, b.limits.Store})
		}
		room := b.storeRoom.Next()
		b.mu.without(func() {
			await(ctx, room, time.After(cleanupInterval))
			holding = in.isHolding()
		})
	}
	return nil
}

// Close frees the room of a body that is being read, but not what [Intake.Hold] has counted.
func (in *Intake) Close() { in.budget.mu.with(in.closeLocked) }

func (in *Intake) closeLocked() {
	in.doneLocked()
	delete(in.budget.pool.intakes, in)
}
