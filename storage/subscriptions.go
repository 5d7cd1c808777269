package storage

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// subscriptionsSpan is how long a reading of the subscriptions' version stays valid. A change
// waits as long before it returns, so that a busy router need not ask for each message.
const subscriptionsSpan = 2 * time.Millisecond

// Subscribe makes every later Publish to a matching topic, from any process,
// reach the queue. In a pattern "." separates segments, "*" stands for one, and
// a final ">" for zero or more. A queue may have many patterns, and gets a
// message once however many match.
func (s *Store) Subscribe(ctx context.Context, queue, pattern string) error {
	return s.SubscribeWhere(ctx, queue, pattern, "")
}

// SubscribeWhere is [Store.Subscribe] for only the messages of which a JMS selector, such as
// "region = 'north' AND weight > 2.5", is true. The others are never stored for the queue. A blank
// selector is none. A pattern has one selector, which this replaces and Subscribe removes.
func (s *Store) SubscribeWhere(ctx context.Context, queue, pattern, selector string) error {
	parsed, err := parseSelector(selector)
	if err := cmp.Or(checkPattern(pattern), err); err != nil {
		return err
	}
	stored, _, err := s.storedQueue(ctx, queue)
	if err == nil && slices.Contains(stored.Patterns, pattern) && stored.Selectors[pattern] != parsed.String() {
		err = s.supersede(ctx, queue, pattern, parsed.String())
	}
	if err != nil {
		return err
	}
	return s.storeSubscription(ctx, queue, pattern, parsed.String())
}

func (s *Store) storeSubscription(ctx context.Context, queue, pattern, selector string) error {
	return s.changeSubscriptions(ctx, queue, func(ctx context.Context, fence driver.Fence) error {
		return s.driver.Subscribe(ctx, queue, pattern, selector, fence)
	})
}

// Unsubscribe removes all of a queue's patterns, then purges it and returns the
// number of messages removed. Its dead letters stay.
func (s *Store) Unsubscribe(ctx context.Context, queue string) (int, error) {
	stored, err := s.Queue(ctx, queue)
	if err != nil {
		return 0, err
	}
	return s.removeOnPurpose(ctx, removal{queue: queue}, len(stored.Patterns) > 0, func() (int, error) {
		if err := s.removePatterns(ctx, removal{queue: queue}); err != nil {
			return 0, err
		}
		return s.Purge(ctx, queue)
	})
}

// RemovePattern removes one of a queue's patterns, if it has that. Its messages stay.
func (s *Store) RemovePattern(ctx context.Context, queue, pattern string) error {
	if err := checkPattern(pattern); err != nil {
		return err
	}
	stored, err := s.Queue(ctx, queue)
	if err != nil {
		return err
	}
	r := removal{queue: queue, pattern: pattern}
	_, err = s.removeOnPurpose(ctx, r, slices.Contains(stored.Patterns, pattern), func() (int, error) { return 0, s.removePatterns(ctx, r) })
	return err
}

// removePatterns also has this store stop maintaining them.
func (s *Store) removePatterns(ctx context.Context, r removal) error {
	for _, m := range s.maintained.of(r.queue) {
		if r.pattern == "" {
			m.Stop()
		} else {
			m.dropPattern(r.pattern)
		}
	}
	return s.changeSubscriptions(ctx, r.queue, func(ctx context.Context, fence driver.Fence) error {
		return s.driver.Unsubscribe(ctx, r.queue, r.pattern, fence)
	})
}

// subscriptionsVersion is [internalAPI.SubscriptionsVersion].
func (s *Store) subscriptionsVersion(ctx context.Context) (version int64, until time.Time, err error) {
	until = time.Now().Add(subscriptionsSpan)
	catalog, err := s.catalog(ctx, driver.Named())
	if err != nil {
		return 0, time.Time{}, err
	}
	return catalog.Version, until, nil
}

// changeSubscriptions returns once no reading of the version from before the change is still valid.
func (s *Store) changeSubscriptions(ctx context.Context, queue string, change func(context.Context, driver.Fence) error) error {
	err := s.configure(ctx, queue, change)
	if err == nil {
		time.Sleep(subscriptionsSpan)
	}
	return err
}
