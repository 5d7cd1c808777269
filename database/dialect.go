package database

import (
	"cmp"
	"context"
	"fmt"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/scripts"
	"github.com/restante-mq/restante/storage/driver"
)

// Dialect is one SQL engine. Each dialect's package has a function that returns its own.
type Dialect struct {
	spec engine.Spec
}

// NewDialect is for the dialects' packages.
func NewDialect(spec engine.Spec) *Dialect { return &Dialect{spec: spec} }

// Open is a [driver.Opener].
func (d *Dialect) Open(ctx context.Context, config driver.Config) (driver.Driver, error) {
	db, err := d.connect(ctx, config)
	if err != nil {
		return nil, err
	}
	opened, err := openDriver(ctx, db, config)
	if err != nil {
		return nil, db.abandon(err)
	}
	return opened, nil
}

func (d *Dialect) compile(syntax statement.Syntax, schema string) (*statement.Renderer, error) {
	if schema != "" && d.spec.Embedded {
		return nil, fmt.Errorf("%w: %s has no schemas, but %q was given", driver.ErrInvalid, d.spec.Name, schema)
	}
	renderer, err := statement.Compile(scripts.Files(), syntax, schema)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	return renderer, nil
}

// Schema checks the configuration's DSN without connecting. It returns the configuration's schema, or else any that the DSN names.
func (d *Dialect) Schema(config driver.Config) (string, error) {
	if d.spec.CheckDSN == nil {
		return config.Schema, nil
	}
	schema, err := d.spec.CheckDSN(config.DSN)
	return cmp.Or(config.Schema, schema), err
}

// connect opens a pool, and does not look at the tables. With a context that has ended, it only checks the configuration.
func (d *Dialect) connect(ctx context.Context, config driver.Config) (*database, error) {
	schema, err := d.Schema(config)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", d.spec.Name, err)
	}
	renderer, err := d.compile(d.spec.Syntax, schema)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	db := &database{spec: d.spec, renderer: renderer, schema: schema}
	readOnly := config.ReadOnly && d.spec.ConnectReadOnly != nil
	if readOnly {
		db.pool, err = d.spec.ConnectReadOnly(config.DSN)
	} else {
		db.pool, err = d.spec.Connect(ctx, config.DSN)
	}
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", d.spec.Name, err)
	}
	if !readOnly {
		if err := db.inspect(ctx); err != nil {
			return nil, db.abandon(err)
		}
	}
	db.opened = true
	return db, nil
}

// inspect checks the settings of a connection that writes.
func (db *database) inspect(ctx context.Context) error {
	if db.pool.DB().Stats().MaxOpenConnections == 1 {
		return fmt.Errorf("%w: the pool allows one connection, and the store needs two: raise SetMaxOpenConns", driver.ErrInvalid)
	}
	var read mappings.ReadSettings
	if err := db.once(ctx, engine.ForWriting, db.renderer.Render(nil, &read)); err != nil || db.spec.Inspect == nil {
		return err
	}
	return db.spec.Inspect(read.Values())
}
