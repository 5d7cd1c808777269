package database

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

const (
	// raceRetries is how often a transaction that lost a race is tried again at once.
	// After that it counts as busy, and the store paces the tries.
	raceRetries     = 5
	rollbackTimeout = 5 * time.Second
)

// runner runs commands and fills in their rows, either inside a transaction or outside any.
type runner func(ctx context.Context, commands ...mappings.Command) error

// transaction is one try at a write. It queues commands, and sends them only when an answer is needed.
type transaction struct {
	scope
	sender engine.Sender
	// outbox is set if this is a savepoint in a caller's transaction.
	outbox    *outbox
	savepoint string

	queued []mappings.Command
	begun  bool
	// insertsOnly is true if it only inserts new rows, and so waits for no lock but that of a resend.
	insertsOnly bool
	// mustWrite is true if its success tells the caller that something is stored, and
	// writes if a row is sure to change. See forceWrite.
	mustWrite, writes bool
	// deadRows counts the deliveries that it takes out of their lanes for good. See vacuum.
	deadRows int
	// lockedQueues has the keys of the queues whose rows it has locked.
	lockedQueues []int64
	// handOvers are those that it has yet to do. See leave.
	handOvers []*handOver
	// locksLate is true while leave takes no lock. See lockForHandOvers.
	locksLate bool
	// reminders counts, by queue, the hand-overs that it has put off.
	reminders map[int64]int
	// moved has the keys of the deliveries that may need spans, and have none yet. See arrive.
	moved []int64

	// partitionChecked is true once the partition's key needs no further check.
	partitionChecked bool
	// cachedQueues are those that it has taken from the cache. The next round trip checks uncheckedQueues.
	cachedQueues    map[string]queueRef
	uncheckedQueues []mappings.QueueKey
	// foundQueues are those that it has read or created. They enter the cache once it has committed.
	foundQueues map[string]queueRef
}

// write runs work in a transaction, after checking the fence unless that is 0. Work may be called more than once.
func (d *sqlDriver) write(ctx context.Context, fence driver.Fence, work func(*transaction) error) error {
	return d.transact(ctx, fence, func(tx *transaction) error {
		if fence != 0 {
			if _, err := tx.readPartition(ctx, tx.run, fence); err != nil {
				return err
			}
		}
		return work(tx)
	})
}

// transact is write for work that makes the first check of the fence itself.
func (d *sqlDriver) transact(ctx context.Context, fence driver.Fence, work func(*transaction) error) error {
	return d.withKeys(ctx, func(s scope) error { return s.retry(ctx, fence, work) })
}

// writeWithoutKeys is write for work that uses no cached key, so the driver's partition need not exist.
func (d *sqlDriver) writeWithoutKeys(ctx context.Context, work func(*transaction) error) error {
	s := d.newScope()
	s.keyCache = &keyCache{partition: noPartition}
	return s.retry(ctx, 0, func(tx *transaction) error {
		tx.partitionChecked = true
		return work(tx)
	})
}

// retry tries a transaction again for as long as it has certainly failed, and another try may succeed.
func (s scope) retry(ctx context.Context, fence driver.Fence, work func(*transaction) error) error {
	for raced, reconnected := 0, 0; ; {
		err := s.try(ctx, fence, work)
		switch {
		case err == nil || ctx.Err() != nil || errors.Is(err, driver.ErrOutcomeUnknown):
			return err
		case isDeadConnection(err) && reconnected < reconnects:
			reconnected++
		case !hasFault(err, engine.Raced):
			return err
		case raced == raceRetries:
			return fmt.Errorf("%w: %w", driver.ErrBusy, err)
		default:
			raced++
			backOff(raced)
		}
	}
}

func (s scope) try(ctx context.Context, fence driver.Fence, work func(*transaction) error) error {
	conn, err := s.acquire(ctx, engine.ForWriting)
	if err != nil {
		return err
	}
	tx := &transaction{scope: s, sender: conn}
	err = work(tx)
	if err == nil {
		err = tx.commit(ctx, fence)
	}
	if err != nil {
		conn.Release(isDeadConnection(err) || !tx.rollback(ctx))
		return withQueues(err, tx.usedQueues())
	}
	conn.Release(false)
	s.cacheQueues(tx.foundQueues)
	s.vacuum.count(tx.deadRows)
	return nil
}

// add queues commands. Their rows, if any, are filled in by the next run or by the commit.
func (tx *transaction) add(commands ...mappings.Command) {
	tx.queued = append(tx.queued, commands...)
}

// run sends what is queued, and then commands.
func (tx *transaction) run(ctx context.Context, commands ...mappings.Command) error {
	tx.add(commands...)
	if len(tx.queued) == 0 {
		return nil
	}
	if err := tx.lockFile(ctx); err != nil {
		return err
	}
	statements := tx.render(tx.begin(), tx.dueChecks()...)
	statements = tx.render(statements, tx.queued...)
	tx.queued = tx.queued[:0]
	return tx.send(ctx, tx.sender, statements, false)
}

