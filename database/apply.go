package database

import (
	"context"
	"fmt"
	"slices"

	"github.com/restante-mq/restante/storage/driver"
)

// Apply usually takes three round trips at most: read what the batches depend on; write
// them and read the heads of the claimed queues; lease and commit. A step with no answer to
// wait for travels with the next, so plain sends take one. Order keys add up to three. A dialect that does not pipeline
// (SQL Server, Galera, a caller's MySQL pool) takes about one for each statement.
func (d *sqlDriver) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	var results []driver.BatchResult
	var claims []*claim
	commit, acks := d.takeDirectAcks(commit)
	tries := 0
	err := d.transact(ctx, commit.Fence, func(tx *transaction) error {
		// The limit is known only now, since connecting may have led to another server.
		if err := d.CheckSizes(commit.Batches); err != nil {
			return err
		}
		tx.useCachedQueues(commit)
		// The first try leaves two checks to the writes: a generated ID to the unique index and, where the dialect
		// can, the fence to the commit. If either fails, the next try reads what it needs to find out why.
		tries++
		known, fence := newFacts(), commit.Fence
		known.readGeneratedIDs = tries > 1
		if tries == 1 && d.spec.CommitChecksLock {
			fence = 0
		}
		err := known.read(ctx, tx.scope, tx.run, commit.Batches, fence, lockAll)
		if err != nil {
			return err
		}
		tx.lockForHandOvers(commit, known)
		results, err = tx.writeBatches(ctx, commit.Batches, known)
		if err != nil {
			return err
		}
		if err := acks.write(ctx, tx); err != nil {
			return err
		}
		tx.lockAfterWrites(commit.Claims)
		claims, err = tx.claim(ctx, commit.Claims)
		// Any other write that may wait for a lock needed a read first, which began the transaction.
		tx.insertsOnly = !tx.begun && len(acks.batches) == 0 && commit.Fence == 0
		if err == nil && commit.Fence != 0 && tx.isEmpty() { // there will be no commit to check the fence
			_, err = tx.readPartition(ctx, tx.run, commit.Fence)
		}
		return err
	})
	if err != nil {
		return driver.CommitResult{}, err
	}
	acks.judge(results)
	return driver.CommitResult{Batches: results, Claims: each(claims, (*claim).result)}, nil
}

// useCachedQueues takes all of a commit's queues from the cache at once, so that the first round trip checks them together.
func (tx *transaction) useCachedQueues(commit driver.Commit) {
	for i := range commit.Batches {
		for j := range commit.Batches[i].Inserts {
			for _, name := range commit.Batches[i].Inserts[j].Queues {
				tx.queue(name)
			}
		}
	}
	for _, claim := range commit.Claims {
		tx.queue(claim.Queue)
	}
}

// writeBatches judges the batches, and queues the writes of those that are accepted.
func (tx *transaction) writeBatches(ctx context.Context, batches []driver.Batch, known *facts) ([]driver.BatchResult, error) {
	results := driver.Judge(batches, known.Facts)
	var inserts []*driver.Insert
	var settlements []driver.Settlement
	var records []driver.RecordWrite
	for i := range batches {
		if results[i].Err == nil {
			inserts = appendNew(inserts, &batches[i], results[i])
			settlements = append(settlements, batches[i].Settlements...)
			records = append(records, batches[i].Records...)
			tx.mustWrite = tx.mustWrite || mayChangeNothing(&batches[i], results[i])
		}
	}
	if err := tx.ensureQueues(ctx, queuesOf(inserts)...); err != nil {
		return nil, err
	}
	tx.settle(settlements, known.leases)
	tx.writeChanges(batches, results, known)
	if err := tx.insert(ctx, inserts, known.staleIDs, 0); err != nil {
		return nil, err
	}
	tx.writeRecords(records, known.records)
	return results, nil
}

// mayChangeNothing reports whether all that an accepted batch asks for may be so already.
func mayChangeNothing(batch *driver.Batch, result driver.BatchResult) bool {
	return slices.Contains(result.Duplicate, true) || len(batch.Records) > 0 ||
		slices.ContainsFunc(batch.Changes, func(c driver.Change) bool { return !c.Cancel }) ||
		slices.ContainsFunc(batch.Settlements, func(s driver.Settlement) bool { return s.Action == driver.SetNote })
}

// messageOverhead is the room for the names, the note and the reason that travel with a message.
const messageOverhead = 8 << 10

// CheckSizes refuses what the server would answer by closing the connection.
func (d *sqlDriver) CheckSizes(batches []driver.Batch) error {
	traits := d.pool.Traits()
	if traits.MaxPacket == 0 {
		return nil
	}
	largest := 0
	for i := range batches {
		for j := range batches[i].Inserts {
			largest = max(largest, batches[i].Inserts[j].Size())
		}
		for j := range batches[i].Records {
			largest = max(largest, batches[i].Records[j].Size())
		}
	}
	if largest+messageOverhead > traits.MaxPacket {
		return fmt.Errorf("%w: the message needs %d bytes, and the server's %s is %d; raise it and open the store again",
			driver.ErrTooLarge, largest+messageOverhead, traits.PacketSetting, traits.MaxPacket)
	}
	return nil
}

// appendNew appends the inserts of an accepted batch that store something.
func appendNew(inserts []*driver.Insert, batch *driver.Batch, result driver.BatchResult) []*driver.Insert {
	for i := range batch.Inserts {
		if !result.Duplicate[i] && len(batch.Inserts[i].Queues) > 0 {
			inserts = append(inserts, &batch.Inserts[i])
		}
	}
	return inserts
}

func queuesOf(inserts []*driver.Insert) []string {
	var names []string
	for _, insert := range inserts {
		for _, name := range insert.Queues {
			if len(names) == 0 || names[len(names)-1] != name {
				names = append(names, name)
			}
		}
	}
	return names
}
