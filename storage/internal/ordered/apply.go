package ordered

import (
	"context"
	"slices"

	"github.com/restante-mq/restante/storage/driver"
)

func (d *Driver) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	return update(ctx, d, commit.Fence, func(t *tx) (driver.CommitResult, error) {
		t.settling = map[int64]deliveryRow{}
		results := driver.CommitResult{Batches: driver.Judge(commit.Batches, t.facts(commit.Batches))}
		for i, result := range results.Batches {
			if result.Err == nil {
				t.write(&commit.Batches[i], result)
			}
		}
		t.handOver()
		for _, claim := range commit.Claims {
			results.Claims = append(results.Claims, t.claim(claim))
		}
		return results, nil
	})
}

func (t *tx) facts(batches []driver.Batch) driver.Facts {
	facts := driver.NewFacts()
	facts.Version, facts.Now = t.partition.version, t.now
	for i := range batches {
		batch := &batches[i]
		for _, settlement := range batch.Settlements {
			if d, found := t.get(t.deliveryKey(settlement.Key)); found {
				row := decodeDelivery(d)
				t.settling[row.Key], facts.Tokens[row.Key] = row, row.Token
			}
		}
		for j := range batch.Inserts {
			id := batch.Inserts[j].ID
			if digest, known := t.digest(id); known {
				facts.Digests[id], facts.Locations[id] = digest, t.locations(id, "")
			}
		}
		for _, change := range batch.Changes {
			named := func(l driver.Location) bool { return l.Queue == change.Queue }
			if known := facts.Locations[change.ID]; !slices.ContainsFunc(known, named) {
				facts.Locations[change.ID] = append(known, t.locations(change.ID, change.Queue)...)
			}
		}
		for _, write := range batch.Records {
			r, found := t.findRecord(write.Key())
			if found && !r.expired(t.now) {
				facts.Records[write.Key()] = r.version
			}
		}
	}
	return facts
}

func (t *tx) write(batch *driver.Batch, result driver.BatchResult) {
	for _, settlement := range batch.Settlements {
		t.settle(settlement)
	}
	for i, change := range batch.Changes {
		t.cancelOrReschedule(t.delivery(result.Changed[i].Key), change)
	}
	for i := range batch.Inserts {
		if insert := &batch.Inserts[i]; !result.Duplicate[i] && len(insert.Queues) > 0 {
			t.insert(insert)
		}
	}
	for _, write := range batch.Records {
		t.writeRecord(write)
	}
}

func (t *tx) insert(insert *driver.Insert) {
	delivery := driver.Delivery{
		Seq: t.nextNumber(), Lane: driver.Ready, Priority: insert.Priority,
		OrderKey: insert.OrderKey, Expires: t.after(insert.TTL), Size: insert.Size(),
	}
	if insert.Delay != 0 || !insert.At.IsZero() {
		delivery.Lane, delivery.Due = driver.Delayed, insert.Due(t.now)
	}
	t.putContent(delivery.Seq, insert.Content)
	t.bytesAdded += int64(delivery.Size)
	t.saveMessage(messageRow{seq: delivery.Seq, id: insert.ID, digest: insert.Digest, deliveries: len(insert.Queues)})
	for _, queue := range insert.Queues {
		delivery.Key = t.nextNumber()
		t.linkDelivery(deliveryRow{Delivery: delivery, queue: t.queueNumber(queue), id: insert.ID, shared: len(insert.Queues) > 1})
	}
	if insert.Remember != 0 {
		t.remember(driver.RememberedID{ID: insert.ID, Digest: insert.Digest, Until: t.after(insert.Remember)})
	}
}

func (t *tx) settle(settlement driver.Settlement) {
	old := t.settling[settlement.Key]
	next := old
	switch settlement.Action {
	case driver.Ack:
		t.removeDelivery(old)
		return
	case driver.Release:
		next = old.movedTo(driver.Ready)
		next.Attempts--
	case driver.Return:
		next = old.movedTo(driver.Ready)
		next.Token = settlement.ReturnedToken()
	case driver.Retry:
		next.Lane, next.Due, next.Token, next.reason = driver.InFlight, t.now.Add(settlement.After), 0, settlement.Reason
	case driver.Snooze:
		next.Lane, next.Due, next.Token = driver.InFlight, t.now.Add(settlement.After), 0
		next.Attempts--
	case driver.DeadLetter:
		next = old.deadLettered(settlement.Reason, t.now)
	case driver.Extend:
		next.Lane, next.Due = driver.InFlight, t.now.Add(settlement.After)
	case driver.SetNote:
		next.note = settlement.Note
	}
	t.settling[settlement.Key] = next
	t.replaceDelivery(old, next)
}

func (t *tx) cancelOrReschedule(old deliveryRow, change driver.Change) {
	if change.Cancel {
		t.removeDelivery(old)
		return
	}
	next := old
	next.Lane, next.Due = old.RescheduledLane(t.holdsKey(old)), change.Due(t.now)
	next.Token, next.Attempts = 0, old.CountedAttempts()
	t.replaceDelivery(old, next)
}
