package driver

import (
	"context"
	"time"
)

// InProcess is an engine that knows all of its users. So a store need not poll it, nor write to say that it receives.
type InProcess interface {
	// Lull returns the lull that begins now.
	Lull(ctx context.Context) (Lull, error)

	// Announce has [PartitionInfo.HasConsumer] also ask receiving, until the driver is closed.
	Announce(receiving func() bool)
}

// Lull is a time in which nothing happens to a partition. The zero value is over.
type Lull struct {
	// Written is closed once any driver of the engine has changed anything.
	Written <-chan struct{}
	// Until is when the next delivery comes due, lease lapses or anything expires, or zero for never.
	Until time.Time
}
