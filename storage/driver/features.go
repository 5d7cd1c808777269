package driver

import (
	"context"
	"errors"
	"fmt"
)

// Features is what only some engines have. A driver embeds [NoFeatures], and
// overrides the methods that it can serve.
type Features interface {
	Examiner

	// OnServer reports whether other hosts can share the data.
	OnServer() bool

	// InProcess returns nil unless no other process can write the data.
	InProcess() InProcess

	// Replication asks the server how it is replicated, and says what it may not see.
	Replication(ctx context.Context) (Replication, error)

	// TryWrite makes a write that fails wherever every send would, and leaves nothing behind. It works
	// in a read-only store too, whose partition may be missing. It may return [errors.ErrUnsupported].
	TryWrite(ctx context.Context) error

	// Repair finds the rows, of any partition, that a wrong key has cut off or
	// misplaced, and puts them right. It works in bounded transactions, beside any
	// other call. With an error it returns what it had done until then.
	Repair(ctx context.Context, request RepairRequest) (Damage, error)

	// Notify tells the partition's other drivers that a queue has changed, so that
	// their consumers wake before the next poll. A notification may be lost.
	// It returns [errors.ErrUnsupported] if it can never work, and so does Listen.
	Notify(ctx context.Context) error

	// Listen calls heard for each notification, until ctx ends or it fails.
	Listen(ctx context.Context, heard func()) error

	// ApplyIn writes a batch inside a caller's transaction: all of it or none.
	// Its only settlements are acknowledgements, and its only changes cancel.
	ApplyIn(ctx context.Context, tx Transaction, batch Batch, fence Fence) (BatchResult, error)

	// CatalogIn reads the committed settings of all queues. It uses the transaction's
	// connection if it can, since no other may be free.
	CatalogIn(ctx context.Context, tx Transaction) (Catalog, error)
}

// Transaction is a caller's open transaction. The package of an engine makes it,
// and only that engine's driver looks inside.
type Transaction interface {
	// IsTransaction does nothing but mark the type.
	IsTransaction()
}

// Examiner checks an engine's settings.
type Examiner interface {
	// Examine reports those that work against a store with messages of up to largest bytes.
	Examine(ctx context.Context, largest int) ([]Finding, error)
}

// Finding is a setting of an engine that works against the store.
type Finding struct {
	// Serious says that confirmed messages may be lost.
	Serious bool
	// Chosen says that the DSN asks for the setting by name, which accepts its risk.
	Chosen bool
	// Setting has that Value, which brings the Risk. The Value is empty if the engine does not show it.
	Setting, Value, Risk string
	Remedy               string
}

// Replication says in plain words how a database is replicated.
type Replication struct {
	// Setup names the kind of replication, and the replicas. It is empty for an engine that has none.
	Setup string
	// Loss is what a failover could lose. It is empty if that is nothing confirmed.
	Loss string
}

// NoFeatures is the [Features] of an engine that has none of them.
type NoFeatures struct{}

func (NoFeatures) Examine(context.Context, int) ([]Finding, error)       { return nil, nil }
func (NoFeatures) OnServer() bool                                        { return false }
func (NoFeatures) InProcess() InProcess                                  { return nil }
func (NoFeatures) Replication(context.Context) (Replication, error)      { return Replication{}, nil }
func (NoFeatures) Repair(context.Context, RepairRequest) (Damage, error) { return Damage{}, nil }
func (NoFeatures) TryWrite(context.Context) error                        { return errors.ErrUnsupported }
func (NoFeatures) Notify(context.Context) error                          { return errors.ErrUnsupported }
func (NoFeatures) Listen(context.Context, func()) error                  { return errors.ErrUnsupported }

func (NoFeatures) ApplyIn(context.Context, Transaction, Batch, Fence) (BatchResult, error) {
	return BatchResult{}, errNoOutbox()
}

func (NoFeatures) CatalogIn(context.Context, Transaction) (Catalog, error) {
	return Catalog{}, errNoOutbox()
}

func errNoOutbox() error {
	return fmt.Errorf("%w: the store is not directly on a SQL database, so it has no outbox", ErrInvalid)
}
