package database

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

const (
	// statementRows is within the MaxRows of each dialect that must insert a command's messages in one statement.
	statementRows = 500
	// priorityStep is the distance between priorities in the ready lane.
	priorityStep = 1 << 56
)

// readyOffset is added to a message's sequence to give its place in the ready lane.
func readyOffset(priority int) int64 { return int64(9-priority) * priorityStep }

func readyPlace(row mappings.Delivery) int64 { return readyOffset(row.Priority) + row.Seq }

// splitBySize splits rows so that each part makes a statement within the budget.
func splitBySize[T any](rows []T, budget int, size func(T) int) iter.Seq[[]T] {
	const rowOverhead = 2 << 10 // names, numbers and punctuation
	return func(yield func([]T) bool) {
		for len(rows) > 0 {
			n, bytes := 1, size(rows[0])+rowOverhead
			for ; n < min(len(rows), statementRows); n++ {
				bytes += size(rows[n]) + rowOverhead
				if bytes > budget {
					break
				}
			}
			if !yield(rows[:n]) {
				return
			}
			rows = rows[n:]
		}
	}
}

// insert queues new messages, whose queues must have been ensured. Their delays
// and TTLs count from since, or from now if that is 0.
func (tx *transaction) insert(ctx context.Context, inserts []*driver.Insert, staleIDs map[string]bool, since int64) error {
	// The scripts take only delays, so a time needs the clock.
	if since == 0 && slices.ContainsFunc(inserts, func(insert *driver.Insert) bool { return !insert.At.IsZero() }) {
		var clock mappings.ReadClock
		if err := tx.run(ctx, &clock); err != nil {
			return err
		}
		since = clock.Rows[0].Now
	}
	for part := range splitBySize(inserts, tx.budget(), (*driver.Insert).Size) {
		command := &mappings.InsertMessages{
			Partition: tx.partition, Count: len(part), Since: since,
			Messages: make([]mappings.NewMessage, len(part)), Deliveries: make([]mappings.NewDelivery, 0, len(part)),
		}
		forget, remember := &mappings.ForgetIDs{Partition: tx.partition}, &mappings.RememberIDs{Partition: tx.partition}
		for i, insert := range part {
			id := []byte(insert.ID)
			command.Messages[i] = mappings.NewMessage{
				Ordinal: i, ID: id, Digest: insert.Digest[:], Refs: len(insert.Queues), Envelope: insert.Envelope, Body: insert.Body,
			}
			command.Deliveries = tx.appendDeliveries(command.Deliveries, insert, i, id, since)
			if insert.Remember == 0 {
				continue
			}
			if staleIDs[insert.ID] {
				forget.IDs = append(forget.IDs, id)
			}
			remember.IDs = append(remember.IDs, mappings.NewID{ID: id, Digest: insert.Digest[:], Window: insert.Remember.Microseconds()})
		}
		command.Surveyed = tx.surveyedOf(part)
		if err := tx.addInsert(ctx, command); err != nil {
			return err
		}
		tx.writes = true
		if len(forget.IDs) > 0 {
			tx.add(forget)
		}
		if len(remember.IDs) > 0 {
			tx.add(remember)
		}
	}
	return nil
}

// isTimed reports whether a new delivery has a delay or a TTL.
func isTimed(row mappings.NewDelivery) bool { return row.TTL != 0 || row.Lane != int(driver.Ready) }

// addInsert queues the command, or a quicker one if it stores a single untimed delivery.
func (tx *transaction) addInsert(ctx context.Context, command *mappings.InsertMessages) error {
	if len(command.Deliveries) == 1 && !isTimed(command.Deliveries[0]) && !tx.addsPastSnapshot() {
		m, d := command.Messages[0], command.Deliveries[0]
		tx.add(&mappings.InsertMessage{
			Partition: command.Partition, ID: m.ID, Digest: m.Digest, Envelope: m.Envelope, Body: m.Body,
			Queue: d.Queue, Offset: d.Offset, Priority: d.Priority, Size: d.Size, OrderKey: d.OrderKey, Surveyed: command.Surveyed,
		})
		return nil
	}
	tx.add(command)
	if tx.spec.ReadsBackKeys {
		return tx.insertDeliveries(ctx, command)
	}
	return nil
}

