package delivery_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

var (
	allDead    = delivery.Queue("ActiveMQ.DLQ")
	deadOrders = delivery.Queue("DLQ.orders")
)

// aPoll is enough for new dead letters to be found.
const aPoll = 2500 * time.Millisecond

// browse returns all that a browser sees, and calls between after each.
func (r *rig) browse(s *delivery.Session, from delivery.Destination, between func()) (seen []*delivery.Received) {
	r.t.Helper()
	c := r.consumer(s, from, delivery.ConsumerOptions{Browse: true, Prefetch: 10})
	defer func() { require.NoError(r.t, c.Close()) }()
	for {
		m, err := r.receiveWithin(c, time.Minute)
		if err != nil {
			require.ErrorIs(r.t, err, delivery.ErrEndOfQueue)
			return seen
		}
		require.Equal(r.t, from, m.From)
		if seen = append(seen, m); len(seen) == 1 {
			require.NoError(r.t, m.Reject(r.ctx, "no"))
		} else {
			require.NoError(r.t, m.Ack(r.ctx))
		}
		between()
	}
}

// kill sends messages, and makes dead letters of them.
func (r *rig) kill(to delivery.Destination, ids ...string) {
	r.t.Helper()
	c := r.consumer(r.session(client), to, plain)
	r.send(to, ids...)
	for _, m := range r.drain(c) {
		require.NoError(r.t, m.Reject(r.ctx, "bad "+m.ID))
	}
	require.NoError(r.t, c.Close())
}

func TestABrowserSeesTheQueueAndTakesNothing(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		assert.Empty(t, r.browse(r.session(client), orders, nil))
		all := series(1100)
		r.burst(kind, orders, all...)
		r.sendLike(delivery.Message{Delay: time.Hour}, orders, "not due")
		worker := r.consumer(r.session(client), orders, delivery.ConsumerOptions{Prefetch: 2000})
		r.next(worker)

		assert.Equal(t, all, ids(r.browse(r.session(client), orders, func() {})))
		rest := r.drain(worker)
		assert.Equal(t, all[1:], ids(rest))
		assert.False(t, rest[0].Redelivered)
		assert.Empty(t, r.dead("orders"))
	})
}

func TestABrowserEndsBesideABusyProducer(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		r.burst(kind, orders, series(100)...)
		assert.Equal(t, series(100), ids(r.browse(r.session(client), orders, func() { r.sendLike(kind, orders, "", "") })))
	})
}

func TestABrowserSeesWhatHasSpilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		temp, _ := openStore(t, memory.New().Open, "")
		r := newMemoryRig(t, memory.New(), delivery.Options{Temp: temp, Limits: delivery.Limits{Memory: 16 << 10}})
		r.sendLike(delivery.Message{NonPersistent: true, Body: make([]byte, 1<<10)}, orders, series(200)...)
		assert.Equal(t, series(200), ids(r.browse(r.session(client), orders, func() {})))
		assert.Equal(t, series(200), ids(r.drain(r.reader(orders, plain))))
	})
}

func TestADeadLetterStaysUntilItsConsumerAcknowledgesIt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.kill(orders, "1", "2", "3")
		assert.Equal(t, []string{"1", "2", "3"}, ids(r.browse(r.session(client), allDead, func() {})))
		s := r.session(client)
		c := r.consumer(s, deadOrders, plain)
		got := r.drainWithin(c, aPoll)
		require.Equal(t, []string{"1", "2", "3"}, ids(got))
		assert.Equal(t, []any{deadOrders, orders, "bad 1"}, []any{got[0].From, got[0].Origin, got[0].Cause})
		assert.Empty(t, r.drainWithin(r.consumer(s, allDead, plain), aPoll), "one holder at a time")
		assert.Len(t, r.dead("orders"), 3)

		require.NoError(t, got[0].Ack(r.ctx))
		require.NoError(t, got[1].Reject(r.ctx, "again"))
		require.NoError(t, s.Abandon())
		assert.Len(t, r.dead("orders"), 2)

		c = r.reader(delivery.Queue("ActiveMQ.DLQ.Queue.orders"), plain)
		assert.ElementsMatch(t, []string{"2", "3"}, ids(r.drainWithin(c, aPoll)))
		r.kill(orders, series(150)...)
		assert.Equal(t, series(150), ids(r.drainWithin(c, aPoll)))
		assert.Empty(t, r.dead("orders"))
		require.NoError(t, c.Close())
		pass(aPoll)
		assert.Equal(t, delivery.Usage{}, r.Usage())
	})
}

