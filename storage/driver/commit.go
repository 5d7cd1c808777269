package driver

import "time"

// Commit is the work of one transaction: the batches and claims of all the callers who share it.
type Commit struct {
	Fence   Fence
	Batches []Batch
	// Claims names each queue at most once.
	Claims []Claim
}

// CommitResult answers a [Commit], with a result for each batch and each claim.
type CommitResult struct {
	Batches []BatchResult
	Claims  []ClaimResult
}

// Batch is one caller's writes, which happen together or not at all, whatever
// becomes of the other batches in the commit.
type Batch struct {
	// Version, unless zero, is the version of the subscriptions from which the
	// inserts' queues were chosen.
	Version     int64
	Inserts     []Insert
	Settlements []Settlement
	Changes     []Change
	Records     []RecordWrite
}

// Size is the bytes of the messages and records that the batch stores.
func (b *Batch) Size() (size int) {
	for i := range b.Inserts {
		size += b.Inserts[i].Size()
	}
	for i := range b.Records {
		size += b.Records[i].Size()
	}
	return size
}

// BatchResult answers a [Batch].
type BatchResult struct {
	// Err says why the batch was refused. The other fields are then empty.
	Err error
	// Duplicate says for each insert whether its ID was known already.
	Duplicate []bool
	// DeadDuplicates has the indexes of the duplicates whose message is a dead letter in any queue.
	DeadDuplicates []int
	// Changed has, for each change, the delivery that the driver applies it to.
	Changed []Delivery
	// Existed says for each record write whether it met an unexpired record.
	Existed []bool
}

// Digest stands for a message's destination and body.
type Digest [16]byte

// Insert stores a message once, with a delivery in each of its queues, and
// creates the queues that are new. The message goes with its last delivery.
type Insert struct {
	Content
	Digest Digest
	// Generated says that the store made the ID, so it is most likely new. It must still
	// not be stored twice: a resend can overtake a write that its caller has given up.
	Generated bool
	// Queues has no repeats. With none, nothing is stored or remembered.
	Queues []string
	// Mandatory refuses the batch if a new message has no queues.
	Mandatory bool
	Priority  int
	OrderKey  OrderKey
	// Schedule, unless zero, puts the deliveries in the delayed lane.
	Schedule
	// TTL is zero for never.
	TTL time.Duration
	// Remember keeps the ID and digest known for this long, even once the
	// message is gone.
	Remember time.Duration
}

// Schedule says when a delivery is due: after Delay, or at At unless that is zero.
type Schedule struct {
	Delay time.Duration
	At    time.Time
}

// Due returns that time, and never one before now.
func (s Schedule) Due(now time.Time) time.Time {
	if s.At.After(now) {
		return s.At
	}
	return now.Add(s.Delay)
}

// Change cancels or reschedules a message in one queue. [Judge] finds its delivery.
type Change struct {
	Queue, ID string
	// Cancel removes the delivery.
	Cancel bool
	// Dead, with Cancel, asks for a delivery of the dead lane and no other.
	Dead bool
	// Schedule is used otherwise. The delivery goes to [Delivery.RescheduledLane] even if it
	// is due now, with no token, and with [Delivery.CountedAttempts] as its attempts.
	Schedule
}

// Action is what a holder does with a delivery.
type Action int

// The actions. All but Extend, SetNote and Return clear the token.
const (
	// Ack removes the delivery.
	Ack Action = iota
	// Release makes it ready and refunds an attempt.
	Release
	// Retry puts it in the in-flight lane with Settlement.Reason, due after Settlement.After.
	Retry
	// DeadLetter puts it in the dead lane with Settlement.Reason, and ends its expiry.
	DeadLetter
	// Extend puts it in the in-flight lane, due after Settlement.After.
	Extend
	// SetNote replaces its note with Settlement.Note.
	SetNote
	// Return is Release for a holder that may still be at work. It makes the delivery
	// ready and its token negative. The holder can settle under that token until
	// another takes the delivery, which refunds the attempt.
	Return
	// Snooze is Retry that refunds an attempt, and leaves the reason as it is.
	Snooze
)

// Ends reports whether the action clears the holder's token.
func (a Action) Ends() bool { return a != Extend && a != SetNote && a != Return }

// Settlement acts on a delivery, provided that it still bears the token.
type Settlement struct {
	// Queue is the delivery's, though the key alone finds it.
	Queue  string
	Key    int64
	Token  int64
	Action Action
	After  time.Duration
	Reason string
	Note   []byte
	// OrderKey repeats the delivery's.
	OrderKey OrderKey
	// Unshared repeats [LoadedDelivery.Unshared], or is unset.
	Unshared bool
}

// ReturnedToken is the delivery's token after a [Return].
func (s Settlement) ReturnedToken() int64 { return min(s.Token, -s.Token) }
