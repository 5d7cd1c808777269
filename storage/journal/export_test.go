package journal

import (
	"context"

	"github.com/restante-mq/restante/storage/driver"
)

// Checkpoint moves what was there at the previous one.
func Checkpoint(ctx context.Context, d driver.Driver) error {
	return d.(*journalDriver).runCheckpoint(ctx)
}

// Probe looks at the database, as happens every second.
func Probe(ctx context.Context, d driver.Driver) error { return d.(*journalDriver).probe(ctx) }
