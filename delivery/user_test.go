package delivery_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
)

func (r *rig) as(name string) *delivery.Session {
	return r.session(delivery.SessionOptions{User: delivery.User{Name: name}})
}

func TestADurableSubscriptionBelongsToItsUser(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.consumer(r.as("ann"), prices, audit).Close())
		r.send(prices, "a")
		r = r.another()
		for _, stranger := range []*delivery.Session{r.as("bob"), r.as("")} {
			require.ErrorIs(t, fixture.ErrorOf(stranger.Consumer(r.ctx, prices, audit)), delivery.ErrForbidden)
			require.ErrorIs(t, fixture.ErrorOf(stranger.Consumer(r.ctx, delivery.Topic("news"), audit)), delivery.ErrForbidden)
			require.ErrorIs(t, stranger.Unsubscribe(r.ctx, "audit"), delivery.ErrForbidden)
		}
		c := r.consumer(r.as("ann"), prices, audit)
		require.Equal(t, "a", r.next(c).ID)
		require.NoError(t, c.Close())
		require.NoError(t, r.as("ann").Unsubscribe(r.ctx, "audit"))
		r.consumer(r.as("bob"), prices, audit)
	})
}

func TestASubscriptionWithoutAnOwnerGoesToTheFirstUserWhoMayResumeIt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.Store().Subscribe(r.ctx, "durable/audit", "prices"))
		r.send(prices, "a")
		deaf := r.session(delivery.SessionOptions{User: delivery.User{Name: "bob", MayReceive: func(delivery.Destination) bool { return false }}})
		require.ErrorIs(t, deaf.Unsubscribe(r.ctx, "audit"), delivery.ErrForbidden)
		c := r.consumer(r.as("ann"), prices, audit)
		require.Equal(t, "a", r.next(c).ID)
		require.NoError(t, c.Close())
		require.ErrorIs(t, fixture.ErrorOf(r.as("bob").Consumer(r.ctx, prices, audit)), delivery.ErrForbidden)
	})
}

func TestUnsubscribingItsQueueFreesASubscriptionAndLeaksNothing(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.consumer(r.as("ann"), prices, audit).Close())
		r.sendLike(fleeting, prices, "in memory")
		require.NoError(t, fixture.ErrorOf(r.Store().Unsubscribe(r.ctx, "durable/audit")))
		c := r.consumer(r.as("bob"), prices, audit)
		require.Empty(t, r.drain(c))
		require.NoError(t, c.Close())
		require.ErrorIs(t, fixture.ErrorOf(r.as("ann").Consumer(r.ctx, prices, audit)), delivery.ErrForbidden)
	})
}

func TestASubscriptionWithoutAPatternStaysItsUsers(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.consumer(r.as("ann"), prices, audit).Close())
		r.send(prices, "a")
		require.NoError(t, r.Store().RemovePattern(r.ctx, "durable/audit", "prices"))
		pass(tidied)
		for _, stranger := range []*delivery.Session{r.as("bob"), r.as("")} {
			require.ErrorIs(t, fixture.ErrorOf(stranger.Consumer(r.ctx, prices, audit)), delivery.ErrForbidden)
			require.ErrorIs(t, stranger.Unsubscribe(r.ctx, "audit"), delivery.ErrForbidden)
		}
		require.Len(t, r.stored("durable/audit"), 1)
		c := r.consumer(r.as("ann"), prices, audit)
		require.Equal(t, "a", r.next(c).ID)
		require.NoError(t, c.Close())

		r.send(prices, "b")
		require.NoError(t, r.Store().RemovePattern(r.ctx, "durable/audit", "prices"))
		require.NoError(t, r.as("ann").Unsubscribe(r.ctx, "audit"))
		require.Empty(t, r.drain(r.consumer(r.as("bob"), prices, audit)))
	})
}

func TestDeadLettersKeepASubscriptionsNameForItsUser(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		ann := r.session(delivery.SessionOptions{Mode: delivery.Client, User: delivery.User{Name: "ann"}})
		c := r.consumer(ann, prices, audit)
		r.send(prices, "a")
		require.NoError(t, r.next(c).Reject(r.ctx, "bad"))
		require.NoError(t, c.Close())
		require.NoError(t, ann.Unsubscribe(r.ctx, "audit"))
		require.ErrorIs(t, fixture.ErrorOf(r.as("bob").Consumer(r.ctx, prices, audit)), delivery.ErrForbidden)
		require.NoError(t, fixture.ErrorOf(r.Store().PurgeAllDead(r.ctx, "durable/audit")))
		r.consumer(r.as("bob"), prices, audit)
	})
}

func TestMessagesWithoutAnOwnerOrAPatternAreOnlyForAUserWhoMayReceiveAll(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, fixture.ErrorOf(r.Store().Send(r.ctx, "durable/audit", storage.Message{ID: "a", Topic: "secret"})))
		bob := r.session(delivery.SessionOptions{User: delivery.User{Name: "bob", MayReceive: func(d delivery.Destination) bool { return d.Name() == "prices" }}})
		require.ErrorIs(t, fixture.ErrorOf(bob.Consumer(r.ctx, prices, audit)), delivery.ErrForbidden)
		require.Equal(t, "a", r.next(r.consumer(r.as("ann"), prices, audit)).ID)
	})
}

func TestAUserSendsAndReceivesOnlyWhereAllowed(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		own := func(d delivery.Destination) bool { return strings.HasPrefix(d.Name(), "own.") }
		s := r.session(delivery.SessionOptions{User: delivery.User{Name: "ann", MaySend: own, MayReceive: own}})
		for name, err := range map[string]error{
			"send":        fixture.ErrorOf(s.Send(r.ctx, orders, fleeting)),
			"async":       s.SendAsync(r.ctx, prices, delivery.Message{}, nil),
			"transaction": s.Begin().Send(orders, delivery.Message{}),
			"wildcard":    fixture.ErrorOf(s.Consumer(r.ctx, delivery.Queue(">"), plain)),
			"durable":     fixture.ErrorOf(s.Consumer(r.ctx, prices, audit)),
			"retroactive": fixture.ErrorOf(s.Consumer(r.ctx, prices, delivery.ConsumerOptions{Retroactive: true})),
		} {
			require.ErrorIs(t, err, delivery.ErrForbidden, name)
		}
		require.NoError(t, fixture.ErrorOf(s.Send(r.ctx, delivery.Queue("own.a"), delivery.Message{ID: "a"})))
		require.Equal(t, "a", r.next(r.consumer(s, delivery.Queue("own.>"), plain)).ID)
	})
}

func TestNoNameOrPatternReachesAPrivateQueue(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		for _, name := range []string{"mqtt/plant.1", "durable/plant.1", "delivery/rejected"} {
			require.NoError(t, fixture.ErrorOf(r.Store().Send(r.ctx, name, storage.Message{})))
			require.ErrorIs(t, fixture.ErrorOf(r.producer.Consumer(r.ctx, delivery.Queue(name), plain)), storage.ErrInvalid)
			require.ErrorIs(t, fixture.ErrorOf(r.producer.Send(r.ctx, delivery.Queue(name), delivery.Message{})), storage.ErrInvalid)
		}
		require.ErrorIs(t, fixture.ErrorOf(r.producer.Consumer(r.ctx, delivery.Queue("mqtt/plant.*"), plain)), storage.ErrInvalid)
		for _, from := range []delivery.Destination{delivery.Queue(">"), delivery.Queue("*.1"), delivery.QueuesWithPrefix("m"), delivery.QueuesWithPrefix("d")} {
			require.Empty(t, r.drain(r.reader(from, plain)), from)
		}
	})
}
