// Package faultdriver lets a test watch, delay or fail the calls that a store makes on its driver.
package faultdriver

import (
	"context"

	"github.com/restante-mq/restante/storage/driver"
)

// Wrap returns an opener whose drivers are those of open, passed through wrap.
func Wrap(open driver.Opener, wrap func(driver.Driver) driver.Driver) driver.Opener {
	return func(ctx context.Context, config driver.Config) (driver.Driver, error) {
		d, err := open(ctx, config)
		if err != nil {
			return nil, err
		}
		return wrap(d), nil
	}
}

// Hook runs in place of the driver's method of that name. It may make the call, and may replace its error.
type Hook func(method string, call func() error) error

// New returns d with a hook around each call that reads or writes messages, records, settings or the lock.
func New(d driver.Driver, hook Hook) driver.Driver { return hooked{d, hook} }

// Hooked returns an opener whose drivers are those of open, passed through [New].
func Hooked(open driver.Opener, hook Hook) driver.Opener {
	return Wrap(open, func(d driver.Driver) driver.Driver { return New(d, hook) })
}

type hooked struct {
	driver.Driver
	hook Hook
}

// InProcess is nil, since the driver plays a database that can fail at any time, which only polls would show.
func (hooked) InProcess() driver.InProcess { return nil }

func around[R any](d hooked, method string, call func() (R, error)) (result R, err error) {
	err = d.hook(method, func() (err error) {
		result, err = call()
		return err
	})
	return result, err
}

func (d hooked) Lock(ctx context.Context, request driver.LockRequest) (state driver.LockState, granted bool, err error) {
	err = d.hook("Lock", func() (err error) {
		state, granted, err = d.Driver.Lock(ctx, request)
		return err
	})
	return state, granted, err
}

func (d hooked) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	return around(d, "Apply", func() (driver.CommitResult, error) { return d.Driver.Apply(ctx, commit) })
}

func (d hooked) Heads(ctx context.Context, queues []string) ([]driver.Head, error) {
	return around(d, "Heads", func() ([]driver.Head, error) { return d.Driver.Heads(ctx, queues) })
}

func (d hooked) Browse(ctx context.Context, query driver.Query) (driver.Page, error) {
	return around(d, "Browse", func() (driver.Page, error) { return d.Driver.Browse(ctx, query) })
}

func (d hooked) Records(ctx context.Context, query driver.RecordQuery) (driver.RecordPage, error) {
	return around(d, "Records", func() (driver.RecordPage, error) { return d.Driver.Records(ctx, query) })
}

func (d hooked) Catalog(ctx context.Context, filter driver.QueueFilter) (driver.Catalog, error) {
	return around(d, "Catalog", func() (driver.Catalog, error) { return d.Driver.Catalog(ctx, filter) })
}

func (d hooked) Sweep(ctx context.Context, step driver.SweepStep) (driver.SweepResult, error) {
	return around(d, "Sweep", func() (driver.SweepResult, error) { return d.Driver.Sweep(ctx, step) })
}

func (d hooked) Purge(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	return around(d, "Purge", func() (driver.StepResult, error) { return d.Driver.Purge(ctx, target, step) })
}

func (d hooked) Replay(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	return around(d, "Replay", func() (driver.StepResult, error) { return d.Driver.Replay(ctx, target, step) })
}

func (d hooked) Recall(ctx context.Context, target driver.Target, step driver.Step) (driver.StepResult, error) {
	return around(d, "Recall", func() (driver.StepResult, error) { return d.Driver.Recall(ctx, target, step) })
}

func (d hooked) Clear(ctx context.Context, records driver.Selection, step driver.Step) (driver.StepResult, error) {
	return around(d, "Clear", func() (driver.StepResult, error) { return d.Driver.Clear(ctx, records, step) })
}

func (d hooked) Drop(ctx context.Context, limit int) (bool, error) {
	return around(d, "Drop", func() (bool, error) { return d.Driver.Drop(ctx, limit) })
}

func (d hooked) UpdateQueue(ctx context.Context, queue string, update func(*driver.Queue), fence driver.Fence) error {
	return d.hook("UpdateQueue", func() error { return d.Driver.UpdateQueue(ctx, queue, update, fence) })
}

func (d hooked) Subscribe(ctx context.Context, queue, pattern, selector string, fence driver.Fence) error {
	return d.hook("Subscribe", func() error { return d.Driver.Subscribe(ctx, queue, pattern, selector, fence) })
}

func (d hooked) Unsubscribe(ctx context.Context, queue, pattern string, fence driver.Fence) error {
	return d.hook("Unsubscribe", func() error { return d.Driver.Unsubscribe(ctx, queue, pattern, fence) })
}

func (d hooked) RemoveQueues(ctx context.Context, queues []driver.Queue, fence driver.Fence) (int, error) {
	return around(d, "RemoveQueues", func() (int, error) { return d.Driver.RemoveQueues(ctx, queues, fence) })
}

func (d hooked) Find(ctx context.Context, queue, id string) (driver.Found, error) {
	return around(d, "Find", func() (driver.Found, error) { return d.Driver.Find(ctx, queue, id) })
}

func (d hooked) CountRecords(ctx context.Context, records driver.Selection) (int, error) {
	return around(d, "CountRecords", func() (int, error) { return d.Driver.CountRecords(ctx, records) })
}

func (d hooked) Collections(ctx context.Context, partition driver.Partition) ([]driver.CollectionStats, error) {
	return around(d, "Collections", func() ([]driver.CollectionStats, error) { return d.Driver.Collections(ctx, partition) })
}

func (d hooked) Mark(ctx context.Context) (driver.Mark, error) {
	return around(d, "Mark", func() (driver.Mark, error) { return d.Driver.Mark(ctx) })
}

func (d hooked) HeldKeys(ctx context.Context, queue string, bounds driver.Bounds) (driver.HeldKeyPage, error) {
	return around(d, "HeldKeys", func() (driver.HeldKeyPage, error) { return d.Driver.HeldKeys(ctx, queue, bounds) })
}

func (d hooked) FreeKeys(ctx context.Context, queue string, step driver.Step) (driver.StepResult, error) {
	return around(d, "FreeKeys", func() (driver.StepResult, error) { return d.Driver.FreeKeys(ctx, queue, step) })
}
