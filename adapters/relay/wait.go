package relay

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 5 * time.Second
	// warningInterval is how often an outage that goes on is mentioned again.
	warningInterval = time.Minute
	// stopGrace is how long a stopping relay waits for the broker, and then for the database.
	stopGrace = 5 * time.Second
)

// outage paces the tries, and the warnings, while something is down.
type outage struct {
	of  string
	log *slog.Logger
	// pause is zero while all is well.
	pause         time.Duration
	began, warned time.Time
}

func (o *outage) lasts() bool { return o.pause > 0 }

// wait follows a failure. It returns early if ctx ends.
func (o *outage) wait(ctx context.Context, cause error) {
	if ctx.Err() != nil {
		return
	}
	now := time.Now()
	if !o.lasts() {
		o.began = now
	}
	if now.Sub(o.warned) >= warningInterval {
		o.warned = now
		o.log.WarnContext(ctx, "cannot relay; will keep trying", "failing", o.of, "error", cause)
	}
	o.pause = min(max(firstPause, 2*o.pause), longestPause)
	sleep(ctx, o.pause/2+rand.N(o.pause/2))
}

// end follows a success.
func (o *outage) end(ctx context.Context) {
	if o.lasts() && !o.warned.Before(o.began) {
		o.log.WarnContext(ctx, "an outage has ended", "of", o.of, "lasted", time.Since(o.began).Round(time.Millisecond))
	}
	o.pause = 0
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// withGrace returns a context that outlives ctx, or this call if that is later, by stopGrace.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		sleep(graced, stopGrace)
		cancel()
	})
	return graced, func() {
		stop()
		cancel()
	}
}
