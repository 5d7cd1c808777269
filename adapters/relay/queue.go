package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

// queueSide is the store's side of a relay.
type queueSide struct {
	store  *storage.Store
	queue  string
	lease  time.Duration
	log    *slog.Logger
	outage outage
}

// receive waits for messages. It returns none, and no error, once ctx has ended.
func (s *queueSide) receive(ctx context.Context, limit int) ([]*storage.Delivery, error) {
	for ctx.Err() == nil {
		wait := time.Hour
		if s.outage.ongoing() {
			wait = 0 // an empty queue also shows that the database is back
		}
		deliveries, err := s.store.Receive(ctx, s.queue, storage.Max(limit), storage.Lease(s.lease), storage.Wait(wait), storage.Forward())
		switch {
		case err == nil:
			s.outage.end(ctx)
			if len(deliveries) > 0 {
				return deliveries, nil
			}
		case storage.IsTransient(err):
			s.outage.wait(ctx, err)
		case ctx.Err() == nil:
			return nil, err
		}
	}
	return nil, nil
}

// write settles some deliveries, and is safe to repeat.
type write func(context.Context) error

// settle stores each outcome. It keeps trying through an outage, since a confirmed
// message whose lease lapses would be sent again.
func (s *queueSide) settle(ctx context.Context, deliveries []*storage.Delivery, outcomes []error) error {
	ctx, cancel := async.WithGrace(ctx, stopGrace)
	defer cancel()
	writes := s.plan(ctx, deliveries, outcomes)
	for {
		// The writes run concurrently so that they can share a commit.
		errs := make([]error, len(writes))
		var writing sync.WaitGroup
		for i, w := range writes {
			writing.Go(func() { errs[i] = w(ctx) })
		}
		writing.Wait()
		var failed []write
		var cause, lost error
		for i, err := range errs {
			switch {
			case err == nil:
			case errors.Is(err, storage.ErrLeaseLost):
				lost = err
			case storage.IsTransient(err) && ctx.Err() == nil:
				failed, cause = append(failed, writes[i]), err
			default:
				return fmt.Errorf("cannot settle messages, which return when their leases end: %w", err)
			}
		}
		// After an outage, a lost lease more likely means that an earlier try worked.
		if lost != nil && !s.outage.ongoing() {
			s.log.WarnContext(ctx, "a message was purged or given to another consumer while the relay held it", "error", lost)
		}
		if len(failed) == 0 {
			s.outage.end(ctx)
			return nil
		}
		s.outage.wait(ctx, cause)
		writes = failed
	}
}

// plan turns outcomes into writes, and warns once of each kind of failure.
func (s *queueSide) plan(ctx context.Context, deliveries []*storage.Delivery, outcomes []error) []write {
	var confirmed, unsent []*storage.Delivery
	var refused, declined []int
	var writes []write
	for i, d := range deliveries {
		switch outcome := outcomes[i]; {
		case outcome == nil:
			confirmed = append(confirmed, d)
		case isRefusal(outcome):
			refused = append(refused, i)
			writes = append(writes, func(ctx context.Context) error { return d.Reject(ctx, outcome.Error()) })
		case errors.Is(outcome, ErrDeclined):
			declined = append(declined, i)
			writes = append(writes, func(ctx context.Context) error { return d.Nack(ctx, outcome.Error()) })
		default:
			unsent = append(unsent, d)
		}
	}
	warn := func(text string, which []int) {
		if len(which) > 0 {
			s.log.WarnContext(ctx, text, "count", len(which), "first", deliveries[which[0]].ID, "error", outcomes[which[0]])
		}
	}
	warn("messages that cannot be forwarded become dead letters", refused)
	warn("the broker declined messages, which costs each an attempt", declined)
	return append(writes,
		func(ctx context.Context) error { return s.store.Ack(ctx, confirmed...) },
		func(ctx context.Context) error { return s.store.Release(ctx, unsent...) },
	)
}
