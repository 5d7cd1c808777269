package storage_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

// listener notes what a feed hands out.
type listener struct {
	*storage.Feed
	mu   sync.Mutex
	mark storage.FeedMark
	ids  []string
}

func (r *rig) temporaryFeed(patterns ...string) *listener {
	return r.listenTo(storage.Internal(private.Key{}).TemporaryFeed(r.Store), patterns...)
}

func (r *rig) lastingFeed(patterns ...string) *listener {
	return r.listenTo(storage.Internal(private.Key{}).LastingFeed(r.Store, "mqtt"), patterns...)
}

func (r *rig) listenTo(feed *storage.Feed, patterns ...string) *listener {
	r.t.Cleanup(func() { _ = feed.Close() })
	for _, pattern := range patterns {
		require.NoError(r.t, feed.Add(r.ctx, pattern))
	}
	return &listener{Feed: feed}
}

func (l *listener) start() *listener {
	l.Start(func(ctx context.Context, deliveries []*storage.Delivery) error {
		l.mu.Lock()
		for _, d := range deliveries {
			if !l.mark.Excludes(d) {
				l.ids = append(l.ids, d.ID)
			}
		}
		l.mu.Unlock()
		return l.Ack(ctx, deliveries)
	})
	return l
}

// heard returns what has come within a second, and since the last call.
func (l *listener) heard() (ids []string) {
	time.Sleep(time.Second)
	l.mu.Lock()
	defer l.mu.Unlock()
	ids, l.ids = l.ids, nil
	return ids
}

func (r *rig) announceOn(topic, id string, options ...storage.SendOption) storage.Receipt {
	r.t.Helper()
	receipt, err := r.Publish(r.ctx, topic, storage.Message{ID: id}, options...)
	require.NoError(r.t, err)
	return receipt
}

// feedPatterns returns what the database has of the feeds, by queue.
func (r *rig) feedPatterns() (patterns [][]string) {
	catalog, err := r.driver.Catalog(r.ctx, driver.QueueFilter{})
	require.NoError(r.t, err)
	for _, q := range catalog.Queues {
		if driver.IsFeed(q.Name) {
			patterns = append(patterns, q.Patterns)
		}
	}
	return patterns
}

func TestAFeedGetsWhatOthersPublishAndNotItsOwn(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		other := r.another()
		other.announceOn("a.b", "early")
		l := r.temporaryFeed("a.*", "a.b").start()
		other.announceOn("a.b", "1")
		other.announceOn("b", "unwanted")
		r.announceOn("a.b", "own", l.Skip())
		r.announceOn("a.c", "2")
		require.Equal(t, []string{"1", "2"}, l.heard())

		require.NoError(t, l.Close())
		require.Empty(t, r.feedPatterns())
		require.ErrorIs(t, l.Add(r.ctx, "a"), storage.ErrClosed)
	})
}

func TestATemporaryFeedIsNobodysQueue(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		l := r.temporaryFeed(">")
		require.Zero(t, r.announceOn("a", "held").Queues)
		_, err := r.Publish(r.ctx, "a", storage.Message{}, storage.Mandatory())
		require.ErrorIs(t, err, storage.ErrNoSubscribers)

		queues, err := r.Queues(r.ctx)
		require.NoError(t, err)
		require.Empty(t, queues)
		stats, err := r.Stats(r.ctx)
		require.NoError(t, err)
		require.Empty(t, stats)
		require.Empty(t, r.Activity().Queues)
		require.ErrorIs(t, fixture.ErrorOf(r.Locate(r.ctx, "held")), storage.ErrNotFound)
		var export bytes.Buffer
		require.NoError(t, fixture.ErrorOf(r.Export(r.ctx, &export, storage.TransferOptions{})))
		require.NotContains(t, export.String(), driver.FeedPrefix)

		require.NoError(t, r.Subscribe(r.ctx, queue, "a"))
		require.Equal(t, 1, r.announceOn("a", "mandatory", storage.Mandatory()).Queues)
		require.Equal(t, []string{"held", "mandatory"}, l.start().heard())
	})
}

func TestManySubscribersToAFeedChangeFewPatterns(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		l := r.temporaryFeed("prices").start()
		name := func(i int) string { return fmt.Sprintf("device.%d.state", i) }
		for i := range 10_000 {
			require.NoError(t, l.Add(r.ctx, name(i)))
		}
		require.Len(t, r.feedPatterns()[0], 65)
		time.Sleep(15 * time.Second)
		require.Equal(t, [][]string{{"device.>", "prices"}}, r.feedPatterns())
		r.announceOn(name(9_999), "last")

		for i := 1; i < 10_000; i++ {
			l.Remove(name(i))
		}
		want := []string{"last"}
		for _, id := range fixture.Numbers(0, 300) { // none is missed while the patterns narrow
			r.announceOn(name(0), id)
			want = append(want, id)
			time.Sleep(100 * time.Millisecond)
		}
		require.Equal(t, want, l.heard())
		require.Equal(t, [][]string{{name(0), "prices"}}, r.feedPatterns())

		l.Remove(name(0))
		l.Remove("prices")
		time.Sleep(time.Minute)
		require.Empty(t, r.feedPatterns())
		require.NoError(t, l.Add(r.ctx, "prices"))
		time.Sleep(5 * time.Minute) // in which another process sweeps
		r.another().announceOn("prices", "again")
		require.Equal(t, []string{"again"}, l.heard())
	})
}

