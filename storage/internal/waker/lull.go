package waker

import (
	"context"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// clockCheck is the longest sleep towards a time of day. Timers miss it when the clock is set, or the host is suspended.
const clockCheck = time.Minute

// BeginLull is called before a regular look at the driver, and [AwaitLull] before the next, which would otherwise
// see the same. Where other processes can write, or the driver fails, the lull is over at once.
func BeginLull(ctx context.Context, d driver.Driver) driver.Lull {
	if engine := d.InProcess(); engine != nil {
		if lull, err := engine.Lull(ctx); err == nil { // the look will meet the same failure
			return lull
		}
	}
	return driver.Lull{}
}

// AwaitLull returns once the lull is over, ctx has ended or wake, unless nil, has been received from.
func AwaitLull(ctx context.Context, lull driver.Lull, wake <-chan struct{}) {
	for lull.Written != nil {
		var passed <-chan time.Time
		if !lull.Until.IsZero() {
			left := time.Until(lull.Until)
			if left <= 0 {
				return
			}
			passed = time.After(min(left, clockCheck))
		}
		select {
		case <-passed:
			continue
		case <-lull.Written:
		case <-wake:
		case <-ctx.Done():
		}
		return
	}
}
