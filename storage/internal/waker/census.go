package waker

import (
	"context"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

const (
	// fewQueues are always asked for by name.
	fewQueues  = 32
	censusLife = time.Minute
)

// census is the outcome of the last look at all queues. That look costs nothing for an empty
// queue, so it is the cheaper one where more queues have a receiver than hold a message.
type census struct {
	found int
	at    time.Time
}

// heads returns those of the queues, and perhaps of others, in the way that costs less.
func (c *census) heads(ctx context.Context, d driver.Driver, queues []string) ([]driver.Head, error) {
	if len(queues) <= fewQueues || len(queues) <= c.found && time.Since(c.at) < censusLife {
		return d.Heads(ctx, queues)
	}
	heads, err := d.Heads(ctx, nil)
	if err == nil {
		*c = census{found: len(heads), at: time.Now()}
	}
	return heads, err
}
