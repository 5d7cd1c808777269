package database

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

const (
	// outboxTries bounds the wait for a row that a renewal or a sweep has locked.
	outboxTries = 50
	// outsideTimeout bounds the wait for one of the store's own connections. Behind a pooler, or
	// at the server's limit, there may be none until the caller's transaction ends.
	outsideTimeout = 30 * time.Second
	// creationTimeout is that bound for creating a queue, which the caller's transaction can do instead.
	creationTimeout = 2 * time.Second
)

// outbox is one call's use of a caller's transaction.
//
// It must not harm that transaction, so it writes under a savepoint. It must not stall others for as
// long as the transaction lasts, so it locks little. The transaction's snapshot may also be old, and
// on MySQL nothing reads past it without a lasting lock. So what must be current is read outside the
// transaction, on one of the store's own connections.
type outbox struct {
	scope
	sender  engine.Sender
	session mappings.Session
	// galeraConnection is the number of the transaction's connection on its Galera node.
	galeraConnection int64
	// races counts the tries that have met a duplicate key, a deadlock or a row that is newer than the snapshot.
	races int
	// doubtful has the IDs that the last try took for new although one view had them, and taken those that were not new.
	doubtful []string
	taken    map[string]bool
}

func (d *sqlDriver) CatalogIn(ctx context.Context, callers driver.Transaction) (driver.Catalog, error) {
	o, err := d.join(ctx, callers)
	if err != nil {
		return driver.Catalog{}, err
	}
	if err := o.checkKeys(ctx, nil); err != nil {
		return driver.Catalog{}, err
	}
	return o.catalog(ctx, o.readCommitted, driver.QueueFilter{})
}

func (d *sqlDriver) ApplyIn(ctx context.Context, callers driver.Transaction, batch driver.Batch, fence driver.Fence) (driver.BatchResult, error) {
	o, err := d.join(ctx, callers)
	if err != nil {
		return driver.BatchResult{}, err
	}
	if err := o.CheckSizes([]driver.Batch{batch}); err != nil {
		return driver.BatchResult{}, err
	}
	if err := o.checkKeys(ctx, queuesOf(each(batch.Inserts, func(insert driver.Insert) *driver.Insert { return &insert }))); err != nil {
		return driver.BatchResult{}, err
	}
	for try := 1; ; try++ {
		tx := o.newTransaction()
		result, err := o.apply(ctx, tx, batch, fence)
		if err == nil {
			return result, nil
		}
		// Without a savepoint to return to, the error may have ended the caller's transaction.
		intact := tx.rollback(ctx) && (tx.begun || !tx.insertsOnly)
		if !intact || try == outboxTries || !hasFault(err, engine.Raced) && !errors.Is(err, driver.ErrBusy) {
			return driver.BatchResult{}, err
		}
		if hasFault(err, engine.Raced) {
			o.races++
			if err := o.askIndex(ctx); err != nil {
				return driver.BatchResult{}, err
			}
		}
		backOff(try)
	}
}

func (o *outbox) newTransaction() *transaction {
	return &transaction{scope: o.scope, sender: o.sender, outbox: o, savepoint: rand.Text()}
}

// run sends commands that need no savepoint.
func (o *outbox) run(ctx context.Context, commands ...mappings.Command) error {
	return o.send(ctx, o.sender, o.render(nil, commands...), false)
}

// seesCommits reports whether each statement of the transaction sees all that has been committed.
func (o *outbox) seesCommits() bool { return o.session.SeesCommits != 0 }

// readCommitted reads what is committed now.
func (o *outbox) readCommitted(ctx context.Context, commands ...mappings.Command) error {
	if o.seesCommits() {
		return o.run(ctx, commands...)
	}
	return o.readOutside(ctx, commands...)
}

func (o *outbox) readOutside(ctx context.Context, commands ...mappings.Command) error {
	return outside(ctx, func(ctx context.Context) error { return o.readUnchecked(ctx, commands...) })
}

// outside does work on the store's own connections while a caller's transaction waits.
func outside(ctx context.Context, work func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, outsideTimeout)
	defer cancel()
	err := work(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: the store needs a connection beside the transaction, and had no answer on one within %v; "+
			"see that the server or its pooler has one to spare: %w", driver.ErrUnavailable, outsideTimeout, err)
	}
	return err
}

// apply is one try.
func (o *outbox) apply(ctx context.Context, tx *transaction, batch driver.Batch, fence driver.Fence) (driver.BatchResult, error) {
	committed, refusal, err := o.prepare(ctx, batch, fence)
	if err != nil || refusal != nil {
		return driver.BatchResult{Err: refusal}, err
	}
	batch.Version = 0 // prepare has checked it
	batches, known := []driver.Batch{batch}, newFacts()
	if o.seesCommits() {
		err = known.read(ctx, o.scope, tx.run, batches, 0, lockAll)
	} else {
		refusal, err = o.readPastSnapshot(ctx, tx, batches, known, committed)
	}
	results := []driver.BatchResult{{Err: refusal}}
	if err == nil && refusal == nil {
		results, err = tx.writeBatches(ctx, batches, known)
	}
	if err != nil {
		return driver.BatchResult{}, err
	}
	// The caller may go on to ask for the key of its own last insert, as with LAST_INSERT_ID().
	if o.session.LastKey != 0 && len(batch.Inserts)+len(batch.Records) > 0 {
		tx.add(&mappings.RestoreLastKey{Key: o.session.LastKey})
	} else if results[0].Err != nil && tx.rollback(ctx) { // which frees its locks, on most engines
		return results[0], nil
	}
	tx.insertsOnly = !tx.begun && fence == 0
	return results[0], tx.commit(ctx, fence)
}

