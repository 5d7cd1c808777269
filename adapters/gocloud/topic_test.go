package gocloud_test

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gocloud.dev/gcerrors"
	"gocloud.dev/pubsub"

	"github.com/restante-mq/restante/adapters/gocloud"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

func TestSendRefusesAMessageThatNobodyWouldGet(t *testing.T) {
	r := inMemory(t)
	err := r.topic("restante://topic/orders").Send(t.Context(), text("tea"))
	require.ErrorIs(t, err, storage.ErrNoSubscribers)
	require.Equal(t, gcerrors.NotFound, gcerrors.Code(err))

	require.NoError(t, r.topic("restante://topic/orders?allow_no_subscribers=true").Send(t.Context(), text("tea")))
	require.NoError(t, r.topic("restante://queue/orders").Send(t.Context(), text("tea")))
	require.Len(t, r.peek("orders"), 1)
}

func TestABadMessageFailsOnlyItsOwnSend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proceed := make(chan struct{})
		r := withFault(t, func(_ driver.Batch, commit func() error) error {
			<-proceed
			return commit()
		})
		topic := r.topic("restante://queue/q")
		var sends sync.WaitGroup
		for range 10 {
			sends.Go(func() { assert.NoError(t, topic.Send(t.Context(), text("good"))) })
			sends.Go(func() {
				err := topic.Send(t.Context(), &pubsub.Message{Metadata: map[string]string{"a": strings.Repeat("x", storage.MaxHeaders)}})
				assert.Equal(t, gcerrors.InvalidArgument, gcerrors.Code(err))
				var limit *storage.LimitError
				assert.True(t, topic.ErrorAs(err, &limit))
				assert.False(t, topic.ErrorAs(err, new(string)))
			})
		}
		synctest.Wait() // all are waiting at once
		close(proceed)
		sends.Wait()
		require.Len(t, r.peek("q"), 10)
	})
}

func TestARetryAfterAnUnknownOutcomeStoresNoSecondCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries atomic.Int64
		var consumed atomic.Bool
		r := withFault(t, func(batch driver.Batch, commit func() error) error {
			switch {
			case len(batch.Inserts) == 0 || consumed.Load():
				return commit()
			case tries.Add(1) == 1:
				return errors.Join(commit(), storage.ErrOutcomeUnknown)
			}
			return storage.ErrUnavailable
		})
		var before, after int
		var receipt storage.Receipt
		topic, sent := r.topic("restante://queue/q"), make(chan error)
		go func() {
			sent <- topic.Send(t.Context(), &pubsub.Message{
				BeforeSend: func(func(any) bool) error { before++; return nil },
				AfterSend:  func(as func(any) bool) error { after++; as(&receipt); return nil },
			})
		}()
		synctest.Wait()
		first, err := r.store.Receive(t.Context(), "q")
		require.NoError(t, err)
		require.Len(t, first, 1)
		require.NoError(t, first[0].Ack(t.Context()))
		consumed.Store(true)

		require.NoError(t, <-sent)
		require.Equal(t, storage.Receipt{ID: first[0].ID, Duplicate: true}, receipt)
		require.Empty(t, r.peek("q"))
		require.Equal(t, []int{1, 1}, []int{before, after})
	})
}

func TestRetriesEndWhereTheyCouldStoreASecondCopy(t *testing.T) {
	for name, later := range map[string]error{"an outage that lasts": storage.ErrUnavailable, "a lasting failure": storage.ErrTooLarge} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var tries atomic.Int64
				r := withFault(t, func(_ driver.Batch, commit func() error) error {
					if tries.Add(1) == 1 {
						return errors.Join(commit(), storage.ErrOutcomeUnknown)
					}
					return later
				})
				topic := r.topic("restante://queue/q")
				err := topic.Send(t.Context(), text("tea"))
				require.ErrorIs(t, err, storage.ErrOutcomeUnknown)
				require.Equal(t, gcerrors.Unknown, gcerrors.Code(err))
				var failure *storage.WriteError
				require.True(t, topic.ErrorAs(err, &failure))
				require.Equal(t, []string{r.peek("q")[0].ID}, failure.IDs)
			})
		})
	}
}

func TestSendWaitsOutALongOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries atomic.Int64
		r := withFault(t, func(_ driver.Batch, commit func() error) error {
			if tries.Add(1) < 40 {
				return storage.ErrUnavailable
			}
			return commit()
		})
		require.NoError(t, r.topic("restante://queue/q").Send(t.Context(), text("tea")))
		require.Len(t, r.peek("q"), 1)
	})
}

func TestACallbacksErrorIsNeverRetried(t *testing.T) {
	r := inMemory(t)
	topic, calls := r.topic("restante://queue/q"), 0
	failOnce := func(func(any) bool) error {
		if calls++; calls%2 == 0 {
			return nil
		}
		return storage.ErrUnavailable
	}
	require.ErrorIs(t, topic.Send(t.Context(), &pubsub.Message{BeforeSend: failOnce}), storage.ErrUnavailable)
	require.Empty(t, r.peek("q"))
	calls = 0
	require.ErrorIs(t, topic.Send(t.Context(), &pubsub.Message{AfterSend: failOnce}), storage.ErrUnavailable)
	require.Len(t, r.peek("q"), 1)
}

func TestErrorCodes(t *testing.T) {
	r := inMemory(t)
	topic := r.topic("restante://queue/q")
	withID := func(body string) *pubsub.Message {
		return &pubsub.Message{Body: []byte(body), BeforeSend: func(as func(any) bool) error {
			var m *storage.Message
			assert.True(t, as(&m))
			m.ID = "order-1"
			return nil
		}}
	}
	require.NoError(t, topic.Send(t.Context(), withID("tea")))
	require.Equal(t, gcerrors.AlreadyExists, gcerrors.Code(topic.Send(t.Context(), withID("coffee"))))
	require.Equal(t, gcerrors.InvalidArgument, gcerrors.Code(r.topic("restante://topic/orders.*").Send(t.Context(), text("tea"))))

	subscription := r.subscription("restante://queue/q")
	require.NoError(t, r.store.Close())
	require.Equal(t, gcerrors.FailedPrecondition, gcerrors.Code(topic.Send(t.Context(), text("tea"))))
	_, err := subscription.Receive(t.Context())
	require.Equal(t, gcerrors.FailedPrecondition, gcerrors.Code(err))
}

func TestMetadataAreHeadersAndReadBackExactly(t *testing.T) {
	r := inMemory(t)
	metadata := map[string]string{
		"trace id": "a", "100%": "b", "": "c", "a\x00b": "d", "restante_escaped_": "e", gocloud.KeyMetadata: "ann",
	}
	require.NoError(t, r.topic("restante://queue/q").Send(t.Context(), &pubsub.Message{Metadata: metadata}))
	stored := r.peek("q")[0]
	require.Equal(t, "ann", stored.Key)
	require.Equal(t, map[string]string{
		"trace id": "a", "100%": "b", "restante_escaped_": "c", "restante_escaped_a%00b": "d", "restante_escaped_restante_escaped_": "e",
	}, stored.Headers)

	foreign := map[string]string{"restante_escaped_%zz": "a", "restante_escaped_plain": "b"}
	_, err := r.store.Send(t.Context(), "q", storage.Message{Headers: foreign})
	require.NoError(t, err)
	subscription := r.subscription("restante://queue/q")
	for _, want := range []map[string]string{metadata, foreign} {
		m := r.expect(subscription, "")
		m.Ack()
		require.Equal(t, want, m.Metadata)
	}
}
