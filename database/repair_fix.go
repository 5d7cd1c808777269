package database

import (
	"context"
	"slices"

	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// fix is the changes that the rows of one sequence need.
type fix struct {
	seq int64
	// message is nil if only deliveries bear the sequence.
	message  *mappings.MessageRow
	priority int
	orderKey driver.OrderKey
	// kept are the keys of the deliveries that stay where they are, and strays of those to delete.
	kept, strays []int64
	moves        []move
	// found is all of its deliveries, as they were.
	found []mappings.DeliveryRow
	// additions are the queues in which the message gets a new delivery.
	additions []string
	// unshared is true if a delivery is marked as the message's only one.
	unshared bool
}

// move gives a delivery to another queue.
type move struct {
	delivery mappings.Delivery
	queue    string
	// wasReceivable is true if the consumers of the wrong queue could have received it.
	wasReceivable bool
}

func (f fix) references() int { return len(f.kept) + len(f.moves) + len(f.additions) }

func (f fix) miscounted() bool {
	return f.message != nil && (f.references() != f.message.Refs || f.references() > 1 && f.unshared)
}

// recounts reports whether the fix changes the message's count of references or adds a delivery.
// Either would be wrong if the message has a delivery that has not been seen.
func (f fix) recounts() bool { return f.miscounted() || len(f.additions) > 0 }

func (f fix) needed() bool { return f.recounts() || len(f.strays)+len(f.moves) > 0 }

// leaving returns the deliveries that do not stay in their queues.
func (f fix) leaving() (leases []mappings.Lease) {
	for _, row := range f.found {
		if !slices.Contains(f.kept, row.ID) {
			leases = append(leases, mappings.Lease{ID: row.ID, Partition: row.Partition, Queue: row.Queue, OrderKey: row.OrderKey})
		}
	}
	return leases
}

func (f fix) count(damage *driver.Damage) {
	damage.Strays += len(f.strays)
	damage.Miscounted += flag(f.miscounted())
	for _, queue := range append(each(f.moves, func(to move) string { return to.queue }), f.additions...) {
		reportQueue(damage, queue)
		if isLost(queue) {
			damage.SetAside++
		} else {
			damage.Returned++
		}
	}
}

// reportQueue lists a queue in the report if it is a lost-and-found one.
func reportQueue(damage *driver.Damage, name string) {
	if isLost(name) && !slices.Contains(damage.Queues, name) {
		damage.Queues = append(damage.Queues, name)
	}
}

// queueAddress is a queue of any partition.
type queueAddress struct {
	partition int64
	name      string
}

// keyAt returns the key of a queue, which it creates if need be. It uses known as a cache.
func (tx *transaction) keyAt(ctx context.Context, at queueAddress, known map[queueAddress]int64) (int64, error) {
	if key, ok := known[at]; ok {
		return key, nil
	}
	find := mappings.FindQueues{Partition: at.partition, Names: [][]byte{[]byte(at.name)}}
	err := tx.run(ctx, &find)
	if err == nil && len(find.Rows) == 0 {
		find.Rows, err = tx.createQueues(ctx, at.partition, find.Names)
	}
	if err != nil {
		return 0, err
	}
	known[at] = find.Rows[0].ID
	return known[at], nil
}

// applyFixes queues the changes to messages whose rows are locked.
func (tx *transaction) applyFixes(ctx context.Context, fixes []fix) error {
	queues, moves, strays := map[queueAddress]int64{}, map[int64]*mappings.MoveDeliveries{}, &mappings.DeleteDeliveries{}
	for _, f := range fixes {
		tx.leave(gone, f.leaving()...)
		strays.Keys = append(strays.Keys, f.strays...)
		for _, to := range f.moves {
			queue, err := tx.keyAt(ctx, queueAddress{f.message.Partition, to.queue}, queues)
			if err != nil {
				return err
			}
			if moves[queue] == nil {
				moves[queue] = &mappings.MoveDeliveries{Partition: f.message.Partition, Queue: queue}
			}
			moves[queue].Keys = append(moves[queue].Keys, to.delivery.ID)
			tx.makeReady(to)
		}
		for _, name := range f.additions {
			queue, err := tx.keyAt(ctx, queueAddress{f.message.Partition, name}, queues)
			if err != nil {
				return err
			}
			tx.add(&mappings.AddDelivery{
				Partition: f.message.Partition, Queue: queue, Seq: f.seq, Place: readyOffset(f.priority) + f.seq,
				Priority: f.priority, OrderKey: int64(f.orderKey), Size: sizeOf(f.message), Shared: flag(f.references() > 1),
			})
		}
		tx.recount(f)
	}
	for _, queue := range queues {
		tx.arriveIn(queue, 0, wholeLanes()...)
	}
	for _, command := range moves {
		tx.add(command)
	}
	tx.add(strays)
	return nil
}

// makeReady undoes what the wrong queue's consumers have done with a delivery, and ends their lease.
// A blocked delivery becomes ready in any case, since its holder may not come with it.
func (tx *transaction) makeReady(to move) {
	row, lane := to.delivery, driver.Lane(to.delivery.Lane)
	if lane == driver.Blocked || to.wasReceivable && (lane == driver.Ready || lane == driver.InFlight || lane == driver.Dead) {
		tx.add(&mappings.RestoreDelivery{
			Key: row.ID, Lane: int(driver.Ready), Place: readyPlace(row), Expires: row.Expires, Note: []byte{}, Reason: []byte{},
		})
	}
}

func (tx *transaction) recount(f fix) {
	if !f.recounts() {
		return
	}
	// The row changes even if its count does not, since across a Galera cluster only a change acts as a lock.
	tx.add(&mappings.WriteReferences{Seq: f.seq}, &mappings.WriteReferences{Seq: f.seq, Refs: f.references()})
	if f.references() > 1 && f.unshared {
		tx.add(&mappings.MarkDeliveriesShared{Keys: append(each(f.moves, func(to move) int64 { return to.delivery.ID }), f.kept...)})
	}
}

func (tx *transaction) moveSubscriptions(ctx context.Context, from int64, to queueAddress) error {
	list := mappings.FindSubscriptions{Keys: []int64{from}}
	if err := tx.run(ctx, &list); err != nil || len(list.Rows) == 0 {
		return err
	}
	queue, err := tx.keyAt(ctx, to, map[queueAddress]int64{})
	if err != nil {
		return err
	}
	tx.add(&mappings.DeleteSubscriptions{Queue: from})
	_, err = tx.subscribe(ctx, queue, list.Rows, false)
	tx.add(&mappings.WriteSubscriptionsVersion{Partition: to.partition, Version: driver.NewVersion()})
	return err
}
