package database

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/scripts"
	"github.com/restante-mq/restante/storage/driver"
)

// sqlDriver is the [driver.Driver] of one partition.
type sqlDriver struct {
	*database
	config   driver.Config
	name     driver.Partition
	keys     atomic.Pointer[keyCache]
	tables   tableState
	vacuum   *vacuum
	surveyor surveyor
	// location names the database, as the store's own connections last gave it. See [mappings.Session.Location].
	location atomic.Pointer[string]
	// slowCreations counts the creations of queues that an outbox has left waiting for a connection.
	slowCreations atomic.Int64
	// refreshed is the second in which the statistics were last refreshed.
	refreshed atomic.Int64
	// dropped is the last delivery that Drop has removed.
	dropped mappings.Delivery
	// removalGrace is the constant of that name, except in tests.
	removalGrace time.Duration
	// instance tells this driver's notifications from the others'.
	instance string
}

func openDriver(ctx context.Context, db *database, config driver.Config) (*sqlDriver, error) {
	d := &sqlDriver{database: db, config: config, instance: rand.Text(), removalGrace: removalGrace}
	if err := config.Approve(ctx, d); err != nil {
		return nil, err
	}
	if _, err := db.ensureSchema(ctx, config); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{d.locateTables, d.openCitus, d.openTables} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	d.vacuum = startVacuum(ctx, db, config.Logger)
	if err := d.choosePartition(ctx); err != nil {
		d.vacuum.close()
		return nil, err
	}
	d.startSurveyor(ctx)
	return d, nil
}

// locateTables finds out which database and schema hold the tables. Every later statement names that
// schema, so that no search path, default database or temporary table of a session can lead it elsewhere.
func (d *sqlDriver) locateTables(ctx context.Context) error {
	var join mappings.JoinTransaction
	if err := d.readUnchecked(ctx, &join); err != nil {
		return err
	}
	d.location.Store(&join.Rows[0].Location)
	d.tableSchema = d.schema
	if d.schema == "" {
		var tables mappings.LocateTables
		if err := d.readUnchecked(ctx, &tables); err != nil {
			return err
		}
		if len(tables.Rows) == 0 {
			return fmt.Errorf("%w: the pool's connections differ in their default schema; name one in Options.Schema", driver.ErrInvalid)
		}
		d.tableSchema = tables.Rows[0].Name
		renderer, err := statement.CompileFound(scripts.Files(), d.spec.Syntax, d.tableSchema)
		if err != nil {
			return err
		}
		d.renderer = renderer
	}
	d.pool.Start(d.renderer)
	return nil
}

func (d *sqlDriver) Close() error {
	d.surveyor.stop()
	d.vacuum.close()
	return d.pool.Close()
}

func (*sqlDriver) Version() int { return driver.Version }

func (d *sqlDriver) OnServer() bool { return !d.spec.Embedded }

// InProcess is nil, since other processes can write even to a SQLite file.
func (*sqlDriver) InProcess() driver.InProcess { return nil }

// channel is the prefix that marks a notification's payload as meant for this partition.
func (d *sqlDriver) channel() string {
	return d.schema + ":" + strconv.FormatInt(d.newScope().partition, 10) + ":"
}

func (d *sqlDriver) Notify(ctx context.Context) error {
	if _, ok := d.pool.(engine.Listener); !ok {
		return errors.ErrUnsupported
	}
	return d.once(ctx, engine.ForReading, d.render(nil, &mappings.Notify{Payload: d.channel() + d.instance}))
}

func (d *sqlDriver) Listen(ctx context.Context, heard func()) error {
	listener, ok := d.pool.(engine.Listener)
	if !ok {
		return errors.ErrUnsupported
	}
	return listener.Listen(ctx, d.render(nil, &mappings.Listen{}), func(payload string) {
		if sender, ours := strings.CutPrefix(payload, d.channel()); ours && sender != d.instance {
			heard()
		}
	})
}
