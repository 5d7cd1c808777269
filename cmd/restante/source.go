package main

import (
	"context"
	"time"

	"github.com/restante-mq/restante/storage"
)

// source takes batches from a queue, and never leases more than it is asked for.
// Taking fails with [storage.ErrEmpty] once the wait has passed.
type source struct {
	store       *storage.Store
	queue       string
	lease, wait time.Duration
	follow      bool

	// limit is the most to take in all.
	limit int

	consumer *storage.Consumer
}

// consume returns up to most messages, and renews their leases until they are
// settled or the source is closed. No call asks for more than the first did.
func (s *source) consume(ctx context.Context, most int) ([]*storage.Delivery, error) {
	if s.consumer == nil {
		options := []storage.ReceiveOption{storage.Max(most), storage.Limit(s.limit), storage.Lease(s.lease)}
		if !s.follow {
			options = append(options, storage.Wait(s.wait))
		}
		var err error
		if s.consumer, err = s.store.Consumer(s.queue, options...); err != nil {
			return nil, err
		}
	}
	return s.consumer.NextBatch(ctx)
}

// leaseOnly returns deliveries whose leases nothing renews or releases.
func (s *source) leaseOnly(ctx context.Context, most int) ([]*storage.Delivery, error) {
	wait := s.wait
	if s.follow {
		wait = time.Hour
	}
	for {
		deliveries, err := s.store.Receive(ctx, s.queue, storage.Max(most), storage.Lease(s.lease), storage.Wait(wait))
		if err != nil || len(deliveries) > 0 {
			return deliveries, err
		}
		if !s.follow {
			return nil, storage.ErrEmpty
		}
	}
}

// close releases what consume took and nobody settled.
func (s *source) close() error {
	if s.consumer == nil {
		return nil
	}
	return s.consumer.Close()
}
