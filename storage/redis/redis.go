// Package redis keeps a store on a Redis server, a cluster or a primary that Sentinel watches, through go-redis.
// Each write is a Lua script, and is as durable as the server's settings make it.
//
// # How it works
//
// A partition is some hashes and sorted sets, so each script can name all of its keys.
// They are listed in lua/lib/prelude.lua.
//
// The rules stay in Go. A commit is judged on the facts that usually hold. Its script checks
// them before it writes, and otherwise returns the true ones for another try. It also returns
// the claimed queues' heads. A second script then leases what [driver.Claim.Plan] chose,
// unless another process has changed the queue, those deliveries or their keys' holders.
//
// A script holds up the whole server, so whatever grows with the messages, queues or records
// goes in steps. Only a batch is never divided. Counts are ranges of indexes, and a claim passes
// over expired deliveries by the thousand: see lua/lib/runs.lua.
//
// Every write runs between lua/lib/before_write.lua and after_write.lua, and is followed by
// WAIT on the same connection. It is refused if too few replicas answer, or if the server
// is not the one whose settings were accepted. After a restart or a failover the driver checks
// the settings again, and recreates the partition if the server has forgotten it.
package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	goredis "github.com/redis/go-redis/v9"
	"golang.org/x/sync/semaphore"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
)

// Open is the opener for a store. The DSN is a redis:// or rediss:// URL with
// go-redis's parameters, and may name PEM files in ssl-ca, ssl-cert and ssl-key.
// A string of StackExchange.Redis or Zongsoft will do too.
// It may lead to a node of a cluster, and name more of them in addr parameters.
// With master_name, each addr and each of its hosts, with commas between them, is a
// Sentinel. Their own login goes in sentinel_username and sentinel_password.
//
// Once the server has had a replica, each write waits for one. The parameter
// wait_replicas gives another number, which may be 0.
func Open(ctx context.Context, config driver.Config) (driver.Driver, error) {
	l, err := connect(ctx, config.DSN)
	if err != nil {
		return nil, fmt.Errorf("opening Redis: %w", err)
	}
	d, err := open(ctx, l, config)
	if err != nil {
		return nil, errors.Join(err, l.close())
	}
	return d, nil
}

// Use returns an opener for a store on the caller's own client. The store never
// closes it. It must send scripts to the primary, and wait long enough for their
// answers. Once the server has had a replica, each write waits for one.
func Use(client goredis.UniversalClient) driver.Opener { return use(client, asReplicated) }

// UseWithReplicas is [Use] with the number of replicas that each write waits for, which may be 0.
func UseWithReplicas(client goredis.UniversalClient, replicas int) driver.Opener {
	if replicas < 0 {
		return func(context.Context, driver.Config) (driver.Driver, error) {
			return nil, fmt.Errorf("%w: a write cannot wait for %d replicas", driver.ErrInvalid, replicas)
		}
	}
	return use(client, replicas)
}

func use(client goredis.UniversalClient, replicas int) driver.Opener {
	return func(ctx context.Context, config driver.Config) (driver.Driver, error) {
		if client == nil {
			return nil, fmt.Errorf("%w: the Redis client is nil", driver.ErrInvalid)
		}
		return open(ctx, &link{fixed: client, close: func() error { return nil }, wanted: replicas}, config)
	}
}

type redisDriver struct {
	driver.NoFeatures
	*link
	scripts   *scripts
	partition driver.Partition
	keys      arguments
	// instance tells this driver's notifications from those of others.
	instance string

	config driver.Config
	// writable says that the driver has created its partition, and does so again if the server forgets it.
	writable bool
	// rechecking is held while the driver checks a server that has changed.
	rechecking *semaphore.Weighted
	server     serverCache
}

func open(ctx context.Context, l *link, config driver.Config) (driver.Driver, error) {
	if config.Schema != "" {
		return nil, fmt.Errorf("%w: Redis has no schemas, but %q was given", driver.ErrInvalid, config.Schema)
	}
	scripts, err := loadScripts()
	if err != nil {
		return nil, err
	}
	d := &redisDriver{
		link: l, scripts: scripts, partition: config.Partition, keys: keysOf(config.Partition), instance: rand.Text(),
		config: config, rechecking: semaphore.NewWeighted(1),
	}
	if err := d.start(ctx); err != nil {
		return nil, fmt.Errorf("opening Redis: %w", err)
	}
	return d, nil
}

func (*redisDriver) Version() int { return driver.Version }

func (d *redisDriver) Close() error { return async.UnlessSocket(d.close()) }

func (*redisDriver) OnServer() bool { return true }

func (d *redisDriver) channel() string { return prefixOf(d.partition) + "changed" }

func (d *redisDriver) Notify(ctx context.Context) error {
	_, err := d.do(ctx, "publish", d.channel(), d.instance)
	return unlessForbidden(err)
}

func (d *redisDriver) Listen(ctx context.Context, heard func()) error {
	subscription := d.client().Subscribe(ctx, d.channel())
	defer subscription.Close()
	defer async.CloseWhenDone(ctx, subscription)()
	for {
		message, err := subscription.ReceiveMessage(ctx)
		if err != nil {
			return unlessForbidden(err)
		}
		if message.Payload != d.instance {
			heard()
		}
	}
}

// unlessForbidden leaves it to polling if the user may not use the channel.
func unlessForbidden(err error) error {
	if goredis.IsPermissionError(err) {
		return errors.ErrUnsupported
	}
	return err
}
