package delivery

import (
	"context"
	"errors"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
)

const (
	// endingRecords has a record for each durable subscription that is being deleted. Without it, a queue
	// whose purge a crash has cut short would look like one whose messages were kept on purpose.
	endingRecords = "delivery/endings"
	// removalInterval is the time between looks for what deleted subscriptions have left.
	removalInterval = time.Minute
	cannotRemove    = "cannot remove what a deleted durable subscription or a temporary queue has left; will try again"
)

// removeDurable deletes a reserved subscription with its messages, its queue and its owner.
// Its dead letters stay, and keep the name for the owner.
func (b *Broker) removeDurable(ctx context.Context, d durable) error {
	// A full database refuses the record, and must still let the subscription go.
	_, err := b.store.Set(ctx, endingRecords, storage.Message{ID: d.name})
	if err != nil && !errors.Is(err, storage.ErrUnavailable) {
		return err
	}
	if _, err := b.store.Unsubscribe(ctx, d.queue()); err != nil {
		return err
	}
	b.changeRoute(storage.Queue{Name: d.queue()})
	_, err = storage.Internal(private.Key{}).RemoveUnusedQueue(ctx, b.store, d.queue(), hasOwnPolicy)
	b.warn(cannotRemove, err, "queue", d.queue())
	empty, err := storage.Internal(private.Key{}).IsEmpty(ctx, b.store, d.queue())
	if err != nil {
		return err
	}
	var batch storage.Batch
	if empty {
		batch.Remove(ownerRecords, d.name)
	}
	batch.Remove(endingRecords, d.name)
	_, err = b.store.Apply(ctx, &batch)
	return err
}

func hasOwnPolicy(queue storage.Queue) bool { return queue.Policy != storage.Policy{}.WithDefaults() }

// removeLeftoversRegularly removes what is left of the subscriptions that another
// program has deleted, or whose deletion has been cut short, and of temporary destinations.
func (b *Broker) removeLeftoversRegularly() {
	for b.ctx.Err() == nil {
		started := time.Now()
		err := b.removeLeftovers(b.ctx)
		if !storage.IsTransient(err) {
			b.warn(cannotRemove, err)
		}
		pause := pauseAfterPoll(started, err)
		if async.Sleep(b.ctx, pause) {
			await(b.ctx, b.temporaries.ended, time.After(max(removalInterval-pause, time.Millisecond)))
		}
	}
}

func (b *Broker) removeLeftovers(ctx context.Context) error {
	if err := b.removeRecords(ctx, endingRecords, b.finishEnding); err != nil {
		return err
	}
	if _, err := storage.Internal(private.Key{}).RemoveUnusedQueues(ctx, b.store, durablePrefix, hasOwnPolicy); err != nil {
		return err
	}
	started := time.Now()
	queues, err := b.feed.OtherQueues(ctx, nil, []string{durablePrefix, temporaryPrefix})
	if err != nil {
		return err
	}
	if err := b.removeTemporaries(ctx, queues); err != nil {
		return err
	}
	exists := make(map[string]bool, len(queues))
	for i := range queues {
		exists[queues[i].Name] = true
	}
	// An owner is stored ahead of its subscription, so a recent one may just be early.
	return b.removeRecords(ctx, ownerRecords, func(_ context.Context, owner storage.Record) (bool, error) {
		return !exists[durablePrefix+owner.ID] && started.Sub(owner.Timestamp) >= removalInterval, nil
	})
}

// removeRecords removes the records that obsolete picks, unless they have changed or this broker is changing their subscription.
func (b *Broker) removeRecords(ctx context.Context, collection string, obsolete func(context.Context, storage.Record) (bool, error)) error {
	for record, err := range b.store.Get(ctx, collection) {
		remove := false
		if err == nil && !b.isChanging(record.ID) {
			remove, err = obsolete(ctx, record)
		}
		if err == nil && remove {
			err = b.store.RemoveIf(ctx, collection, record.ID, record.Version)
		}
		if err != nil && !errors.Is(err, storage.ErrChanged) {
			return err
		}
	}
	return nil
}

func (b *Broker) isChanging(durable string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	maintenance, reserved := b.durables[durablePrefix+durable]
	return reserved && maintenance == nil
}

// finishEnding purges the queue of a subscription that is gone, and reports whether the record has then served.
// It counts before it looks at the patterns, so that a new subscription of that name loses nothing.
func (b *Broker) finishEnding(ctx context.Context, ending storage.Record) (bool, error) {
	counted, err := storage.Internal(private.Key{}).Snapshot(ctx, b.store, durablePrefix+ending.ID)
	if errors.Is(err, storage.ErrNotFound) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	queue, err := b.store.Queue(ctx, counted.Queue)
	if err == nil && len(queue.Patterns) == 0 {
		_, err = storage.Internal(private.Key{}).PurgeCounted(ctx, b.store, counted)
	}
	return err == nil, err
}
