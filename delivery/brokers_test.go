package delivery_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
)

func TestBrokersOnOneStoreShareAQueue(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		other := r.another()
		r.send(orders, fixture.Numbers(0, 100)...)
		r.sendLike(fleeting, orders, "non-persistent")
		s := r.session(client)
		here, there := r.consumer(s, orders, plain), other.reader(orders, plain)
		var held []string
		for range 10 {
			held = append(held, r.next(here).ID)
		}
		// The first broker's consumer has stalled, so it gives up what it has read ahead.
		taken := ids(other.drainWithin(there, 3*time.Second))
		held = slices.DeleteFunc(held, func(id string) bool { return id == "non-persistent" })
		require.ElementsMatch(t, fixture.Numbers(0, 100), slices.Concat(held, taken))

		require.NoError(t, s.Close())
		require.Equal(t, held, ids(other.drainWithin(there, time.Second)))
	})
}

func TestBrokersOnOneStoreShareTheirTopics(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		other := r.another()
		live, durable := other.reader(prices, plain), other.reader(prices, audit)
		r.send(prices, "a")
		r.sendLike(delivery.Message{Delay: time.Second}, prices, "delayed")
		require.Equal(t, []string{"a"}, ids(other.drainWithin(durable, backoff/2)))
		require.Equal(t, []string{"a"}, ids(other.drain(live)))
		require.Len(t, other.drainWithin(durable, time.Minute), 1)
		require.Len(t, other.drain(live), 1)
	})
}

func TestARestartKeepsWhatIsPersistentAndEmptiesTheSpill(t *testing.T) {
	dir := t.TempDir()
	start := func() (*rig, *storage.Store) {
		store, _ := openStore(t, sqlite.Open, filepath.Join(dir, "store.db"))
		temp, _ := openStore(t, sqlite.Open, filepath.Join(dir, "temp.db"))
		return newRig(t, store, delivery.Options{
			Temp: temp, Limits: delivery.Limits{Memory: 1}, Recovery: []delivery.Recovery{delivery.KeepLast(">")},
		}), temp
	}
	spilled := func(temp *storage.Store) (count int) {
		queues, _ := temp.Stats(t.Context())
		for _, q := range queues {
			count += q.Ready
		}
		return count
	}
	next := func(r *rig, c *delivery.Consumer) history {
		m, err := r.receiveWithin(c, fixture.Patience)
		require.NoError(t, err)
		return histories([]*delivery.Received{m})[0]
	}

	r, temp := start()
	require.NoError(t, r.reader(prices, audit).Close())
	r.send(prices, "published")
	r.send(orders, "acknowledged", "held", "ready")
	r.sendLike(fleeting, invoices, "in memory", "spilled")
	fixture.Until(t, "a message has spilled", func() bool { return spilled(temp) == 1 })
	s := r.session(client)
	c := r.consumer(s, orders, plain)
	next(r, c)
	require.NoError(t, s.Ack(r.ctx))
	next(r, c)
	require.NoError(t, r.Close())
	require.NoError(t, r.Store().Close())
	require.NoError(t, temp.Close())

	r, temp = start()
	require.Zero(t, spilled(temp))
	c = r.reader(orders, plain)
	require.Equal(t, []history{{"held", 1, true}, {"ready", 1, false}}, []history{next(r, c), next(r, c)})
	require.Equal(t, "published", next(r, r.reader(prices, audit)).id)
	for from, options := range map[delivery.Destination]delivery.ConsumerOptions{invoices: plain, prices: retroactive} {
		c = r.reader(from, options)
		r.sendLike(fleeting, from, "first since")
		require.Equal(t, "first since", next(r, c).id)
	}
}
