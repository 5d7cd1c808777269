package database

import (
	"context"
	"slices"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// facts are what [driver.Judge] needs to know, and what writing needs of the same rows.
type facts struct {
	driver.Facts
	leases  map[int64]mappings.Lease
	records map[driver.RecordKey]mappings.RecordHead
	// located has all the rows of each stored ID's deliveries, and locked those of them that are locked for a change.
	located map[string][]mappings.WholeDelivery
	locked  map[int64]*mappings.Delivery
	// started has those that are to be rescheduled and are the started holders of their order keys.
	started map[int64]bool
	// remembered are the IDs that are known even without their messages.
	remembered map[string]bool
	// staleIDs are remembered IDs whose window has ended. Each must be deleted before it is remembered again.
	staleIDs map[string]bool
	// readGeneratedIDs has generated IDs looked up too. Otherwise they are left to the unique index.
	readGeneratedIDs bool
}

func newFacts() *facts {
	return &facts{
		Facts:    driver.Facts{Digests: map[string]driver.Digest{}, Records: map[driver.RecordKey]int64{}},
		staleIDs: map[string]bool{}, remembered: map[string]bool{}, records: map[driver.RecordKey]mappings.RecordHead{},
	}
}

// lockMode is what reading the facts locks.
type lockMode int

const (
	lockNothing lockMode = iota
	// lockLeases is for a transaction whose snapshot may be old. See snapshot.go.
	lockLeases
	lockAll
)

// read finds out what the batches depend on, and checks the fence unless that is 0. It takes one round
// trip or none, and one more if an ID is stored, another to lock what a change names, and a last to reschedule one with a key.
func (f *facts) read(ctx context.Context, s scope, run runner, batches []driver.Batch, fence driver.Fence, mode lockMode) error {
	keys, ids := f.named(batches)
	records := s.recordLocks(batches)
	var commands []mappings.Command
	for _, lock := range records {
		if mode == lockAll {
			commands = append(commands, lock)
		} else {
			commands = append(commands, (*mappings.FindRecords)(lock))
		}
	}
	locked, unlocked := mappings.LockLeases{Keys: keys}, mappings.ReadLeases{Keys: keys}
	locked.Rows = make([]mappings.Lease, 0, len(keys))
	if len(keys) > 0 && mode == lockNothing {
		commands = append(commands, &unlocked)
	} else if len(keys) > 0 {
		commands = append(commands, &locked)
	}
	found := mappings.FindIDs{Partition: s.partition, IDs: ids}
	if len(ids) > 0 {
		if mode == lockAll {
			commands = append(commands, &mappings.GuardIDs{Partition: s.partition, IDs: ids})
		}
		commands = append(commands, &found)
	}
	if fence != 0 || slices.ContainsFunc(batches, func(b driver.Batch) bool { return b.Version != 0 }) {
		partition, err := s.readPartition(ctx, run, fence, commands...)
		if err != nil {
			return err
		}
		f.Version = partition.SubscriptionsVersion
	} else if len(commands) > 0 {
		if err := run(ctx, commands...); err != nil {
			return err
		}
	}
	f.addRows(s.partition, append(locked.Rows, unlocked.Rows...), found.Rows)
	f.addRecords(records)
	if err := f.locate(ctx, s, run, found.Rows); err != nil || mode != lockAll {
		return err
	}
	if err := f.lockChanged(ctx, run, batches); err != nil {
		return err
	}
	return f.readStarted(ctx, run, batches)
}

// named returns the keys of the deliveries that the batches settle, and the IDs to look up.
func (f *facts) named(batches []driver.Batch) (keys []int64, ids [][]byte) {
	for i := range batches {
		batch := &batches[i]
		for _, settlement := range batch.Settlements {
			keys = append(keys, settlement.Key)
		}
		for j := range batch.Inserts {
			if !batch.Inserts[j].Generated || f.readGeneratedIDs {
				ids = append(ids, []byte(batch.Inserts[j].ID))
			}
		}
		for _, change := range batch.Changes {
			ids = append(ids, []byte(change.ID))
		}
	}
	return keys, ids
}

// recordLocks returns a command for each collection that the batches write.
func (s scope) recordLocks(batches []driver.Batch) (locks []*mappings.LockRecords) {
	byCollection := map[string]*mappings.LockRecords{}
	for i := range batches {
		for _, write := range batches[i].Records {
			lock := byCollection[write.Collection]
			if lock == nil {
				lock = &mappings.LockRecords{Partition: s.partition, Collection: []byte(write.Collection)}
				byCollection[write.Collection], locks = lock, append(locks, lock)
			}
			lock.IDs = append(lock.IDs, []byte(write.ID))
		}
	}
	return locks
}

func (f *facts) addRows(partition int64, leases []mappings.Lease, ids []mappings.KnownID) {
	f.leases, f.Tokens = make(map[int64]mappings.Lease, len(leases)), make(map[int64]int64, len(leases))
	for _, lease := range leases {
		if lease.Partition == partition { // otherwise another partition has adopted it
			f.leases[lease.ID], f.Tokens[lease.ID] = lease, lease.Token
		}
	}
	for _, row := range ids {
		if row.Stale != 0 {
			f.staleIDs[string(row.ID)] = true
			continue
		}
		f.Digests[string(row.ID)] = digestOf(row.Digest)
		if row.Remembered != 0 {
			f.remembered[string(row.ID)] = true
		}
	}
}

func (f *facts) addRecords(locks []*mappings.LockRecords) {
	for _, lock := range locks {
		for _, row := range lock.Rows {
			f.addRecord(driver.RecordKey{Collection: string(lock.Collection), ID: string(row.ID)}, row)
		}
	}
}

func (f *facts) addRecord(key driver.RecordKey, row mappings.RecordHead) {
	f.records[key], f.Records[key] = row, row.Version*int64(row.Live)
}

// locate reads the deliveries of those IDs that are stored.
func (f *facts) locate(ctx context.Context, s scope, run runner, ids []mappings.KnownID) error {
	if !slices.ContainsFunc(ids, func(row mappings.KnownID) bool { return row.Remembered == 0 }) {
		return nil
	}
	idAt := map[int64]string{}
	list := mappings.ListLocations{Partition: s.partition}
	for _, row := range ids {
		if _, repeated := idAt[row.Seq]; row.Remembered == 0 && !repeated {
			idAt[row.Seq], list.Seqs = string(row.ID), append(list.Seqs, row.Seq)
		}
	}
	var clock mappings.ReadClock
	if err := run(ctx, &list, &clock); err != nil {
		return err
	}
	f.Now, f.located = timeOf(clock.Rows[0].Now), map[string][]mappings.WholeDelivery{}
	for _, row := range list.Rows {
		f.located[idAt[row.Seq]] = append(f.located[idAt[row.Seq]], row)
	}
	f.listLocations()
	return nil
}

// listLocations fills in what [driver.Judge] sees of the located rows.
func (f *facts) listLocations() {
	f.Locations = make(map[string][]driver.Location, len(f.located))
	for id, rows := range f.located {
		for _, row := range rows {
			if isInQueue(row) {
				f.Locations[id] = append(f.Locations[id], driver.Location{Queue: string(row.QueueName), Delivery: deliveryOf(row.Delivery)})
			}
		}
	}
}
