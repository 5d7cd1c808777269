package ordered

import (
	"context"
	"fmt"
	"math"

	"github.com/restante-mq/restante/storage/driver"
)

func (d *Driver) Adopt(ctx context.Context, from driver.Partition, fence driver.Fence) (int, error) {
	return update(ctx, d, fence, func(t *tx) (int, error) {
		other, err := t.openPartition(from)
		if err != nil {
			return 0, err
		}
		if lock := other.lock(); lock.Remaining > 0 {
			return 0, fmt.Errorf("partition %q is %w: %s holds its lock", from, driver.ErrInUse, lock.Owner)
		}
		queues := t.adoptQueues(other)
		if err := t.adoptDeliveries(other, queues); err != nil {
			return 0, err
		}
		t.adoptHolders(other, queues)
		messages, err := t.adoptMessages(other)
		if err != nil {
			return 0, err
		}
		t.adoptRecords(other)
		t.adoptRememberedIDs(other)
		t.bytesAdded, other.partition.bytes = other.partition.bytes, 0
		t.raiseVersion()
		other.raiseVersion()
		return messages, nil
	})
}

// adoptQueues returns the number that each of the other's queues has here.
func (t *tx) adoptQueues(other *tx) map[int64]int64 {
	numbers := map[int64]int64{}
	for _, theirs := range other.queues(math.MaxInt) {
		q := t.ensureQueue(theirs.name)
		if q.policy == (driver.Policy{}) {
			q.policy = theirs.policy
		}
		q.expired += theirs.expired
		q.paused = q.paused || theirs.paused
		t.saveQueue(q)
		settings := other.settings(theirs)
		for _, pattern := range settings.Patterns {
			t.subscribe(q.name, pattern, settings.Selectors[pattern], false)
		}
		other.removeQueue(theirs)
		numbers[theirs.number] = q.number
	}
	return numbers
}

func (t *tx) adoptDeliveries(other *tx, queues map[int64]int64) error {
	for _, key := range other.rowKeys(deliveryTable, math.MaxInt) {
		row := other.delivery(firstNumber(key))
		if row.Leased(t.now) {
			return fmt.Errorf("partition %q is %w: a consumer holds a lease", other.name, driver.ErrInUse)
		}
		other.unlinkDelivery(row)
		row.queue = queues[row.queue]
		t.linkDelivery(row)
	}
	return nil
}

// adoptHolders follows adoptDeliveries. A dead holder loses its key unless the policy that has won holds it.
func (t *tx) adoptHolders(other *tx, queues map[int64]int64) {
	for _, theirs := range other.storedHolders(under(other.prefix+holderTable), math.MaxInt) {
		other.delete(other.holderKey(theirs.queueKey))
		h := t.changeHolder(queueKey{queues[theirs.queue], theirs.key})
		for _, s := range theirs.spans {
			h.widen(s)
		}
		if h.Delivery == 0 || theirs.Started && !h.Started {
			h.Holder = theirs.Holder
		}
		if row := t.delivery(h.Delivery); !t.mayHoldKey(row) {
			t.giveUpKey(row)
		}
	}
}

func (t *tx) adoptMessages(other *tx) (int, error) {
	ids := other.rowKeys(messageTable, math.MaxInt)
	for _, id := range ids {
		if _, stored := t.findMessage(id); stored {
			return 0, fmt.Errorf("%w: both partitions store %q", driver.ErrConflict, id)
		}
		t.saveMessage(other.message(id))
		other.delete(other.messageKey(id))
	}
	return len(ids), nil
}

func (t *tx) adoptRecords(other *tx) {
	for _, name := range other.rowKeys(recordTable, math.MaxInt) {
		theirs := other.record(parseRecordName(name))
		if !t.vacateRecord(theirs.RecordKey) {
			other.removeRecord(theirs)
			continue
		}
		other.unlinkRecord(theirs)
		t.linkRecord(theirs)
	}
}

func (t *tx) adoptRememberedIDs(other *tx) {
	for _, id := range other.rowKeys(rememberedTable, math.MaxInt) {
		theirs, _ := other.remembered(id)
		other.forget(id)
		if ours, _ := t.remembered(id); !ours.Until.After(t.now) {
			t.remember(theirs)
		}
	}
}
