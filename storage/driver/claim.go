package driver

import "time"

// DueLimit is how many due deliveries of a lane one claim reads.
const DueLimit = 1000

// PassLimit is about how many expired deliveries one claim may read past. It keeps a commit to a few seconds.
const PassLimit = 4_000_000

// The reasons that the store itself gives for a dead letter.
const (
	ReasonExpired = "expired"
	ReasonLapsed  = "attempt limit reached: the last attempt was not acknowledged"
)

// Claim leases the first deliveries of one queue to its receivers. With no receivers
// it only moves what has come due, and need move only what is to be set aside.
// A claim on an unknown queue does not create it.
//
// A driver serves a claim in three steps: it reads a [View], calls [Claim.Plan],
// and writes the [Plan].
type Claim struct {
	Queue string
	// Token is positive, and becomes the token of each lease.
	Token int64
	// FirstToken, unless zero, says that the same store gave out the tokens from it up to Token.
	FirstToken int64
	// Scan is how many ready deliveries to read.
	Scan      int
	Receivers []Receiver
	// PassExpired says that a pile of expired deliveries is in the way. The driver may then leave any expired
	// ones out of the view's Ready and Due, and read what follows in their place. They wait for a later claim
	// or the sweep. It leaves none out of a strict queue's in-flight lane, since their holders may yet renew them.
	// It leaves none out at all if one is the holder of a key with blocked deliveries, which would
	// be overtaken. It adds up to [DueLimit] such holders to Due instead, whatever their lane.
	// A driver for which passing costs nothing may always do it, provided that it leaves out no holder.
	PassExpired bool
	// Planner, unless nil, decides in place of [Claim.Plan]. The store uses it to bound
	// a commit's size, and the journal to make one plan over the views of two drivers.
	Planner func(View) Plan
}

// Receiver is one caller's share of a claim: at most Count deliveries, ending with
// the one that brings their size to Bytes.
type Receiver struct {
	Count int
	Bytes int
	Lease time.Duration
	// Ahead says that it is prefetching: its deliveries will wait in a buffer behind others.
	Ahead bool
	// Forward says that the deliveries are handled in another process, so a crash of
	// this one is not their fault. They get a negative token, and if that lease
	// lapses the attempt is refunded.
	Forward bool
	// Isolated says that its store is handling nothing else, so it may be given a
	// suspect: see [Plan.Suspect].
	Isolated bool
}

// ClaimResult answers a [Claim].
type ClaimResult struct {
	Now    time.Time
	Policy Policy
	// Deliveries has those of [Plan.Lease], with their messages.
	Deliveries [][]LoadedDelivery
	// More is [Plan.More].
	More bool
	// Err fails this claim alone, for a driver that serves claims after the commit.
	Err error
}

// View is what a driver reads for a claim. It locks Ready and Due, and leaves
// out of them the deliveries that another transaction has locked.
type View struct {
	Now    time.Time
	Policy Policy
	// Ready is the first [Claim.Scan] deliveries of the ready lane.
	Ready []Delivery
	// Due is the first [DueLimit] due deliveries of the delayed lane, and as many
	// of the in-flight lane.
	Due []Delivery
	// InFlight is needed only for a strict queue, whose claims run one at a time. It is
	// the last [DueLimit] deliveries of that lane, whether or not others have locked them.
	InFlight []Delivery
	// HasDead is needed only for a strict queue with [Policy.HoldOnDead]. It says that the dead lane is not empty.
	HasDead bool
	Paused  bool
	// Holders has those of the order keys in Ready and Due.
	Holders map[OrderKey]Holder
	// Locked has the order keys whose next delivery is left out because another transaction has locked it.
	// The plan blocks the key's others, and the driver must see that the key is handed over to them in time.
	Locked map[OrderKey]bool
}

// Plan is what a driver writes for a claim.
type Plan struct {
	// Lease has, for each receiver, its deliveries as they are to be stored.
	Lease [][]Delivery
	// Promote goes to the ready lane, and keeps its tokens.
	Promote []Delivery
	// Block goes to the blocked lane, before any key is handed over.
	Block []Delivery
	// Hold has those of Lease that become the started holders of their order keys, in place of any other.
	Hold []Delivery
	// Expire goes to the expired lane.
	Expire []Delivery
	// DeadLetter goes to the dead lane, by reason.
	DeadLetter map[string][]Delivery
	// More says that another claim may get further, as when the view was cut short by its limits.
	More bool
	// Suspect says that leasing stopped at a delivery that may be crashing its
	// consumers: its lease has lapsed in another store, with half of its attempts or
	// more used. It goes only to a receiver that is isolated or forwards.
	Suspect bool
}
