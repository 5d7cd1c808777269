package redis

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/restante-mq/restante/storage/driver"
)

// registry is the set of all partitions. It may name some that are gone.
const registry = "restante:partitions"

// brokerKey holds the hash tag. It is the broker's name alone, so that on a
// cluster one script can adopt a former identity's partition.
func brokerKey(p driver.Partition) string { return "restante:{" + url.QueryEscape(p.Broker) + "}" }

func prefixOf(p driver.Partition) string {
	return brokerKey(p) + ":" + url.QueryEscape(p.Identity) + ":"
}

// keysOf lists a partition's keys in the order of lua/lib/prelude.lua. Their names are stored.
func keysOf(p driver.Partition) arguments {
	keys := arguments{brokerKey(p)}
	for name := range strings.FieldsSeq("meta queues subscriptions contents references entries lanes timers memos records shelves sizes spans holders held catalog tallies ranks runs") {
		keys.add(prefixOf(p) + name)
	}
	return keys
}

func registered(p driver.Partition) string { return p.Broker + "\x00" + p.Identity }

// readerOf returns a driver that only reads, and so never creates the partition.
func (d *redisDriver) readerOf(p driver.Partition) *redisDriver {
	return &redisDriver{link: d.link, scripts: d.scripts, partition: p, keys: keysOf(p)}
}

// register writes nothing if the partition is listed, so a server that is out of memory can be drained.
func (d *redisDriver) register(ctx context.Context) error {
	known, err := d.do(ctx, "sismember", registry, registered(d.partition))
	if err == nil && known == int64(0) {
		_, err = d.do(ctx, "sadd", registry, registered(d.partition))
	}
	return explain(ctx, err, false)
}

// Drop takes one step, since the server frees the keys in the background.
func (d *redisDriver) Drop(ctx context.Context, _ int) (bool, error) {
	if err := d.run(ctx, d.scripts.drop, 0).err(); err != nil {
		return false, err
	}
	_, err := d.do(ctx, "srem", registry, registered(d.partition))
	return false, explain(ctx, err, true)
}

// partitionState has a partition's lock, both decoded and as it is stored, and what else it has.
type partitionState struct {
	lock                  driver.LockState
	stored                string
	occupied, hasConsumer bool
	usage                 driver.Usage
}

func (d *redisDriver) describe(ctx context.Context) (partitionState, error) {
	answer := d.run(ctx, d.scripts.describe, 0, driver.OwnCollections, driver.PastOwnCollections, driver.PresenceCollection+"\x00"+d.partition.Identity)
	now, lock := answer.time(), answer.row()
	state := partitionState{stored: lock.rest, occupied: answer.flag(), hasConsumer: answer.flag()}
	state.usage = driver.Usage{Queues: answer.flag(), Subscriptions: answer.flag()}
	state.lock.Token, state.lock.Remaining = driver.Fence(lock.number(8)), max(0, timeOf(lock.number(8)).Sub(now))
	state.lock.Owner = lock.rest
	return state, answer.err()
}

func (d *redisDriver) Lock(ctx context.Context, request driver.LockRequest) (driver.LockState, bool, error) {
	for {
		seen, err := d.describe(ctx)
		if err != nil {
			return driver.LockState{}, false, err
		}
		next, granted := request.Decide(seen.lock)
		if !granted {
			return next, false, nil
		}
		answer := d.run(ctx, d.scripts.lock, 0, seen.stored, int64(next.Token), next.Remaining.Microseconds(), next.Owner)
		if answer.flag() {
			return next, true, nil
		} else if err := answer.err(); err != nil {
			return driver.LockState{}, false, err
		}
	}
}

func (d *redisDriver) Partitions(ctx context.Context) ([]driver.PartitionInfo, error) {
	names, err := d.client().SMembers(ctx, registry).Result()
	if err != nil {
		return nil, explain(ctx, err, false)
	}
	var infos []driver.PartitionInfo
	for _, name := range names {
		var info driver.PartitionInfo
		info.Broker, info.Identity, _ = strings.Cut(name, "\x00")
		state, err := d.readerOf(info.Partition).describe(ctx)
		if errors.Is(err, driver.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		info.Occupied, info.HasConsumer = state.occupied, state.hasConsumer
		if state.lock.Remaining > 0 {
			info.LockOwner = state.lock.Owner
		}
		infos = append(infos, info)
	}
	slices.SortFunc(infos, func(a, b driver.PartitionInfo) int {
		return cmp.Or(cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.Identity, b.Identity))
	})
	return infos, nil
}
