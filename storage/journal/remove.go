package journal

import (
	"context"
	"slices"

	"github.com/restante-mq/restante/storage/driver"
)

// RemoveQueues removes from the database the queues that the journal has no use for, and
// then from the journal those that the database no longer has.
func (d *journalDriver) RemoveQueues(ctx context.Context, queues []driver.Queue, fence driver.Fence) (removed int, err error) {
	err = d.withFence(ctx, fence, func() error {
		queues, err := d.journal.Removable(ctx, queues)
		if err != nil || len(queues) == 0 {
			return err
		}
		err = d.call(ctx, 0, func(ctx context.Context) (err error) {
			removed, err = d.database.RemoveQueues(ctx, queues, d.fence)
			return err
		})
		if err != nil {
			return err
		}
		if removed < len(queues) {
			queues, err = d.absentFromDatabase(ctx, queues)
		}
		if err == nil {
			var copies int
			copies, err = d.removeCopies(context.WithoutCancel(ctx), queues)
			removed = max(removed, copies)
		}
		return d.journalFailed(err)
	})
	return removed, err
}

func (d *journalDriver) absentFromDatabase(ctx context.Context, queues []driver.Queue) ([]driver.Queue, error) {
	var names []string
	for _, q := range queues {
		names = append(names, q.Name)
	}
	kept, err := d.readQueues(ctx, names)
	return slices.DeleteFunc(queues, func(q driver.Queue) bool { return kept[q.Name].Name != "" }), err
}

// removeCopies removes queues from the journal. One that a send has reached meanwhile is a new queue, so it loses its policy.
func (d *journalDriver) removeCopies(ctx context.Context, queues []driver.Queue) (int, error) {
	removed, err := d.journal.RemoveQueues(ctx, queues, 0)
	for _, q := range queues {
		delete(d.mayHold, q.Name)
		if err != nil || removed == len(queues) {
			continue
		}
		var left driver.Catalog
		left, err = d.journal.Catalog(ctx, driver.Named(q.Name))
		if len(left.Queues) > 0 {
			err = d.copyQueue(ctx, left.Queues[0], driver.Queue{Name: q.Name})
		}
	}
	return removed, err
}
