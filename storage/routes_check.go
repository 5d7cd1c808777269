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

// checkedRoutes has every subscription that was made before until. After a failed check it
// is only the last table that was read, if there is one, and until is when to try again.
type checkedRoutes struct {
	table  *routeTable
	until  time.Time
	failed bool
}

// currentRoutes returns a table with every subscription made before the call. During an outage
// it does not wait, and returns the last that was read. It is nil if there is none, or ctx ends.
func (s *Store) currentRoutes(ctx context.Context) *routeTable {
	c, asked := &s.routes.check, time.Now()
	last := c.last.Load()
	switch {
	case last != nil && asked.Before(last.until):
		return last.table
	case last != nil && last.failed:
		if c.checking.TryLock() {
			go func() {
				defer c.checking.Unlock()
				s.checkRoutes()
			}()
		}
		return last.table
	case c.checking.Lock(ctx) != nil:
		return nil
	}
	defer c.checking.Unlock()
	if last = c.last.Load(); last == nil || !asked.Before(last.until) {
		last = s.checkRoutes()
	}
	return last.table
}

// checkRoutes needs checking.
func (s *Store) checkRoutes() *checkedRoutes {
	ctx, cancel := context.WithTimeout(s.running, routeCheckTimeout)
	defer cancel()
	version, until, err := s.subscriptionsVersion(ctx)
	table := s.routes.table.Load()
	if err == nil && (table == nil || table.version != version) {
		var catalog driver.Catalog
		if catalog, err = s.catalog(ctx, ""); err == nil {
			table = s.replaceRoutes(catalog)
		}
	}
	checked := &checkedRoutes{table: table, until: until, failed: err != nil}
	if checked.failed {
		checked.until = time.Now().Add(routeCheckRetry)
	}
	s.routes.check.last.Store(checked)
	return checked
}
