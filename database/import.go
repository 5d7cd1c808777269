package database

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

func (d *sqlDriver) LookUp(ctx context.Context, ids []string) (map[string]driver.KnownID, error) {
	var found mappings.FindIDs
	err := d.withKeys(ctx, func(s scope) error {
		found = mappings.FindIDs{Partition: s.partition, IDs: each(ids, func(id string) []byte { return []byte(id) })}
		return s.read(ctx, &found)
	})
	if err != nil {
		return nil, err
	}
	known := map[string]driver.KnownID{}
	for _, row := range found.Rows {
		if row.Stale != 0 {
			continue
		}
		id := known[string(row.ID)]
		if !id.Stored {
			id.Stored, id.Digest = row.Remembered == 0, digestOf(row.Digest)
		}
		if row.Remembered != 0 {
			id.Until = timeOf(row.Expires)
		}
		known[string(row.ID)] = id
	}
	return known, nil
}

func (d *sqlDriver) Import(ctx context.Context, chunk driver.Chunk, fence driver.Fence) (present int, err error) {
	// These two batches are not written. They let the checks for batches serve the chunk.
	var messages, records driver.Batch
	for _, m := range chunk.Messages {
		messages.Inserts = append(messages.Inserts, driver.Insert{Content: m.Content})
	}
	for _, r := range chunk.Records {
		records.Records = append(records.Records, driver.RecordWrite{Collection: r.Collection, Content: r.Content})
	}
	if chunk.Progress != nil {
		records.Records = append(records.Records, *chunk.Progress)
	}
	if err := d.CheckSizes([]driver.Batch{messages, records}); err != nil {
		return 0, err
	}
	err = d.write(ctx, fence, func(tx *transaction) error {
		tx.mustWrite = true
		known := newFacts()
		if err := known.read(ctx, tx.scope, tx.run, []driver.Batch{records}, 0, lockAll); err != nil {
			return err
		}
		fresh, err := tx.notStored(ctx, chunk.Messages)
		if err != nil {
			return err
		}
		present = len(chunk.Messages) - len(fresh) + tx.importRecords(chunk.Records, known.records)
		tx.importIDs(chunk.RememberedIDs, 0)
		if chunk.Progress != nil {
			tx.writeRecords([]driver.RecordWrite{*chunk.Progress}, known.records)
		}
		_, err = tx.importMessages(ctx, fresh, time.Time{}, 0)
		return err
	})
	return present, err
}

// Now reads the database's clock, for the journal.
func (d *sqlDriver) Now(ctx context.Context) (time.Time, error) {
	var clock mappings.ReadClock
	if err := d.read(ctx, &clock); err != nil {
		return time.Time{}, err
	}
	return timeOf(clock.Rows[0].Now), nil
}

// Checkpoint is Import for a journal, whose clock is skew behind the database's. For each
// delivery that bears a token, it returns its key here by its key in the journal.
func (d *sqlDriver) Checkpoint(ctx context.Context, chunk driver.Chunk, skew time.Duration, fence driver.Fence) (keys map[int64]int64, err error) {
	err = d.write(ctx, fence, func(tx *transaction) error {
		tx.mustWrite = true
		fresh, err := tx.notStored(ctx, chunk.Messages)
		if err != nil {
			return err
		}
		ended := func(id driver.RememberedID) bool { return !id.Until.After(chunk.Now) }
		tx.importIDs(slices.DeleteFunc(slices.Clone(chunk.RememberedIDs), ended), skew.Microseconds())
		keys, err = tx.importMessages(ctx, fresh, chunk.Now, skew.Microseconds())
		return err
	})
	return keys, err
}

// importRecords returns how many it passed over, since they are present.
func (tx *transaction) importRecords(records []driver.ExportedRecord, stored map[driver.RecordKey]mappings.RecordHead) (present int) {
	for _, r := range records {
		old, exists := stored[r.Key()]
		if old.Live != 0 {
			present++
			continue
		}
		if exists {
			tx.deleteRecords([]int64{old.Seq})
		}
		tx.add(&mappings.RestoreRecord{
			Partition: tx.partition, Collection: []byte(r.Collection), ID: []byte(r.ID), Topic: []byte(r.Topic),
			Expires: shifted(r.Expires, 0), Size: r.Size(), Version: storedVersion(r.Version), Envelope: r.Envelope, Body: r.Body,
		})
	}
	return present
}

// shifted returns a time as it is stored, with shift microseconds added unless it is never.
func shifted(t time.Time, shift int64) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro() + shift
}

// importIDs replaces remembered IDs, and adds shift microseconds to the end of each one's window.
func (tx *transaction) importIDs(ids []driver.RememberedID, shift int64) {
	const since = 1 // any fixed time will do, but 0 means now
	forget, remember := &mappings.ForgetIDs{Partition: tx.partition}, &mappings.RememberIDs{Partition: tx.partition, Since: since}
	for _, id := range ids {
		forget.IDs = append(forget.IDs, []byte(id.ID))
		remember.IDs = append(remember.IDs, mappings.NewID{ID: []byte(id.ID), Digest: id.Digest[:], Window: id.Until.UnixMicro() + shift - since})
	}
	if len(ids) > 0 {
		tx.add(forget, remember)
	}
}

