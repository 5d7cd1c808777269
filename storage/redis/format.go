package redis

import (
	"context"
	"errors"
	"fmt"

	"github.com/restante-mq/restante/storage/driver"
)

// A partition's format is the version of its keys and their values.
const (
	firstFormat = "1"
	// upgradingFormat is that of a partition whose upgrade has begun.
	upgradingFormat = "1 to 2"
	// format repeats FORMAT in lua/lib/prelude.lua.
	format = "2"
)

// checkFormat returns nil only for the present format. An old one can be read, except by a message's ID.
func checkFormat(stored string) error {
	switch stored {
	case format:
		return nil
	case firstFormat, upgradingFormat:
		return fmt.Errorf("%w: the partition has format %s; a store that may write and migrate upgrades it to %s as it opens", driver.ErrSchemaOld, stored, format)
	default:
		return fmt.Errorf("%w: the partition has format %q, and this release reads %s", driver.ErrSchemaNew, stored, format)
	}
}

func checkReadable(stored string) error {
	if err := checkFormat(stored); !errors.Is(err, driver.ErrSchemaOld) {
		return err
	}
	return nil
}

// upgrade brings the partition from a format to the present one. The server notes how far it has
// got, so any process can go on with it. It waits for no replica: what a failover forgets is done again.
func (d *redisDriver) upgrade(ctx context.Context, stored string) error {
	err := checkFormat(stored)
	if !errors.Is(err, driver.ErrSchemaOld) || d.config.SkipMigrations {
		return err
	}
	d.config.Logger.InfoContext(ctx, "upgrading the partition on Redis", "from", firstFormat, "to", format)
	for errors.Is(err, driver.ErrSchemaOld) {
		answer := d.runOnce(ctx, d.keys, d.scripts.upgrade, 0, arguments{firstFormat, upgradingFormat, stepSize})
		stored = answer.text()
		if answer.err() != nil {
			return fmt.Errorf("upgrading the partition: %w", answer.err())
		}
		err = checkFormat(stored)
	}
	return err
}
