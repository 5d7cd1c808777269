package delivery_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/delivery"
)

var eager = delivery.SessionOptions{Mode: delivery.Client, Peer: &delivery.Peer{Eager: true}}

func series(count int) (ids []string) {
	for i := range count {
		ids = append(ids, fmt.Sprintf("m%04d", i))
	}
	return ids
}

// burst commits the messages together.
func (r *rig) burst(m delivery.Message, to delivery.Destination, ids ...string) {
	r.t.Helper()
	tx := r.producer.Begin()
	for _, m.ID = range ids {
		require.NoError(r.t, tx.Send(to, m))
	}
	require.NoError(r.t, tx.Commit(r.ctx))
}

// forward receives as an adapter does, until the returned function is called. That gives the IDs.
func (r *rig) forward(c *delivery.Consumer) (stop func() []string) {
	ctx, cancel := context.WithCancel(r.ctx)
	var ids []string
	var running sync.WaitGroup
	running.Go(func() {
		for m, err := c.Receive(ctx); err == nil; m, err = c.Receive(ctx) {
			ids = append(ids, m.ID)
			m.Sent()
		}
	})
	return func() []string {
		pass(moment)
		cancel()
		running.Wait()
		return ids
	}
}

func TestIdleConsumersShareABurstEvenly(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		var stops []func() []string
		for range 4 {
			stops = append(stops, r.forward(r.consumer(r.session(eager), orders, plain)))
		}
		pass(moment)
		kind.Body = make([]byte, 10<<10)
		r.burst(kind, orders, series(200)...)
		for _, stop := range stops {
			got := stop()
			assert.Len(t, got, 50)
			assert.IsIncreasing(t, got)
		}
	})
}

func TestAConsumerMissesItsTurnsWhileItHasNoRoom(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		full := r.forward(r.consumer(r.session(eager), orders, delivery.ConsumerOptions{Prefetch: 3}))
		stalled := r.session(eager)
		r.consumer(stalled, orders, plain)
		c := r.consumer(r.session(eager), orders, plain)
		quick := r.forward(c)
		kind.Body = make([]byte, 256<<10)
		r.burst(kind, orders, series(30)...)
		assert.Len(t, full(), 3)
		assert.Len(t, quick(), 23, "the stalled one has 1 MiB set aside")

		require.NoError(t, stalled.Abandon())
		assert.Len(t, r.forward(c)(), 4)
		assert.Zero(t, r.Usage().Outgoing)
	})
}

func TestAnAssignedMessageThatExpiresIsNotHandedOut(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		a, b := r.consumer(r.session(eager), orders, plain), r.consumer(r.session(eager), orders, plain)
		kind.TTL = time.Second
		r.burst(kind, orders, "1", "2")
		pass(2 * time.Second)
		assert.Empty(t, append(r.drain(a), r.drain(b)...))
		assert.Zero(t, r.Usage().InFlight)
	})
}

func TestAnExclusiveConsumerGetsAllAndTheNextTakesOverInOrder(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		exclusive := delivery.ConsumerOptions{Exclusive: true, Prefetch: 3}
		other := r.consumer(r.session(client), orders, plain)
		failing := r.session(client)
		first := r.consumer(failing, orders, exclusive)
		second := r.consumer(r.session(eager), orders, exclusive)
		third := r.consumer(r.session(client), orders, exclusive)
		toSecond := r.forward(second)

		r.burst(kind, orders, "1", "2", "3", "4", "5")
		assert.Empty(t, append(r.drain(other), r.drain(third)...))
		got := r.drain(first)
		require.Equal(t, []string{"1", "2", "3"}, ids(got))
		require.NoError(t, got[0].Ack(r.ctx))

		require.NoError(t, failing.Abandon())
		assert.Equal(t, []string{"2", "3", "4"}, toSecond())
		assert.Empty(t, append(r.drain(other), r.drain(third)...))

		require.NoError(t, third.Close())
		require.NoError(t, second.Close())
		assert.Equal(t, []string{"2", "3", "4", "5"}, ids(r.drain(other)))
	})
}

func TestNoLocalSkipsOnlyTheSessionsOwnMessages(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		noLocal := delivery.ConsumerOptions{NoLocal: true}
		own, all, other := r.consumer(r.producer, prices, noLocal), r.consumer(r.producer, prices, plain), r.reader(prices, noLocal)
		r.sendLike(kind, prices, "1")
		assert.Empty(t, r.drain(own))
		assert.Len(t, r.drain(all), 1)
		assert.Len(t, r.drain(other), 1)

		_, err := r.producer.Consumer(r.ctx, orders, noLocal)
		assert.ErrorContains(t, err, "its own messages")
	})
}

func TestASubscriberThatSkipsAMessageIsNoConsumerOfIt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		s := r.session(delivery.SessionOptions{Admission: delivery.WhileConsumed})
		r.consumer(s, prices, delivery.ConsumerOptions{NoLocal: true})
		_, err := s.Send(r.ctx, prices, delivery.Message{})
		assert.ErrorIs(t, err, delivery.ErrNoConsumer)
	})
}

func TestNoMessageTimesOutBeforeItsConsumerHasAskedForIt(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		timed := delivery.ConsumerOptions{AckTimeout: time.Second}
		a, b := r.consumer(r.session(eager), orders, timed), r.consumer(r.session(eager), orders, timed)
		r.burst(kind, orders, "1", "2")
		pass(2500 * time.Millisecond)
		got := append(r.drain(a), r.drain(b)...)
		require.Equal(t, []string{"1", "2"}, ids(got))
		assert.Equal(t, 1, got[0].Attempt)
	})
}
