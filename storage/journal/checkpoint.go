package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
)

const (
	// probeInterval is the longest time between looks at the database.
	probeInterval = time.Second
	// fullProbePause is the time, for each queue, between the probes that read them all. The others read those in use.
	fullProbePause = 6 * time.Millisecond
)

// start treats the oldest chunk as frozen, since the last process may have died while moving it.
func (d *journalDriver) start(ctx context.Context) error {
	d.mutex, d.frozen, d.headCache.due = async.NewMutex(), map[int64]bool{}, map[string]time.Time{}
	d.mayHold, d.inUse = map[string]bool{}, map[string]bool{}
	d.moved = movedKeys{byJournalKey: map[int64]*movedDelivery{}, byDatabaseKey: map[int64]*movedDelivery{}}
	if err := d.recover(ctx); err != nil {
		return err
	}
	if err := d.refreshHeads(ctx); err != nil {
		return err
	}
	d.stop = async.Background(ctx, d.runBackground)
	return nil
}

func (d *journalDriver) runBackground(ctx context.Context) {
	probes, checkpoints := time.Tick(probeInterval), time.Tick(d.checkpoint)
	for warned := false; ; {
		var err error
		select {
		case <-probes:
			_ = d.probe(ctx) // an outage is logged as it begins, and the checkpoint meets any other failure
			continue
		case <-checkpoints:
			err = d.runCheckpoint(ctx)
		case <-ctx.Done():
			return
		}
		failed := err != nil && ctx.Err() == nil && !errors.Is(err, driver.ErrUnavailable)
		if failed && !warned {
			d.config.Logger.ErrorContext(ctx, "the checkpoint fails, so messages stay in the journal", "error", err)
		}
		warned = failed
	}
}

// probe notices the start and end of an outage, and changes made to the database without the
// journal. It releases the mutex while it waits, so that a database that hangs holds up nobody.
func (d *journalDriver) probe(ctx context.Context) error {
	release, err := d.acquire(ctx)
	if err != nil {
		return err
	}
	down := d.outage != nil
	d.needsRecovery = d.needsRecovery || down
	release()
	version, pingErr := d.ping(ctx, down)
	release, err = d.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	switch {
	case pingErr != nil && ctx.Err() == nil:
		d.noteOutage(ctx, pingErr)
	case pingErr == nil && down:
		d.config.Logger.InfoContext(ctx, "the journal has reached the database again")
		d.outage = nil
	}
	inUse := slices.Collect(maps.Keys(d.inUse))
	clear(d.inUse)
	if err := d.prepare(ctx); err != nil {
		return err
	}
	if version == d.copiedVersion && time.Now().Before(d.fullProbeDue) {
		return d.checkQueues(ctx, inUse)
	}
	d.headCache.stale = true
	if err := d.refreshHeads(ctx); err != nil || version == d.copiedVersion && time.Now().Before(d.copyDue) {
		return err
	}
	return d.copyCatalog(ctx)
}

// checkQueues reads the heads and the settings of some queues.
func (d *journalDriver) checkQueues(ctx context.Context, queues []string) error {
	if err := d.refreshHeads(ctx); err != nil || len(queues) == 0 {
		return err
	}
	if err := d.readHeads(ctx, queues); err != nil {
		return err
	}
	_, err := d.copyQueues(ctx, driver.Named(queues...))
	return err
}

// ping returns the version of the database's subscriptions. A database that was down must
// also take a write, since it may answer reads while its commits hang.
func (d *journalDriver) ping(ctx context.Context, down bool) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	if down {
		if _, err := d.takeLock(ctx, d.database.Lock); err != nil {
			return 0, err
		}
	}
	catalog, err := d.database.Catalog(ctx, driver.Named())
	return catalog.Version, err
}

// runCheckpoint moves what was there at the previous checkpoint. It releases the mutex between chunks.
func (d *journalDriver) runCheckpoint(ctx context.Context) error {
	status, err := d.journal.Status(ctx)
	for more := true; more && err == nil; {
		err = d.withMutex(ctx, func() (err error) {
			more, err = d.moveChunk(ctx, d.agedSeq)
			if !more && err == nil {
				d.agedSeq = status.Last
				d.moved.forgetLapsed()
				err = d.refreshHeads(ctx)
			}
			return err
		})
	}
	return err
}

