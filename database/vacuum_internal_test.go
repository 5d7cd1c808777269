package database

import (
	"context"

	"github.com/restante-mq/restante/storage/driver"
)

// VacuumMessages does at once what a driver does in the background.
func VacuumMessages(ctx context.Context, d driver.Driver) error {
	return d.(*sqlDriver).vacuumMessages(ctx)
}
