package storage

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/restante-mq/restante/internal/selector"
	"github.com/restante-mq/restante/storage/driver"
)

type (
	// Policy says how a queue treats failure. The zero value is the default:
	// 7 attempts, with a back-off that doubles from a second to a minute.
	Policy = driver.Policy
	// Queue is a queue's name, policy and subscriptions, and whether it is paused.
	Queue = driver.Queue
)

// Unlimited, as a policy's MaxAttempts, retries for ever. As [WorkOptions.Timeout], it lets a handler run for ever.
const Unlimited = driver.Unlimited

// SetPolicy replaces a queue's whole policy, for every process. A delivery that
// is already held is nacked by the policy under which it was received.
func (s *Store) SetPolicy(ctx context.Context, queue string, policy Policy) error {
	if err := checkPolicy(policy); err != nil {
		return err
	}
	_, err := s.changePolicy(ctx, queue, func(p *Policy) { *p = policy })
	return err
}

// UpdatePolicy changes some fields of a queue's policy in one atomic step, and returns the
// result with its defaults filled in. update gets the policy as it is stored, where zero
// stands for a default. It may be called more than once, and must not use the store.
func (s *Store) UpdatePolicy(ctx context.Context, queue string, update func(*Policy)) (Policy, error) {
	if update == nil {
		return Policy{}, invalid("the update is nil")
	}
	// A trial, so that an update that is refused creates no queue.
	trial, _, err := s.storedQueue(ctx, queue)
	if err != nil {
		return Policy{}, err
	}
	update(&trial.Policy)
	if err := checkPolicy(trial.Policy); err != nil {
		return Policy{}, err
	}
	return s.changePolicy(ctx, queue, update)
}

func (s *Store) changePolicy(ctx context.Context, queue string, update func(*Policy)) (Policy, error) {
	var policy Policy
	var refusal error
	err := s.updateQueue(ctx, queue, func(q *Queue) {
		policy = q.Policy
		update(&policy)
		refusal = checkPolicy(policy)
		if refusal == nil {
			policy.Backoff, policy.MaxBackoff = ceilMicro(policy.Backoff), ceilMicro(policy.MaxBackoff)
			q.Policy = policy
		}
	})
	if err := cmp.Or(err, refusal); err != nil {
		return Policy{}, err
	}
	defer s.committer.Wake(queue)
	// Even if it was off before, since the call that turned it off may have failed at this step.
	if !policy.HoldOnDead {
		if err := s.freeKeys(ctx, queue); err != nil {
			return Policy{}, fmt.Errorf("%w: the policy is stored, but dead letters may still hold their keys; store it again: %w", ErrOutcomeUnknown, err)
		}
	}
	return policy.WithDefaults(), nil
}

// Pause stops all receiving from a queue, in every process, until [Store.Resume]. Sends go
// on, messages still expire, and what has been handed out can still be settled.
//
// A receive that begins after it has returned gets nothing, and this store's consumers hand out nothing
// that they had prefetched. A consumer of another store may hand out what it had, for about a second.
func (s *Store) Pause(ctx context.Context, queue string) error {
	defer s.discardPrefetched(queue)
	return s.updateQueue(ctx, queue, func(q *Queue) { q.Paused = true })
}

// Resume ends a queue's pause, if it has one.
func (s *Store) Resume(ctx context.Context, queue string) error {
	_, exists, err := s.storedQueue(ctx, queue)
	if err != nil || !exists && !s.options.ReadOnly {
		return err
	}
	defer s.committer.Wake(queue)
	return s.updateQueue(ctx, queue, func(q *Queue) { q.Paused = false })
}

func (s *Store) updateQueue(ctx context.Context, queue string, update func(*Queue)) error {
	return s.configure(ctx, queue, func(ctx context.Context, fence driver.Fence) error {
		return s.driver.UpdateQueue(ctx, queue, update, fence)
	})
}

func checkPolicy(policy Policy) error {
	err := cmp.Or(checkDuration("back-off", policy.Backoff), checkDuration("longest back-off", policy.MaxBackoff))
	if err != nil {
		return err
	}
	if policy.MaxAttempts < Unlimited || policy.MaxAttempts > 1<<30 {
		return invalid("the attempt limit %d is neither between 1 and 2^30 nor Unlimited", policy.MaxAttempts)
	}
	return nil
}

