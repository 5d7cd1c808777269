package delivery_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

// publish plays a program that uses the store and no broker.
func (r *rig) publish(m storage.Message, topic string, ids ...string) {
	r.t.Helper()
	for _, m.ID = range ids {
		require.NoError(r.t, fixture.ErrorOf(r.Store().Publish(r.ctx, topic, m)))
	}
}

// feeds returns the names of the feeds that the database has.
func (r *rig) feeds() (names []string) {
	r.t.Helper()
	catalog, err := r.driver.Driver.Catalog(r.ctx, driver.QueueFilter{})
	require.NoError(r.t, err)
	for i := range catalog.Queues {
		if name := catalog.Queues[i].Name; driver.IsFeed(name) {
			names = append(names, name)
		}
	}
	return names
}

func TestAPublishToTheStoreReachesEverySubscriberOnceAndInOrder(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		subscribers := []*delivery.Consumer{r.reader(prices, plain), r.reader(delivery.Topic(">"), plain), r.reader(prices, audit)}
		r.another().publish(storage.Message{Headers: map[string]string{"content-type": "text/plain", "unit": "EUR"}}, "prices", fixture.Numbers(0, 1200)...)
		for _, c := range subscribers {
			got := r.drainWithin(c, time.Second)
			require.Equal(t, fixture.Numbers(0, 1200), ids(got))
			require.Equal(t, []any{prices, "text/plain", map[string]string{"unit": "EUR"}, false}, []any{got[0].From, got[0].ContentType, got[0].Properties, got[0].Redelivered})
		}
	})
}

func TestLiveSubscribersOfTwoBrokersGetWhatEitherAcceptsOnce(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		other := r.another()
		here, there := r.reader(prices, plain), other.reader(prices, plain)
		r.sendLike(kind, prices, "a", "b")
		pass(time.Second)
		other.sendLike(kind, prices, "c")
		for _, c := range []*delivery.Consumer{here, there} {
			require.Equal(t, []string{"a", "b", "c"}, ids(r.drainWithin(c, time.Second)))
		}
	})
}

func TestABrokersOwnLiveSubscribersCostItsPublishesNoStorage(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		live := r.reader(prices, plain)
		writes := r.driver.writes.Load()
		r.sendLike(fleeting, prices, "a")
		require.Equal(t, writes, r.driver.writes.Load())
		r.send(prices, "b")
		require.Zero(t, r.driver.widest.Load())
		require.Equal(t, []string{"a", "b"}, ids(r.drain(live)))
	})
}

func TestAFeedLastsOnlyAsLongAsItsSubscribers(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.Empty(t, r.feeds())
		live := r.reader(prices, plain)
		require.Len(t, r.feeds(), 1)
		require.ErrorIs(t, fixture.ErrorOf(r.producer.Consumer(r.ctx, delivery.Queue(r.feeds()[0]), plain)), storage.ErrInvalid)
		require.NoError(t, live.Close())
		pass(time.Minute)
		require.Empty(t, r.feeds())

		r.reader(prices, plain)
		require.NoError(t, r.Close())
		require.Empty(t, r.feeds())
	})
}

func TestAWildcardConsumerTakesNothingFromAFeed(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		other := r.another()
		live, all := other.reader(prices, plain), r.reader(delivery.QueuesWithPrefix("restante"), plain)
		r.publish(storage.Message{}, "prices", fixture.Numbers(0, 20)...)
		require.Empty(t, r.drainWithin(all, 3*time.Second))
		require.Equal(t, fixture.Numbers(0, 20), ids(other.drain(live)))
	})
}

func TestWhatOthersPublishWaitsInTheStoreForASlowSubscriber(t *testing.T) {
	limits := delivery.Limits{Memory: room, Stall: time.Hour}
	simulateWith(t, delivery.Options{Limits: limits}, func(t *testing.T, r *rig) {
		slow, large := r.reader(prices, plain), storage.Message{Body: make([]byte, 10_000)}
		r.publish(large, "prices", fixture.Numbers(0, 1000)...)
		pass(5 * time.Minute) // many leases
		require.Less(t, r.Usage().Memory, int64(2*room))

		late := r.reader(prices, plain)
		r.publish(large, "prices", "new")
		require.Equal(t, append(fixture.Numbers(0, 1000), "new"), ids(r.drain(slow)))
		require.Equal(t, []string{"new"}, ids(r.drain(late)))
	})
}

