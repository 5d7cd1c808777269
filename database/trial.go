package database

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// trialBody is the size of a trial's message. It is enough to make SQLite write to its disk before a commit.
const trialBody = 128 << 10

var errTrialOver = errors.New("the trial is over")

// TryWrite commits a transaction that changes nothing, since some servers refuse or stall only at
// the commit. Then it sends, receives and acknowledges a message in one that it rolls back.
func (d *sqlDriver) TryWrite(ctx context.Context) error {
	if !d.config.ReadOnly || d.spec.ConnectForTrial == nil {
		return d.tryWrite(ctx)
	}
	pool, implied, err := d.spec.ConnectForTrial(d.config.DSN)
	if err != nil {
		return err
	}
	writer := &sqlDriver{config: d.config, name: d.name, vacuum: d.vacuum, database: &database{
		spec: d.spec, renderer: d.renderer, pool: pool, schema: d.schema, tableSchema: d.tableSchema,
	}}
	var read mappings.ReadSettings
	if err = writer.readUnchecked(ctx, &read); err == nil {
		settings := read.Values()
		maps.Copy(settings, implied)
		err = d.spec.Inspect(settings)
	}
	if err == nil {
		err = writer.tryWrite(ctx)
	}
	return errors.Join(err, pool.Close())
}

func (d *sqlDriver) tryWrite(ctx context.Context) error {
	if err := d.checkRollback(ctx); err != nil {
		return err
	}
	err := d.writeWithoutKeys(ctx, func(tx *transaction) error {
		tx.mustWrite = d.spec.TracelessCommit
		return tx.run(ctx, &mappings.ReadClock{})
	})
	if err == nil {
		err = d.writeWithoutKeys(ctx, func(tx *transaction) error { return tx.passMessage(ctx) })
	}
	if errors.Is(err, errTrialOver) {
		return nil
	}
	return err
}

// checkRollback refuses a trial that would leave rows behind.
func (d *sqlDriver) checkRollback(ctx context.Context) error {
	findings, err := d.findHazards(ctx, d.readUnchecked)
	for _, f := range findings {
		if slices.ContainsFunc(d.spec.Hazards, func(h engine.Hazard) bool { return h.NoRollback && h.Setting == f.Setting }) {
			return fmt.Errorf("%w: %s cannot roll a write back", errors.ErrUnsupported, f.Value)
		}
	}
	return err
}

// passMessage takes a message through a new queue. It always fails, with errTrialOver if all went well.
func (tx *transaction) passMessage(ctx context.Context) error {
	partition, err := tx.ensurePartition(ctx, tx.run)
	if err != nil {
		return err
	}
	tx.keyCache = &keyCache{partition: partition.ID}
	queue := "trial-" + rand.Text()
	content := driver.Content{ID: queue, Body: make([]byte, min(trialBody, tx.budget()))}
	if err := tx.runBatch(ctx, driver.Batch{Inserts: []driver.Insert{{Content: content, Queues: []string{queue}}}}); err != nil {
		return err
	}
	claims, err := tx.claim(ctx, []driver.Claim{{
		Queue: queue, Token: 1, FirstToken: 1, Scan: 1, Receivers: []driver.Receiver{{Count: 1, Bytes: trialBody, Lease: time.Hour}},
	}})
	if err == nil {
		err = tx.run(ctx)
	}
	if err != nil {
		return err
	}
	received := slices.Concat(claims[0].result().Deliveries...)
	if len(received) != 1 {
		return errors.New("the database took a message, and did not hand it out again")
	}
	ack := driver.Settlement{Queue: queue, Key: received[0].Key, Token: received[0].Token, Action: driver.Ack}
	if err := tx.runBatch(ctx, driver.Batch{Settlements: []driver.Settlement{ack}}); err != nil {
		return err
	}
	return errTrialOver
}

func (tx *transaction) runBatch(ctx context.Context, batch driver.Batch) error {
	batches, known := []driver.Batch{batch}, newFacts()
	if err := known.read(ctx, tx.scope, tx.run, batches, 0, lockAll); err != nil {
		return err
	}
	results, err := tx.writeBatches(ctx, batches, known)
	if err != nil {
		return err
	}
	if results[0].Err != nil {
		return results[0].Err
	}
	return tx.run(ctx)
}