func checkSettings(queue Queue) error {
	_, err := parseSelectors(queue)
	err = cmp.Or(checkQueue(queue.Name), checkPolicy(queue.Policy), err)
	for _, pattern := range queue.Patterns {
		err = cmp.Or(err, checkPattern(pattern))
	}
	return err
}

// missingSettings returns those of the wanted settings that the stored queue does not
// have. Any stored policy but the default is somebody's choice, and stays. So does a stored pattern's selector.
func missingSettings(wanted, stored Queue) Queue {
	if stored.Policy != (Policy{}) {
		wanted.Policy = Policy{}
	}
	wanted.Patterns = slices.DeleteFunc(slices.Clone(wanted.Patterns), func(pattern string) bool {
		_, found := slices.BinarySearch(stored.Patterns, pattern)
		return found
	})
	return wanted
}

// storeSettings stores a queue's subscriptions, and its policy unless that is zero.
func (s *Store) storeSettings(ctx context.Context, queue Queue) (err error) {
	if queue.Policy != (Policy{}) {
		err = s.SetPolicy(ctx, queue.Name, queue.Policy)
	}
	for _, pattern := range queue.Patterns {
		var parsed *selector.Selector
		if err == nil {
			parsed, err = parseSelector(queue.Selectors[pattern])
		}
		if err == nil {
			err = s.storeSubscription(ctx, queue.Name, pattern, parsed.String())
		}
	}
	return err
}

// Queue returns one queue's settings, with the defaults of its policy filled in.
// A queue that has never been used has only those.
func (s *Store) Queue(ctx context.Context, name string) (Queue, error) {
	queue, _, err := s.storedQueue(ctx, name)
	queue.Policy = queue.Policy.WithDefaults()
	return queue, err
}

// storedQueue returns a queue's settings without the defaults.
func (s *Store) storedQueue(ctx context.Context, name string) (_ Queue, exists bool, _ error) {
	if err := checkQueue(name); err != nil {
		return Queue{}, false, err
	}
	catalog, err := s.catalog(ctx, driver.Named(name))
	if err != nil || len(catalog.Queues) == 0 {
		return Queue{Name: name}, false, err
	}
	return catalog.Queues[0], true, nil
}

// Queues lists the partition's queues by name, with the defaults of their
// policies filled in.
func (s *Store) Queues(ctx context.Context) ([]Queue, error) {
	catalog, err := s.catalog(ctx, driver.QueueFilter{})
	return listed(catalog.Queues, driver.IsTemporaryFeed), err
}

// listed leaves out the hidden queues, and fills in the defaults of the others' policies.
func listed(queues []Queue, hidden func(name string) bool) []Queue {
	queues = slices.DeleteFunc(queues, func(q Queue) bool { return hidden(q.Name) })
	for i := range queues {
		queues[i].Policy = queues[i].Policy.WithDefaults()
	}
	return queues
}

// configure makes a change to a queue's settings.
func (s *Store) configure(ctx context.Context, queue string, change func(context.Context, driver.Fence) error) error {
	if err := checkQueue(queue); err != nil {
		return err
	}
	_, err := callFenced(ctx, s, func(ctx context.Context, fence driver.Fence) (struct{}, error) {
		return struct{}{}, change(ctx, fence)
	})
	return err
}

func (s *Store) catalog(ctx context.Context, filter driver.QueueFilter) (driver.Catalog, error) {
	return call(ctx, s, func(ctx context.Context) (driver.Catalog, error) { return s.driver.Catalog(ctx, filter) })
}

// catalogOf reads the named queues, or all if that is likely to cost less.
func (s *Store) catalogOf(ctx context.Context, names []string) (driver.Catalog, error) {
	const mostNames = 2 * countedQueues
	if len(names) > mostNames {
		return s.catalog(ctx, driver.QueueFilter{})
	}
	return s.catalog(ctx, driver.Named(slices.Compact(slices.Sorted(slices.Values(names)))...))
}