func (tx *transaction) appendDeliveries(
	deliveries []mappings.NewDelivery, insert *driver.Insert, ordinal int, id []byte, since int64,
) []mappings.NewDelivery {
	delivery := mappings.NewDelivery{
		Ordinal: ordinal, MessageID: id, Lane: int(driver.Ready), Offset: readyOffset(insert.Priority),
		Priority: insert.Priority, TTL: insert.TTL.Microseconds(), Size: insert.Size(), Shared: flag(len(insert.Queues) > 1),
		OrderKey: int64(insert.OrderKey),
	}
	if insert.Delay > 0 || !insert.At.IsZero() {
		delivery.Lane, delivery.Offset = int(driver.Delayed), insert.Due(time.UnixMicro(since)).UnixMicro()-since
	}
	for _, name := range insert.Queues {
		queue, _ := tx.queue(name)
		delivery.Queue = queue.key
		deliveries = append(deliveries, delivery)
	}
	return deliveries
}

// insertDeliveries follows MySQL's InsertMessages, which stores only the messages. Their sequences are
// read back, since Galera changes the step between keys at any moment. INSERT … SELECT would
// spare that round trip, but locks gaps in a caller's transaction.
func (tx *transaction) insertDeliveries(ctx context.Context, inserted *mappings.InsertMessages) error {
	var clock mappings.ReadClock
	if inserted.Since == 0 && slices.ContainsFunc(inserted.Deliveries, isTimed) {
		tx.add(&clock)
	}
	seqs, err := tx.readSeqs(ctx, inserted.Messages)
	if err != nil {
		return err
	}
	since := inserted.Since
	if len(clock.Rows) > 0 {
		since = clock.Rows[0].Now
	}
	command := &mappings.InsertDeliveries{Partition: tx.partition, Plain: make([]mappings.PlacedDelivery, 0, len(inserted.Deliveries))}
	for _, delivery := range inserted.Deliveries {
		placed := withSeq(delivery, seqs[delivery.Ordinal], since)
		// The blocked lane goes by the keys of rows, so all that have an order key go in one list.
		if isTimed(delivery) || delivery.OrderKey != 0 {
			command.Others = append(command.Others, placed)
		} else {
			command.Plain = append(command.Plain, placed)
		}
	}
	tx.add(command)
	tx.addSent(inserted.Surveyed, command)
	return nil
}

// readSeqs returns the sequences of the messages just inserted, which rise. One
// read finds them all, unless other nodes of a cluster have put messages between them.
func (tx *transaction) readSeqs(ctx context.Context, messages []mappings.NewMessage) ([]int64, error) {
	seqs := make([]int64, 0, len(messages))
	for from := int64(0); len(seqs) < len(messages); {
		read := mappings.ReadNewKeys{Partition: tx.partition, From: from, Limit: len(messages)}
		read.Rows = make([]mappings.NewKey, 0, read.Limit)
		if err := tx.run(ctx, &read); err != nil {
			return nil, err
		}
		if len(read.Rows) == 0 {
			return nil, fmt.Errorf("the server gave no key for the message %q that it has just inserted", messages[len(seqs)].ID)
		}
		for _, row := range read.Rows {
			from = row.Seq + 1
			if len(seqs) < len(messages) && bytes.Equal(row.ID, messages[len(seqs)].ID) {
				seqs = append(seqs, row.Seq)
			}
		}
	}
	return seqs, nil
}

// withSeq works out a delivery's place and expiry, given its message's sequence and the time of the send.
func withSeq(delivery mappings.NewDelivery, seq, since int64) mappings.PlacedDelivery {
	placed := mappings.PlacedDelivery{NewDelivery: delivery, Seq: seq, Place: delivery.Offset + seq}
	if delivery.Lane != int(driver.Ready) {
		placed.Place = delivery.Offset + since
	}
	if delivery.TTL != 0 {
		placed.Expires = since + delivery.TTL
	}
	return placed
}
