package gocloud_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/pubsub"

	"github.com/restante-mq/restante/adapters/gocloud"
	"github.com/restante-mq/restante/database/postgres"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
)

func TestSendReceiveAndAckOutliveAnOutage(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	server := testserver.Start(t, testserver.Postgres)
	store := teststore.Open(t, postgres.Open, server.NewDatabase(t))
	// With so long a lease and a strict queue, only a repeated ack lets the next message out.
	subscription, err := gocloud.OpenSubscription(ctx, store, "billing", gocloud.SubscriptionOptions{
		Topics: []string{"orders"}, Policy: storage.Policy{Strict: true}, Lease: time.Hour,
	})
	require.NoError(t, err)
	topic, err := gocloud.OpenTopic(store, "orders", gocloud.TopicOptions{})
	require.NoError(t, err)
	require.NoError(t, topic.Send(ctx, &pubsub.Message{Body: []byte("before")}))
	m, err := subscription.Receive(ctx)
	require.NoError(t, err)

	require.NoError(t, server.Kill())
	m.Ack()
	sent := make(chan error, 1)
	go func() { sent <- topic.Send(ctx, &pubsub.Message{Body: []byte("during")}) }()
	brief, stop := context.WithTimeout(ctx, 1500*time.Millisecond) // longer than the driver waits
	defer stop()
	require.Equal(t, context.DeadlineExceeded, fixture.ErrorOf(subscription.Receive(brief)))
	require.NoError(t, server.Restart())

	m, err = subscription.Receive(ctx)
	require.NoError(t, err)
	require.Equal(t, "during", string(m.Body))
	m.Ack()
	require.NoError(t, <-sent)
	require.NoError(t, topic.Shutdown(ctx))
	require.NoError(t, subscription.Shutdown(ctx))
	require.Empty(t, fixture.Collect(t, store.Peek(ctx, "billing")))
}
