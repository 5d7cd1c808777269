package gocloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"gocloud.dev/pubsub"
	"gocloud.dev/pubsub/batcher"
	"gocloud.dev/pubsub/driver"
	"golang.org/x/sync/errgroup"

	"github.com/restante-mq/restante/storage"
)

const (
	// receiveWait ends a wait on an empty queue, so that one whose Receive has left takes no message much later.
	receiveWait = time.Second
	// A subscription stores up to maxSettling batches of settleBatch Acks and Nacks at once.
	maxSettling, settleBatch = 4, 1000

	nackReason = "nacked through gocloud.dev/pubsub"
)

// SubscriptionOptions configures a subscription. The zero value opens one that exists already.
type SubscriptionOptions struct {
	// Topics are the topics or patterns that opening subscribes the queue to, beside those that it
	// has. If it ends up with none, Receive fails with [storage.ErrNotFound], and the code NotFound.
	Topics []string
	// Queue makes the name that of a plain queue, which needs no topic and exists from its first use.
	Queue bool
	// Policy says what a Nack does, and whether the order is strict. Opening
	// stores it with the queue, unless it is zero: the queue then keeps its own.
	Policy storage.Policy
	// Lease is how soon the messages of a crashed process go to another,
	// [storage.DefaultLease] by default. It is renewed until Ack, Nack or Shutdown.
	Lease time.Duration
	// Logger takes the failures that are not returned. By default it is [slog.Default].
	Logger *slog.Logger
}

// OpenSubscription receives from the queue of that name, through outages too. All who
// open one name share its messages. ctx bounds only the opening.
//
// Shutdown stores the Acks and Nacks so far, and gives back the other messages with
// the attempt refunded. The queue stays subscribed, and the store open.
func OpenSubscription(ctx context.Context, store *storage.Store, name string, options SubscriptionOptions) (*pubsub.Subscription, error) {
	s, err := NewSubscriptionDriver(ctx, store, name, options)
	if err != nil {
		return nil, err
	}
	// Taking one at a time leaves prefetching to the consumer. Unlike gocloud's buffer,
	// it gives back what slow handlers do not reach, and withholds what has expired.
	receiving := &batcher.Options{MaxBatchSize: 1, MaxHandlers: 1}
	return pubsub.NewSubscription(s, receiving, &batcher.Options{MaxBatchSize: settleBatch, MaxHandlers: maxSettling}), nil
}

// NewSubscriptionDriver returns the driver beneath [OpenSubscription], for code that wraps or tests drivers.
func NewSubscriptionDriver(ctx context.Context, store *storage.Store, name string, options SubscriptionOptions) (driver.Subscription, error) {
	if err := checkTarget(store, name); err != nil {
		return nil, err
	}
	if options.Queue && len(options.Topics) > 0 {
		return nil, invalid("a plain queue has no topics")
	}
	// The consumer comes first so that a bad lease leaves no subscription behind.
	consumer, err := store.Consumer(name, storage.Lease(cmp.Or(options.Lease, storage.DefaultLease)), storage.Wait(receiveWait))
	if err != nil {
		return nil, err
	}
	s := &subscription{base: base{store}, queue: name, consumer: consumer, log: cmp.Or(options.Logger, slog.Default())}
	s.exists.Store(options.Queue || len(options.Topics) > 0)
	if len(options.Topics) > 0 || options.Policy != (storage.Policy{}) {
		s.maintenance, err = store.Maintain(ctx, storage.Queue{Name: name, Policy: options.Policy, Patterns: options.Topics}, nil)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("opening the subscription %.80q: %w", name, err), consumer.Close())
		}
	}
	return s, nil
}

type subscription struct {
	base
	queue    string
	consumer *storage.Consumer
	log      *slog.Logger
	// maintenance is nil if opening stored no settings.
	maintenance *storage.Maintenance
	// exists is set once the queue is known to be plain or subscribed.
	exists atomic.Bool
}

func (s *subscription) ReceiveBatch(ctx context.Context, most int) ([]*driver.Message, error) {
	deliveries, err := s.next(ctx, most)
	// Shutdown cancels ctx. An error would replace the one by which Receive reports that.
	if err != nil && !errors.Is(err, storage.ErrEmpty) && !errors.Is(ctx.Err(), context.Canceled) {
		return nil, err
	}
	messages := make([]*driver.Message, len(deliveries))
	for i, d := range deliveries {
		messages[i] = decode(d)
	}
	return messages, nil
}

func (s *subscription) next(ctx context.Context, most int) ([]*storage.Delivery, error) {
	if !s.exists.Load() {
		queue, err := s.store.Queue(ctx, s.queue)
		if err != nil {
			return nil, err
		}
		if len(queue.Patterns) == 0 {
			return nil, fmt.Errorf("%w: the queue %.80q is subscribed to no topic; name one, or open it as a plain queue", storage.ErrNotFound, s.queue)
		}
		s.exists.Store(true)
	}
	return s.consumer.NextBatch(ctx, most)
}

func (s *subscription) SendAcks(ctx context.Context, ids []driver.AckID) error {
	return s.unlessLeaseLost(ctx, s.store.Ack(ctx, deliveriesOf(ids)...))
}

func (s *subscription) CanNack() bool { return true }

// SendNacks nacks concurrently, so that the writes share commits.
func (s *subscription) SendNacks(ctx context.Context, ids []driver.AckID) error {
	var nacks errgroup.Group
	for _, d := range deliveriesOf(ids) {
		nacks.Go(func() error { return s.unlessLeaseLost(ctx, d.Nack(ctx, nackReason)) })
	}
	return nacks.Wait()
}

// deliveriesOf takes IDs that ReceiveBatch gave out.
func deliveriesOf(ids []driver.AckID) []*storage.Delivery {
	deliveries := make([]*storage.Delivery, len(ids))
	for i, id := range ids {
		deliveries[i] = id.(*storage.Delivery)
	}
	return deliveries
}

// unlessLeaseLost keeps one message from ending the subscription, as any error would. The usual
// causes are harmless: an earlier try worked, or the handler settled the delivery by itself.
// The store warns of a lease that it could not renew.
func (s *subscription) unlessLeaseLost(ctx context.Context, err error) error {
	if !errors.Is(err, storage.ErrLeaseLost) {
		return err
	}
	s.log.DebugContext(ctx, "an Ack or Nack found its lease ended", "queue", s.queue, "error", err)
	return nil
}

func (s *subscription) Close() error {
	if s.maintenance != nil {
		s.maintenance.Stop()
	}
	return s.consumer.Close()
}
