package redis

import (
	"context"
	"errors"

	goredis "github.com/redis/go-redis/v9"

	"github.com/restante-mq/restante/storage/driver"
)

// defaultsKey has one part fewer than any key of a partition.
func defaultsKey(broker string) string {
	return brokerKey(driver.Partition{Broker: broker}) + ":defaults"
}

func (d *redisDriver) Usage(ctx context.Context, partition driver.Partition) (driver.Usage, error) {
	state, err := d.readerOf(partition).describe(ctx)
	if errors.Is(err, driver.ErrNotFound) {
		return driver.Usage{}, nil
	}
	return state.usage, err
}

func (d *redisDriver) Defaults(ctx context.Context, broker string) (string, error) {
	return d.field(ctx, defaultsKey(broker), "identities")
}

// field returns nothing for a field or a hash that is missing.
func (d *redisDriver) field(ctx context.Context, key, name string) (string, error) {
	value, err := d.client().HGet(ctx, key, name).Result()
	if errors.Is(err, goredis.Nil) {
		return "", nil
	}
	return value, explain(ctx, err, false)
}

// SwapDefaults waits for no replica, since the wait of the partition's next write covers this one too.
func (d *redisDriver) SwapDefaults(ctx context.Context, broker, seen, next string) (bool, error) {
	answer := d.evaluate(ctx, d.scripts.swapDefaults, arguments{defaultsKey(broker)}, arguments{seen, next}, true)
	swapped := answer.flag()
	return swapped, answer.err()
}
