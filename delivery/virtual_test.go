package delivery_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/fixture"
)

func TestAVirtualTopicsQueuesEachGetEveryMessage(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		sales, billing := delivery.Topic("VirtualTopic.sales"), delivery.Queue("Consumer.billing.VirtualTopic.sales")
		assert.ErrorIs(t, fixture.ErrorOf(r.session(only(billing.Name())).Consumer(r.ctx, billing, plain)), delivery.ErrForbidden)
		require.NoError(t, r.consumer(r.session(only(billing.Name(), sales.Name())), billing, plain).Close())
		audit := r.reader(delivery.Queue("Consumer.audit.VirtualTopic.>"), plain)

		r.sendLike(kind, sales, "1", "2")
		assert.Equal(t, []string{"1", "2"}, ids(r.drain(audit)))
		m := r.next(r.reader(billing, plain))
		assert.Equal(t, []delivery.Destination{billing, sales}, []delivery.Destination{m.From, m.Origin})
		assert.Equal(t, []string{"2"}, ids(r.drain(r.reader(billing, plain))))
	})
}

func TestAVirtualTopicsQueueKeepsItsSelector(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		const queue, topic = "Consumer.A.VirtualTopic.T", "VirtualTopic.T"
		require.NoError(t, r.Store().SubscribeWhere(r.ctx, queue, topic, "JMSMessageID = 'b'"))
		c := r.reader(delivery.Queue(queue), plain)
		r.sendLike(kind, delivery.Topic(topic), "a", "b")
		assert.Equal(t, []string{"b"}, ids(r.drain(c)))
	})
}

func TestAPatternOfQueuesSkipsTheVirtualTopicsThatItsUserIsRefused(t *testing.T) {
	for _, many := range []delivery.Destination{delivery.Queue("Consumer.A.>"), delivery.QueuesWithPrefix("Consumer.")} {
		simulate(t, func(t *testing.T, r *rig) {
			news, wages := delivery.Topic("VirtualTopic.news"), delivery.Topic("VirtualTopic.wages")
			for _, topic := range []delivery.Destination{news, wages} {
				require.NoError(t, r.reader(delivery.Queue("Consumer.A."+topic.Name()), plain).Close())
				r.send(topic, topic.Name())
			}
			var swapped atomic.Bool
			user := delivery.User{MayReceive: func(from delivery.Destination) bool { return from == many || (from == wages) == swapped.Load() }}
			c := r.consumer(r.session(delivery.SessionOptions{User: user}), many, plain)
			assert.Equal(t, []string{news.Name()}, ids(r.drain(c)))
			assert.Empty(t, r.drainWithin(c, aPoll))

			swapped.Store(true)
			r.Recheck()
			r.send(news, "withheld")
			assert.Equal(t, []string{wages.Name()}, ids(r.drainWithin(c, aPoll)))
			assert.Equal(t, []string{"withheld"}, r.stored("Consumer.A."+news.Name()))
		})
	}
}
