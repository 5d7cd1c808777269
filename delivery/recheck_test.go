package delivery_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/fixture"
)

func TestRecheckEndsOnlyTheConsumersThatAreNowRefused(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		var withdrawn atomic.Bool
		wages, news := delivery.Queue("wages"), delivery.Topic("news")
		user := delivery.User{MayReceive: func(from delivery.Destination) bool { return from == news || !withdrawn.Load() }}
		session := r.session(delivery.SessionOptions{User: user})
		refused, kept := r.consumer(session, wages, delivery.ConsumerOptions{}), r.consumer(session, news, delivery.ConsumerOptions{})

		withdrawn.Store(true)
		r.Recheck()
		r.send(wages, "a")
		r.send(news, "b")
		require.ErrorIs(t, fixture.ErrorOf(refused.Receive(r.ctx)), delivery.ErrForbidden)
		require.Equal(t, "b", r.next(kept).ID)
		require.Equal(t, "a", r.next(r.consumer(r.as("ann"), wages, delivery.ConsumerOptions{})).ID)
	})
}

func TestAConsumerThatStartsDuringARecheckIsNotMissed(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		asked := false
		user := delivery.User{MayReceive: func(delivery.Destination) bool {
			first := !asked
			asked = true
			if first {
				r.Recheck()
			}
			return first
		}}
		_, err := r.session(delivery.SessionOptions{User: user}).Consumer(r.ctx, prices, delivery.ConsumerOptions{})
		require.ErrorIs(t, err, delivery.ErrForbidden)
	})
}

func TestRecheckTakesAwayTheDeadLettersOfARefusedQueue(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		var withdrawn atomic.Bool
		wages := delivery.Queue("wages")
		r.kill(wages, "secret")
		r.kill(orders, "open")
		user := delivery.User{MayReceive: func(from delivery.Destination) bool { return from != wages || !withdrawn.Load() }}
		c := r.consumer(r.session(delivery.SessionOptions{User: user}), delivery.Queue("ActiveMQ.DLQ"), plain)
		synctest.Wait()

		withdrawn.Store(true)
		r.Recheck()
		got := r.drain(c)
		require.Len(t, got, 1)
		require.Equal(t, "open", got[0].ID)
	})
}