func TestASubscriberThatStallsTheFeedIsEnded(t *testing.T) {
	simulateWith(t, delivery.Options{Limits: delivery.Limits{Memory: room}}, func(t *testing.T, r *rig) {
		stalled, keen := r.reader(prices, plain), r.reader(prices, plain)
		r.publish(storage.Message{Body: make([]byte, 10_000)}, "prices", fixture.Numbers(0, 50)...)
		require.Equal(t, fixture.Numbers(0, 50), ids(r.drainWithin(keen, time.Minute)))
		require.ErrorIs(t, fixture.ErrorOf(stalled.Receive(r.ctx)), delivery.ErrStalled)
	})
}

func TestAFeedsBacklogCountsForTheStoreLimit(t *testing.T) {
	limits := delivery.Limits{Memory: room, Store: 2 * room, Stall: time.Hour, Refuse: true}
	simulateWith(t, delivery.Options{Limits: limits}, func(t *testing.T, r *rig) {
		slow := r.reader(prices, plain)
		r.publish(storage.Message{Body: make([]byte, 10_000)}, "prices", fixture.Numbers(0, 20)...)
		pass(2 * time.Second)
		require.ErrorIs(t, fixture.ErrorOf(r.producer.Send(r.ctx, orders, delivery.Message{})), delivery.ErrFull)
		require.Len(t, r.drain(slow), 20)
		pass(2 * time.Second)
		r.send(orders, "a")
	})
}

func TestAPublishThatIsTooLargeToSpillKeepsItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		small := teststore.Options()
		small.MaxBody = 10_000
		temp := teststore.OpenWith(t, memory.Open, "", small)
		r := newMemoryRig(t, memory.New(), delivery.Options{Limits: delivery.Limits{Memory: room}, Temp: temp})
		live := r.reader(prices, plain)
		for i, id := range fixture.Numbers(0, 30) {
			r.publish(storage.Message{Body: make([]byte, 10_000+i%10/9)}, "prices", id)
		}
		pass(time.Second)
		require.Equal(t, fixture.Numbers(0, 30), ids(r.drain(live)))
		require.Empty(t, r.log.String())
	})
}

func TestWhatOthersPublishExpiresInALiveSubscribersBacklog(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		live := r.reader(prices, plain)
		r.publish(storage.Message{TTL: time.Second}, "prices", "brief")
		r.publish(storage.Message{TTL: time.Minute}, "prices", "lasting")
		pass(2 * time.Second)
		require.Equal(t, []string{"lasting"}, ids(r.drain(live)))
	})
}

func TestARecoveryPolicyKeepsWhatOthersPublish(t *testing.T) {
	simulateWith(t, delivery.Options{Recovery: []delivery.Recovery{delivery.KeepCount("prices", 2)}}, func(t *testing.T, r *rig) {
		other := r.another()
		other.publish(storage.Message{}, "prices", "a", "b")
		pass(time.Second)
		other.publish(storage.Message{}, "prices", "c") // which this broker has yet to notice
		live := r.reader(prices, retroactive)
		other.publish(storage.Message{}, "prices", "d")
		got := ids(r.drainWithin(live, time.Second))
		require.Contains(t, [][]string{{"a", "b", "c", "d"}, {"b", "c", "d"}}, got)
	})
}

func TestASubscriberThatCameDuringAnOutageHearsOthersAfterIt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.driver.fail()
		live := r.reader(prices, plain)
		r.sendLike(fleeting, prices, "during")
		pass(time.Minute)
		r.driver.heal()
		pass(2 * time.Second)
		r.another().publish(storage.Message{}, "prices", "after")
		require.Equal(t, []string{"during", "after"}, ids(r.drainWithin(live, time.Second)))
	})
}

func TestInAnOutageANonPersistentPublishFailsOnlyIfAnotherBrokerWantsIt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		here, there := r.reader(delivery.Topic(">"), plain), r.another().reader(prices, plain)
		r.sendLike(fleeting, prices, "before")
		r.driver.fail()
		require.ErrorIs(t, fixture.ErrorOf(r.producer.Send(r.ctx, prices, fleeting)), storage.ErrUnavailable)
		r.sendLike(fleeting, delivery.Topic("news"), "during")
		r.driver.heal()
		require.Equal(t, []string{"before", "during"}, ids(r.drain(here)))
		require.Equal(t, []string{"before"}, ids(r.drainWithin(there, time.Second)))
	})
}
