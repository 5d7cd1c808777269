package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
)

const (
	// asReplicated has a write wait for one replica if the server has ever had one, and otherwise for none.
	asReplicated = -1
	// replicaTimeout is how long a write waits for replicas. It is above MAX_LAG in
	// replicas.lua, so that the next write is refused at once and does not wait too.
	replicaTimeout = 11 * time.Second
)

var errNoWait = errors.New("a write must wait for a replica, but the Redis user may not run WAIT: " +
	"grant it +wait, or accept that a failover loses confirmed messages with wait_replicas=0 in the DSN")

// write runs a script and then waits for replicas. WAIT covers only the writes of its own connection.
func (d *redisDriver) write(ctx context.Context, keys arguments, s script, fence driver.Fence, args arguments) *reply {
	args = slices.Concat(arguments{int64(fence), d.wanted, d.knowsOfReplicas(), *d.server.approved.Load(), d.server.mayWait.Load()}, args)
	type outcome struct {
		answer *reply
		// unconfirmed says why a script that has run is not known to be on its replicas.
		unconfirmed error
	}
	done, err := async.Await(ctx, func() (done outcome, _ error) {
		err := d.onOneConnection(ctx, brokerKey(d.partition), func(conn connection) error {
			value, err := s.send(ctx, conn, keys, args)
			if err != nil {
				return err
			}
			answer := newReply(value)
			d.server.replicated.Store(answer.flag())
			done.unconfirmed = d.awaitReplicas(ctx, conn, answer.count())
			done.answer = answer.list()
			return nil
		})
		return done, err
	})
	switch {
	case err != nil:
		return failedReply(explain(ctx, err, true))
	case done.unconfirmed != nil:
		d.followFailover(ctx, done.unconfirmed)
		return failedReply(fmt.Errorf("%w: %w: waiting for replicas: %w", driver.ErrOutcomeUnknown, cmp.Or(ctx.Err(), driver.ErrUnavailable), done.unconfirmed))
	default:
		return done.answer
	}
}

func (d *redisDriver) TryWrite(ctx context.Context) error {
	state, err := d.inspect(ctx)
	if err == nil {
		err = d.prepareToWait(ctx, state)
	}
	if err != nil {
		return err
	}
	return d.run(ctx, d.scripts.tryWrite, 0).err()
}

func (d *redisDriver) awaitReplicas(ctx context.Context, conn connection, needed int) error {
	if needed == 0 {
		return nil
	}
	reached, err := conn.Wait(ctx, needed, replicaTimeout).Result()
	switch {
	case isForbidden(err):
		d.server.mayWait.Store(false)
		return errNoWait
	case err == nil && reached < int64(needed):
		return fmt.Errorf("%d of %d had the write after %v", reached, needed, replicaTimeout)
	default:
		return err
	}
}

// knowsOfReplicas reports whether the driver or a Sentinel has seen a replica, whatever the server now shows.
func (d *redisDriver) knowsOfReplicas() bool {
	return d.server.replicated.Load() || d.sentinels != nil && d.sentinels.replicated.Load()
}

// prepareToWait learns whether the user may run WAIT, and fails if writes need it and the user may not.
func (d *redisDriver) prepareToWait(ctx context.Context, state serverState) error {
	if state.replicated {
		d.server.replicated.Store(true)
	}
	if d.wanted == 0 || state.hasInfo && d.server.mayWait.Load() {
		return nil
	}
	// WAIT 0 answers at once. WAIT 1 may take a second, but is the only way for a user without INFO to find a replica.
	sought := 0
	if !state.hasInfo && state.needed == 0 {
		sought = 1
	}
	found, err := async.Await(ctx, func() (found int64, _ error) {
		err := d.onOneConnection(ctx, brokerKey(d.partition), func(conn connection) (err error) {
			found, err = conn.Wait(ctx, sought, time.Second).Result()
			return err
		})
		return found, err
	})
	// A replica refuses the command too, but that says nothing of the user's rights.
	if err := unlessHidden(ctx, err); err != nil {
		return err
	}
	d.server.mayWait.Store(!isForbidden(err))
	if found > 0 {
		d.server.replicated.Store(true)
	}
	if isForbidden(err) && state.needed > 0 {
		return errNoWait
	}
	return nil
}
