package mappings

// LeaseDeliveries puts deliveries in flight under a token, and counts the attempt.
type LeaseDeliveries struct {
	Exec
	Keys  []int64 `db:"keys"`
	Token int64   `db:"token"`
	Until int64   `db:"until"`
	// Counted is added to the attempts. It is 1, or 0 if the previous attempt is to be refunded.
	Counted int `db:"counted"`
}

// ExtendDeliveries makes leases end After from now.
type ExtendDeliveries struct {
	Exec
	Keys  []int64 `db:"keys"`
	After int64   `db:"after"`
}

// PromoteDeliveries makes due deliveries ready, and keeps their tokens.
type PromoteDeliveries ExecOnKeys

// ReleaseDeliveries makes deliveries ready, and refunds an attempt.
type ReleaseDeliveries ExecOnKeys

// ReturnDeliveries makes deliveries ready while their holders may still be at work. It keeps
// each token, but negative, which refunds the attempt.
type ReturnDeliveries ExecOnKeys

// RetryDeliveries ends leases, and makes the deliveries due again After from now.
type RetryDeliveries struct {
	Exec
	Reason []byte  `db:"reason"`
	Keys   []int64 `db:"keys"`
	After  int64   `db:"after"`
}

// SnoozeDeliveries is RetryDeliveries that refunds an attempt, and leaves the reason as it is.
type SnoozeDeliveries ExtendDeliveries

// DeadLetterDeliveries moves deliveries to the dead lane.
type DeadLetterDeliveries struct {
	Exec
	Keys   []int64 `db:"keys"`
	Reason []byte  `db:"reason"`
}

// ExpireDeliveries moves deliveries to the expired lane, out of the way of claims.
type ExpireDeliveries ExecOnKeys

// MarkDeliveriesAcked leaves acknowledged deliveries for the sweep to remove, in a lane of their own.
type MarkDeliveriesAcked ExecOnKeys

// ReplayDeliveries makes dead deliveries ready, with no attempts.
type ReplayDeliveries ExecOnKeys

// RecallDeliveries makes in-flight deliveries ready. It replaces each token with its sign, so that no holder can settle them.
type RecallDeliveries ExecOnKeys

// SetNotes replaces the deliveries' notes.
type SetNotes struct {
	Exec
	Keys []int64 `db:"keys"`
	Note []byte  `db:"note"`
}

// RestoreDelivery gives an imported delivery the state that it had when it was exported.
type RestoreDelivery struct {
	Exec
	Key      int64  `db:"key"`
	Lane     int    `db:"lane"`
	Place    int64  `db:"place"`
	Attempts int    `db:"attempts"`
	Token    int64  `db:"token"`
	Expires  int64  `db:"expires"`
	Died     int64  `db:"died"`
	Note     []byte `db:"note"`
	Reason   []byte `db:"reason"`
}

// DeleteDeliveries removes deliveries, but not their messages.
type DeleteDeliveries ExecOnKeys

// Ack is the key of a delivery to acknowledge, and the token and order key that it must have.
type Ack struct {
	Key      int64 `db:"key"`
	Token    int64 `db:"token"`
	OrderKey int64 `db:"order_key"`
}

// AckUnsharedDeliveries removes and gives the deliveries that still have their tokens and are
// their message's only one. It removes those messages too.
type AckUnsharedDeliveries struct {
	Query[Lease]
	Partition int64 `db:"partition"`
	Acks      []Ack `db:"acks"`
}
