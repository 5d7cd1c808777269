package storage

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
)

const (
	// routeCheckTimeout is how long a silent database holds up those who only ask whether to write.
	routeCheckTimeout = 10 * time.Second
	// routeCheckRetry is the pause between checks during an outage.
	routeCheckRetry = 250 * time.Millisecond
)

// routeCheck keeps the routes exact for callers who make no write, in which their version would be checked.
type routeCheck struct {
	checking async.Semaphore
	last     atomic.Pointer[checkedRoutes]
}

// checkedRoutes has every subscription that was made before until. After a
// failed check it is only the last table that was read, if there is one.
type checkedRoutes struct {
	table  *routeTable
	until  time.Time
	failed bool
}

// answers reports whether a caller who asked at that time needs no new check.
func (c *checkedRoutes) answers(asked time.Time) bool {
	return c != nil && (c.failed || asked.Before(c.until))
}

// currentRoutes returns a table with every subscription made before the call. During an outage
// it does not wait, and returns the last that was read. It is nil if there is none, or ctx ends.
func (s *Store) currentRoutes(ctx context.Context) *routeTable {
	c, asked := &s.routes.check, time.Now()
	if last := c.last.Load(); last.answers(asked) {
		return last.table
	}
	if c.checking.Lock(ctx) != nil {
		return nil
	}
	defer c.checking.Unlock()
	last := c.last.Load()
	if !last.answers(asked) {
		if last = s.checkRoutes(); last.failed {
			go s.awaitRoutes()
		}
	}
	return last.table
}

// awaitRoutes finds the end of an outage. Left to the next caller, that would give it a table of any age.
func (s *Store) awaitRoutes() {
	for async.Sleep(s.running, routeCheckRetry) {
		if !s.checkRoutes().failed {
			return
		}
	}
}

// checkRoutes needs checking, except after a failed check, when awaitRoutes alone calls it.
func (s *Store) checkRoutes() *checkedRoutes {
	ctx, cancel := context.WithTimeout(s.running, routeCheckTimeout)
	defer cancel()
	version, until, err := s.subscriptionsVersion(ctx)
	table := s.routes.table.Load()
	if err == nil && (table == nil || table.version != version) {
		var catalog driver.Catalog
		if catalog, err = s.catalog(ctx, driver.QueueFilter{}); err == nil {
			table = s.replaceRoutes(catalog)
		}
	}
	checked := &checkedRoutes{table: table, until: until, failed: err != nil}
	s.routes.check.last.Store(checked)
	return checked
}