// prepare judges the batch by what is committed, without a lock that would last, and creates its new queues.
func (o *outbox) prepare(ctx context.Context, batch driver.Batch, fence driver.Fence) (committed *facts, refusal, err error) {
	toRead := batch
	if o.seesCommits() {
		toRead.Inserts, toRead.Changes, toRead.Records = nil, nil, nil // these are read once, with the locks
	}
	committed = newFacts()
	if err := committed.read(ctx, o.scope, o.readCommitted, []driver.Batch{toRead}, fence, lockNothing); err != nil {
		return nil, nil, err
	}
	// IDs, changes and records are judged once the caller's view is known too.
	batch.Changes, batch.Records = nil, nil
	withoutIDs := committed.Facts
	withoutIDs.Digests = map[string]driver.Digest{}
	result := driver.Judge([]driver.Batch{batch}, withoutIDs)[0]
	if result.Err != nil {
		return nil, result.Err, nil
	}
	return committed, nil, o.createQueues(ctx, fence, queuesOf(appendNew(nil, &batch, result)))
}

// createQueues commits new queues outside the caller's transaction, since other producers would
// have to wait for that. Any that it does not create are created in the transaction after all.
func (o *outbox) createQueues(ctx context.Context, fence driver.Fence, queues []string) error {
	unknown := func(name string) bool {
		_, known := o.cachedQueue(name)
		return !known
	}
	if o.spec.Embedded || !slices.ContainsFunc(queues, unknown) {
		return nil
	}
	create := func(ctx context.Context) error {
		return o.write(ctx, fence, func(own *transaction) error { return own.ensureQueues(ctx, queues...) })
	}
	if !o.seesCommits() {
		return outside(ctx, create)
	}
	return o.createUnlessSlow(ctx, create)
}

