package driver

import (
	"context"
	"log/slog"
)

// Opener connects to an engine and creates the partition if it is new. Its
// errors never hold a password.
type Opener func(ctx context.Context, config Config) (Driver, error)

// Config tells an [Opener] what to open.
type Config struct {
	// DSN locates the data, in the engine's own terms.
	DSN string
	// Schema is the SQL schema that holds the tables. Empty means the
	// connection's default.
	Schema string
	// Partition confines the driver.
	Partition Partition
	// ReadOnly has the opener create and change nothing. A database that does not
	// exist is [ErrNotFound], but a missing partition is no error. The store then
	// only reads, and reads nothing of a missing partition.
	ReadOnly bool
	// SkipMigrations makes an old schema an error instead of upgrading it.
	SkipMigrations bool
	// AcceptDataLoss says that the user accepts settings that may lose confirmed writes.
	AcceptDataLoss bool
	// MaxExact, unless zero, replaces the constant, so that a test need not store as many.
	MaxExact int
	// Hooks, unless nil, are the store's decisions, which a driver asks for through
	// [Config.Approve], [Config.ChoosePartition] and [Config.Rejoin].
	Hooks *Hooks
	// Logger is never nil.
	Logger *slog.Logger
}

// Hooks are what a store decides while its partition is being opened. Any may be nil.
type Hooks struct {
	// Check judges the engine's settings.
	Check func(ctx context.Context, engine Examiner) error
	// Choose returns the identity that takes the place of [Config.Partition]'s.
	Choose func(ctx context.Context, directory Directory) (string, error)
	// Rejoin makes the identity that was chosen a default again.
	Rejoin func(ctx context.Context, directory Directory) error
}

// Approve returns an error if the engine must not be used. An opener calls it before
// it creates anything. If it does not, the store examines the driver once it is open.
func (c Config) Approve(ctx context.Context, engine Examiner) error {
	if c.Hooks == nil || c.Hooks.Check == nil {
		return nil
	}
	return c.Hooks.Check(ctx, engine)
}

// ChoosePartition returns the partition to open. An opener calls it once the
// schema is ready, and before it creates the partition.
func (c Config) ChoosePartition(ctx context.Context, directory Directory) (partition Partition, err error) {
	partition = c.Partition
	if c.Hooks != nil && c.Hooks.Choose != nil {
		partition.Identity, err = c.Hooks.Choose(ctx, directory)
	}
	return partition, err
}

// Rejoin has processes that start later choose the same partition. A driver calls
// it before it recreates a partition that the database has forgotten.
func (c Config) Rejoin(ctx context.Context, directory Directory) error {
	if c.Hooks == nil || c.Hooks.Rejoin == nil {
		return nil
	}
	return c.Hooks.Rejoin(ctx, directory)
}
