package database

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// keyRefreshes is how often one call replaces the cached keys before it gives up.
const keyRefreshes = 3

// scope is the driver with the keys and the scripts of one try, which keeps them even if another call replaces the driver's.
type scope struct {
	*sqlDriver
	*keyCache
	// renderer is the dialect's, or that for Citus.
	renderer *statement.Renderer
}

func (d *sqlDriver) newScope() scope {
	return scope{d, d.keys.Load(), cmp.Or(d.citus.renderer.Load(), d.renderer)}
}

func (s scope) render(statements []statement.Statement, commands ...mappings.Command) []statement.Statement {
	return renderWith(s.renderer, statements, commands...)
}

// withKeys runs work, and again with fresh keys if those that it used were stale.
func (d *sqlDriver) withKeys(ctx context.Context, work func(scope) error) error {
	for refreshes, removals := 0, 0; ; {
		s := d.newScope()
		err := d.retryAfterRestore(ctx, func() error { return work(s) })
		if moved, err := s.movedToCitus(ctx, err); err != nil {
			return err
		} else if moved {
			continue
		}
		if !hasFault(err, engine.StaleKey) || refreshes == keyRefreshes {
			return err
		}
		removed, err := s.blameRemoval(ctx, err)
		switch {
		case err != nil:
		case !removed:
			refreshes++
			err = d.refreshKeys(ctx, s.keyCache)
		case removals == raceRetries:
			err = fmt.Errorf("%w: its queue is removed as fast as it is made", driver.ErrBusy)
		default:
			removals++
		}
		if err != nil {
			return err
		}
	}
}

// staleQueuesError is a stale key's error, with the queues that the failed try had used.
type staleQueuesError struct {
	error
	used map[string]queueRef
}

func (e staleQueuesError) Unwrap() error { return e.error }

// withQueues adds the queues that were used to an error, if it is that of a stale key.
func withQueues(err error, used map[string]queueRef) error {
	if len(used) == 0 || !hasFault(err, engine.StaleKey) {
		return err
	}
	return staleQueuesError{error: err, used: used}
}

// blameRemoval reports whether the removal of a queue explains a stale key. If so, it has forgotten that queue.
func (s scope) blameRemoval(ctx context.Context, failure error) (bool, error) {
	stale, ok := errors.AsType[staleQueuesError](failure)
	if !ok {
		return false, nil
	}
	find := mappings.FindQueues{Partition: s.partition, Names: namesOf(stale.used)}
	if err := s.read(ctx, &find); hasFault(err, engine.StaleKey) || hasFault(err, engine.Refused) { // as during a restore
		return false, nil
	} else if err != nil {
		return false, err
	}
	removed, forgotten := s.compare(stale.used, find.Rows)
	if len(removed) == 0 { // one may have been revived since, and a try with no cached queue will tell
		for name, ref := range stale.used {
			if !ref.removed {
				removed = append(removed, name)
			}
		}
	}
	s.forget(removed)
	return len(removed) > 0 && !forgotten, nil
}

// compare returns those of the queues that have been removed, given their present rows. It reports too whether
// a row has gone sooner than a removal would drop it, which means that the database has gone back in time.
func (s scope) compare(used map[string]queueRef, rows []mappings.Queue) (removed []string, forgotten bool) {
	present := make(map[string]queueRef, len(rows))
	for _, row := range rows {
		present[string(row.Name)] = refOf(row)
	}
	for name, ref := range used {
		switch now := present[name]; {
		case now.key != ref.key && !ref.removed && s.isRecent(name, s.grace()):
			forgotten = true
		case now.key != ref.key || now.removed && !ref.removed:
			removed = append(removed, name)
		}
	}
	return removed, forgotten
}

func namesOf(queues map[string]queueRef) [][]byte {
	return each(slices.Collect(maps.Keys(queues)), nameBytes)
}

// resultWithKeys is withKeys for work that gives a result.
func resultWithKeys[T any](ctx context.Context, d *sqlDriver, work func(scope) (T, error)) (result T, err error) {
	err = d.withKeys(ctx, func(s scope) (err error) {
		result, err = work(s)
		return err
	})
	return result, err
}

// refreshKeys replaces a stale cache, unless another call has. It creates the partition if that is gone too.
func (d *sqlDriver) refreshKeys(ctx context.Context, stale *keyCache) error {
	if d.keys.Load() != stale {
		return nil
	}
	if err := d.awaitTables(ctx); err != nil {
		return err
	}
	generation := d.tables.generation.Load()
	partition, err := d.openPartition(ctx)
	if err != nil {
		return err
	}
	replaced := d.keys.CompareAndSwap(stale, &keyCache{partition: partition.ID, generation: generation})
	if replaced {
		d.config.Logger.WarnContext(ctx, "the database has forgotten a key or replaced a table, as in a failover, a restore or a rebuild; carrying on",
			"partition", d.name.String())
	}
	return nil
}

// read runs commands outside a transaction, with checks of the partition's key and of the tables.
func (s scope) read(ctx context.Context, commands ...mappings.Command) error {
	return s.readQueues(ctx, nil, commands...)
}

// readQueues is read for commands that use the cached keys of queues too.
func (s scope) readQueues(ctx context.Context, queues []mappings.QueueKey, commands ...mappings.Command) error {
	checked := append(s.keyChecks(queues), commands...)
	return s.readUnchecked(ctx, append(checked, s.tablesCheck(s.generation, false))...)
}

