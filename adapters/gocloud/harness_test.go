package gocloud_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/pubsub"

	"github.com/restante-mq/restante/adapters/gocloud"
	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

// rig is a store with a mux.
type rig struct {
	*testing.T
	store *storage.Store
	mux   *pubsub.URLMux
}

func newRig(t *testing.T, open storage.Opener) rig {
	t.Helper()
	r := rig{t, teststore.Open(t, open, ""), new(pubsub.URLMux)}
	require.NoError(t, gocloud.Register(r.mux, r.store))
	return r
}

func inMemory(t *testing.T) rig { return newRig(t, memory.Open) }

// fault runs in place of a commit's first batch. It may make the commit, and may replace its error.
type fault func(batch driver.Batch, commit func() error) error

type faulty struct {
	driver.Driver
	fault fault
}

func (d faulty) Apply(ctx context.Context, commit driver.Commit) (result driver.CommitResult, err error) {
	if len(commit.Batches) == 0 {
		return d.Driver.Apply(ctx, commit)
	}
	err = d.fault(commit.Batches[0], func() (err error) {
		result, err = d.Driver.Apply(ctx, commit)
		return err
	})
	return result, err
}

func withFault(t *testing.T, f fault) rig {
	return newRig(t, faultdriver.Wrap(memory.Open, func(d driver.Driver) driver.Driver { return faulty{d, f} }))
}

// topic is shut down when the test ends, if not before. So is a subscription.
func (r rig) topic(url string) *pubsub.Topic {
	r.Helper()
	topic, err := r.mux.OpenTopic(r.Context(), url)
	require.NoError(r, err)
	r.Cleanup(func() { _ = topic.Shutdown(r.Context()) })
	return topic
}

func (r rig) subscription(url string) *pubsub.Subscription {
	r.Helper()
	subscription, err := r.mux.OpenSubscription(r.Context(), url)
	require.NoError(r, err)
	r.Cleanup(func() { _ = subscription.Shutdown(r.Context()) })
	return subscription
}

// fill sends a message to a queue for each body.
func (r rig) fill(queue string, bodies ...string) {
	r.Helper()
	for _, body := range bodies {
		require.NoError(r, fixture.ErrorOf(r.store.Send(r.Context(), queue, storage.Message{Body: []byte(body)})))
	}
}

func (r rig) expect(subscription *pubsub.Subscription, body string) *pubsub.Message {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	m, err := subscription.Receive(ctx)
	require.NoError(r, err)
	require.Equal(r, body, string(m.Body))
	return m
}

func (r rig) delivery(m *pubsub.Message) (d *storage.Delivery) {
	r.Helper()
	require.True(r, m.As(&d))
	return d
}

func (r rig) peek(queue string) []storage.Entry {
	r.Helper()
	return fixture.Collect(r, r.store.Peek(r.Context(), queue))
}

func text(body string) *pubsub.Message { return &pubsub.Message{Body: []byte(body)} }
