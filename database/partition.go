package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

func (d *sqlDriver) findPartition(ctx context.Context, run runner, p driver.Partition) (mappings.Partition, error) {
	find := mappings.FindPartition{Broker: []byte(p.Broker), Identifier: []byte(p.Identity)}
	if err := run(ctx, &find); err != nil {
		return mappings.Partition{}, err
	}
	if len(find.Rows) == 0 {
		return mappings.Partition{}, fmt.Errorf("partition %q: %w", p, driver.ErrNotFound)
	}
	return find.Rows[0], nil
}

// choosePartition picks the driver's partition as it opens. That of a read-only store may be missing.
func (d *sqlDriver) choosePartition(ctx context.Context) error {
	name, err := d.config.ChoosePartition(ctx, d)
	if err != nil {
		return err
	}
	d.name = name
	partition, err := d.openPartition(ctx)
	d.keys.Store(&keyCache{partition: partition.ID, generation: d.tables.generation.Load()})
	if d.config.ReadOnly && errors.Is(err, driver.ErrNotFound) {
		return nil
	}
	return err
}

// openPartition finds the driver's partition, or creates it unless the store is read-only.
// It waits if another process is creating it.
func (d *sqlDriver) openPartition(ctx context.Context) (mappings.Partition, error) {
	partition, err := d.findPartition(ctx, d.read, d.name)
	if d.config.ReadOnly || !errors.Is(err, driver.ErrNotFound) {
		return partition, err
	}
	if d.keys.Load() != nil { // the store is open, so the database has forgotten the partition
		if err := d.config.Rejoin(ctx, d); err != nil {
			return partition, d.blameRestore(ctx, err)
		}
	}
	for {
		err = d.writeWithoutKeys(ctx, func(tx *transaction) (err error) {
			partition, err = d.ensurePartition(ctx, tx.run)
			return err
		})
		if !errors.Is(err, driver.ErrBusy) {
			return partition, d.blameRestore(ctx, err)
		}
		backOff(raceRetries)
	}
}

// ensurePartition finds or creates the driver's partition. As in createQueues,
// a new one whose key orphaned rows still bear is deleted and made again.
func (d *sqlDriver) ensurePartition(ctx context.Context, run runner) (mappings.Partition, error) {
	partition, err := d.findPartition(ctx, run, d.name)
	if !errors.Is(err, driver.ErrNotFound) {
		return partition, err
	}
	for {
		if err := run(ctx, &mappings.CreatePartition{Broker: []byte(d.name.Broker), Identifier: []byte(d.name.Identity)}); err != nil {
			return mappings.Partition{}, err
		}
		partition, err := d.findPartition(ctx, run, d.name)
		if err != nil {
			return partition, err
		}
		orphans := mappings.FindUsedPartition{Partition: partition.ID}
		if err := run(ctx, &orphans); err != nil || len(orphans.Rows) == 0 {
			return partition, err
		}
		if err := run(ctx, &mappings.DiscardPartition{Partition: partition.ID}); err != nil {
			return mappings.Partition{}, err
		}
	}
}

func (d *sqlDriver) Partitions(ctx context.Context) ([]driver.PartitionInfo, error) {
	list := mappings.ListPartitions{
		Own: []byte(driver.OwnCollections), PastOwn: []byte(driver.PastOwnCollections), Presence: []byte(driver.PresenceCollection),
	}
	err := d.read(ctx, &list)
	infos := each(list.Rows, func(row mappings.PartitionSummary) driver.PartitionInfo {
		info := driver.PartitionInfo{
			Partition: driver.Partition{Broker: string(row.Broker), Identity: string(row.Identifier)},
			Occupied:  row.Occupied != 0, HasConsumer: row.HasConsumer != 0,
		}
		if row.Locked != 0 {
			info.LockOwner = string(row.LockOwner)
		}
		return info
	})
	slices.SortFunc(infos, func(a, b driver.PartitionInfo) int {
		return cmp.Or(cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.Identity, b.Identity))
	})
	return infos, err
}

// Each broker's default identities are a record under a key that no partition has.
const (
	noPartition        = 0
	defaultsCollection = "default identities"
)

