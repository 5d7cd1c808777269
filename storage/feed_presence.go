package storage

import (
	"context"
	"errors"
	"time"

	"github.com/restante-mq/restante/storage/driver"
)

// feedCollection has a record for each temporary feed, which expires unless its broker renews it.
const feedCollection = driver.OwnCollections + "feeds"

// announce renews a temporary feed's record.
func (f *Feed) announce(ctx context.Context) error {
	if !f.temporary() {
		return nil
	}
	return f.store.setOwn(ctx, feedCollection, Message{ID: f.queue, TTL: presenceTTL})
}

func (f *Feed) announceIfDue(ctx context.Context) error {
	now := time.Now()
	if last := f.announced.Load(); last != nil && now.Sub(*last) < presenceRenewal {
		return nil
	}
	err := f.announce(ctx)
	if err == nil {
		f.announced.Store(&now)
	}
	return err
}

// withdraw deletes a temporary feed that has no pattern left, with its record.
func (f *Feed) withdraw(ctx context.Context) error {
	if f.announced.Load() == nil {
		return nil
	}
	f.announced.Store(&time.Time{})
	err := f.store.deleteFeed(ctx, f.queue)
	if err == nil {
		err = f.store.removeOwn(ctx, feedCollection, f.queue)
	}
	if err == nil {
		f.announced.Store(nil)
	}
	return err
}

// deleteFeed records no removal, so a broker that was only cut off subscribes its feed again.
func (s *Store) deleteFeed(ctx context.Context, queue string) error {
	if err := s.unsubscribeFeed(ctx, queue); err != nil {
		return err
	}
	if gone, err := s.removeQueues(ctx, []Queue{{Name: queue}}); err != nil || gone > 0 {
		return err
	}
	_, err := s.purgePending(ctx, queue, stepBounds{})
	if err == nil {
		_, err = s.purge(ctx, queue, stepBounds{}, driver.Target{Lane: driver.Dead}, driver.Target{Lane: driver.Expired})
	}
	if err == nil {
		_, err = s.removeQueues(ctx, []Queue{{Name: queue}})
	}
	return err
}

func (s *Store) unsubscribeFeed(ctx context.Context, queue string) error {
	return s.removePatterns(ctx, removal{queue: queue})
}

func (s *Store) removeDeadFeeds(ctx context.Context) error {
	catalog, err := s.catalog(ctx, driver.QueueFilter{Prefix: driver.TemporaryFeedPrefix})
	if err != nil {
		return err
	}
	return s.forDeadFeeds(ctx, catalog.Queues, s.deleteFeed)
}

// forDeadFeeds calls end for each of the queues that is a temporary feed without a record.
func (s *Store) forDeadFeeds(ctx context.Context, queues []Queue, end func(context.Context, string) error) error {
	for i := range queues {
		name := queues[i].Name
		if !driver.IsTemporaryFeed(name) || len(s.maintained.of(name)) > 0 {
			continue
		}
		_, err := s.GetOne(ctx, feedCollection, name)
		if errors.Is(err, ErrNotFound) {
			err = end(ctx, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
