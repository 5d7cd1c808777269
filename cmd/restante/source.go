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

	consumer *storage.Consumer
	// prefetch is the most that consumer takes at once.
	prefetch int
}

// consume returns all that a consumer got from one visit to the database. It
// renews their leases until they are settled or the source is closed.
func (s *source) consume(ctx context.Context, most int) ([]*storage.Delivery, error) {
	if err := s.limitPrefetch(most); err != nil {
		return nil, err
	}
	first, err := s.consumer.Next(ctx)
	if err != nil {
		return nil, err
	}
	// Next drops a buffered message that has expired, and would then wait for
	// another while these lie unwritten.
	brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	deliveries := []*storage.Delivery{first}
	for s.consumer.Buffered() > 0 && len(deliveries) < most {
		next, err := s.consumer.Next(brief)
		if err != nil {
			break // a lasting failure is met again by the next call
		}
		deliveries = append(deliveries, next)
	}
	return deliveries, nil
}

// limitPrefetch replaces a consumer that could take too many. A new one starts
// slowly, so near the end of --max it gets half of what is left, and lasts a while.
func (s *source) limitPrefetch(most int) error {
	if s.consumer != nil && s.prefetch <= most {
		return nil
	}
	if err := s.close(); err != nil {
		return err
	}
	if s.prefetch = most; most < storage.MaxReceive {
		s.prefetch = (most + 1) / 2
	}
	options := []storage.ReceiveOption{storage.Max(s.prefetch), storage.Lease(s.lease)}
	if !s.follow {
		options = append(options, storage.Wait(s.wait))
	}
	var err error
	s.consumer, err = s.store.Consumer(s.queue, options...)
	return err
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
