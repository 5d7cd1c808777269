package delivery_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
)

var audit = delivery.ConsumerOptions{Durable: "audit"}

func TestLiveSubscribersGetWhatIsSentWhileTheyAreThere(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		eu := delivery.Topic("prices.eu")
		r.sendLike(kind, eu, "before")
		exact, all := r.reader(eu, plain), r.reader(delivery.Topic("prices.>"), plain)
		r.sendLike(kind, eu, "a")
		r.sendLike(kind, prices, "b")
		require.Equal(t, []string{"a"}, ids(r.drain(exact)))
		got := r.drain(all)
		require.Equal(t, []string{"a", "b"}, ids(got))
		require.Equal(t, []any{eu, kind.NonPersistent}, []any{got[0].From, got[0].NonPersistent})

		r.sendLike(kind, eu, "unread")
		require.NoError(t, exact.Close())
		require.NoError(t, all.Close())
		require.Equal(t, delivery.Usage{}, r.Usage())
		require.Empty(t, r.drain(r.reader(eu, plain)))
	})
}

func TestALiveSubscribersNackConcernsItAlone(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		c, other := r.consumer(r.session(client), prices, plain), r.reader(prices, plain)
		r.send(prices, "a")
		require.NoError(t, r.next(c).Nack(r.ctx, "busy"))
		require.Equal(t, []history{{"a", 2, true}}, histories(r.drainWithin(c, 2*backoff)))
		require.Equal(t, []history{{"a", 1, false}}, histories(r.drain(other)))
	})
}

func TestADurableSubscriberMissesNothingWhileAway(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		c := r.consumer(r.session(client), prices, audit)
		r.sendLike(kind, prices, "held", "unread")
		r.next(c)
		require.NoError(t, c.Close())
		r.sendLike(kind, prices, "away")
		pass(time.Hour)
		got := r.drain(r.reader(prices, audit))
		require.Equal(t, []string{"held", "unread", "away"}, ids(got))
		require.Equal(t, []any{prices, kind.NonPersistent}, []any{got[2].From, got[2].NonPersistent})
	})
}

func TestANonPersistentMessageReachesSubscriptionsMadeElsewhere(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.another().reader(prices, audit).Close())
		require.NoError(t, r.Store().Subscribe(r.ctx, "archive", "prices"))
		r.sendLike(fleeting, prices, "a")
		require.Equal(t, []string{"a"}, r.stored("archive"))
		require.Empty(t, r.stored("durable/audit"))
		require.Equal(t, []string{"a"}, ids(r.drain(r.reader(prices, audit))))
	})
}

func TestANonPersistentMessageFollowsEachChangeOfSubscriptionsAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		elsewhere := r.another().Store()
		for _, id := range fixture.Numbers(0, 3) {
			require.NoError(t, elsewhere.Subscribe(r.ctx, "archive", "prices"))
			s := r.session(client)
			require.NoError(t, s.SendAsync(r.ctx, prices, delivery.Message{ID: id, NonPersistent: true}, nil))
			require.NoError(t, s.Close())
			require.Equal(t, []string{id}, r.stored("archive"))

			require.NoError(t, fixture.ErrorOf(elsewhere.Unsubscribe(r.ctx, "archive")))
			r.sendLike(fleeting, prices, "unwanted")
			require.Empty(t, r.stored("archive"))
		}
	})
}

func TestNonPersistentMessagesFlowThroughAnOutageAndAreRoutedAfterIt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		live := r.reader(prices, plain)
		r.driver.blind.Store(true)
		r.sendLike(fleeting, prices, "a", "b")
		require.Equal(t, []string{"a", "b"}, ids(r.drain(live)))

		r.driver.blind.Store(false)
		pass(time.Minute)
		require.NoError(t, r.Store().Subscribe(r.ctx, "archive", "prices"))
		r.sendLike(fleeting, prices, "c")
		require.Equal(t, []string{"c"}, r.stored("archive"))
	})
}

func TestTheBacklogOfADurableSubscriptionGoesWithIt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.reader(prices, audit).Close())
		r.sendLike(fleeting, prices, "a")
		require.NoError(t, fixture.ErrorOf(r.Store().Unsubscribe(r.ctx, "durable/audit")))
		pass(2 * time.Second)
		require.Equal(t, delivery.Usage{}, r.Usage())
	})
}

func TestADurableSubscriptionHasOneConsumerAndOnePattern(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		s := r.session(client)
		c := r.consumer(s, prices, audit)
		require.ErrorIs(t, fixture.ErrorOf(s.Consumer(r.ctx, prices, audit)), storage.ErrInUse)
		require.ErrorIs(t, r.Unsubscribe(r.ctx, "audit"), storage.ErrInUse)
		require.NoError(t, c.Close())
		require.ErrorIs(t, fixture.ErrorOf(s.Consumer(r.ctx, delivery.Topic("news"), audit)), storage.ErrInvalid)

		r.send(prices, "a")
		require.NoError(t, r.Unsubscribe(r.ctx, "audit"))
		require.ErrorIs(t, r.Unsubscribe(r.ctx, "audit"), storage.ErrNotFound)
		require.Empty(t, r.drain(r.consumer(s, delivery.Topic("news"), audit)))
	})
}

