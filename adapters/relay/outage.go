package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/restante-mq/restante/internal/async"
)

const (
	minBackoff = 50 * time.Millisecond
	maxBackoff = 5 * time.Second
	// warningInterval is how often an outage that goes on is mentioned again.
	warningInterval = time.Minute
	// stopGrace is how long a stopping relay or ingest waits for the broker, and then for the database.
	stopGrace = 5 * time.Second
)

// outage paces the retries and the warnings while the broker or the database is down.
type outage struct {
	// job is "relay" or "ingest", and of is "broker" or "database".
	job, of string
	log     *slog.Logger
	// backoff is zero while all is well.
	backoff       time.Duration
	began, warned time.Time
}

func (o *outage) ongoing() bool { return o.backoff > 0 }

// wait backs off after a failure. It returns early if ctx ends.
func (o *outage) wait(ctx context.Context, cause error) {
	if ctx.Err() != nil {
		return
	}
	now := time.Now()
	if !o.ongoing() {
		o.began = now
	}
	if now.Sub(o.warned) >= warningInterval {
		o.warned = now
		o.log.WarnContext(ctx, "cannot "+o.job+"; will keep trying", "failing", o.of, "error", cause)
	}
	o.backoff = min(max(minBackoff, 2*o.backoff), maxBackoff)
	async.Sleep(ctx, o.backoff/2+rand.N(o.backoff/2))
}

// end is called after a success. It logs the end of an outage that was warned of.
func (o *outage) end(ctx context.Context) {
	if o.ongoing() && !o.warned.Before(o.began) {
		o.log.WarnContext(ctx, "an outage has ended", "of", o.of, "lasted", time.Since(o.began).Round(time.Millisecond))
	}
	o.backoff = 0
}

// connectFirst tries to connect for as long as limit. It returns nil if ctx ends first.
func (o *outage) connectFirst(ctx context.Context, limit time.Duration, connect func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var last error
	for last == nil || limited.Err() == nil {
		err := connect(limited)
		switch {
		case err == nil:
			o.end(ctx)
			return nil
		case errors.Is(err, ErrSettings):
			return err
		case isTLSMismatch(err):
			return fmt.Errorf("%w: %w", ErrSettings, err)
		case last == nil || limited.Err() == nil: // the error of a try that was cut short is less useful
			last = err
		}
		o.wait(limited, err)
	}
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("no connection within %v: %w", limit, last)
}
