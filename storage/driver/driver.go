// Package driver is the contract between a store and the engine that keeps its
// data. Programs use package storage; this one is for those who add an engine.
// It may change in any release: see [Version].
//
// A driver reads and writes rows. What to write is decided by the functions
// here, so that every engine decides alike: [Judge] for writes, [Claim.Plan]
// for receives and [LockRequest.Decide] for the broker lock. Package
// storagetest checks the rest.
package driver

import "context"

// Version numbers this contract. It rises whenever a driver has something new to
// do, such as storing a new field, which the compiler would not point out.
const Version = 2

// Driver keeps one partition on one engine. No part of it is found by a type
// assertion, so a struct that embeds a Driver loses nothing.
//
// Methods are called concurrently, with validated arguments, and never after
// Close. Each call is one transaction, durable once it returns nil. A call that
// fails has changed nothing, unless its error wraps [ErrOutcomeUnknown]. Times
// come from the engine's clock, to the microsecond. A driver neither keeps nor
// changes the slices it is given, and those it returns belong to the caller.
type Driver interface {
	// Version returns the contract that the driver was written for, and the store
	// refuses any but the current one. A driver outside this module returns a
	// literal, since the constant [Version] would follow an upgrade unseen.
	Version() int

	// Apply writes the batches that [Judge] accepts, in order, and then serves
	// the claims, which see those writes.
	Apply(ctx context.Context, commit Commit) (CommitResult, error)

	// Heads reports the first delivery of each ready, delayed and in-flight lane that has one, in any order,
	// except in paused queues. It looks at the queues named, which are distinct, or at all if queues is nil.
	// The end of a lease that is over a second away may be reported too early, or after it has been settled.
	// It is polled: its cost grows with the names, or for nil with the queues that are not empty, and with nothing else.
	Heads(ctx context.Context, queues []string) ([]Head, error)

	// Browse reads a page of one lane, in the lane's order, without the
	// deliveries that have expired.
	Browse(ctx context.Context, query Query) (Page, error)

	// Find reads a message with its delivery in one queue, or in all if queue is empty,
	// at a cost that does not grow with the backlog. It gives expired deliveries too.
	// If there is no such delivery, the error is [ErrNotFound].
	Find(ctx context.Context, queue, id string) (Found, error)

	// Records reads a page of unexpired records, oldest first.
	Records(ctx context.Context, query RecordQuery) (RecordPage, error)

	// CountRecords counts the unexpired records of a selection.
	CountRecords(ctx context.Context, records Selection) (int, error)

	// Collections counts the unexpired records of any partition, for each collection that
	// has some, in the byte order of their names. An unknown partition is [ErrNotFound].
	// Above [MaxExact] it may estimate the large ones.
	Collections(ctx context.Context, partition Partition) ([]CollectionStats, error)

	// Lock applies [LockRequest.Decide] to the partition's lock, and returns
	// the lock as it then stands and whether the request was granted.
	Lock(ctx context.Context, request LockRequest) (LockState, bool, error)

	// Stats counts the deliveries of any partition's queues, in the byte order
	// of their names. An unknown partition is [ErrNotFound]. Above [MaxExact] it may estimate what is large.
	Stats(ctx context.Context, partition Partition, query StatsQuery) ([]QueueStats, error)

	// Adopt moves all that another partition holds into this one, and returns
	// the number of messages. They keep their state and their order.
	// Subscriptions are united, and both subscription versions change. A policy, a pattern's selector,
	// a record, a remembered ID or a key's started holder of this partition wins over the
	// other's, and a queue is paused if either was. It
	// fails with [ErrNotFound], with [ErrInUse] if the other has a live lease or
	// lock, and with [ErrConflict] if both store a message with the same ID.
	Adopt(ctx context.Context, from Partition, fence Fence) (int, error)

	QueueSettings
	Cleanup
	Ordering
	Directory
	Transfer
	Features

	// Close frees what the driver opened.
	Close() error
}