// createUnlessSlow stops waiting for a creation that gets no connection, but lets it go on, so that
// later calls find the queues cached. Until it has ended, no other call starts one.
func (o *outbox) createUnlessSlow(ctx context.Context, create func(context.Context) error) error {
	if o.slowCreations.Load() > 0 {
		return nil
	}
	done := make(chan error, 1)
	go func() { done <- outside(context.WithoutCancel(ctx), create) }()
	select {
	case err := <-done:
		if errors.Is(err, driver.ErrBusy) { // an open transaction, perhaps this one, has created them
			return nil
		}
		return err
	case <-time.After(creationTimeout):
		o.slowCreations.Add(1)
		go func() {
			<-done // nothing depends on it any more
			o.slowCreations.Add(-1)
		}()
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// join checks that a caller's transaction is on the store's database, and will commit durably.
func (d *sqlDriver) join(ctx context.Context, tx driver.Transaction) (*outbox, error) {
	callers, ok := tx.(callerTx)
	if !ok {
		return nil, fmt.Errorf("%w: the transaction is not that of a SQL database", driver.ErrInvalid)
	}
	if callers.refusal != nil {
		return nil, callers.refusal
	}
	o := &outbox{scope: d.newScope(), sender: callers.sender, taken: map[string]bool{}}
	if d.spec.Shield != nil {
		o.sender = d.spec.Shield(o.sender)
	}
	// A file without our tables refuses the lock. That error waits, since checkServer explains it better.
	lockErr := o.run(ctx, &mappings.LockFile{})
	if lockErr != nil && !hasFault(lockErr, engine.Refused) {
		return nil, lockErr
	}
	var join mappings.JoinTransaction
	if err := o.run(ctx, &join); err != nil {
		return nil, err
	}
	o.session = join.Rows[0]
	if o.session.Standby != 0 {
		return nil, fmt.Errorf("%w: the transaction is on a standby; begin it on the primary", driver.ErrUnavailable)
	}
	// We cannot change the setting for a while: if the transaction ended meanwhile, the caller's pool would keep ours.
	if o.session.Lacks != "" {
		return nil, fmt.Errorf("%w: the outbox needs a transaction whose session has %s; set that in the pool's DSN", driver.ErrInvalid, o.session.Lacks)
	}
	if err := cmp.Or(o.checkServer(ctx), lockErr); err != nil {
		return nil, err
	}
	if err := o.checkDefaultSchema(ctx); err != nil {
		return nil, err
	}
	if err := o.checkDurability(ctx); err != nil {
		return nil, err
	}
	return o, o.joinCitus(ctx)
}

// checkServer checks that the transaction is on the store's server, or on any node of its Galera cluster.
func (o *outbox) checkServer(ctx context.Context) error {
	if !o.onGalera() {
		err := o.checkLocation(ctx)
		if !o.onGalera() { // that check may have led the store to a cluster
			return err
		}
	}
	return o.joinGalera(ctx)
}

// checkLocation compares what the running servers say of themselves. No row would do, since a copy has all the same rows.
func (o *outbox) checkLocation(ctx context.Context) error {
	theirs, own := o.session.Location, *o.location.Load()
	if theirs == own || o.spec.Embedded && sameFile(theirs, own) {
		return nil
	}
	if o.spec.Embedded {
		return o.errAnotherDatabase(theirs)
	}
	// The server may have restarted or failed over. Ask in a transaction, which a proxy sends to the primary.
	var join mappings.JoinTransaction
	err := outside(ctx, func(ctx context.Context) error {
		return o.writeWithoutKeys(ctx, func(tx *transaction) error {
			join.Reset()
			return tx.run(ctx, &join)
		})
	})
	if err != nil {
		return err
	}
	o.location.Store(&join.Rows[0].Location)
	if theirs != join.Rows[0].Location {
		return o.errAnotherDatabase(theirs)
	}
	return nil
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// checkDefaultSchema is for MySQL, where a transaction spans the server's databases. One whose
// default database has a store of its own was most likely meant for that store.
func (o *outbox) checkDefaultSchema(ctx context.Context) error {
	schema := o.session.DefaultSchema
	if schema == "" || schema == o.tableSchema || o.schema != "" {
		return nil
	}
	find := mappings.FindSchema{Schema: schema}
	if err := o.run(ctx, &find); err != nil || find.Rows[0].HasTable == 0 {
		return err
	}
	return o.errAnotherDatabase(schema)
}

func (o *outbox) errAnotherDatabase(which string) error {
	return fmt.Errorf("%w: the transaction is on another database (%q) than the store (%v); begin it on the store's",
		driver.ErrInvalid, which, o.pool)
}

// checkDurability is for an embedded engine, where each connection has its own setting for syncs.
func (o *outbox) checkDurability(ctx context.Context) error {
	if !o.spec.Embedded || o.config.AcceptDataLoss {
		return nil
	}
	findings, err := o.findHazards(ctx, o.run)
	if err != nil || len(findings) == 0 {
		return err
	}
	f := findings[0]
	return fmt.Errorf("%w: the transaction's connection has %s = %s, so %s; %s, or set Options.AcceptDataLoss",
		storage.ErrNotDurable, f.Setting, f.Value, f.Risk, f.Remedy)
}

// checkKeys replaces the outbox's cached keys if they are stale. They then hold until
// the caller's transaction ends, since that does not outlive a failover or a restore.
func (o *outbox) checkKeys(ctx context.Context, queues []string) error {
	used, recent := map[string]queueRef{}, true
	for _, name := range queues {
		if ref, known := o.cachedQueue(name); known {
			used[name], recent = ref, recent && o.isRecent(name, o.grace())
		}
	}
	var valid bool
	var err error
	if o.seesCommits() || recent {
		valid, err = o.keysAreValid(ctx, o.run, used, o.seesCommits())
	}
	if err == nil && !valid && !o.seesCommits() { // the rows may be newer than its snapshot
		valid, err = o.keysAreValid(ctx, o.readOutside, used, true)
	}
	if err == nil {
		err = o.run(ctx, o.tablesCheck(o.generation, false))
	}
	stale := hasFault(err, engine.StaleKey) || err == nil && !valid
	switch {
	case hasFault(err, engine.Refused):
		return outside(ctx, func(ctx context.Context) error { return o.blameRestore(ctx, err) })
	case !stale:
		return err
	case o.spec.Embedded: // only this transaction can write, and it may yet roll back, so the new keys stay its own
		partition, err := o.ensurePartition(ctx, o.run)
		o.keyCache = &keyCache{partition: partition.ID}
		return err
	}
	err = outside(ctx, func(ctx context.Context) error { return o.refreshKeys(ctx, o.keyCache) })
	o.scope = o.newScope()
	return err
}

// keysAreValid reads the keys and compares them here, since a statement that failed might end the caller's
// transaction. If run reads what is current, it also forgets the queues that have been removed.
func (o *outbox) keysAreValid(ctx context.Context, run runner, used map[string]queueRef, current bool) (bool, error) {
	partition := mappings.FindPartitionKey{Broker: []byte(o.name.Broker), Identifier: []byte(o.name.Identity)}
	found := &mappings.FindQueues{Partition: o.partition, Names: namesOf(used)}
	var find mappings.Command = found
	if !current {
		find = (*mappings.FindQueueKeys)(found)
	}
	if err := run(ctx, &partition, find); err != nil {
		return false, err
	}
	removed, forgotten := o.compare(used, found.Rows)
	if forgotten || !slices.Contains(partition.Rows, mappings.Key{ID: o.partition}) {
		return false, nil
	}
	if !current {
		return len(removed) == 0, nil
	}
	o.forget(removed)
	if !o.seesCommits() {
		for _, name := range removed {
			delete(used, name)
		}
		o.cacheQueues(used) // which makes them recent
	}
	return true, nil
}
