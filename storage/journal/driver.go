package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/tier"
)

// journalDriver is the driver of one partition. The package's comment has its invariants.
type journalDriver struct {
	driver.NoFeatures
	registry *registry
	name     name
	config   driver.Config
	settings
	journal  tier.Source
	database tier.Sink
	// users counts the stores that share the driver, under the registry's mutex.
	users int
	// stop ends the background goroutine, and waits for it.
	stop    func()
	resends resends

	// mutex guards the fields below.
	mutex async.Semaphore
	// fence is the token of the database's lock, last renewed at renewed.
	fence   driver.Fence
	renewed time.Time
	// needsRecovery is true if recover must run before the database is used.
	needsRecovery bool
	// outage, unless nil, is returned in place of using the database.
	outage error
	// prepareErr is why prepare failed since the mutex was acquired. It must not try again,
	// since it might move deliveries whose settlements are already routed to the journal.
	prepareErr error
	// copiedVersion is the version of the database's subscriptions when the settings were last copied.
	copiedVersion int64
	// copyDue is when to copy them anyway, since a change of policy leaves the version as it is.
	copyDue time.Time
	// fullProbeDue is when a probe is next to read all queues.
	fullProbeDue time.Time
	// inUse has the queues that have had a receiver since the last probe.
	inUse map[string]bool
	// frozen, unless nil, has the keys of a chunk that may or may not be in the database.
	frozen map[int64]bool
	moved  movedKeys
	// skew is how far the database's clock is ahead of the host's.
	skew time.Duration
	// chunksMoved lets Stats notice a move during its count.
	chunksMoved int
	// agedSeq is the last sequence at the previous checkpoint. The next moves messages up to it.
	agedSeq   int64
	headCache headCache
	// mayHold has each queue that the database may hold up, with a holder or a strict queue's
	// dead letter. Those need not show among the heads.
	mayHold map[string]bool
	dropped bool
}

// acquire waits for the mutex, and returns the function that releases it.
func (d *journalDriver) acquire(ctx context.Context) (func(), error) {
	if err := d.mutex.Lock(ctx); err != nil {
		return nil, err
	}
	d.prepareErr = nil
	return d.mutex.Unlock, nil
}

// withMutex runs work under the mutex, with the database prepared.
func (d *journalDriver) withMutex(ctx context.Context, work func() error) error {
	release, err := d.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	if err := d.prepare(ctx); err != nil {
		return err
	}
	return work()
}

// withFence is withMutex for a write to the database, which does not know the caller's
// fence. The check stays true, since nobody can take the broker lock without the mutex.
func (d *journalDriver) withFence(ctx context.Context, fence driver.Fence, work func() error) error {
	return d.withMutex(ctx, func() error {
		if fence != 0 {
			if _, err := d.journal.Apply(ctx, driver.Commit{Fence: fence}); err != nil {
				return err
			}
		}
		return work()
	})
}

// call uses the database, under the mutex, with a timeout that allows for sending size bytes.
// It retries while the database is busy, and notes an outage or the need to recover.
func (d *journalDriver) call(ctx context.Context, size int, use func(context.Context) error) error {
	const leastRate = 1 << 20 // bytes a second
	transfer := time.Duration(size/leastRate) * time.Second
	if transfer > lockLease/3 {
		if err := d.renewLock(ctx, lockLease+transfer); err != nil {
			return knownOutcome(err)
		}
	}
	limited, cancel := context.WithTimeout(ctx, d.timeout+transfer)
	defer cancel()
	err := use(limited)
	for errors.Is(err, driver.ErrBusy) && !errors.Is(err, driver.ErrOutcomeUnknown) && limited.Err() == nil {
		time.Sleep(5 * time.Millisecond)
		err = use(limited)
	}
	d.needsRecovery = d.needsRecovery || errors.Is(err, driver.ErrOutcomeUnknown)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case errors.Is(err, driver.ErrLockLost):
		d.needsRecovery = true
		return fmt.Errorf("%w: the journal's hold on the partition has lapsed", driver.ErrUnavailable)
	case limited.Err() != nil:
		err = fmt.Errorf("%w: no answer within %v: %w", driver.ErrUnavailable, d.timeout, err)
	}
	if errors.Is(err, driver.ErrUnavailable) {
		d.noteOutage(ctx, err)
	}
	return err
}

func (d *journalDriver) noteOutage(ctx context.Context, cause error) {
	if d.outage == nil {
		d.config.Logger.WarnContext(ctx, "the journal cannot reach the database; sends with generated IDs go on", "error", cause)
	}
	// The cause is not wrapped: it may be ErrOutcomeUnknown, and the calls that get this wrote nothing.
	d.outage = fmt.Errorf("%w behind the journal (%s)", driver.ErrUnavailable, cause.Error())
}

// prepare comes before each use of the database. It renews the lock and recovers, as needed.
func (d *journalDriver) prepare(ctx context.Context) error {
	if err := cmp.Or(d.outage, d.prepareErr); err != nil {
		return err
	}
	var err error
	if !d.needsRecovery && time.Since(d.renewed) > lockLease/3 {
		err = d.renewLock(ctx, lockLease)
	}
	if err == nil && d.needsRecovery {
		err = d.recover(ctx)
	}
	d.prepareErr = knownOutcome(err)
	return d.prepareErr
}

// knownOutcome hides ErrOutcomeUnknown in a failure of the journal's own write, since the caller's was not made.
func knownOutcome(err error) error {
	if errors.Is(err, driver.ErrOutcomeUnknown) {
		return fmt.Errorf("%w (%s)", driver.ErrUnavailable, err.Error())
	}
	return err
}

// recover brings the tiers back into agreement after a start, a lost lock or an unknown
// outcome. It takes a new fence first, so that no abandoned write can still arrive.
func (d *journalDriver) recover(ctx context.Context) error {
	d.headCache.stale, d.needsRecovery = true, true
	fence, err := d.takeLock(ctx, d.requestLock)
	d.fence = fence
	if err == nil && d.frozen != nil {
		_, err = d.moveChunk(ctx, math.MaxInt64)
	}
	if err == nil {
		err = d.copyCatalog(ctx)
	}
	d.needsRecovery = err != nil
	return err
}

func (*journalDriver) Version() int { return driver.Version }

// Examine asks only the database, since the journal always syncs.
func (d *journalDriver) Examine(ctx context.Context, largest int) ([]driver.Finding, error) {
	return d.database.Examine(ctx, largest)
}

func (d *journalDriver) TryWrite(ctx context.Context) error {
	if err := d.journal.TryWrite(ctx); err != nil {
		return err
	}
	return d.database.TryWrite(ctx)
}

// Replication is the database's. The journal's own folder has no replica.
func (d *journalDriver) Replication(ctx context.Context) (driver.Replication, error) {
	r, err := d.database.Replication(ctx)
	if r.Loss != "" {
		r.Loss += "; and "
	}
	r.Loss += "with this host's disk, all that is still in the journal"
	return r, err
}

// Repair works on the database, which may then have more to hand out.
func (d *journalDriver) Repair(ctx context.Context, request driver.RepairRequest) (driver.Damage, error) {
	damage, err := d.database.Repair(ctx, request)
	if request.DryRun || !damage.Found() {
		return damage, err
	}
	release, waitErr := d.acquire(ctx)
	if waitErr != nil {
		return damage, waitErr
	}
	defer release()
	d.headCache.stale = true
	return damage, err
}
