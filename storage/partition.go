package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/committer"
)

type (
	// Partition is one broker's share of a database, named by broker and identity.
	Partition = driver.Partition
	// PartitionInfo says whether a partition holds anything or has a consumer, and who has its lock.
	PartitionInfo = driver.PartitionInfo
	// Estimated marks the figures of a [QueueStats] that are estimates.
	Estimated = driver.Estimated
)

// QueueStats counts a queue's messages by state. Each is counted once.
type QueueStats struct {
	Name string
	// Paused says that nothing is received until [Store.Resume].
	Paused bool
	// Ready are due. It includes those whose delay, back-off or lease has
	// ended, and those that wait for their key.
	Ready  int
	Leased int
	// Delayed are hidden until their delay or back-off ends.
	Delayed int
	Dead    int
	// Unswept have expired, leased or not, and still take up space.
	Unswept int
	// Expired is how many the sweep has removed since the queue was created.
	Expired int
	// Bytes is the size of all the queue's messages, dead and unswept too: their
	// bodies and their other fields but the ID. A message in two queues counts in both.
	Bytes int64
	// Oldest is the age of the ready, leased or retrying message that was sent first, or
	// zero if there is none. It is measured from [Message.Timestamp] on this
	// host's clock, and is never negative.
	Oldest time.Duration
	// Estimated marks the figures that are estimates. A count that is marked is at least 1, so zero always means none.
	Estimated Estimated
}

// Partition returns the partition to which the store is confined.
func (s *Store) Partition() Partition { return s.partition }

// Stats counts the messages of each queue, by name. Up to 100,000 in the partition it is exact. Beyond
// that it may estimate what is large, so that its cost stays the same: see [QueueStats.Estimated].
func (s *Store) Stats(ctx context.Context) ([]QueueStats, error) {
	return s.StatsOf(ctx, s.partition)
}

// StatsOf is [Store.Stats] for any partition of the database, or [ErrNotFound].
func (s *Store) StatsOf(ctx context.Context, partition Partition) ([]QueueStats, error) {
	return s.count(ctx, partition, driver.StatsQuery{})
}

func (s *Store) count(ctx context.Context, partition Partition, query driver.StatsQuery) ([]QueueStats, error) {
	if err := checkPartition(partition); err != nil {
		return nil, err
	}
	queues, err := call(ctx, s, func(ctx context.Context) ([]driver.QueueStats, error) { return s.driver.Stats(ctx, partition, query) })
	if err != nil {
		return nil, err
	}
	queues = slices.DeleteFunc(queues, func(q driver.QueueStats) bool { return driver.IsTemporaryFeed(q.Name) })
	stats, now := make([]QueueStats, len(queues)), time.Now()
	for i, q := range queues {
		stats[i] = QueueStats{
			Name: q.Name, Paused: q.Paused, Ready: q.Ready, Leased: q.Leased, Delayed: q.Delayed, Dead: q.Dead,
			Unswept: q.Unswept, Expired: q.Expired, Bytes: q.Bytes, Oldest: ageOf(q.OldestEnvelope, now), Estimated: q.Estimated,
		}
	}
	return stats, nil
}

// ageOf is zero for an envelope that is missing or damaged, so that one bad message hides no counts.
func ageOf(envelope []byte, now time.Time) time.Duration {
	m, err := decodeMessage(driver.Content{Envelope: envelope})
	if err != nil {
		return 0
	}
	return max(0, now.Sub(m.Timestamp))
}

// Partitions lists every partition of the database.
func (s *Store) Partitions(ctx context.Context) ([]PartitionInfo, error) {
	return call(ctx, s, s.driver.Partitions)
}

// Adopt takes over all that a former identity left behind, in one transaction,
// and returns the number of messages. Where both partitions have a policy for
// the same queue, or a record with the same ID, this one's stays. Stores that
// are given no identity, and would have opened the other partition, then open this one.
//
// It fails with [ErrInUse] if the other partition holds a live lease or lock,
// and with [ErrConflict] if both store a message with the same ID. While this
// partition's broker lock is held, more than [MaxBatchDeliveries] messages are
// [ErrInUse] too, since moving them could keep the lock from being renewed.
func (s *Store) Adopt(ctx context.Context, from Partition) (int, error) {
	if err := checkPartition(from); err != nil {
		return 0, err
	}
	if from == s.partition {
		return 0, invalid("partition %q cannot adopt itself", from)
	}
	if err := s.checkAdoptionSize(ctx, from); err != nil {
		return 0, err
	}
	defer s.committer.PollSoon.Send()
	adopted, err := callFenced(ctx, s, func(ctx context.Context, fence driver.Fence) (int, error) {
		return s.driver.Adopt(ctx, from, fence)
	})
	if err != nil {
		return 0, err
	}
	if err := s.do(ctx, func(ctx context.Context) error { return s.replaceDefault(ctx, from) }); err != nil {
		return adopted, fmt.Errorf("the messages have moved, but processes without an identity may still open %q; adopt it again: %w", from, err)
	}
	return adopted, nil
}

func (s *Store) checkAdoptionSize(ctx context.Context, from Partition) error {
	partitions, err := s.Partitions(ctx)
	locked := slices.IndexFunc(partitions, func(p PartitionInfo) bool { return p.Partition == s.partition && p.LockOwner != "" })
	if err != nil || locked < 0 {
		return err
	}
	queues, err := s.count(ctx, from, driver.StatsQuery{Exact: true})
	deliveries := 0
	for _, q := range queues {
		deliveries += q.Ready + q.Leased + q.Delayed + q.Dead + q.Unswept
	}
	if deliveries > MaxBatchDeliveries {
		return fmt.Errorf("partition %q is %w: %q holds its broker lock, and could lose it while %d messages move; stop that broker first",
			s.partition, ErrInUse, partitions[locked].LockOwner, deliveries)
	}
	return err
}

// Destroy closes the store and deletes its partition with all that it holds.
// It is meant for scratch partitions, which no other process is using.
func (s *Store) Destroy(ctx context.Context) error {
	dropErr := committer.ErrStoreClosed
	closeErr := s.shutDown(func() error {
		dropErr = s.drop(ctx)
		return nil
	})
	return errors.Join(dropErr, closeErr)
}

// drop runs once the store has stopped, so it cannot use [Store.do].
func (s *Store) drop(ctx context.Context) error {
	if s.options.ReadOnly {
		return ErrReadOnly
	}
	for more := true; more; {
		err := retryBusy(ctx, nil, func(ctx context.Context) (err error) {
			more, err = s.driver.Drop(ctx, pageCount)
			return err
		})
		if err != nil {
			return err
		}
	}
	return s.replaceDefault(ctx, s.partition)
}

func checkPartition(p Partition) error {
	return cmp.Or(checkName("broker name", p.Broker), checkName("storage identity", p.Identity))
}