// moveAll moves all that the journal holds now. It needs the mutex.
func (d *journalDriver) moveAll(ctx context.Context) error {
	_, err := d.moveUpTo(ctx, math.MaxInt)
	return err
}

// moveUpTo is moveAll that stops after some chunks, and reports whether any are left.
func (d *journalDriver) moveUpTo(ctx context.Context, chunks int) (more bool, _ error) {
	status, err := d.journal.Status(ctx)
	for more = true; more && err == nil && chunks > 0; chunks-- {
		err = d.prepare(ctx)
		if err == nil {
			more, err = d.moveChunk(ctx, status.Last)
		}
	}
	return more, knownOutcome(err)
}

// moveChunk moves one chunk of the messages with sequences up to last. It needs the mutex.
func (d *journalDriver) moveChunk(ctx context.Context, last int64) (more bool, err error) {
	chunk, err := d.journal.ReadOldest(ctx, last)
	if err != nil {
		return false, err
	}
	if len(chunk.Messages)+len(chunk.RememberedIDs) == 0 {
		d.frozen = nil
		return false, nil
	}
	var keys map[int64]int64
	d.expectChunk(chunk)
	err = d.call(ctx, chunkSize(chunk), func(ctx context.Context) error {
		asked := time.Now()
		there, err := d.database.Now(ctx)
		if err == nil {
			d.noteClock(asked, there)
			keys, err = d.database.Checkpoint(ctx, chunk, d.skew, d.fence)
		}
		return err
	})
	if errors.Is(err, driver.ErrConflict) {
		return false, fmt.Errorf("%w; it was sent there without the journal, so receive or purge it the same way", err)
	} else if err != nil && !errors.Is(err, driver.ErrOutcomeUnknown) {
		return false, err
	}
	// The new keys are noted even if the outcome is unknown. Should the chunk not have
	// arrived, writing it again replaces them before they are used.
	frozen := map[int64]bool{}
	for _, message := range chunk.Messages {
		for _, delivery := range message.Deliveries {
			frozen[delivery.Key] = true
			if key, held := keys[delivery.Key]; held {
				d.moved.add(&movedDelivery{journalKey: delivery.Key, databaseKey: key, token: delivery.Token, leaseEnds: chunk.Now.Add(max(0, delivery.Due.Sub(chunk.Now)))})
			}
		}
	}
	if err == nil {
		err = d.journal.Discard(context.WithoutCancel(ctx), chunk)
	}
	if err != nil {
		d.frozen, d.needsRecovery = frozen, true
		return false, err
	}
	d.frozen = nil
	d.chunksMoved++
	return chunk.More, d.blockAgain(ctx, chunk)
}

func chunkSize(chunk driver.Chunk) (size int) {
	for _, message := range chunk.Messages {
		size += message.Size()
	}
	for _, record := range chunk.Records {
		size += record.Size()
	}
	return size
}

// noteClock takes a reading of the database's clock, made between asked and now. It moves the skew only as
// far as the reading proves it wrong, so that a slow answer is not mistaken for a difference between the clocks.
func (d *journalDriver) noteClock(asked, there time.Time) {
	d.skew = min(max(d.skew, time.Until(there)), there.Sub(asked))
}

// makeRoom moves chunks while the journal is at its limit.
func (d *journalDriver) makeRoom(ctx context.Context) error {
	for {
		status, err := d.journal.Status(ctx)
		if err != nil || status.Bytes < d.limit {
			return err
		}
		err = d.withMutex(ctx, func() error {
			_, err := d.moveChunk(ctx, status.Last)
			return err
		})
		if err != nil {
			return fmt.Errorf("%w: the journal is full at its limit of %s, and no checkpoint succeeds (%s)",
				driver.ErrUnavailable, humanize.IBytes(uint64(d.limit)), err.Error())
		}
	}
}

// finish moves everything and releases the database's lock. It tries even during an outage.
func (d *journalDriver) finish() error {
	d.stop()
	if d.dropped {
		return nil
	}
	ctx := context.Background()
	d.outage = nil
	err := d.withMutex(ctx, func() error { return d.moveAll(ctx) })
	if err != nil {
		return fmt.Errorf("what the journal holds stays there until it is opened again: %w", err)
	}
	return d.releaseLock(ctx)
}
