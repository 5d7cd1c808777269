package zeromq

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/internal/queueserver"
	"github.com/restante-mq/restante/storage"
)

const (
	// maxCheckedQueues bounds the cache of queues whose policy has been checked.
	maxCheckedQueues = 4096
	// policySpan is how long a check is trusted, since a failover or a restore may undo it.
	policySpan = time.Second
	// idleSpan is how long an empty queue stays after a delivery, and the time between looks for such queues.
	idleSpan = 10 * time.Second
)

// topicQueues removes the topics' queues when they are idle, and lifts their attempt limit, as the protocol has none.
// Lifting it at a queue's first delivery covers the messages of other senders too,
// and leaves no queue behind for an unroutable publish.
type topicQueues struct {
	store *storage.Store

	mu      sync.Mutex
	checked map[string]time.Time
}

// lift makes a queue's attempts unlimited, unless it has a policy other than the default.
func (q *topicQueues) lift(ctx context.Context, name string) error {
	q.mu.Lock()
	checked := q.checked[name]
	q.mu.Unlock()
	if time.Since(checked) < policySpan {
		return nil
	}
	queue, err := q.store.Queue(ctx, name)
	if err == nil && isDefault(queue.Policy) {
		_, err = q.store.UpdatePolicy(ctx, name, func(policy *storage.Policy) {
			if isDefault(*policy) {
				*policy = storage.Policy{MaxAttempts: storage.Unlimited}
			}
		})
	}
	if err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.checked) >= maxCheckedQueues {
		clear(q.checked)
	}
	q.checked[name] = time.Now()
	return nil
}

func isDefault(policy storage.Policy) bool {
	return policy.WithDefaults() == storage.Policy{}.WithDefaults()
}

// removeIdleRegularly runs until ctx ends. A topic that is used again gets a new queue.
func (q *topicQueues) removeIdleRegularly(ctx context.Context, log *slog.Logger) {
	for failing := false; async.Sleep(ctx, idleSpan); {
		err := q.removeIdle(ctx)
		if err != nil && !failing && ctx.Err() == nil && !errors.Is(err, storage.ErrLockLost) {
			log.WarnContext(ctx, "cannot remove the queues of idle topics; will keep trying", "error", err)
		}
		failing = err != nil
	}
}

func (q *topicQueues) removeIdle(ctx context.Context) error {
	q.mu.Lock()
	maps.DeleteFunc(q.checked, func(_ string, checked time.Time) bool { return time.Since(checked) >= idleSpan })
	recent := maps.Clone(q.checked)
	q.mu.Unlock()
	lifted := storage.Policy{MaxAttempts: storage.Unlimited}.WithDefaults()
	_, err := storage.Internal(private.Key{}).RemoveUnusedQueues(ctx, q.store, queueserver.QueuePrefix, func(queue storage.Queue) bool {
		return !recent[queue.Name].IsZero() || queue.Policy != lifted && !isDefault(queue.Policy)
	})
	return err
}