func TestATransactionMovesADeadLetterOnce(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.kill(orders, "1", "2", "3")
		s := r.session(client)
		c := r.consumer(s, deadOrders, plain)
		got := r.drain(c)
		move := func(m *delivery.Received) error {
			tx := s.Begin()
			require.NoError(t, tx.Send(m.Origin, delivery.Message{ID: "again " + m.ID}))
			require.NoError(t, tx.Ack(m))
			return tx.Commit(r.ctx)
		}
		require.NoError(t, move(got[0]))
		require.NoError(t, fixture.ErrorOf(r.Store().Replay(r.ctx, "orders", "2", "3")))
		require.ErrorIs(t, move(got[1]), storage.ErrNotFound)
		require.NoError(t, got[2].Ack(r.ctx))
		assert.Equal(t, []string{"2", "3", "again 1"}, r.stored("orders"))
		assert.Empty(t, r.drainWithin(c, aPoll))
	})
}

func TestDeadLettersNeedThePermissionOfTheirSource(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.kill(orders, "order")
		r.kill(delivery.Queue("wages"), "wage")
		r.kill(prices, "price")
		options := only("ActiveMQ.DLQ", "DLQ.wages", "orders")
		var revoked atomic.Bool
		may := options.User.MayReceive
		options.User.MayReceive = func(d delivery.Destination) bool { return may(d) && (d != orders || !revoked.Load()) }
		s := r.session(options)
		assert.ErrorIs(t, fixture.ErrorOf(s.Consumer(r.ctx, deadOrders, plain)), delivery.ErrForbidden)
		assert.Equal(t, []string{"order"}, ids(r.browse(s, allDead, func() {})))
		assert.Empty(t, r.drainWithin(r.consumer(s, delivery.Queue("DLQ.wages"), plain), aPoll))
		c := r.consumer(s, allDead, plain)
		assert.Equal(t, []string{"order"}, ids(r.drainWithin(c, aPoll)))

		revoked.Store(true)
		pass(aPoll)
		r.kill(orders, "later")
		assert.Empty(t, r.drainWithin(c, aPoll))

		r.send(allDead, "sent there")
		origins := map[string]bool{}
		require.NoError(t, s.Close())
		for _, m := range r.drainWithin(r.reader(allDead, plain), aPoll) {
			origins[m.Origin.String()] = true
		}
		assert.Equal(t, map[string]bool{"": true, "/queue/orders": true, "/queue/wages": true, "/topic/prices": true}, origins)
	})
}

func TestTheDeadLettersOfManyQueuesKeepToTheMemoryLimit(t *testing.T) {
	simulateWith(t, delivery.Options{Limits: delivery.Limits{Memory: 1 << 20}}, func(t *testing.T, r *rig) {
		for _, name := range series(64) {
			r.sendLike(delivery.Message{Body: make([]byte, 512<<10)}, delivery.Queue(name), name)
			r.kill(delivery.Queue(name))
		}
		c := r.reader(allDead, plain)
		got := []*delivery.Received{r.next(c)}
		pass(moment)
		assert.Less(t, r.Usage().Memory, int64(19<<20), "the limit, the overdraft and the pages being read")
		assert.ElementsMatch(t, series(64), ids(append(got, r.drainWithin(c, aPoll)...)))
	})
}

func TestABrowserLosesTheDeadLettersThatItsUserIsRefusedMeanwhile(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.kill(orders, "1")
		r.kill(delivery.Queue("wages"), "2")
		var withdrawn atomic.Bool
		s := r.session(delivery.SessionOptions{Mode: delivery.Client, User: delivery.User{
			MayReceive: func(from delivery.Destination) bool { return from == allDead || !withdrawn.Load() },
		}})
		assert.Len(t, r.browse(s, allDead, func() { withdrawn.Store(true) }), 1)
	})
}

func TestAQueueWhoseNameLooksSpecialKeepsItsMessages(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		names := []string{
			"DLQ.orders", "ActiveMQ.DLQ", "Consumer.A.VirtualTopic.T", "reply/temporary/a/b/queue/c",
			"delivery/dead/orders", "restante.feed/orders", "restante.feed/temporary/orders",
		}
		for _, name := range names {
			require.NoError(t, fixture.ErrorOf(r.Store().Send(r.ctx, name, storage.Message{ID: name})))
		}
		later := r.another()
		pass(5 * time.Minute)
		require.NoError(t, fixture.ErrorOf(later.Store().Sweep(r.ctx)))
		for _, name := range names {
			assert.True(t, later.hasQueue(name), name)
			assert.Equal(t, []string{name}, ids(later.drain(later.reader(delivery.Queue(name), plain))))
		}
	})
}

func TestAnEstimateCutsNoBrowseShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, _ := openStore(t, faultdriver.Underestimating(memory.Open), "")
		r := newRig(t, store, delivery.Options{})
		r.kill(orders, "a", "b", "c", "d")
		r.send(orders, series(10)...)
		assert.Equal(t, series(10), ids(r.browse(r.session(client), orders, func() {})))
		assert.Len(t, r.browse(r.session(client), deadOrders, func() {}), 4)
	})
}
