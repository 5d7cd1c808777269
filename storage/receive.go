package storage

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/committer"
)

// Receive leases the first messages of a queue: one unless [Max] allows more,
// and none if the queue stays empty for the [Wait]. Nothing renews their leases.
//
// It may return fewer than there are. It stops at about 4 MiB, and a message
// whose last lease lapsed, or that is on its last attempt, comes alone. A store holds
// only one message at a time that seems to be crashing other processes. Meanwhile a
// queue that begins with another such message seems empty.
func (s *Store) Receive(ctx context.Context, queue string, options ...ReceiveOption) ([]*Delivery, error) {
	settings, err := receiving{queue: queue, count: 1}.with(options)
	if err != nil {
		return nil, err
	}
	settings.deadline = time.Now().Add(settings.wait)
	return s.receive(ctx, settings)
}

// receive is [Store.claim], repeated while a suspect or another transaction's lock is in the way.
func (s *Store) receive(ctx context.Context, settings receiving) ([]*Delivery, error) {
	var delay backoff
	for {
		deliveries, err := s.claim(ctx, settings)
		suspectGone := false
		if errors.Is(err, committer.ErrSuspect) {
			deliveries, err = s.receiveSuspect(ctx, settings)
			suspectGone = err == nil && len(deliveries) == 0
		}
		switch blocked := errors.Is(err, committer.ErrSuspect); {
		case blocked && settings.waitLeft() <= 0:
			return nil, nil
		case blocked || suspectGone:
			err = s.sleep(ctx, min(delay.next(), s.options.PollInterval))
		case committer.IsBusy(err):
			err = s.sleep(ctx, delay.next())
		default:
			s.unsettled.add(deliveries, settings)
			return deliveries, err
		}
		if err != nil {
			return nil, err
		}
	}
}

// claim has the committer lease messages, and decodes them. If all are damaged, it claims again.
func (s *Store) claim(ctx context.Context, settings receiving) ([]*Delivery, error) {
	share := driver.Receiver{
		Count: settings.count, Bytes: pageBytes, Lease: ceilMicro(settings.lease),
		Ahead: settings.ahead, Forward: settings.forward, Isolated: settings.isolated,
	}
	s.presence.note()
	for {
		leased, err := s.committer.Receive(ctx, settings.queue, share, settings.waitLeft())
		if err != nil {
			return nil, err
		}
		if leased.Paused && settings.consumer != nil {
			settings.consumer.discards.Add(1)
		}
		deliveries := s.decodeLeased(ctx, settings.queue, settings.lease, leased)
		if len(deliveries) > 0 || len(leased.Deliveries) == 0 {
			return deliveries, nil
		}
	}
}

// decodeLeased dead-letters a message that cannot be read, so that it neither stops the queue nor vanishes.
func (s *Store) decodeLeased(ctx context.Context, queue string, lease time.Duration, leased committer.Leased) []*Delivery {
	deliveries := make([]*Delivery, 0, len(leased.Deliveries))
	watches := make([]leaseWatch, len(leased.Deliveries))
	policy := leased.Policy.WithDefaults()
	var deadLetters []driver.Batch
	took := time.Since(leased.Started)
	for i := range leased.Deliveries {
		row := &leased.Deliveries[i]
		m, damage := decodeSized(row.Content, row.Delivery.Size)
		m.ID = strings.Clone(row.ID) // see [unsettled]
		d := &Delivery{
			Message: m, Queue: queue, Attempt: row.Attempts, Lapsed: row.Lapsed, Expires: row.Expires, Note: row.Note,
			store: s, id: m.ID, queue: queue, key: row.Key, token: row.Token, orderKey: row.OrderKey, unshared: row.Unshared,
			attempt: row.Attempts, policy: policy, claimed: leased.Started, claimTook: took, lease: &watches[i],
		}
		d.lease.end = leased.Started.Add(lease)
		if !row.Expires.IsZero() {
			d.ttl = max(row.Expires.Sub(leased.Now), 1)
		}
		if damage != nil {
			s.log.ErrorContext(ctx, "dead-lettering a message that cannot be read", "queue", queue, "error", damage)
			reject := d.settlement(driver.Settlement{Action: driver.DeadLetter, Reason: damage.Error()})
			deadLetters = append(deadLetters, driver.Batch{Settlements: []driver.Settlement{reject}})
			continue
		}
		deliveries = append(deliveries, d)
	}
	if len(deadLetters) > 0 {
		w := committer.NewWrite(deadLetters)
		w.Grace = settleGrace
		w.Wake(queue)                    // which may be strict
		_, _ = s.committer.Write(ctx, w) // if it fails, their leases lapse and a later receive tries again
	}
	return deliveries
}
