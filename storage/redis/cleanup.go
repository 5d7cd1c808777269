package redis

import (
	"context"

	"github.com/restante-mq/restante/storage/driver"
)

func (d *redisDriver) Sweep(ctx context.Context, step driver.SweepStep) (driver.SweepResult, error) {
	answer := d.run(ctx, d.scripts.sweep, step.Fence, min(step.Limit, stepSize), driver.ReasonExpired)
	result := driver.SweepResult{More: answer.flag(), Removed: answer.count(), DeadLettered: answer.count(), Records: answer.count()}
	err := answer.err()
	if err == nil {
		// In a cluster the list of partitions is on another node, which can go back in time by itself.
		err = d.register(ctx)
	}
	return result, err
}

func (d *redisDriver) Mark(ctx context.Context) (driver.Mark, error) {
	answer := d.run(ctx, d.scripts.mark, 0)
	mark := driver.Mark{Below: answer.number(), Now: answer.time()}
	return mark, answer.err()
}

func (d *redisDriver) Purge(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	return d.changeLane(ctx, "purge", target, step)
}

func (d *redisDriver) Replay(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	return d.changeLane(ctx, "replay", target, step)
}

func (d *redisDriver) Recall(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	return d.changeLane(ctx, "recall", target, step)
}

func (d *redisDriver) changeLane(ctx context.Context, action string, target driver.Target, step driver.Step) (driver.StepResult, error) {
	answer := d.run(ctx, d.scripts.changeLane, step.Fence, action, int(target.Lane), target.Pending, target.Queue, target.ID,
		packNumbers(step.After.Place, step.After.Key), step.Below, min(step.Limit, stepSize), microsOf(target.DiedBy))
	result := driver.StepResult{More: answer.flag(), Next: answer.row().cursor(), Count: answer.count(), Below: answer.number()}
	return result, answer.err()
}

func (d *redisDriver) Clear(ctx context.Context, records driver.Selection, step driver.Step) (driver.StepResult, error) {
	answer := d.run(ctx, d.scripts.clearRecords, step.Fence, append(selectionArguments(records, step.After, step.Limit), step.Below)...)
	result := driver.StepResult{More: answer.flag(), Next: driver.Cursor{Key: answer.number()}, Count: answer.count(), Below: answer.number()}
	return result, answer.err()
}
