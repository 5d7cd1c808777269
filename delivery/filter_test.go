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

const inTheNorth = "region = 'north'"

// sendRegions sends one message for each of two regions, under its name, and one without a region.
func (r *rig) sendRegions(kind delivery.Message) {
	r.t.Helper()
	r.sendLike(kind, prices, "nowhere")
	for _, region := range []string{"north", "south"} {
		kind.Properties = map[string]string{"region": region}
		r.sendLike(kind, prices, region)
	}
}

func TestALiveSubscriberGetsWhatItSelectsFromAnyBroker(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		options := delivery.ConsumerOptions{Selector: inTheNorth}
		here, there := r.reader(prices, options), r.another().reader(prices, options)
		all := r.reader(prices, delivery.ConsumerOptions{Selector: " "})
		r.sendRegions(kind)
		require.Equal(t, []string{"north"}, ids(r.drain(here)))
		require.Equal(t, []string{"north"}, ids(r.drainWithin(there, time.Second)))
		require.Len(t, r.drain(all), 3)
	})
}

func TestASelectorSeesAMessagesOwnFields(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		c := r.reader(prices, delivery.ConsumerOptions{
			Selector: "JMSPriority > 7 OR JMSCorrelationID = 'c' OR JMSXGroupID = 'k' OR JMSDeliveryMode = 'NON_PERSISTENT'",
		})
		for _, m := range []delivery.Message{
			{ID: "priority", Priority: storage.PriorityOf(8)}, {ID: "plain"}, {ID: "correlation", CorrelationID: "c"},
			{ID: "key", Key: "k"}, {ID: "mode", NonPersistent: true},
		} {
			r.sendLike(m, prices, m.ID)
		}
		require.Equal(t, []string{"priority", "correlation", "key", "mode"}, ids(r.drain(c)))
	})
}

func TestADurableSubscriptionKeepsOnlyWhatItSelects(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		options := delivery.ConsumerOptions{Durable: "audit", Selector: inTheNorth}
		require.NoError(t, r.another().reader(prices, options).Close())
		r.sendRegions(kind)
		require.Subset(t, []string{"north"}, r.stored("durable/audit"))
		require.Equal(t, []string{"north"}, ids(r.drain(r.reader(prices, options))))
	})
}

func TestANonPersistentMessageFollowsEachChangeOfAQueuesSelector(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		for _, region := range []string{"north", "south"} {
			require.NoError(t, r.Store().SubscribeWhere(r.ctx, "archive", "prices", "region = '"+region+"'"))
			r.sendRegions(fleeting)
			require.Equal(t, []string{region}, r.stored("archive"))
			require.NoError(t, fixture.ErrorOf(r.Store().Purge(r.ctx, "archive")))
		}
	})
}

func TestADurableSubscriptionsSelectorChangesOnlyWithItsRemoval(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.reader(prices, delivery.ConsumerOptions{Durable: "audit", Selector: inTheNorth}).Close())
		for _, other := range []string{"", "region = 'south'"} {
			_, err := r.producer.Consumer(r.ctx, prices, delivery.ConsumerOptions{Durable: "audit", Selector: other})
			require.ErrorIs(t, err, storage.ErrInvalid)
			require.ErrorContains(t, err, inTheNorth)
		}
		require.NoError(t, r.Unsubscribe(r.ctx, "audit"))
		c := r.reader(prices, audit)
		r.sendRegions(delivery.Message{})
		require.Len(t, r.drain(c), 3)
	})
}

func TestATemporaryTopicsSubscriberGetsWhatItSelects(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		s := r.session(client)
		replies := s.TemporaryTopic("replies")
		c := r.consumer(s, replies, delivery.ConsumerOptions{Selector: "JMSMessageID = 'b'"})
		r.send(replies, "a", "b")
		require.Equal(t, []string{"b"}, ids(r.drain(c)))
	})
}

func TestARetroactiveSubscriberGetsWhatItSelectsOfThePast(t *testing.T) {
	simulateWith(t, delivery.Options{Recovery: []delivery.Recovery{delivery.KeepCount(">", 10)}}, func(t *testing.T, r *rig) {
		r.sendRegions(fleeting)
		c := r.reader(prices, delivery.ConsumerOptions{Retroactive: true, Selector: inTheNorth})
		require.Equal(t, []string{"north"}, ids(r.drain(c)))
	})
}

func TestASubscriberThatDoesNotSelectAMessageIsNoConsumerOfIt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.reader(prices, delivery.ConsumerOptions{Selector: inTheNorth})
		s := r.session(delivery.SessionOptions{Admission: delivery.WhileConsumed})
		require.ErrorIs(t, fixture.ErrorOf(s.Send(r.ctx, prices, delivery.Message{})), delivery.ErrNoConsumer)
		require.NoError(t, fixture.ErrorOf(s.Send(r.ctx, prices, delivery.Message{Properties: map[string]string{"region": "north"}})))
	})
}

func TestABadSelectorAndOneOnAQueueAreRefused(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		for _, bad := range []string{"region =", strings.Repeat("(", 1000)} {
			_, err := r.producer.Consumer(r.ctx, prices, delivery.ConsumerOptions{Durable: "audit", Selector: bad})
			require.ErrorIs(t, err, storage.ErrInvalid)
		}
		require.ErrorIs(t, r.Unsubscribe(r.ctx, "audit"), storage.ErrNotFound)
		long := delivery.ConsumerOptions{Selector: strings.Repeat("a", storage.MaxSelector+1)}
		require.ErrorIs(t, fixture.ErrorOf(r.producer.Consumer(r.ctx, prices, long)), storage.ErrTooLarge)
		_, err := r.producer.Consumer(r.ctx, orders, delivery.ConsumerOptions{Selector: inTheNorth})
		require.ErrorIs(t, err, storage.ErrInvalid)
		require.ErrorContains(t, err, "only a topic's consumer")
	})
}

func TestASubscriptionWithADamagedSelectorMissesNothing(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		require.NoError(t, r.driver.Subscribe(r.ctx, "archive", "prices", "region =", 0))
		pass(time.Second)
		r.sendRegions(kind)
		require.Len(t, r.stored("archive"), 3)
	})
}
