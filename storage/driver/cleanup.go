package driver

import (
	"context"
	"time"
)

// Cleanup is the work that may be too large for one transaction. Each call does
// a bounded part, and the store calls again while there is more.
type Cleanup interface {
	// Sweep removes about Limit expired deliveries that are not leased, and adds
	// them to their queue's count. If the queue's policy says so, it makes them dead
	// letters with [ReasonExpired] instead. It also removes as many expired records
	// and remembered IDs. It passes over what other transactions have locked.
	Sweep(ctx context.Context, step SweepStep) (SweepResult, error)

	// Mark returns the bounds of what the partition holds now.
	Mark(ctx context.Context) (Mark, error)

	// Purge removes deliveries of any one lane.
	Purge(ctx context.Context, target Target, step Step) (StepResult, error)

	// Replay makes deliveries of the dead lane ready, with no attempts and no reason.
	Replay(ctx context.Context, target Target, step Step) (StepResult, error)

	// Recall makes deliveries of the in-flight lane ready, and replaces each token with
	// its sign. No holder has the token 1 or -1, so the next claim sees a lapsed lease.
	Recall(ctx context.Context, target Target, step Step) (StepResult, error)

	// Clear removes records.
	Clear(ctx context.Context, records Selection, step Step) (StepResult, error)

	// Drop removes about limit rows of each kind, and at last the partition itself.
	// Only Drop and Close follow it.
	Drop(ctx context.Context, limit int) (more bool, err error)
}

// Mark tells what was there at one moment from what has come since.
type Mark struct {
	// Below is for [Step.Below], and Now for [Target.DiedBy].
	Below int64
	Now   time.Time
}

// SweepStep bounds one call of Sweep.
type SweepStep struct {
	Fence Fence
	Limit int
	// From is zero, or an earlier result's Next. The driver may pass over what expired before it.
	From SweepCursor
}

// SweepCursor has, for each kind of row, the expiry at which a sweep goes on. It is for an engine whose
// indexes keep what was deleted, as under an old snapshot. Any other leaves it zero.
type SweepCursor struct {
	Deliveries, Records, IDs int64
}

// SweepResult counts what one call of Sweep has done.
type SweepResult struct {
	Removed, DeadLettered, Records int
	Next                           SweepCursor
	More                           bool
}

// Target picks the deliveries of one lane. An unknown queue is empty.
type Target struct {
	Queue string
	Lane  Lane
	// ID, unless empty, picks one message of the dead lane.
	ID string
	// DiedBy, unless zero, passes over the dead deliveries that died later.
	DiedBy time.Time
	// Pending widens a purge of the ready lane to the delayed, in-flight and blocked lanes.
	// A step then ignores After, and must read all four at one moment. It removes what
	// it has read, even if that has moved to another of the four since.
	Pending bool
}

// Step bounds one call.
type Step struct {
	Fence Fence
	// Limit is the most deliveries or records to handle.
	Limit int
	// After and Below repeat the last result's Next and Below. In the first step they
	// are zero, or Below is a [Mark]'s.
	After Cursor
	Below int64
}

// StepResult answers a [Step].
type StepResult struct {
	// Count is how many were removed or moved, not counting those that had expired.
	Count int
	// Below lets the work end beside a busy producer. The first step sets it above the
	// key of every delivery, or for Clear of every record's cursor, and later steps
	// repeat it. Deliveries whose keys are not below it are passed over.
	Below int64
	Next  Cursor
	More  bool
}