func TestADurableNameLeavesRoomForItsQueuesPrefix(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		longest := strings.Repeat("n", storage.MaxName-len("durable/"))
		require.NoError(t, r.reader(prices, delivery.ConsumerOptions{Durable: longest}).Close())

		var limit *storage.LimitError
		require.ErrorAs(t, fixture.ErrorOf(r.producer.Consumer(r.ctx, prices, delivery.ConsumerOptions{Durable: longest + "n"})), &limit)
		require.Equal(t, []int{len(longest) + 1, len(longest)}, []int{limit.Size, limit.Limit})
		require.Equal(t, delivery.Usage{}, r.Usage())
	})
}

func TestAResendThatIsStillStoredReachesNoSubscriberTwice(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		live, durable := r.reader(prices, plain), r.reader(prices, audit)
		r.send(prices, "a", "a")
		require.Equal(t, []string{"a"}, ids(r.drain(live)))
		require.Equal(t, []string{"a"}, ids(r.drain(durable)))
	})
}

func TestADelayedTopicMessageReachesThoseSubscribedWhenItIsDue(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		kind.Delay, kind.Body = time.Minute, []byte("42")
		r.sendLike(kind, prices, "a")
		kind.TTL = time.Second
		require.ErrorIs(t, fixture.ErrorOf(r.producer.Send(r.ctx, prices, kind)), storage.ErrInvalid)
		require.NoError(t, r.Close())

		r = r.another()
		live, durable := r.reader(prices, plain), r.reader(prices, audit)
		require.Empty(t, r.drainWithin(live, 59*time.Second))
		got := append(r.drainWithin(live, 2*time.Second), r.drain(durable)...)
		require.Len(t, got, 2)
		require.Equal(t, []any{"42", prices, got[1].ID}, []any{string(got[0].Body), got[0].From, got[0].ID})
		require.NotEqual(t, "a", got[0].ID)
		require.Empty(t, r.stored("delivery/scheduled"))
	})
}

func TestADelayedTopicMessageKeepsItsTTLWhateverTheDatabasesClockSays(t *testing.T) {
	for _, behind := range []time.Duration{time.Hour, -time.Hour} {
		simulate(t, func(t *testing.T, r *rig) {
			r.driver.behind.Store(int64(behind))
			require.NoError(t, r.Store().Subscribe(r.ctx, "archive", "prices"))
			r.sendLike(delivery.Message{Delay: time.Second, TTL: time.Minute}, prices, "a")
			pass(58 * time.Second)
			require.Len(t, r.stored("archive"), 1)
			pass(3 * time.Second)
			require.Empty(t, r.stored("archive"))
		})
	}
}

func TestALiveSubscriberGetsOnceAMessageThatIsResentAfterAnUnknownOutcome(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.Store().Subscribe(r.ctx, "archive", "prices"))
		live := r.reader(prices, plain)
		r.driver.unanswered.Store(true)
		id, err := r.producer.Send(r.ctx, prices, delivery.Message{})
		require.ErrorIs(t, err, storage.ErrOutcomeUnknown)
		require.Empty(t, r.drain(live))

		r.send(prices, id, id)
		require.Equal(t, []string{id}, ids(r.drain(live)))
		require.Equal(t, []string{id}, r.stored("archive"))
	})
}

func TestADelayedQueueMessageKeepsItsID(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		kind.Delay = time.Minute
		r.sendLike(kind, orders, "a")
		c := r.reader(orders, plain)
		require.Empty(t, r.drainWithin(c, 59*time.Second))
		require.Equal(t, []string{"a"}, ids(r.drainWithin(c, 2*time.Second)))
	})
}

func TestAScheduledMessageWithoutATopicIsADeadLetter(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, fixture.ErrorOf(r.Store().Send(r.ctx, "delivery/scheduled", storage.Message{})))
		pass(moment)
		require.Len(t, r.dead("delivery/scheduled"), 1)
	})
}

func TestClosingAmidDueMessagesLosesNone(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.reader(prices, audit).Close())
		require.NoError(t, r.Close())
		due := make([]storage.Message, 300)
		for i := range due {
			due[i].Topic = "prices"
		}
		require.NoError(t, r.Store().SetPolicy(r.ctx, "delivery/scheduled", storage.Policy{MaxAttempts: storage.Unlimited}))
		require.NoError(t, fixture.ErrorOf(r.Store().SendMany(r.ctx, "delivery/scheduled", due)))
		for range 10 {
			brief := newRig(t, r.Store(), delivery.Options{})
			_, _ = brief.receiveWithin(brief.reader(prices, plain), moment) // so that it closes in mid-flow
			require.NoError(t, brief.Close())
		}
		newRig(t, r.Store(), delivery.Options{})
		pass(2 * time.Minute)
		require.Empty(t, r.dead("delivery/scheduled"))
		require.Len(t, r.stored("durable/audit"), len(due))
	})
}
