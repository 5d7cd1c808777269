package ordered

import (
	"context"
	"errors"

	"github.com/restante-mq/restante/storage/driver"
)

type orderedDriver struct {
	engine    Engine
	partition driver.Partition
}

// Open returns the driver of a partition, which it creates if it is new. The
// driver closes the engine, and so does a failure here.
func Open(ctx context.Context, engine Engine, partition driver.Partition) (driver.Driver, error) {
	err := engine.Update(ctx, func(w Writer) error {
		s := newSession(w, w)
		if _, found := s.get(partitionKey(partition)); !found {
			s.bind(partition, partitionRow{number: s.nextNumber(), version: 1}).savePartition()
		}
		return s.end(nil)
	})
	if err != nil {
		return nil, errors.Join(err, engine.Close())
	}
	return &orderedDriver{engine: engine, partition: partition}, nil
}

func (d *orderedDriver) Close() error { return d.engine.Close() }

// view reads a partition.
func view[T any](ctx context.Context, engine Engine, partition driver.Partition, read func(*tx) T) (T, error) {
	var result T
	err := engine.View(ctx, func(r Reader) error {
		s := newSession(r, nil)
		t, err := s.enter(partition)
		if err == nil {
			result = read(t)
		}
		return s.end(err)
	})
	return unlessFailed(result, err)
}

// update changes the driver's partition, if its lock admits the fence.
func update[T any](ctx context.Context, d *orderedDriver, fence driver.Fence, write func(*tx) (T, error)) (T, error) {
	var result T
	err := d.engine.Update(ctx, func(w Writer) error {
		s := newSession(w, w)
		t, err := s.enter(d.partition)
		switch {
		case err != nil:
		case !t.lock().Admits(fence):
			err = driver.ErrLockLost
		default:
			result, err = write(t)
		}
		return s.end(err)
	})
	return unlessFailed(result, err)
}

func unlessFailed[T any](result T, err error) (T, error) {
	if err != nil {
		var zero T
		return zero, err
	}
	return result, nil
}
