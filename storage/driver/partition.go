package driver

import "time"

// Partition is one broker's share of a database.
type Partition struct {
	// Broker is the name of the broker and of its connection.
	Broker string
	// Identity tells apart installations that use the same broker name.
	Identity string
}

// String returns "broker:identity".
func (p Partition) String() string { return p.Broker + ":" + p.Identity }

// PartitionInfo describes a partition.
type PartitionInfo struct {
	Partition
	// Occupied reports whether it stores any message or record. The store's own records do not count.
	Occupied bool
	// HasConsumer reports whether a process has lately said that it receives from it. That is
	// so from about 4 seconds after the process began to receive until 30 after it stopped.
	HasConsumer bool
	// LockOwner holds its broker lock. It is empty if nobody does.
	LockOwner string
}

// Fence is the token of the broker lock under which a write is made, or zero
// for a write that needs no lock. Unless the lock is live and bears that token,
// the call fails with [ErrLockLost]. Nobody can take the lock between that
// check and the commit.
type Fence int64

// LockState is a partition's broker lock.
type LockState struct {
	Owner string
	// Token rises with each new holder.
	Token Fence
	// Remaining is the rest of the lease: zero or less if the lock is free.
	Remaining time.Duration
}

// Admits reports whether a write under fence may proceed.
func (s LockState) Admits(fence Fence) bool {
	return fence == 0 || fence == s.Token && s.Remaining > 0
}

// LockRequest takes the lock if Token is zero. Otherwise it renews that
// holder's lease, or ends it if Lease is zero.
type LockRequest struct {
	Owner string
	Token Fence
	Lease time.Duration
	// Fresh is a [FreshToken], for a request that takes the lock.
	Fresh Fence
}

// FreshToken returns this host's time in microseconds. A database that has gone back in
// time has forgotten its last tokens, so counting on from its own would repeat them.
func FreshToken() Fence { return Fence(time.Now().UnixMicro()) }

// tokenAfter returns a token above the last. If an earlier holder's clock was ahead of this
// host's, it adds an arbitrary step, so that a forgotten token is unlikely to be repeated.
func (r LockRequest) tokenAfter(last Fence) Fence {
	if r.Fresh > last {
		return r.Fresh
	}
	return last + 1 + r.Fresh%(1<<24)
}

// Decide returns the lock's next state and whether the request is granted.
func (r LockRequest) Decide(current LockState) (LockState, bool) {
	switch {
	case r.Token == 0 && current.Remaining <= 0:
		return LockState{Owner: r.Owner, Token: r.tokenAfter(current.Token), Remaining: r.Lease}, true
	case r.Token != 0 && current.Admits(r.Token):
		current.Remaining = r.Lease
		return current, true
	default:
		return current, false
	}
}