// notStored returns the messages that are not stored yet. A remembered ID does not count, since it may have arrived before its message.
func (tx *transaction) notStored(ctx context.Context, messages []driver.ExportedMessage) ([]driver.ExportedMessage, error) {
	if len(messages) == 0 {
		return nil, nil
	}
	found := mappings.FindIDs{Partition: tx.partition, IDs: each(messages, func(m driver.ExportedMessage) []byte { return []byte(m.ID) })}
	if err := tx.run(ctx, &found); err != nil {
		return nil, err
	}
	stored := map[string][]byte{}
	for _, row := range found.Rows {
		if row.Remembered == 0 {
			stored[string(row.ID)] = row.Digest
		}
	}
	var fresh []driver.ExportedMessage
	for _, m := range messages {
		if digest, known := stored[m.ID]; !known {
			fresh = append(fresh, m)
		} else if !bytes.Equal(digest, m.Digest[:]) {
			return nil, fmt.Errorf("%w in the database: %q", driver.ErrConflict, m.ID)
		}
	}
	return fresh, nil
}

// importMessages inserts messages as though they were sent at readAt, the time at which the source read them,
// if that is known. It then restores the state of the deliveries that an insert cannot describe. It adds
// shift microseconds to every time, and returns the keys as Checkpoint does.
func (tx *transaction) importMessages(ctx context.Context, messages []driver.ExportedMessage, readAt time.Time, shift int64) (map[int64]int64, error) {
	inserts := each(messages, func(m driver.ExportedMessage) *driver.Insert { return insertOf(m, readAt) })
	if err := tx.ensureQueues(ctx, queuesOf(inserts)...); err != nil {
		return nil, err
	}
	if err := tx.insert(ctx, inserts, nil, readAt.UnixMicro()+shift); err != nil {
		return nil, err
	}
	changed := slices.DeleteFunc(messages, func(m driver.ExportedMessage) bool { return isAsSent(m, readAt) })
	return tx.restoreDeliveries(ctx, changed, shift)
}

// isAsSent reports whether an insert describes all of a message's deliveries. It can give a delay or a TTL only if readAt is known.
func isAsSent(m driver.ExportedMessage, readAt time.Time) bool {
	first := m.Deliveries[0]
	if readAt.IsZero() && (importedLane(first) != driver.Ready || !first.Expires.IsZero()) {
		return false
	}
	return !slices.ContainsFunc(m.Deliveries, func(d driver.ExportedDelivery) bool {
		return importedLane(d) > driver.Delayed || d.HoldsKey || d.Attempts != 0 || d.Token != 0 || len(d.Note) > 0 || d.Reason != "" ||
			importedLane(d) != importedLane(first) || !d.Due.Equal(first.Due) || !d.Expires.Equal(first.Expires)
	})
}

// importedLane makes a blocked delivery ready. A claim blocks it again if its key is held here too.
func importedLane(d driver.ExportedDelivery) driver.Lane {
	if d.Lane == driver.Blocked {
		return driver.Ready
	}
	return d.Lane
}

func insertOf(m driver.ExportedMessage, readAt time.Time) *driver.Insert {
	first := m.Deliveries[0]
	queues := each(m.Deliveries, func(d driver.ExportedDelivery) string { return d.Queue })
	insert := &driver.Insert{Content: m.Content, Digest: m.Digest, Priority: first.Priority, OrderKey: first.OrderKey, Queues: queues}
	if !isAsSent(m, readAt) {
		return insert
	}
	if first.Lane == driver.Delayed {
		insert.Delay = max(time.Microsecond, first.Due.Sub(readAt))
	}
	if !first.Expires.IsZero() {
		insert.TTL = cmp.Or(first.Expires.Sub(readAt), -time.Microsecond)
	}
	return insert
}

// restoreDeliveries finds the messages' deliveries, which have just been inserted as ready, and gives them their exported state.
func (tx *transaction) restoreDeliveries(ctx context.Context, messages []driver.ExportedMessage, shift int64) (map[int64]int64, error) {
	if len(messages) == 0 {
		return nil, nil
	}
	var deliveries []driver.ExportedDelivery
	var finds []*mappings.FindDelivery
	for _, m := range messages {
		for _, d := range m.Deliveries {
			queue, _ := tx.queue(d.Queue)
			find := &mappings.FindDelivery{Partition: tx.partition, Queue: queue.key, Offset: readyOffset(d.Priority), ID: []byte(m.ID)}
			deliveries, finds = append(deliveries, d), append(finds, find)
			tx.add(find)
		}
	}
	if err := tx.run(ctx); err != nil {
		return nil, err
	}
	keys, arrivals := map[int64]int64{}, map[int64][]mappings.Holder{}
	for i, d := range deliveries {
		if len(finds[i].Rows) != 1 {
			return nil, fmt.Errorf("the delivery of %q in queue %q was not stored", finds[i].ID, d.Queue)
		}
		row := finds[i].Rows[0]
		tx.add(restoration(d, row, shift))
		tx.arrive(row.Queue, row.ID)
		if d.Token != 0 {
			keys[d.Key] = row.ID
		}
		if d.HoldsKey && row.OrderKey != 0 && d.Lane != driver.Delayed && d.Lane != driver.Expired {
			arrivals[row.Queue] = append(arrivals[row.Queue], mappings.Holder{OrderKey: row.OrderKey, Delivery: row.ID, Started: 1})
		}
	}
	for _, queue := range slices.Sorted(maps.Keys(arrivals)) {
		if err := tx.mergeHolders(ctx, queue, arrivals[queue]); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// restoration returns the command that gives a new row the state of an exported delivery.
func restoration(d driver.ExportedDelivery, row mappings.Delivery, shift int64) *mappings.RestoreDelivery {
	command := &mappings.RestoreDelivery{
		Key: row.ID, Lane: int(importedLane(d)), Place: row.Place, Expires: shifted(d.Expires, shift),
		Attempts: d.Attempts, Token: d.Token, Note: d.Note, Reason: []byte(d.Reason),
	}
	if d.Lane == driver.Dead {
		command.Place, command.Died = row.Seq, shifted(d.Died, shift)
	} else if !d.Due.IsZero() {
		command.Place = shifted(d.Due, shift)
	}
	return command
}
