package database

import (
	"context"
	"slices"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// idleQueues is how many queues one transaction clears of their spans.
const idleQueues = 100

// dropIdleSpans removes spans that no queue needs: those of callers' transactions, and of surveys that have stopped.
// A span that is in use may stay, so it ends once a step has met the same queues as the last.
func (d *sqlDriver) dropIdleSpans(ctx context.Context) error {
	var last []int64
	for {
		var takes []*mappings.TakeSpans
		err := d.write(ctx, 0, func(tx *transaction) (err error) {
			takes, err = tx.takeIdleSpans(ctx)
			return err
		})
		for _, take := range takes {
			wasSurveyed := slices.ContainsFunc(take.Rows, func(row mappings.SpanRow) bool { return row.Band < 0 })
			if err == nil && wasSurveyed && d.spec.IndexesVersions {
				err = d.dropFreeHolders(ctx, take.Queue)
			}
		}
		queues := each(takes, func(take *mappings.TakeSpans) int64 { return take.Queue })
		if err != nil || len(queues) < idleQueues || slices.Equal(queues, last) {
			return err
		}
		last = queues
	}
}

func (tx *transaction) takeIdleSpans(ctx context.Context) (takes []*mappings.TakeSpans, _ error) {
	if !tx.canSurvey() {
		return nil, nil
	}
	idle := mappings.FindIdleSpans{Limit: idleQueues}
	if err := tx.run(ctx, &idle); err != nil {
		return nil, err
	}
	for _, queue := range idle.Rows {
		takes = append(takes, &mappings.TakeSpans{Queue: queue.ID})
		tx.add(&mappings.DeleteSurvey{Queue: queue.ID}, takes[len(takes)-1])
	}
	err := tx.run(ctx)
	for _, take := range takes {
		tx.add(&mappings.DeleteSpans{Spans: take.Rows})
	}
	return takes, err
}

// dropFreeHolders follows the end of a queue's surveys. Any that it misses cost only their room.
func (d *sqlDriver) dropFreeHolders(ctx context.Context, queue int64) error {
	for drop := (mappings.DeleteFreeHolders{Queue: queue, Limit: driver.DueLimit}); ; drop.After = slices.Max(each(drop.Rows, idOf)) {
		err := d.write(ctx, 0, func(tx *transaction) error {
			drop.Reset()
			tx.add(&drop)
			return nil
		})
		if err != nil || len(drop.Rows) < drop.Limit {
			return err
		}
	}
}
