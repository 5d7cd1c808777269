package gocloud_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/gcerrors"
	"gocloud.dev/pubsub"

	"github.com/restante-mq/restante/adapters/gocloud"
	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

func TestASubscriptionCollectsWhileNobodyReceives(t *testing.T) {
	r := inMemory(t)
	require.NoError(t, r.subscription("restante://subscription/billing?topic=orders.>&topic=refunds").Shutdown(t.Context()))
	require.NoError(t, r.topic("restante://topic/orders.eu").Send(t.Context(), text("tea")))
	require.NoError(t, r.topic("restante://topic/refunds").Send(t.Context(), text("cake")))

	billing := r.subscription("restante://subscription/billing")
	r.expect(billing, "tea").Ack()
	r.expect(billing, "cake").Ack()

	_, err := r.subscription("restante://subscription/biling").Receive(t.Context())
	require.Equal(t, gcerrors.NotFound, gcerrors.Code(err))
}

func TestShutdownStoresAcksAndGivesBackTheRest(t *testing.T) {
	r := inMemory(t)
	bodies := fixture.Numbers(0, 100)
	r.fill("q", bodies...)
	subscription := r.subscription("restante://queue/q?lease=1h")
	for _, body := range bodies[:20] {
		r.expect(subscription, body).Ack()
	}
	defer r.expect(subscription, "20").Ack() // too late
	require.NoError(t, subscription.Shutdown(t.Context()))

	left, err := r.store.Receive(t.Context(), "q", storage.Max(100))
	require.NoError(t, err)
	require.Len(t, left, 80)
	for i, d := range left {
		require.Equal(t, bodies[20+i], string(d.Body))
		require.Equal(t, 1, d.Attempt)
	}
}

func TestShutdownEndsAReceiveThatIsWaiting(t *testing.T) {
	var claimed atomic.Bool
	r := newRig(t, faultdriver.Hooked(memory.Open, func(method string, call func() error) error {
		if method == "Apply" || method == "Heads" {
			claimed.Store(true)
		}
		return call()
	}))
	subscription, ended := r.subscription("restante://queue/q"), make(chan error)
	go func() { ended <- fixture.ErrorOf(subscription.Receive(t.Context())) }()
	fixture.Until(t, "it waits", claimed.Load)
	require.NoError(t, subscription.Shutdown(t.Context()))
	err := fixture.Receive(t, "the end", ended)
	require.Equal(t, gcerrors.FailedPrecondition, gcerrors.Code(err))
	require.ErrorContains(t, err, "Shutdown")
}

func TestTheLeaseOfAMessageBeingHandledIsRenewed(t *testing.T) {
	r := inMemory(t)
	r.fill("q", "slow")
	m := r.expect(r.subscription("restante://queue/q?lease=200ms"), "slow")
	defer m.Ack()
	due := r.peek("q")[0].Due
	fixture.Until(t, "the lease is longer", func() bool { return r.peek("q")[0].Due.After(due.Add(200 * time.Millisecond)) })
}

func TestAStalledHandlerLeavesWhatWasPrefetchedToOthers(t *testing.T) {
	r := inMemory(t)
	bodies := fixture.Numbers(0, 100)
	r.fill("q", bodies...)
	stalled := r.subscription("restante://queue/q?lease=1h")
	for _, body := range bodies[:20] {
		r.expect(stalled, body).Ack()
	}
	others := 0
	fixture.Until(t, "another has the rest", func() bool {
		deliveries, err := r.store.Receive(t.Context(), "q", storage.Max(100), storage.Lease(time.Hour))
		require.NoError(t, err)
		others += len(deliveries)
		return others == 80
	})
}

func TestNackFollowsThePolicy(t *testing.T) {
	r := inMemory(t)
	options := gocloud.SubscriptionOptions{Queue: true, Policy: storage.Policy{MaxAttempts: 3, Backoff: time.Millisecond}}
	subscription, err := gocloud.OpenSubscription(t.Context(), r.store, "q", options)
	require.NoError(t, err)
	r.fill("q", "bad")
	for attempt := 1; attempt <= 3; attempt++ {
		m := r.expect(subscription, "bad")
		require.Equal(t, attempt, r.delivery(m).Attempt)
		m.Nack()
	}
	require.NoError(t, subscription.Shutdown(t.Context()))
	dead := fixture.Collect(t, r.store.DeadLetters(t.Context(), "q"))
	require.Len(t, dead, 1)
	require.Contains(t, dead[0].Reason, "nacked")
}

func TestAKeyKeepsItsOrderThroughANack(t *testing.T) {
	r := inMemory(t)
	require.NoError(t, r.store.SetPolicy(t.Context(), "q", storage.Policy{Backoff: time.Millisecond}))
	topic := r.topic("restante://queue/q")
	for _, body := range []string{"ann 1", "ann 2", "bob 1"} {
		require.NoError(t, topic.Send(t.Context(), &pubsub.Message{Body: []byte(body), Metadata: map[string]string{gocloud.KeyMetadata: body[:3]}}))
	}
	subscription := r.subscription("restante://queue/q")
	first := r.expect(subscription, "ann 1")
	r.expect(subscription, "bob 1").Ack()
	first.Nack()
	r.expect(subscription, "ann 1").Ack()
	r.expect(subscription, "ann 2").Ack()
}

func TestALostLeaseEndsNoSubscription(t *testing.T) {
	r := inMemory(t)
	subscription := r.subscription("restante://queue/q")
	r.fill("q", "a", "b")
	a, b := r.expect(subscription, "a"), r.expect(subscription, "b")
	require.NoError(t, fixture.ErrorOf(r.store.Purge(t.Context(), "q")))
	a.Ack()
	b.Nack()

	r.fill("q", "c")
	r.expect(subscription, "c").Ack()
	require.NoError(t, subscription.Shutdown(t.Context()))
	require.Empty(t, r.peek("q"))
}

func TestAnAckLeavesAloneWhatTheHandlerHasSettled(t *testing.T) {
	r := inMemory(t)
	subscription := r.subscription("restante://queue/q")
	r.fill("q", "rejected", "snoozed")
	rejected, snoozed := r.expect(subscription, "rejected"), r.expect(subscription, "snoozed")
	require.NoError(t, r.delivery(rejected).Reject(t.Context(), "bad"))
	require.NoError(t, r.delivery(snoozed).Snooze(t.Context(), time.Hour))
	rejected.Ack()
	snoozed.Ack()
	require.NoError(t, subscription.Shutdown(t.Context()))
	require.Len(t, fixture.Collect(t, r.store.DeadLetters(t.Context(), "q")), 1)
	require.Len(t, r.peek("q"), 1)
}

func TestAnAckIsRetried(t *testing.T) {
	for name, fail := range map[string]func(commit func() error) error{
		"after an outage":          func(func() error) error { return storage.ErrUnavailable },
		"after an unknown outcome": func(commit func() error) error { return errors.Join(commit(), storage.ErrOutcomeUnknown) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var tries atomic.Int64
			r := withFault(t, func(batch driver.Batch, commit func() error) error {
				if len(batch.Settlements) > 0 && tries.Add(1) == 1 {
					return fail(commit)
				}
				return commit()
			})
			r.fill("q", "tea")
			subscription := r.subscription("restante://queue/q?lease=1h")
			r.expect(subscription, "tea").Ack()
			require.NoError(t, subscription.Shutdown(t.Context()))
			require.Empty(t, r.peek("q"))
		})
	}
}
