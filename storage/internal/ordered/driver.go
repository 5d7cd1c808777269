package ordered

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/driver/census"
)

// Driver keeps one partition on an [Engine].
type Driver struct {
	driver.NoFeatures
	engine    Engine
	partition driver.Partition
	exact     census.Limit
	// user is nil unless [Users.Open] made the driver.
	user *user
}

// Open returns the driver of a partition, which it creates if it is new and may be
// written. The driver closes the engine, and so does a failure here.
func Open(ctx context.Context, engine Engine, config driver.Config) (_ *Driver, err error) {
	d := &Driver{engine: engine, exact: census.LimitOf(config)}
	d.partition, err = config.ChoosePartition(ctx, d)
	if err == nil && !config.ReadOnly {
		err = engine.Update(ctx, d.create)
	}
	if err == nil && !config.ReadOnly {
		err = d.upgrade(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, engine.Close())
	}
	return d, nil
}

func (d *Driver) create(w Writer) error {
	s := newSession(w, w)
	if _, found := s.get(nameKey); !found {
		s.set(nameKey, newEncoder().text(rand.Text()))
	}
	if _, found := s.get(partitionKey(d.partition)); !found {
		s.bind(d.partition, partitionRow{number: s.nextNumber(), version: 1}).savePartition()
	}
	return s.end(nil)
}

func (*Driver) Version() int { return driver.Version }

func (d *Driver) Close() error { return d.engine.Close() }

// view reads a partition.
func view[T any](ctx context.Context, engine Engine, partition driver.Partition, read func(*tx) T) (T, error) {
	var result T
	err := engine.View(ctx, func(r Reader) error {
		s := newSession(r, nil)
		t, err := s.openPartition(partition)
		if err == nil {
			result = read(t)
		}
		return s.end(err)
	})
	return unlessFailed(result, err)
}

// update changes the driver's partition, if its lock admits the fence.
func update[T any](ctx context.Context, d *Driver, fence driver.Fence, write func(*tx) (T, error)) (T, error) {
	var result T
	err := d.engine.Update(ctx, func(w Writer) error {
		s := newSession(w, w)
		t, err := s.openPartition(d.partition)
		switch {
		case err != nil:
		case !t.lock().Admits(fence):
			err = driver.ErrLockLost
		default:
			result, err = write(t)
			t.handOver()
			if t.bytesAdded != 0 {
				t.partition.bytes += t.bytesAdded
				t.savePartition()
			}
		}
		return s.end(err)
	})
	return unlessFailed(result, err)
}

// change is update for a write that has no result.
func (d *Driver) change(ctx context.Context, fence driver.Fence, write func(*tx)) error {
	_, err := update(ctx, d, fence, func(t *tx) (struct{}, error) {
		write(t)
		return struct{}{}, nil
	})
	return err
}

func unlessFailed[T any](result T, err error) (T, error) {
	if err != nil {
		var zero T
		return zero, err
	}
	return result, nil
}