func (d *sqlDriver) Defaults(ctx context.Context, broker string) (string, error) {
	record, err := readDefaults(ctx, d.read, broker)
	return string(record.Body), err
}

// readDefaults returns the zero value if there is no record.
func readDefaults(ctx context.Context, run runner, broker string) (mappings.Record, error) {
	for {
		find := mappings.FindRecord{Partition: noPartition, Collection: []byte(defaultsCollection), ID: []byte(broker)}
		if err := run(ctx, &find); err != nil || len(find.Rows) == 0 {
			return mappings.Record{}, err
		}
		read := mappings.ReadRecords{Seqs: []int64{find.Rows[0].Seq}}
		if err := run(ctx, &read); err != nil {
			return mappings.Record{}, err
		}
		// Another process may have replaced it between the two reads.
		if len(read.Rows) > 0 && read.Rows[0].Partition == noPartition && string(read.Rows[0].ID) == broker {
			return read.Rows[0], nil
		}
	}
}

// SwapDefaults deletes the row that it has read and inserts another. If a second
// process does the same, one of them meets a duplicate key, and reads again.
func (d *sqlDriver) SwapDefaults(ctx context.Context, broker, seen, next string) (swapped bool, err error) {
	err = d.writeWithoutKeys(ctx, func(tx *transaction) error {
		record, err := readDefaults(ctx, tx.run, broker)
		swapped = string(record.Body) == seen
		if err != nil || !swapped {
			return err
		}
		if seen != "" {
			tx.deleteRecords([]int64{record.Seq})
		}
		if next != "" {
			tx.add(&mappings.InsertRecords{Partition: noPartition, Records: []mappings.NewRecord{{
				Collection: []byte(defaultsCollection), ID: []byte(broker), Topic: []byte{}, Envelope: []byte{},
				Size: len(next), Version: 1, Body: []byte(next),
			}}})
		}
		return nil
	})
	return swapped && err == nil, err
}

func (d *sqlDriver) Usage(ctx context.Context, p driver.Partition) (driver.Usage, error) {
	own, err := d.outline(ctx, p)
	if err != nil || len(own.queues) == 0 {
		return driver.Usage{}, err
	}
	if own.subscribed || own.SubscriptionsVersion == 1 { // 1 is a new partition's, and an adoption changes it
		return driver.Usage{Queues: true, Subscriptions: own.subscribed}, nil
	}
	adopted, err := d.wasAdopted(ctx, p, own)
	return driver.Usage{Queues: true, Adopted: adopted}, err
}

// wasAdopted reports whether another partition has adopted this one, by the traces that an adoption leaves.
// The queues' rows stay, since running processes have cached their keys. The adopter has queues of the same
// names, the subscription versions of both have changed, and the adopter is newer or holds the messages.
func (d *sqlDriver) wasAdopted(ctx context.Context, p driver.Partition, own outline) (bool, error) {
	partitions, err := d.Partitions(ctx)
	if err != nil {
		return false, err
	}
	for _, info := range slices.Backward(partitions) {
		if info.Broker != p.Broker || info.Partition == p {
			continue
		}
		other, err := d.outline(ctx, info.Partition)
		if err != nil {
			return false, err
		}
		if other.SubscriptionsVersion > 1 && (info.Occupied || other.ID > own.ID) && other.hasQueuesOf(own) {
			return true, nil
		}
	}
	return false, nil
}

// outline is a partition with the names of its queues.
type outline struct {
	mappings.Partition
	queues     map[string]bool
	subscribed bool
}

// outline returns the zero value for an unknown partition.
func (d *sqlDriver) outline(ctx context.Context, p driver.Partition) (outline, error) {
	partition, err := d.findPartition(ctx, d.read, p)
	if errors.Is(err, driver.ErrNotFound) {
		return outline{}, nil
	} else if err != nil {
		return outline{}, err
	}
	queues, patterns, err := listQueues(ctx, d.read, partition.ID, driver.QueueFilter{})
	o := outline{Partition: partition, queues: map[string]bool{}, subscribed: len(patterns) > 0}
	for _, queue := range queues {
		o.queues[string(queue.Name)] = true
	}
	return o, err
}

func (o outline) hasQueuesOf(other outline) bool {
	for name := range other.queues {
		if !o.queues[name] {
			return false
		}
	}
	return true
}
