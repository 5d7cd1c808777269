package delivery

import (
	"cmp"
	"errors"
	"time"

	"github.com/restante-mq/restante/internal/halve"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// write stores a batch of requests, and finishes them. Where one of them may be
// at fault it halves the batch, so the others succeed, and in order.
func (p *pipeline) write(batch []*request) {
	halve.Run(len(batch), func(from, to int) (split bool) {
		part, err := batch[from:to], p.halted
		if err == nil {
			err = p.broker.apply(part)
			if err != nil && len(part) > 1 && storage.Internal(private.Key{}).MayBeOneCallersFault(err) {
				return true
			}
		}
		if len(part) == 1 && part[0].onlyAcks() {
			err = p.session.unlessGone(p.broker.ctx, err, part[0].acks...)
		}
		p.broker.mu.Lock()
		for _, req := range part {
			if err == nil || req.needsStore() {
				p.finishLocked(req, req.ownError(err))
			} else { // the store's failure does not concern it
				p.finishLocked(req, p.halted)
			}
		}
		p.broker.mu.Unlock()
		p.report(part)
		return false
	})
}

// apply makes the store's call for the requests, and gives each send its ID and receipt.
func (b *Broker) apply(requests []*request) error {
	if req := requests[0]; len(requests) == 1 && req.onlyAcks() {
		// Unlike in a batch, one lost lease fails no other.
		return cmp.Or(b.deleteDeadLetters(req.acks), b.store.Ack(b.ctx, req.storedAcks()...))
	}
	var batch storage.Batch
	var stored []*send
	for _, req := range requests {
		for _, m := range req.sends {
			if m.needsStore() {
				m.addTo(&batch, b.feed)
				stored = append(stored, m)
			}
		}
		batch.Ack(req.storedAcks()...)
		addDeadLetters(&batch, req.acks)
	}
	if batch.Len() == 0 {
		return nil
	}
	result, err := b.store.Apply(b.ctx, &batch)
	for i, receipt := range result.Receipts {
		stored[i].ID, stored[i].receipt = receipt.ID, receipt
	}
	if failure, ok := errors.AsType[*storage.WriteError](err); ok && errors.Is(err, storage.ErrOutcomeUnknown) {
		for i, m := range stored {
			m.ID = failure.IDs[i] // under which it is safe to send again
		}
	}
	return err
}

func (req *request) storedAcks() (deliveries []*storage.Delivery) {
	for _, r := range req.acks {
		if r.stored != nil {
			deliveries = append(deliveries, r.stored)
		}
	}
	return deliveries
}

func (m *send) addTo(batch *storage.Batch, own *storage.Feed) {
	message := m.Message
	if !m.expires.IsZero() && m.Delay == 0 { // a delay runs from the write, and must stay within the TTL
		message.TTL = max(time.Until(m.expires), 1)
	}
	untraced := storage.Internal(private.Key{}).Untraced()
	options := []storage.SendOption{untraced, own.Skip()}
	if m.resendOnly {
		options = append(options, storage.Internal(private.Key{}).DryRun(), storage.Mandatory())
	}
	switch {
	case !m.persistent:
		batch.SendTo(m.storedIn, message, untraced)
	case !m.to.IsTopic():
		batch.Send(m.to.name, message, options...)
	case m.scheduled():
		batch.Send(scheduledQueue, message, options...)
	default:
		batch.Publish(m.to.name, message, options...)
	}
}

// ownError narrows a batch's error to the messages of one request.
func (req *request) ownError(err error) error {
	failure, ok := errors.AsType[*storage.WriteError](err)
	if !ok {
		return err
	}
	own := &storage.WriteError{Err: failure.Err}
	for _, m := range req.sends {
		if m.resendOnly && errors.Is(err, storage.ErrNoSubscribers) {
			return errNoConsumer(m.to)
		}
		if m.ID != "" {
			own.IDs = append(own.IDs, m.ID)
		}
	}
	for _, r := range req.acks {
		own.IDs = append(own.IDs, r.id)
	}
	return own
}
