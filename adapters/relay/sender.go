package relay

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/restante-mq/restante/adapters/relay/internal/relayinfo"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/halve"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

// sender is the broker's side of a relay.
type sender struct {
	target  Target
	timeout time.Duration
	outage  outage
	// link is nil between connections.
	link Link
	// starting is true while the first link has had no message confirmed. [ErrSettings]
	// then ends the relay, since some brokers check a destination only on use.
	starting bool
}

// start makes the first connection, unless ctx ends first.
func (s *sender) start(ctx context.Context, limit time.Duration) error {
	err := s.outage.connectFirst(ctx, limit, s.connect)
	s.starting = true
	return err
}

// connect makes a link, unless there is one that works.
func (s *sender) connect(ctx context.Context) error {
	if s.link != nil && !s.link.Broken() {
		return nil
	}
	s.disconnect()
	s.starting = false
	ctx, cancel := context.WithTimeout(relayinfo.With(ctx, relayinfo.Info{Timeout: s.timeout}), s.timeout)
	defer cancel()
	link, err := s.target.Connect(ctx)
	if err == nil {
		s.link = link
	}
	return err
}

func (s *sender) disconnect() {
	if s.link != nil {
		s.link.Close()
		s.link = nil
	}
}

// deliver returns an outcome for each delivery. Brokers refuse whole batches and close
// connections over one message. So refused messages are sent again in halves, and
// only a message that is refused alone keeps that outcome.
func (s *sender) deliver(ctx context.Context, deliveries []*storage.Delivery) []error {
	strict := storage.Internal(private.Key{}).Policy(deliveries[0]).Strict
	ctx = relayinfo.With(ctx, relayinfo.Info{Timeout: s.timeout, Queue: deliveries[0].Queue, Strict: strict})
	// Each try sends the refused messages of its range, so all begin as refused.
	outcomes := slices.Repeat([]error{ErrRefused}, len(deliveries))
	// interruption is an outage that a resend met. It becomes the outcome of all that are still refused.
	var interruption error
	halve.Run(len(deliveries), func(from, to int) (split bool) {
		indexes, messages := make([]int, 0, to-from), make([]storage.Message, 0, to-from)
		for i := from; i < to; i++ {
			switch {
			case !isRefusal(outcomes[i]):
			case interruption != nil:
				outcomes[i] = interruption
			default:
				indexes, messages = append(indexes, i), append(messages, pack(deliveries[i]))
			}
		}
		if len(messages) == 0 {
			return false
		}
		for i, outcome := range s.send(ctx, messages) {
			outcomes[indexes[i]] = outcome
			if isOutage(outcome) && len(messages) < len(deliveries) {
				interruption = outcome
			}
		}
		return len(messages) > 1 && slices.ContainsFunc(outcomes[from:to], isRefusal)
	})
	return outcomes
}

// send starts nothing once ctx has ended, but lets what it has started finish.
func (s *sender) send(ctx context.Context, messages []storage.Message) []error {
	err := ctx.Err()
	if err == nil {
		err = s.connect(ctx)
	}
	if err != nil {
		return slices.Repeat([]error{err}, len(messages))
	}
	ctx, cancel := async.WithGrace(ctx, stopGrace)
	defer cancel()
	ctx, cancel = context.WithTimeoutCause(ctx, s.timeout, fmt.Errorf("no confirmation within %v", s.timeout))
	defer cancel()

	outcomes := s.link.Send(ctx, messages)
	if len(outcomes) != len(messages) {
		err := fmt.Errorf("the target gave %d outcomes for %d messages", len(outcomes), len(messages))
		outcomes = slices.Repeat([]error{err}, len(messages))
	}
	if ctx.Err() != nil {
		s.disconnect()
	}
	if slices.Contains(outcomes, nil) {
		s.starting = false
	}
	return outcomes
}
