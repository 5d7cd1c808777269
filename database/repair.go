package database

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

const (
	// repairWindow is how many messages a repair holds in memory. Each window takes one scan of the deliveries.
	repairWindow = 100_000
	// repairStep is how many messages one of its transactions locks.
	repairStep = 200
)

// Repair puts right the rows that were written under a stale key: deliveries in the wrong queue or in none, and
// rows of a missing partition. It scans without locks to find candidates (this file), works out where each was
// sent (repair_diagnose.go), and then locks it, diagnoses it again and fixes it (repair_fix.go).
// Its first pass changes nothing, since any one message may prove which queue a stale key stood for.
func (d *sqlDriver) Repair(ctx context.Context, request driver.RepairRequest) (driver.Damage, error) {
	return resultWithKeys(ctx, d, func(s scope) (driver.Damage, error) {
		r := &repair{scope: s, resolver: newResolver(request), dryRun: true}
		err := r.pass(ctx)
		if err != nil && !request.DryRun {
			return driver.Damage{}, err // nothing has been put right yet
		}
		if err != nil || !r.damage.Found() {
			return r.damage, err
		}
		r.dryRun, r.damage = request.DryRun, driver.Damage{}
		err = r.pass(ctx)
		return r.damage, err
	})
}

// repair walks over the rows of all partitions.
type repair struct {
	scope
	*resolver
	dryRun bool
	damage driver.Damage
}

func (r *repair) pass(ctx context.Context) error {
	if err := r.restorePartitions(ctx); err != nil {
		return err
	}
	for low := int64(0); low < math.MaxInt64; {
		w, err := r.readWindow(ctx, low)
		if err != nil {
			return err
		}
		for seqs := slices.Sorted(maps.Keys(w.sizes)); len(seqs) > 0; {
			step := upToTotal(seqs[:min(len(seqs), repairStep)], driver.ChunkBytes, func(seq int64) int { return w.sizes[seq] })
			if err := r.fixMessages(ctx, w, step); err != nil {
				return err
			}
			seqs = seqs[len(step):]
		}
		low = w.high
	}
	return r.fixSubscriptions(ctx)
}

// read waits for locks, and works even if the driver's own partition does not exist.
func (r *repair) read(ctx context.Context, commands ...mappings.Command) error {
	return whileBusy(ctx, func() error {
		reset(commands)
		if r.partition == noPartition {
			return r.readUnchecked(ctx, commands...)
		}
		return r.scope.read(ctx, commands...)
	})
}

// write waits for locks. It does not refresh stale keys, since all that has been read is then stale too.
func (r *repair) write(ctx context.Context, work func(*transaction) error) error {
	return whileBusy(ctx, func() error { return r.retry(ctx, 0, work) })
}

func whileBusy(ctx context.Context, work func() error) error {
	for {
		err := work()
		if !errors.Is(err, driver.ErrBusy) || errors.Is(err, driver.ErrOutcomeUnknown) || ctx.Err() != nil {
			return err
		}
		backOff(50)
	}
}

// restorePartitions makes each missing partition again under its old key, so that none of its rows has to move.
func (r *repair) restorePartitions(ctx context.Context) error {
	var missing mappings.ListMissingPartitions
	if err := r.read(ctx, &missing); err != nil {
		return err
	}
	keys := each(missing.Rows, func(row mappings.MissingPartition) int64 { return row.ID })
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		name := driver.Partition{Broker: r.name.Broker, Identity: lostName(key)}
		if !r.dryRun {
			err := r.write(ctx, func(tx *transaction) error {
				read := mappings.ReadPartition{Partition: key}
				if err := tx.run(ctx, &read); err != nil || len(read.Rows) > 0 {
					return err
				}
				tx.add(&mappings.RestorePartition{Partition: key, Broker: []byte(name.Broker), Identifier: []byte(name.Identity)})
				return nil
			})
			if err != nil {
				return err
			}
		}
		r.damage.Partitions = append(r.damage.Partitions, name)
	}
	return nil
}

// window is the rows of a range of sequences, up to high. They were read without locks, which is enough to pick candidates.
type window struct {
	high int64
	// sizes has the size for each sequence that a message or a delivery bears.
	sizes      map[int64]int
	deliveries map[int64][]mappings.DeliveryRow
	queues     *queueList
}

