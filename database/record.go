package database

import (
	"cmp"
	"context"
	"slices"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// netWrite is the net effect of a transaction's writes to one record.
type netWrite struct {
	last *driver.RecordWrite
	// inPlace is true if the stored record is unexpired, and no write removes it.
	inPlace bool
	// position is the index of the write that last creates it, which decides its order among the others.
	position int
}

// writeRecords queues writes to records whose stored rows are locked.
func (tx *transaction) writeRecords(writes []driver.RecordWrite, stored map[driver.RecordKey]mappings.RecordHead) {
	nets := map[driver.RecordKey]*netWrite{}
	for i := range writes {
		write := &writes[i]
		net := nets[write.Key()]
		if net == nil {
			net = &netWrite{inPlace: stored[write.Key()].Live != 0, position: i}
			nets[write.Key()] = net
		} else if net.last.Remove {
			net.position = i
		}
		net.last = write
		net.inPlace = net.inPlace && !write.Remove
	}

	var deleted []int64
	var created []*driver.RecordWrite
	for i := range writes {
		net := nets[writes[i].Key()]
		if net.position != i {
			continue
		}
		write := net.last
		row, exists := stored[write.Key()]
		if net.inPlace {
			tx.touchRecord(row.Seq)
			tx.add(&mappings.UpdateRecord{
				Seq: row.Seq, Topic: []byte(write.Topic), TTL: write.TTL.Microseconds(),
				Size: write.Size(), Version: storedVersion(write.Version), Envelope: write.Envelope, Body: write.Body,
			})
			continue
		}
		if exists {
			deleted = append(deleted, row.Seq)
		}
		if !write.Remove {
			created = append(created, write)
		}
	}
	tx.deleteRecords(deleted)
	tx.insertRecords(created)
}

// storedVersion is 1 for a record that is written without a version.
func storedVersion(version int64) int64 { return cmp.Or(version, 1) }

func (tx *transaction) deleteRecords(seqs []int64) {
	if len(seqs) > 0 {
		tx.add(&mappings.DeleteRecords{Seqs: seqs})
		tx.writes = true
	}
}

func (tx *transaction) insertRecords(writes []*driver.RecordWrite) {
	for part := range splitBySize(writes, tx.budget(), (*driver.RecordWrite).Size) {
		command := &mappings.InsertRecords{Partition: tx.partition}
		for i, write := range part {
			command.Records = append(command.Records, mappings.NewRecord{
				Ordinal: i, Collection: []byte(write.Collection), ID: []byte(write.ID), Topic: []byte(write.Topic),
				TTL: write.TTL.Microseconds(), Size: write.Size(), Version: storedVersion(write.Version), Envelope: write.Envelope, Body: write.Body,
			})
		}
		tx.add(command)
		tx.writes = true
	}
}

// listRecords reads the next records of a selection without their contents, expired ones too.
func (s scope) listRecords(
	ctx context.Context, run runner, selection driver.Selection, after driver.Cursor, limit int,
) (heads []mappings.RecordHead, more bool, err error) {
	collection := []byte(selection.Collection)
	switch {
	case selection.ID != "":
		find := mappings.FindRecord{Partition: s.partition, Collection: collection, ID: []byte(selection.ID)}
		err = run(ctx, &find)
		return find.Rows, false, err
	case selection.Topic != nil:
		list := mappings.ListTopicRecords{
			Partition: s.partition, Collection: collection, Topic: []byte(*selection.Topic), After: after.Key, Limit: limit,
		}
		err = run(ctx, &list)
		heads = list.Rows
	default:
		list := mappings.ListRecords{Partition: s.partition, Collection: collection, After: after.Key, Limit: limit}
		err = run(ctx, &list)
		heads = list.Rows
	}
	return heads, len(heads) == limit, err
}

// selects reports whether a record is in a selection. It may have been replaced since it was listed.
func selects(selection driver.Selection, id, topic []byte) bool {
	return (selection.ID == "" || selection.ID == string(id)) && (selection.Topic == nil || *selection.Topic == string(topic))
}

func (d *sqlDriver) Records(ctx context.Context, query driver.RecordQuery) (driver.RecordPage, error) {
	return resultWithKeys(ctx, d, func(s scope) (driver.RecordPage, error) { return s.records(ctx, query) })
}

func (s scope) records(ctx context.Context, query driver.RecordQuery) (driver.RecordPage, error) {
	heads, more, err := s.listRecords(ctx, s.read, query.Selection, query.After, query.Count)
	if err != nil {
		return driver.RecordPage{}, err
	}
	covered := upToTotal(heads, query.Bytes, func(head mappings.RecordHead) int { return head.Size * head.Live })
	page := driver.RecordPage{More: more || len(covered) < len(heads)}
	var read mappings.ReadRecords
	for _, head := range covered {
		page.Next.Key = head.Seq
		if head.Live != 0 {
			read.Seqs = append(read.Seqs, head.Seq)
		}
	}
	if len(read.Seqs) == 0 {
		return page, nil
	}
	var clock mappings.ReadClock
	if err := s.read(ctx, &read, &clock); err != nil {
		return driver.RecordPage{}, err
	}
	page.Now = timeOf(clock.Rows[0].Now)
	for _, row := range s.ownRecords(read.Rows, query.Collection) {
		if selects(query.Selection, row.ID, row.Topic) {
			page.Records = append(page.Records, recordOf(row))
		}
	}
	return page, nil
}

// ownRecords sorts rows that were read by sequence, and drops any whose sequence has been reused for another collection.
func (s scope) ownRecords(rows []mappings.Record, collection string) []mappings.Record {
	slices.SortFunc(rows, func(a, b mappings.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	return slices.DeleteFunc(rows, func(row mappings.Record) bool {
		return row.Partition != s.partition || string(row.Collection) != collection
	})
}

func recordOf(row mappings.Record) driver.Record {
	return driver.Record{
		Content: driver.Content{ID: string(row.ID), Envelope: row.Envelope, Body: row.Body}, Expires: timeOf(row.Expires), Version: row.Version,
	}
}

func (d *sqlDriver) CountRecords(ctx context.Context, records driver.Selection) (int, error) {
	return resultWithKeys(ctx, d, func(s scope) (int, error) { return s.countRecords(ctx, records) })
}

func (s scope) countRecords(ctx context.Context, records driver.Selection) (count int, err error) {
	var totals []mappings.Total
	switch {
	case records.ID != "":
		heads, _, err := s.listRecords(ctx, s.read, records, driver.Cursor{}, 1)
		return flag(len(heads) > 0 && heads[0].Live != 0 && selects(records, heads[0].ID, heads[0].Topic)), err
	case records.Topic != nil:
		command := mappings.CountTopicRecords{Partition: s.partition, Collection: []byte(records.Collection), Topic: []byte(*records.Topic)}
		err = s.read(ctx, &command)
		totals = command.Rows
	default:
		command := mappings.CountRecords{Partition: s.partition, Collection: []byte(records.Collection)}
		err = s.read(ctx, &command)
		totals = command.Rows
	}
	if err != nil {
		return 0, err
	}
	return totals[0].Total, nil
}

func seqOfRecord(head mappings.RecordHead) int64 { return head.Seq }

func (tx *transaction) clear(ctx context.Context, records driver.Selection, step driver.Step) (driver.StepResult, error) {
	heads, more, err := tx.listRecords(ctx, tx.run, records, step.After, step.Limit)
	if err != nil || len(heads) == 0 {
		return driver.StepResult{}, err
	}
	result := driver.StepResult{Next: driver.Cursor{Key: heads[len(heads)-1].Seq}, More: more}
	lock := mappings.LockRecordsBySeq{Seqs: each(heads, seqOfRecord)}
	err = tx.run(ctx, &lock)
	var seqs []int64
	for _, head := range lock.Rows {
		if selects(records, head.ID, head.Topic) {
			seqs = append(seqs, head.Seq)
			result.Count += head.Live
		}
	}
	tx.deleteRecords(seqs)
	return result, err
}
