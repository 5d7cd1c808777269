package redis

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/restante-mq/restante/storage/driver"
)

// adoption moves one partition into another, in steps: see lua/adopt.lua. No other call sees either of them between
// the first step and the last.
type adoption struct{ into, from driver.Partition }

// adoptingError is that of a script that has met an adoption.
type adoptingError struct{ adoption }

func (a adoptingError) Error() string {
	return fmt.Sprintf("%v: %q is adopting %q; if that was interrupted, any store that may write to either finishes it",
		driver.ErrUnavailable, a.into, a.from)
}

func (adoptingError) Unwrap() error { return driver.ErrUnavailable }

// stored is how both partitions name the adoption.
func (a adoption) stored() string {
	return url.Values{"into": {a.into.Broker, a.into.Identity}, "from": {a.from.Broker, a.from.Identity}}.Encode()
}

func parseAdoption(stored string) error {
	values, err := url.ParseQuery(stored)
	into, from := values["into"], values["from"]
	if err != nil || len(into) != 2 || len(from) != 2 {
		return fmt.Errorf("the partition's keys on Redis are damaged: they name the adoption %q", stored)
	}
	return adoptingError{adoption{driver.Partition{Broker: into[0], Identity: into[1]}, driver.Partition{Broker: from[0], Identity: from[1]}}}
}

// otherFormatError is the format of a partition that cannot be adopted as it is.
type otherFormatError string

func (e otherFormatError) Error() string {
	return fmt.Sprintf("the partition has format %q", string(e))
}

func (d *redisDriver) Adopt(ctx context.Context, from driver.Partition, fence driver.Fence) (int, error) {
	if _, cluster := d.client().(*goredis.ClusterClient); cluster && from.Broker != d.partition.Broker {
		return 0, fmt.Errorf("%w: on a Redis cluster a partition can adopt only one of the same broker name", driver.ErrInvalid)
	}
	adopted, err := d.adopt(ctx, from, fence)
	if stored, old := errors.AsType[otherFormatError](err); old {
		if err = d.upgradeToAdopt(ctx, from, string(stored)); err == nil {
			adopted, err = d.adopt(ctx, from, fence)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("adopting %q: %w", from, err)
	}
	return adopted, nil
}

// upgradeToAdopt shuts out the first release, which would not wait for the steps. It spares a partition that has a lease.
func (d *redisDriver) upgradeToAdopt(ctx context.Context, from driver.Partition, stored string) error {
	if err := checkReadable(stored); err != nil {
		return err
	}
	queues, err := d.Stats(ctx, from, driver.StatsQuery{})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(queues, func(q driver.QueueStats) bool { return q.Leased > 0 }) {
		return explainScript("IN_USE a consumer holds a lease there")
	}
	other := d.readerOf(from)
	other.config.Logger = d.config.Logger
	return other.upgrade(ctx, stored)
}

func (d *redisDriver) adopt(ctx context.Context, from driver.Partition, fence driver.Fence) (int, error) {
	a, token := adoption{into: d.partition, from: from}, rand.Text()
	more, outcome, err := d.stepAdoption(ctx, a, token, true, fence)
	if err != nil {
		return 0, err
	}
	for more {
		if more, outcome, err = d.stepAdoption(ctx, a, token, false, 0); err != nil {
			return 0, fmt.Errorf("%w: the next call on either partition goes on with it: %w", driver.ErrOutcomeUnknown, err)
		}
	}
	outcome, ours := strings.CutPrefix(outcome, token+" ")
	if !ours {
		return 0, fmt.Errorf("%w: the server has forgotten the adoption, or has made another since", driver.ErrOutcomeUnknown)
	}
	if adopted, err := strconv.Atoi(outcome); err == nil {
		return adopted, nil
	}
	return 0, explainScript(outcome)
}

// finishForAnother takes an adoption's remaining steps, since the process that began it may be gone.
func (d *redisDriver) finishForAnother(ctx context.Context, a adoption) error {
	for {
		more, _, err := d.stepAdoption(ctx, a, "", false, 0)
		if err != nil {
			// The cause is not wrapped: it may be ErrOutcomeUnknown, and the caller's write was not made.
			return fmt.Errorf("%w: finishing the adoption of %q: %s", cmp.Or(ctx.Err(), driver.ErrUnavailable), a.from, err.Error())
		}
		if !more {
			return nil
		}
	}
}

func (d *redisDriver) stepAdoption(ctx context.Context, a adoption, token string, begins bool, fence driver.Fence) (more bool, outcome string, _ error) {
	answer := d.runOn(ctx, slices.Concat(keysOf(a.into), keysOf(a.from)), d.scripts.adopt, fence,
		a.stored(), token, begins, stepSize, driver.NewVersion(), driver.NewVersion())
	more, outcome = answer.flag(), answer.text()
	return more, outcome, answer.err()
}