// runSteps takes several pieces of work through their steps together, with a round trip for each step that queues anything.
func runSteps[T any](ctx context.Context, tx *transaction, work []T, steps ...func(T, *transaction)) error {
	for _, step := range steps {
		for _, piece := range work {
			step(piece, tx)
		}
		if err := tx.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// lockFile begins the transaction on an embedded engine, which waits for the file's write
// lock. That must come before anything else is rendered, since rendering reads the host's clock.
func (tx *transaction) lockFile(ctx context.Context) error {
	if !tx.spec.Embedded {
		return nil
	}
	return tx.send(ctx, tx.sender, tx.begin(), false)
}

// begin returns the statements that begin the transaction, the first time that it is called.
func (tx *transaction) begin() []statement.Statement {
	if tx.begun {
		return nil
	}
	tx.begun = true
	if tx.outbox != nil {
		return tx.render(nil, &mappings.Savepoint{Name: tx.savepoint})
	}
	return tx.topology().begin(tx)
}

// dueChecks returns the checks of the cached keys that have come into use since the last round
// trip. The outbox checks its keys beforehand, since a failed check might end the caller's transaction.
func (tx *transaction) dueChecks() []mappings.Command {
	if tx.outbox != nil || tx.partitionChecked && len(tx.uncheckedQueues) == 0 {
		return nil
	}
	var checks []mappings.Command
	if !tx.partitionChecked { // first, since no survey can start after it
		checks = append(checks, tx.tablesCheck(tx.generation, true))
	}
	checks = append(checks, tx.keyChecks(tx.uncheckedQueues)...)
	tx.partitionChecked, tx.uncheckedQueues = true, nil
	return checks
}

func (tx *transaction) isEmpty() bool { return !tx.begun && len(tx.queued) == 0 }

// commit sends what is queued, the hold on the fence and the commit together.
func (tx *transaction) commit(ctx context.Context, fence driver.Fence) error {
	if err := tx.handOverKeys(ctx); err != nil {
		return err
	}
	tx.addMoved()
	tx.forceWrite()
	if tx.isEmpty() {
		return nil
	}
	if err := tx.lockFile(ctx); err != nil {
		return err
	}
	if fence != 0 {
		tx.add(&mappings.HoldFence{Partition: tx.partition, Token: int64(fence)})
	}
	return tx.topology().commit(ctx, tx, fence)
}

// sendCommit sends the last round trip. If one round trip is atomic by itself,
// plain inserts that fit in one need no BEGIN and COMMIT around them.
func (tx *transaction) sendCommit(ctx context.Context, atomicSend bool) error {
	statements := tx.render(nil, tx.dueChecks()...)
	statements = tx.render(statements, tx.queued...)
	bare := atomicSend && tx.insertsOnly && !tx.begun && tx.fit(statements) == len(statements)
	if !bare {
		var end mappings.Command = &mappings.Commit{}
		if tx.outbox != nil {
			end = &mappings.ReleaseSavepoint{}
		}
		statements = append(tx.begin(), statements...)
		statements = tx.render(statements, end)
	} else if tx.outbox == nil {
		statements = append(tx.render(nil, &mappings.LimitWaits{}), statements...)
	}
	return tx.send(ctx, tx.sender, statements, tx.outbox == nil)
}

// forceWrite makes a transaction that has found its work done write something all the same.
// What it found may be visible before it has reached a disk or a standby. A commit that
// writes waits for all that came before it, and one that does not waits for nothing.
func (tx *transaction) forceWrite() {
	if tx.mustWrite && !tx.writes {
		tx.insertAndDelete([]byte(rand.Text()))
	}
}

// insertAndDelete is a write that leaves no trace: it stores a row under each key, and deletes it again.
func (tx *transaction) insertAndDelete(keys ...[]byte) {
	digest := make([]byte, len(driver.Digest{}))
	rows := each(keys, func(key []byte) mappings.NewID { return mappings.NewID{ID: key, Digest: digest} })
	tx.add(&mappings.RememberIDs{Partition: noPartition, IDs: rows}, &mappings.ForgetIDs{Partition: noPartition, IDs: keys})
}

// rollback reports whether the connection is fit for further use.
func (tx *transaction) rollback(ctx context.Context) bool {
	if !tx.begun {
		return true
	}
	var undo mappings.Command = &mappings.Rollback{}
	if tx.outbox != nil {
		undo = &mappings.RollbackToSavepoint{Name: tx.savepoint}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
	defer cancel()
	// One at a time, since an aborted transaction cannot even prepare what follows the rollback.
	for one := range slices.Chunk(tx.render(nil, undo), 1) {
		if tx.send(ctx, tx.sender, one, false) != nil {
			return false
		}
	}
	return true
}

// topology is how a transaction begins and commits, which depends on the servers that take part in it.
type topology interface {
	begin(tx *transaction) []statement.Statement
	commit(ctx context.Context, tx *transaction, fence driver.Fence) error
}

func (tx *transaction) topology() topology {
	switch {
	case tx.onCitus():
		return citus{}
	case tx.onGalera():
		return galera{}
	default:
		return oneServer{}
	}
}

// oneServer is the ordinary topology: a file, or a server with or without replicas.
type oneServer struct{}

func (oneServer) begin(tx *transaction) []statement.Statement {
	return tx.render(nil, &mappings.Begin{}, &mappings.Tune{})
}

func (oneServer) commit(ctx context.Context, tx *transaction, _ driver.Fence) error {
	return tx.sendCommit(ctx, tx.spec.AtomicSend)
}
