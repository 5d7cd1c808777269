package journal

import (
	"context"
	"slices"

	"github.com/restante-mq/restante/storage/driver"
)

// orderKeys returns those of the deliveries that a claim could lease.
func orderKeys(view driver.View) (keys []driver.OrderKey) {
	for _, deliveries := range [][]driver.Delivery{view.Ready, view.Due} {
		for i := range deliveries {
			if key := deliveries[i].OrderKey; key != 0 {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// journalHolds reports whether the journal has the holder of a key in the database's view,
// as when a checkpoint has moved an older delivery that the holder overtook.
func (d *journalDriver) journalHolds(ctx context.Context, queue string, database driver.View) (bool, error) {
	keys := orderKeys(database)
	if len(keys) == 0 {
		return false, nil
	}
	return d.journal.HoldsAny(ctx, queue, keys)
}

// refreshMayHold asks the database about the claims that only mayHold has sent to it. It removes
// from mayHold the queues that are not held up there, and reports whether there were any.
func (d *journalDriver) refreshMayHold(ctx context.Context, splits []*splitClaim) (removed bool, _ error) {
	for _, s := range splits {
		active := func(head driver.Head) bool { return head.Lane != driver.Delayed }
		if !s.mayBeHeld || slices.ContainsFunc(d.headCache.heads[s.Queue], active) {
			continue
		}
		if err := d.prepare(ctx); err != nil {
			return false, err
		}
		var held bool
		err := d.call(ctx, 0, func(ctx context.Context) (err error) {
			held, err = holdsUp(ctx, d.database, s.Queue)
			if policy := s.journal.Policy; err == nil && !held && policy.Strict && policy.HoldOnDead {
				held, err = hasLane(ctx, d.database, s.Queue, driver.Dead)
			}
			return err
		})
		if err != nil {
			return false, err
		}
		if !held {
			delete(d.mayHold, s.Queue)
			removed = true
		}
	}
	return removed, nil
}

// holdsUp reports whether a tier has a key of the queue that is held up, or too many holders to tell at once.
func holdsUp(ctx context.Context, tier driver.Driver, queue string) (bool, error) {
	page, err := tier.HeldKeys(ctx, queue, driver.Bounds{Count: driver.DueLimit, Bytes: 1})
	return len(page.Deliveries) > 0 || page.More, err
}

// blockAgain follows the move of a chunk, whose blocked deliveries arrive as ready ones. A claim
// would block them too, but until one came the database would not show their keys as held up.
func (d *journalDriver) blockAgain(ctx context.Context, chunk driver.Chunk) error {
	const scan = 2 * driver.ChunkCount
	onlyBlock := func(view driver.View) driver.Plan {
		return driver.Plan{Block: driver.Claim{Scan: scan}.Plan(view).Block}
	}
	commit, named := driver.Commit{Fence: d.fence}, map[string]bool{}
	for _, message := range chunk.Messages {
		for _, delivery := range message.Deliveries {
			if delivery.Lane == driver.Blocked && !named[delivery.Queue] {
				named[delivery.Queue] = true
				commit.Claims = append(commit.Claims, driver.Claim{Queue: delivery.Queue, Token: 1, Scan: scan, Planner: onlyBlock})
			}
		}
	}
	if len(commit.Claims) == 0 {
		return nil
	}
	return d.call(ctx, 0, func(ctx context.Context) error {
		_, err := d.database.Apply(ctx, commit)
		return err
	})
}

// HeldKeys begins by moving everything if a key is held up in the journal, as Browse does.
func (d *journalDriver) HeldKeys(ctx context.Context, queue string, bounds driver.Bounds) (driver.HeldKeyPage, error) {
	if bounds.After == (driver.Cursor{}) {
		err := d.withMutex(ctx, func() error {
			held, err := holdsUp(ctx, d.journal, queue)
			if err == nil && !held {
				held, err = hasLane(ctx, d.journal, queue, driver.Blocked)
			}
			if err != nil || !held {
				return err
			}
			return d.moveAll(ctx)
		})
		if err != nil {
			return driver.HeldKeyPage{}, err
		}
	}
	page, err := d.database.HeldKeys(ctx, queue, bounds)
	negateKeys(page.Page)
	return page, err
}

func (d *journalDriver) FreeKeys(ctx context.Context, queue string, step driver.Step) (driver.StepResult, error) {
	return d.changeLane(ctx, step, step.After == driver.Cursor{}, func(ctx context.Context, step driver.Step) (driver.StepResult, error) {
		return d.journal.FreeKeys(ctx, queue, step)
	}, func(ctx context.Context, step driver.Step) (driver.StepResult, error) {
		return d.freeInDatabase(ctx, queue, step)
	})
}

func (d *journalDriver) freeInDatabase(ctx context.Context, queue string, step driver.Step) (driver.StepResult, error) {
	result, err := d.database.FreeKeys(ctx, queue, step)
	if result.Count > 0 || err != nil {
		d.expect(queue)
	}
	return result, err
}

// endHolding copies a policy that was told without the journal to hold keys no longer. Whoever
// did that could not free the journal's dead holders, some of which may have moved since.
func (d *journalDriver) endHolding(ctx context.Context, q driver.Queue) error {
	err := allSteps(ctx, func(ctx context.Context, step driver.Step) (result driver.StepResult, err error) {
		step.Fence = d.fence
		err = d.call(ctx, 0, func(ctx context.Context) (err error) {
			result, err = d.freeInDatabase(ctx, q.Name, step)
			return err
		})
		return result, err
	})
	if err == nil {
		err = d.copySettings(ctx, q)
	}
	if err != nil {
		return err
	}
	return allSteps(ctx, func(ctx context.Context, step driver.Step) (driver.StepResult, error) {
		return d.journal.FreeKeys(ctx, q.Name, step)
	})
}

func allSteps(ctx context.Context, do stepFunc) error {
	for step := (driver.Step{Limit: driver.ChunkCount}); ; {
		result, err := do(ctx, step)
		if err != nil || !result.More {
			return err
		}
		step.After = result.Next
	}
}
