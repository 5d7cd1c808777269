package journal

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// Catalog reads the journal's copy, so that publishing goes on through an outage.
func (d *journalDriver) Catalog(ctx context.Context, filter driver.QueueFilter) (driver.Catalog, error) {
	return d.journal.Catalog(ctx, filter)
}

// UpdateQueue has the database's settings changed, and copies the outcome.
func (d *journalDriver) UpdateQueue(ctx context.Context, queue string, update func(*driver.Queue), fence driver.Fence) error {
	return d.withFence(ctx, fence, func() error {
		var updated driver.Queue
		err := d.call(ctx, 0, func(ctx context.Context) error {
			return d.database.UpdateQueue(ctx, queue, func(q *driver.Queue) {
				update(q)
				updated = driver.Queue{Name: queue, Policy: q.Policy, Paused: q.Paused}
			}, d.fence)
		})
		if err != nil {
			return err
		}
		return d.journalFailed(d.copySettings(context.WithoutCancel(ctx), updated))
	})
}

// copySettings gives the journal a queue's policy and pause, and notes what that may bring out of the database.
func (d *journalDriver) copySettings(ctx context.Context, to driver.Queue) error {
	return d.journal.UpdateQueue(ctx, to.Name, func(q *driver.Queue) {
		if q.Paused != to.Paused {
			d.expect(to.Name)
		} else if to.Policy.HoldOnDead && q.Policy != to.Policy {
			d.mayHold[to.Name] = true
		}
		q.Policy, q.Paused = to.Policy, to.Paused
	}, 0)
}

func (d *journalDriver) Subscribe(ctx context.Context, queue, pattern, selector string, fence driver.Fence) error {
	return d.changeBoth(ctx, fence, func(ctx context.Context, tier driver.Driver, fence driver.Fence) error {
		return tier.Subscribe(ctx, queue, pattern, selector, fence)
	})
}

func (d *journalDriver) Unsubscribe(ctx context.Context, queue, pattern string, fence driver.Fence) error {
	return d.changeBoth(ctx, fence, func(ctx context.Context, tier driver.Driver, fence driver.Fence) error {
		return tier.Unsubscribe(ctx, queue, pattern, fence)
	})
}

// changeBoth changes a setting in the database, and then in the journal's copy.
func (d *journalDriver) changeBoth(ctx context.Context, fence driver.Fence, change func(context.Context, driver.Driver, driver.Fence) error) error {
	return d.withFence(ctx, fence, func() error {
		if err := d.call(ctx, 0, func(ctx context.Context) error { return change(ctx, d.database, d.fence) }); err != nil {
			return err
		}
		return d.journalFailed(change(context.WithoutCancel(ctx), d.journal, 0))
	})
}

// journalFailed takes the error of the journal's half of a change that the database has already made.
func (d *journalDriver) journalFailed(err error) error {
	if err == nil {
		return nil
	}
	d.needsRecovery = true
	return fmt.Errorf("%w: %w", driver.ErrOutcomeUnknown, err)
}

// readCatalog reads the database's settings, under the mutex.
func (d *journalDriver) readCatalog(ctx context.Context, filter driver.QueueFilter) (catalog driver.Catalog, err error) {
	err = d.call(ctx, 0, func(ctx context.Context) (err error) {
		catalog, err = d.database.Catalog(ctx, filter)
		return err
	})
	return catalog, err
}

// copyCatalog makes the journal's copy of the settings match the database's.
func (d *journalDriver) copyCatalog(ctx context.Context) error {
	const leastPause = 50 // times as long as a copy takes
	started := time.Now()
	wanted, err := d.copyQueues(ctx, driver.QueueFilter{})
	if err != nil {
		return err
	}
	d.copiedVersion, d.copyDue = wanted.Version, time.Now().Add(leastPause*time.Since(started))
	d.fullProbeDue = time.Now().Add(time.Duration(len(wanted.Queues))*fullProbePause - probeInterval)
	return nil
}

// copyQueues is copyCatalog for some queues. It returns what the database has of them.
func (d *journalDriver) copyQueues(ctx context.Context, filter driver.QueueFilter) (driver.Catalog, error) {
	wanted, err := d.readCatalog(ctx, filter)
	if err != nil {
		return wanted, err
	}
	current, err := d.journal.Catalog(ctx, filter)
	if err != nil {
		return wanted, err
	}
	copies := map[string]driver.Queue{}
	for _, q := range current.Queues {
		copies[q.Name] = q
	}
	for _, q := range wanted.Queues {
		if err := d.copyQueue(ctx, copies[q.Name], q); err != nil {
			return wanted, err
		}
		delete(copies, q.Name)
		if d.needsRecovery {
			d.mayHold[q.Name] = true
		}
	}
	// Settings come only from the database, so a queue that has some and is not there has been removed.
	var removed []driver.Queue
	for name, q := range copies {
		if err := d.copyQueue(ctx, q, driver.Queue{Name: name}); err != nil {
			return wanted, err
		}
		delete(d.mayHold, name)
		if q.Policy != (driver.Policy{}) || q.Paused || len(q.Patterns) > 0 {
			removed = append(removed, driver.Queue{Name: name})
		}
	}
	if len(removed) > 0 {
		_, err = d.journal.RemoveQueues(ctx, removed, 0)
	}
	return wanted, err
}

// copyQueue changes the journal's copy of a queue's settings from one state to another.
func (d *journalDriver) copyQueue(ctx context.Context, from, to driver.Queue) (err error) {
	if from.Policy.HoldOnDead && !to.Policy.HoldOnDead {
		err = d.endHolding(ctx, to)
	} else if from.Name == "" || from.Policy != to.Policy || from.Paused != to.Paused {
		err = d.copySettings(ctx, to)
	}
	has := func(q driver.Queue, pattern string) bool {
		_, found := slices.BinarySearch(q.Patterns, pattern)
		return found
	}
	for _, pattern := range from.Patterns {
		if err == nil && !has(to, pattern) {
			err = d.journal.Unsubscribe(ctx, to.Name, pattern, 0)
		}
	}
	for _, pattern := range to.Patterns {
		if err == nil && (!has(from, pattern) || from.Selectors[pattern] != to.Selectors[pattern]) {
			err = d.journal.Subscribe(ctx, to.Name, pattern, to.Selectors[pattern], 0)
		}
	}
	return err
}

// copyNames tells the journal of queues that a write has created in the database.
// If that fails, recovery copies them later.
func (d *journalDriver) copyNames(ctx context.Context, queues []string) {
	for _, queue := range queues {
		catalog, err := d.journal.Catalog(ctx, driver.Named(queue))
		if err == nil && len(catalog.Queues) == 0 {
			err = d.journal.UpdateQueue(ctx, queue, func(*driver.Queue) {}, 0)
		}
		if err != nil {
			d.needsRecovery = true
			return
		}
	}
}

// readQueues reads the database's settings of some queues, by name.
func (d *journalDriver) readQueues(ctx context.Context, names []string) (map[string]driver.Queue, error) {
	queues := map[string]driver.Queue{}
	if len(names) == 0 {
		return queues, nil
	}
	catalog, err := d.readCatalog(ctx, driver.Named(slices.Compact(slices.Sorted(slices.Values(names)))...))
	for _, q := range catalog.Queues {
		queues[q.Name] = q
	}
	return queues, err
}
