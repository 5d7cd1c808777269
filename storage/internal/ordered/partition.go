package ordered

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

type partitionRow struct {
	number int64
	// version is that of the subscriptions.
	version   int64
	lockOwner string
	lockToken driver.Fence
	lockEnd   time.Time
	// bytes is the size of the stored messages.
	bytes int64
	// formatOne is true until [Driver.upgrade] has finished.
	formatOne bool
}

// tx is a session confined to one partition.
type tx struct {
	*session
	name      driver.Partition
	partition partitionRow
	// prefix begins the keys of the partition's tables.
	prefix string
	// bytesAdded is added to the partition's bytes when the transaction ends.
	bytesAdded int64
	// queueNumbers and settling cache rows for the length of a commit.
	queueNumbers map[string]int64
	settling     map[int64]deliveryRow
	// holders has the order keys that have been read, and changedHolders those to be saved.
	holders        map[queueKey]*holderRow
	changedHolders []*holderRow
}

func (s *session) bind(name driver.Partition, row partitionRow) *tx {
	return &tx{session: s, name: name, partition: row, prefix: partitionData + number(row.number)}
}

func (s *session) openPartition(name driver.Partition) (*tx, error) {
	d, found := s.get(partitionKey(name))
	if !found {
		return nil, fmt.Errorf("partition %q: %w", name, driver.ErrNotFound)
	}
	return s.bind(name, decodePartition(d)), nil
}

func decodePartition(d decoder) partitionRow {
	return partitionRow{
		number: d.number(), version: d.number(), lockOwner: d.text(), lockToken: driver.Fence(d.number()), lockEnd: d.time(),
		bytes: d.number(), formatOne: !d.more() || d.flag(),
	}
}

func (t *tx) savePartition() {
	p := t.partition
	t.set(partitionKey(t.name), newEncoder().number(p.number).number(p.version).
		text(p.lockOwner).number(int64(p.lockToken)).time(p.lockEnd).number(p.bytes).flag(p.formatOne))
}

func (t *tx) raiseVersion() {
	t.partition.version++
	t.savePartition()
}

func (t *tx) lock() driver.LockState {
	p := t.partition
	return driver.LockState{Owner: p.lockOwner, Token: p.lockToken, Remaining: max(0, p.lockEnd.Sub(t.now))}
}

func (d *Driver) Lock(ctx context.Context, request driver.LockRequest) (driver.LockState, bool, error) {
	var granted bool
	state, err := update(ctx, d, 0, func(t *tx) (state driver.LockState, _ error) {
		state, granted = request.Decide(t.lock())
		if granted {
			t.partition.lockOwner, t.partition.lockToken, t.partition.lockEnd = state.Owner, state.Token, t.after(state.Remaining)
			t.savePartition()
		}
		return state, nil
	})
	return state, granted && err == nil, err
}

func (d *Driver) Partitions(ctx context.Context) ([]driver.PartitionInfo, error) {
	var infos []driver.PartitionInfo
	err := d.engine.View(ctx, func(r Reader) error {
		s := newSession(r, nil)
		s.scan(under(partitionTable), func(key string, value decoder) bool {
			broker, identity, _ := strings.Cut(key[len(partitionTable):], nameEnd)
			infos = append(infos, s.bind(driver.Partition{Broker: broker, Identity: identity}, decodePartition(value)).info())
			return true
		})
		return s.end(nil)
	})
	if d.user != nil {
		d.user.users.noteConsumers(infos)
	}
	return unlessFailed(infos, err)
}

func (t *tx) info() driver.PartitionInfo {
	presence, announced := t.findRecord(driver.RecordKey{Collection: driver.PresenceCollection, ID: t.name.Identity})
	info := driver.PartitionInfo{
		Partition: t.name, Occupied: t.hasRows(messageTable) || t.hasUsersRecords(), HasConsumer: announced && !presence.expired(t.now),
	}
	if lock := t.lock(); lock.Remaining > 0 {
		info.LockOwner = lock.Owner
	}
	return info
}

func (t *tx) hasUsersRecords() bool {
	all, own := under(t.prefix+recordTable), under(t.prefix+recordTable+driver.OwnCollections)
	return len(t.keys(Range{From: all.From, To: own.From}, 1)) > 0 || len(t.keys(Range{From: own.To, To: all.To}, 1)) > 0
}

func (t *tx) hasRows(table string) bool { return len(t.rowKeys(table, 1)) > 0 }

// rowKeys returns a table's first keys, without the partition and table.
func (t *tx) rowKeys(table string, limit int) []string {
	keys := t.keys(under(t.prefix+table), limit)
	for i := range keys {
		keys[i] = keys[i][len(t.prefix)+len(table):]
	}
	return keys
}

func (d *Driver) Usage(ctx context.Context, partition driver.Partition) (driver.Usage, error) {
	usage, err := view(ctx, d.engine, partition, func(t *tx) driver.Usage {
		return driver.Usage{Queues: t.hasRows(queueTable), Subscriptions: t.hasRows(subscriptionTable)}
	})
	if errors.Is(err, driver.ErrNotFound) {
		return driver.Usage{}, nil
	}
	return usage, err
}

func (d *Driver) Defaults(ctx context.Context, broker string) (stored string, err error) {
	err = d.engine.View(ctx, func(r Reader) error {
		value, _, err := r.Get(defaultsTable + broker)
		stored = string(value)
		return err
	})
	return stored, err
}

func (d *Driver) SwapDefaults(ctx context.Context, broker, seen, next string) (swapped bool, err error) {
	err = d.engine.Update(ctx, func(w Writer) error {
		stored, _, err := w.Get(defaultsTable + broker)
		swapped = string(stored) == seen
		switch {
		case err != nil || !swapped:
			return err
		case next == "":
			return w.Delete(defaultsTable + broker)
		default:
			return w.Set(defaultsTable+broker, []byte(next), nil)
		}
	})
	return swapped && err == nil, err
}
