package main

import (
	"context"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

// source takes messages from a queue for a receiver that prints, and never leases more than it
// is asked for. Taking fails with [storage.ErrEmpty] once --wait has passed.
type source struct {
	*receiver
	store *storage.Store
	queue string

	consumer *storage.Consumer
	// firstLapse is the earliest time at which a lease from leaseOnly may lapse.
	firstLapse time.Time
}

func (s *source) receiveOptions(most int, other storage.ReceiveOption) []storage.ReceiveOption {
	// While the command only prints, a lapse is no message's fault and must not cost it an attempt.
	return []storage.ReceiveOption{storage.Max(most), storage.Lease(s.lease), storage.Forward(), other}
}

// consume returns up to most messages, and renews their leases until they are
// settled or the source is closed. No call asks for more than the first did.
func (s *source) consume(ctx context.Context, most int) ([]*storage.Delivery, error) {
	if s.consumer == nil {
		options := s.receiveOptions(most, storage.Limit(s.max))
		if !s.follow {
			options = append(options, storage.Wait(s.wait))
		}
		consumer, err := s.store.Consumer(s.queue, options...)
		if err != nil {
			return nil, err
		}
		s.consumer = consumer
	}
	return s.consumer.NextBatch(ctx, most)
}

// leaseOnly is for --no-ack. It returns deliveries whose leases nothing renews or releases.
// It stops before the first of them lapses, or it would take that message again.
func (s *source) leaseOnly(ctx context.Context, most int) ([]*storage.Delivery, error) {
	if s.follow {
		return s.leaseThroughOutage(ctx, most)
	}
	wait, started := s.wait, time.Now()
	if !s.firstLapse.IsZero() {
		left := s.firstLapse.Sub(started) - s.lease/10
		if left <= 0 {
			s.log.WarnContext(ctx, "stopping, since the first leases are ending; raise --lease to go further")
			return nil, storage.ErrEmpty
		}
		wait = min(wait, left)
	}
	deliveries, err := s.store.Receive(ctx, s.queue, s.receiveOptions(most, storage.Wait(wait))...)
	if err == nil && len(deliveries) == 0 {
		return nil, storage.ErrEmpty
	}
	if s.firstLapse.IsZero() {
		s.firstLapse = time.Now().Add(s.lease)
	}
	return deliveries, err
}

// leaseThroughOutage is leaseOnly for --follow. It waits until there is a message.
func (s *source) leaseThroughOutage(ctx context.Context, most int) ([]*storage.Delivery, error) {
	for {
		deliveries, err := s.store.Receive(ctx, s.queue, s.receiveOptions(most, storage.Wait(time.Hour))...)
		switch {
		case storage.IsTransient(err):
			s.log.WarnContext(ctx, "cannot receive; will keep trying", "error", err)
			async.Sleep(ctx, time.Second)
		case err != nil || len(deliveries) > 0:
			return deliveries, err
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