func TestAFeedWhoseBrokerIsCutOffIsRemovedAndComesBack(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		l, other := r.temporaryFeed("a").start(), r.another()
		time.Sleep(2 * time.Minute)
		other.announceOn("a", "while alive")
		require.Equal(t, []string{"while alive"}, l.heard())

		r.failWith(storage.ErrUnavailable)
		other.announceOn("a", "swept")
		time.Sleep(time.Minute)
		require.Empty(t, r.feedPatterns())

		r.heal()
		time.Sleep(2 * time.Second)
		other.announceOn("a", "afterwards")
		require.Equal(t, []string{"afterwards"}, l.heard())
	})
}

func TestAProcessThatNeverSweepsDoesNotFillADeadFeed(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.temporaryFeed("a")
		require.NoError(t, r.Close())
		time.Sleep(time.Minute)
		publisher := r.another()
		publisher.announceOn("a", "1")
		require.False(t, publisher.announceOn("a", "1").Duplicate, "it was stored")
		require.NoError(t, fixture.ErrorOf(publisher.Sweep(r.ctx)))
		require.Empty(t, publisher.feedPatterns())
	})
}

func TestAPatternThatCouldNotBeStoredIsStoredLater(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		l := r.temporaryFeed().start()
		r.failWith(storage.ErrUnavailable)
		require.ErrorIs(t, l.Add(r.ctx, "a"), storage.ErrUnavailable)
		time.Sleep(time.Minute)
		r.heal()
		time.Sleep(2 * time.Second)
		r.another().announceOn("a", "1")
		require.Equal(t, []string{"1"}, l.heard())
	})
}

func TestAFeedHandsOutNothingTwiceWhenAnswersAreLost(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		l, other := r.temporaryFeed("a").start(), r.another()
		commits := 0
		r.intercept(func(_ context.Context, _ driver.Commit, apply func() (driver.CommitResult, error)) (driver.CommitResult, error) {
			switch commits++; commits % 7 {
			case 1:
				return driver.CommitResult{}, storage.ErrUnavailable
			case 4:
				_, _ = apply()
				return driver.CommitResult{}, storage.ErrOutcomeUnknown
			}
			return apply()
		})
		for _, id := range fixture.Numbers(0, 100) {
			other.announceOn("a", id)
			time.Sleep(30 * time.Millisecond)
		}
		require.Equal(t, fixture.Numbers(0, 100), l.heard())
	})
}

func TestAMarkExcludesWhatAFeedHeldWhateverItsOrder(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		l := r.temporaryFeed("a")
		publish := func(prefix string) {
			for i, m := range []storage.Message{{Priority: storage.PriorityOf(9)}, {Key: "k"}, {Key: "k"}, {Key: "k"}, {Priority: storage.PriorityOf(0)}} {
				m.ID = fmt.Sprint(prefix, i)
				require.NoError(t, fixture.ErrorOf(r.Publish(r.ctx, "a", m)))
			}
		}
		publish("before")
		var err error
		l.mark, err = l.Mark(r.ctx)
		require.NoError(t, err)
		publish("after")
		require.NoError(t, fixture.ErrorOf(l.Mark(r.ctx)), "another subscriber's")
		require.ElementsMatch(t, []string{"after0", "after1", "after2", "after3", "after4"}, l.start().heard())

		stats, err := r.driver.Stats(r.ctx, r.Partition(), driver.StatsQuery{})
		require.NoError(t, err)
		require.Zero(t, stats[0].Bytes, "the pins have gone")
	})
}

func TestALastingFeedFillsWhileItsBrokerIsDown(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		l := r.lastingFeed("kept", "removed", "forgotten")
		failures := 0
		l.Start(func(context.Context, []*storage.Delivery) error { failures++; return errors.New("no room") })
		r.announceOn("kept", "1")
		time.Sleep(5 * time.Second)
		l.Remove("removed")
		require.NoError(t, l.Close())
		require.Greater(t, failures, storage.Policy{}.WithDefaults().MaxAttempts)
		require.Equal(t, [][]string{{"forgotten", "kept"}}, r.feedPatterns())

		time.Sleep(time.Hour)
		require.Zero(t, r.announceOn("kept", "2").Queues)
		require.Equal(t, []string{"1", "2"}, r.lastingFeed("kept").start().heard())
		time.Sleep(time.Minute)
		require.Equal(t, [][]string{{"kept"}}, r.feedPatterns())
	})
}

func TestAFeedKnowsAtOnceWhetherATopicIsWantedElsewhere(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		l, other := r.temporaryFeed(">"), r.another()
		wanted := func() []string {
			return slices.DeleteFunc([]string{"a", "b", "c"}, func(topic string) bool { return !l.WantedElsewhere(r.ctx, topic) })
		}
		require.Empty(t, wanted())
		require.NoError(t, other.Subscribe(r.ctx, queue, "a"))
		require.Equal(t, []string{"a"}, wanted())
		other.temporaryFeed("b")
		require.Equal(t, []string{"a", "b"}, wanted())
		require.NoError(t, other.RemovePattern(r.ctx, queue, "a"))
		require.Equal(t, []string{"b"}, wanted())
	})
}

func TestAFeedKnowsOfASubscriptionMadeAfterAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newWrappedRig(t, memory.New(), storage.Options{}, func(d driver.Driver) driver.Driver {
			return faultdriver.New(d, func(_ string, call func() error) error {
				if err := d.(*hookedDriver).failure(); err != nil {
					return err
				}
				return call()
			})
		})
		l := r.temporaryFeed()
		require.False(t, l.WantedElsewhere(r.ctx, "a"))
		r.failWith(driver.ErrUnavailable)
		time.Sleep(time.Second)
		require.False(t, l.WantedElsewhere(r.ctx, "a"))
		time.Sleep(time.Minute)
		r.heal()
		time.Sleep(time.Second)
		require.NoError(t, r.another().Subscribe(r.ctx, queue, "a"))
		require.True(t, l.WantedElsewhere(r.ctx, "a"))
	})
}
