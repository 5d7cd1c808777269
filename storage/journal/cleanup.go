package journal

import (
	"context"

	"github.com/restante-mq/restante/storage/driver"
)

// Cleanup does all of its work in the journal before its first step in the database.
// So whatever a checkpoint moves meanwhile is found in the database, and not missed.

func (d *journalDriver) Sweep(ctx context.Context, step driver.SweepStep) (driver.SweepResult, error) {
	var total driver.SweepResult
	sweep := func(ctx context.Context, tier driver.Driver, fence driver.Fence) error {
		result, err := tier.Sweep(ctx, driver.SweepStep{Fence: fence, Limit: step.Limit, From: step.From})
		if err == nil {
			total.Removed += result.Removed
			total.DeadLettered += result.DeadLettered
			total.Records += result.Records
			total.Next, total.More = result.Next, result.More
		}
		return err
	}
	for more := true; more; more = total.More {
		if err := d.withMutex(ctx, func() error { return sweep(ctx, d.journal, step.Fence) }); err != nil {
			return driver.SweepResult{}, err
		}
	}
	err := d.writeDatabase(ctx, step.Fence, func(ctx context.Context) error { return sweep(ctx, d.database, d.fence) })
	return total, err
}

// Mark moves everything, so a step that is given its bound need not visit the journal.
func (d *journalDriver) Mark(ctx context.Context) (mark driver.Mark, err error) {
	err = d.withMutex(ctx, func() error {
		if err := d.moveAll(ctx); err != nil {
			return err
		}
		return d.call(ctx, 0, func(ctx context.Context) (err error) {
			mark, err = d.database.Mark(ctx)
			return err
		})
	})
	return mark, err
}

func (d *journalDriver) Purge(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	// Only a purge's first step visits the journal, so it takes all the pending lanes there.
	inJournal := target
	if target.Lane != driver.Dead && target.Lane != driver.Expired {
		inJournal.Lane, inJournal.Pending = driver.Ready, true
	}
	return d.changeLane(ctx, step, step.Below == 0, func(ctx context.Context, step driver.Step) (driver.StepResult, error) {
		return d.journal.Purge(ctx, d.onHostClock(inJournal), step)
	}, func(ctx context.Context, step driver.Step) (driver.StepResult, error) {
		if d.mayHold[target.Queue] {
			d.expect(target.Queue)
		}
		return d.database.Purge(ctx, target, step)
	})
}

// onHostClock needs the mutex.
func (d *journalDriver) onHostClock(target driver.Target) driver.Target {
	if !target.DiedBy.IsZero() {
		target.DiedBy = target.DiedBy.Add(-d.skew)
	}
	return target
}

func (d *journalDriver) Replay(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	return d.changeLane(ctx, step, step.Below == 0, func(ctx context.Context, step driver.Step) (driver.StepResult, error) {
		return d.journal.Replay(ctx, d.onHostClock(target), step)
	}, func(ctx context.Context, step driver.Step) (driver.StepResult, error) {
		d.expect(target.Queue)
		return d.database.Replay(ctx, target, step)
	})
}

func (d *journalDriver) Recall(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	return d.changeLane(ctx, step, step.Below == 0, func(ctx context.Context, step driver.Step) (driver.StepResult, error) {
		// A holder could move a delivery behind the cursor. None is needed, since what is recalled leaves the lane.
		step.After = driver.Cursor{}
		return d.journal.Recall(ctx, target, step)
	}, func(ctx context.Context, step driver.Step) (driver.StepResult, error) {
		return d.database.Recall(ctx, target, step)
	})
}

type stepFunc func(context.Context, driver.Step) (driver.StepResult, error)

// changeLane runs one step in the database. Before the first, it runs all the steps in the
// journal, and releases the mutex between them.
func (d *journalDriver) changeLane(ctx context.Context, step driver.Step, first bool, journal, database stepFunc) (result driver.StepResult, err error) {
	inJournal, next := 0, driver.Step{Fence: step.Fence, Limit: step.Limit}
	for more := first; more; more = result.More {
		err := d.withMutex(ctx, func() (err error) {
			result, err = journal(ctx, next)
			return err
		})
		if err != nil {
			return driver.StepResult{}, err
		}
		inJournal += result.Count
		next.After, next.Below = result.Next, result.Below
	}
	err = d.writeDatabase(ctx, step.Fence, func(ctx context.Context) (err error) {
		step.Fence = d.fence
		result, err = database(ctx, step)
		return err
	})
	if err != nil {
		return driver.StepResult{}, err
	}
	result.Count += inJournal
	return result, nil
}

// Clear goes to the database alone, which has all the records.
func (d *journalDriver) Clear(ctx context.Context, records driver.Selection, step driver.Step) (result driver.StepResult, err error) {
	err = d.writeDatabase(ctx, step.Fence, func(ctx context.Context) (err error) {
		step.Fence = d.fence
		result, err = d.database.Clear(ctx, records, step)
		return err
	})
	return result, err
}

// writeDatabase checks the caller's fence, and then runs a write that may change the database's heads.
func (d *journalDriver) writeDatabase(ctx context.Context, fence driver.Fence, write func(context.Context) error) error {
	return d.withFence(ctx, fence, func() error {
		d.headCache.stale = true
		return d.call(ctx, 0, write)
	})
}

func (d *journalDriver) Drop(ctx context.Context, limit int) (bool, error) {
	d.stop()
	d.registry.mu.Lock()
	delete(d.registry.byName, d.name)
	d.registry.mu.Unlock()
	return false, d.withMutex(ctx, func() error {
		d.dropped = true
		for _, tier := range []driver.Driver{d.journal, d.database} {
			for more := true; more; {
				err := d.call(ctx, 0, func(ctx context.Context) (err error) {
					more, err = tier.Drop(ctx, limit)
					return err
				})
				if err != nil {
					return err
				}
			}
		}
		return nil
	})
}