// readWindow reads the deliveries after the messages, so that it sees all those that were committed with them.
func (r *repair) readWindow(ctx context.Context, low int64) (*window, error) {
	w := &window{high: low, sizes: map[int64]int{}, deliveries: map[int64][]mappings.DeliveryRow{}}
	for len(w.sizes) < repairWindow && w.high < math.MaxInt64 {
		scan := mappings.ScanMessageSizes{After: w.high, Limit: driver.ChunkCount}
		if err := r.read(ctx, &scan); err != nil {
			return nil, err
		}
		for _, row := range scan.Rows {
			w.sizes[row.Seq], w.high = row.Size, row.Seq
		}
		if len(scan.Rows) < scan.Limit {
			w.high = math.MaxInt64
		}
	}
	for after, more := int64(0), true; more; {
		scan := mappings.ScanDeliveryRows{After: after, Low: low, High: w.high, Limit: driver.ChunkCount}
		if err := r.read(ctx, &scan); err != nil {
			return nil, err
		}
		for _, row := range scan.Rows {
			w.deliveries[row.Seq] = append(w.deliveries[row.Seq], row)
			w.sizes[row.Seq] = max(w.sizes[row.Seq], row.Size)
			after = row.ID
		}
		more = len(scan.Rows) == scan.Limit
	}
	queues, err := readQueueList(ctx, r.read)
	if err != nil {
		return nil, err
	}
	w.queues = queues
	for _, deliveries := range w.deliveries {
		r.noteFanOut(deliveries, w.queues)
	}
	return w, nil
}

func (r *repair) fixMessages(ctx context.Context, w *window, seqs []int64) error {
	read := mappings.ReadMessageRows{Seqs: seqs}
	if err := r.read(ctx, &read); err != nil {
		return err
	}
	fixes, doubtful := r.diagnose(seqs, read.Rows, w.deliveries, w.queues)
	r.damage.Examined += len(read.Rows)
	r.damage.Doubtful += doubtful
	var candidates, keys []int64
	for _, f := range fixes {
		candidates = append(candidates, f.seq)
		keys = append(keys, each(w.deliveries[f.seq], func(row mappings.DeliveryRow) int64 { return row.ID })...)
	}
	if len(candidates) == 0 {
		return nil
	}
	var err error
	if r.dryRun {
		fixes, err = r.confirmUnlocked(ctx, candidates, keys)
	} else {
		err = r.write(ctx, func(tx *transaction) (err error) {
			tx.add(&mappings.LockDeliveries{Keys: keys}, &mappings.LockMessages{Seqs: candidates})
			fixes, err = r.confirm(ctx, tx.run, candidates, keys)
			if err != nil {
				return err
			}
			return tx.applyFixes(ctx, fixes)
		})
	}
	if err == nil {
		for _, f := range fixes {
			f.count(&r.damage)
		}
	}
	return err
}

// confirm diagnoses candidates again, by their rows as they are now. It scans for deliveries
// beyond the given keys only if a fix depends on there being no others.
func (r *repair) confirm(ctx context.Context, run runner, seqs, keys []int64) ([]fix, error) {
	messages := mappings.ReadMessageRows{Seqs: seqs}
	if err := run(ctx, &messages); err != nil {
		return nil, err
	}
	for complete := false; ; complete = true {
		read := mappings.ReadDeliveryRows{Keys: keys}
		if err := run(ctx, &read); err != nil {
			return nil, err
		}
		queues, err := readQueueList(ctx, run)
		if err != nil {
			return nil, err
		}
		deliveries := map[int64][]mappings.DeliveryRow{}
		for _, row := range read.Rows {
			deliveries[row.Seq] = append(deliveries[row.Seq], row)
		}
		fixes, _ := r.diagnose(seqs, messages.Rows, deliveries, queues)
		if complete || !slices.ContainsFunc(fixes, fix.recounts) {
			return fixes, nil
		}
		find := mappings.FindDeliveriesOf{Seqs: seqs}
		if err := run(ctx, &find); err != nil {
			return nil, err
		}
		keys = each(find.Rows, idOf)
	}
}

// confirmUnlocked is confirm for a pass that locks nothing. It passes over a message
// that was acknowledged or adopted while its deliveries were read.
func (r *repair) confirmUnlocked(ctx context.Context, seqs, keys []int64) ([]fix, error) {
	fixes, err := r.confirm(ctx, r.read, seqs, keys)
	if err != nil || len(fixes) == 0 {
		return nil, err
	}
	again := mappings.ReadMessageRows{Seqs: seqs}
	err = r.read(ctx, &again)
	messages := index(again.Rows, func(m *mappings.MessageRow) int64 { return m.Seq })
	return slices.DeleteFunc(fixes, func(f fix) bool {
		before, after := f.message, messages[f.seq]
		if before == nil || after == nil {
			return before != after
		}
		return before.Refs != after.Refs || before.Partition != after.Partition || !slices.Equal(before.ID, after.ID)
	}), err
}

// fixSubscriptions moves the subscriptions of a missing queue to the queue that its messages have gone to.
func (r *repair) fixSubscriptions(ctx context.Context) error {
	queues, err := readQueueList(ctx, r.read)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(queues.subscriptions)) {
		target, lost := r.subscriptionsTarget(key, queues, r.partition)
		if !lost {
			continue
		}
		if !r.dryRun {
			if err := r.write(ctx, func(tx *transaction) error { return tx.moveSubscriptions(ctx, key, target) }); err != nil {
				return err
			}
		}
		r.damage.Subscriptions += len(queues.subscriptions[key])
		reportQueue(&r.damage, target.name)
	}
	return nil
}