// keyChecks returns commands that fail unless the partition and the queues still have their keys.
// The server itself fails them, which stops a commit in the same round trip.
func (s scope) keyChecks(queues []mappings.QueueKey) []mappings.Command {
	first := &mappings.CheckKeys{Partition: s.partition, Broker: []byte(s.name.Broker), Identifier: []byte(s.name.Identity)}
	commands := []mappings.Command{first}
	if len(queues) == 1 {
		first.Queue, first.Name, first.Surveyed = queues[0].Key, queues[0].Name, queues[0].Surveyed
		return commands
	}
	for part := range slices.Chunk(queues, cmp.Or(s.spec.Syntax.MaxRows, statementRows)) {
		commands = append(commands, &mappings.CheckQueues{Partition: s.partition, Count: len(part), Queues: part})
	}
	return commands
}

// errStaleKey wraps ErrUnavailable for the sake of a call that cannot begin again, such as an export.
func errStaleKey() error {
	return failure{error: fmt.Errorf("%w: %w", driver.ErrUnavailable, mappings.ErrStaleKey), fault: engine.StaleKey}
}

// queue returns a queue that the transaction has found or the cache holds. The next round trip checks a cached key.
func (tx *transaction) queue(name string) (queueRef, bool) {
	if ref, ok := tx.foundQueues[name]; ok {
		return ref, true
	}
	if ref, ok := tx.cachedQueues[name]; ok {
		return ref, true
	}
	ref, ok := tx.cachedQueue(name)
	if ok {
		if tx.cachedQueues == nil {
			tx.cachedQueues = map[string]queueRef{}
		}
		tx.cachedQueues[name] = ref
		tx.uncheckedQueues = append(tx.uncheckedQueues, ref.toCheck(name))
	}
	return ref, ok
}

// noteQueue replaces what the transaction knows of a queue, except whether it is marked as removed.
func (tx *transaction) noteQueue(name string, ref queueRef) {
	if tx.foundQueues == nil {
		tx.foundQueues = map[string]queueRef{}
	}
	ref.removed = ref.removed || tx.foundQueues[name].removed
	tx.foundQueues[name] = ref
}

// noteRow replaces all that the transaction knows of a queue.
func (tx *transaction) noteRow(row mappings.Queue) {
	delete(tx.foundQueues, string(row.Name))
	tx.noteQueue(string(row.Name), refOf(row))
}

// usedQueues returns the queues whose keys a removal may have made stale.
func (tx *transaction) usedQueues() map[string]queueRef {
	used := map[string]queueRef{}
	maps.Copy(used, tx.cachedQueues)
	for name, ref := range tx.foundQueues {
		if ref.removed {
			used[name] = ref
		}
	}
	return used
}

// unknownQueues returns the names that tx.queue does not know, sorted and without repeats.
func (tx *transaction) unknownQueues(names []string) [][]byte {
	var unknown [][]byte
	for _, name := range names {
		if _, ok := tx.queue(name); !ok {
			unknown = append(unknown, []byte(name))
		}
	}
	slices.SortFunc(unknown, bytes.Compare)
	return slices.CompactFunc(unknown, bytes.Equal)
}

// findQueues makes tx.queue know each of the queues that exists. It takes a round trip only if some are unknown.
func (tx *transaction) findQueues(ctx context.Context, names ...string) error {
	find := mappings.FindQueues{Partition: tx.partition, Names: tx.unknownQueues(names)}
	if len(find.Names) == 0 {
		return nil
	}
	err := tx.run(ctx, &find)
	for _, row := range find.Rows {
		tx.noteRow(row)
	}
	return err
}

// ensureQueues is findQueues that creates what it does not find, and revives what is marked as removed.
func (tx *transaction) ensureQueues(ctx context.Context, names ...string) error {
	if err := tx.findQueues(ctx, names...); err != nil {
		return err
	}
	if err := tx.reviveQueues(ctx, names); err != nil {
		return err
	}
	created, err := tx.createQueues(ctx, tx.partition, tx.unknownQueues(names))
	for _, row := range created {
		tx.noteRow(row)
	}
	return err
}

// reviveQueues looks the queues up again afterwards, since the sweep may have dropped one just before.
func (tx *transaction) reviveQueues(ctx context.Context, names []string) error {
	var keys []int64
	var marked [][]byte
	for _, name := range names {
		if ref := tx.foundQueues[name]; ref.removed {
			keys, marked = append(keys, ref.key), append(marked, []byte(name))
			delete(tx.foundQueues, name)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	find := mappings.FindQueues{Partition: tx.partition, Names: marked}
	err := tx.run(ctx, &mappings.ReviveQueues{Keys: keys}, &find)
	for _, row := range find.Rows {
		tx.noteRow(row)
	}
	return err
}

// createQueues adds queues that do not exist, and returns them. After a restore a new queue may get a key that
// orphaned rows still bear, and would take them for its own. Such a queue is deleted, which uses the key up, and made again.
func (tx *transaction) createQueues(ctx context.Context, partition int64, names [][]byte) (created []mappings.Queue, _ error) {
	for len(names) > 0 {
		find := mappings.FindQueues{Partition: partition, Names: names}
		withOrphans := mappings.FindUsedQueues{Partition: partition, Names: names}
		if err := tx.run(ctx, &mappings.CreateQueues{Partition: partition, Names: names}, &find, &withOrphans); err != nil {
			return nil, err
		}
		names = nil
		discard := &mappings.DiscardQueues{}
		for _, row := range find.Rows {
			if slices.Contains(withOrphans.Rows, mappings.Key{ID: row.ID}) {
				names, discard.Keys = append(names, row.Name), append(discard.Keys, row.ID)
			} else {
				created = append(created, row)
			}
		}
		if len(names) > 0 {
			tx.add(discard)
		}
	}
	return created, nil
}
