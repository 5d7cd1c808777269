package gocloud_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/uuid"
	"gocloud.dev/pubsub"
	"gocloud.dev/pubsub/driver"
	"gocloud.dev/pubsub/drivertest"

	"github.com/restante-mq/restante/adapters/gocloud"
	"github.com/restante-mq/restante/database/postgres"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestConformance(t *testing.T) {
	t.Run("SQLite", func(t *testing.T) {
		conform(t, teststore.Open(t, sqlite.Open, filepath.Join(t.TempDir(), "messages.db")))
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		conform(t, teststore.Open(t, postgres.Open, testserver.Shared(t, testserver.Postgres).NewDatabase(t)))
	})
}

func conform(t *testing.T, store *storage.Store) {
	for name, plain := range map[string]bool{"Topics": false, "Queues": true} {
		t.Run(name, func(t *testing.T) {
			drivertest.RunConformanceTests(t, func(context.Context, *testing.T) (drivertest.Harness, error) {
				return harness{store: store, plain: plain, names: map[driver.Topic]string{}}, nil
			}, []drivertest.AsTest{asTest{}})
		})
	}
}

// harness makes topics and subscriptions, or plain queues.
type harness struct {
	store *storage.Store
	plain bool
	names map[driver.Topic]string
}

func (h harness) CreateTopic(context.Context, string) (driver.Topic, func(), error) {
	name := uuid.NewString()
	topic, err := gocloud.NewTopicDriver(h.store, name, gocloud.TopicOptions{Queue: h.plain})
	h.names[topic] = name
	return topic, func() {}, err
}

func (h harness) CreateSubscription(ctx context.Context, topic driver.Topic, _ string) (driver.Subscription, func(), error) {
	name, options := h.names[topic], gocloud.SubscriptionOptions{Queue: h.plain, Policy: storage.Policy{Backoff: time.Millisecond}}
	if !h.plain {
		name, options.Topics = uuid.NewString(), []string{name}
	}
	subscription, err := gocloud.NewSubscriptionDriver(ctx, h.store, name, options)
	return subscription, func() { _ = subscription.Close() }, err
}

func (h harness) MakeNonexistentTopic(context.Context) (driver.Topic, error) {
	return gocloud.NewTopicDriver(h.store, "nonexistent", gocloud.TopicOptions{})
}

func (h harness) MakeNonexistentSubscription(ctx context.Context) (driver.Subscription, func(), error) {
	subscription, err := gocloud.NewSubscriptionDriver(ctx, h.store, "nonexistent", gocloud.SubscriptionOptions{})
	return subscription, func() {}, err
}

func (harness) Close() {}

func (harness) MaxBatchSizes() (int, int) { return storage.MaxBatch, 0 }

func (h harness) SupportsMultipleSubscriptions() bool { return !h.plain }

type asTest struct{}

func (asTest) Name() string { return "the store's types" }

// offers checks that as sets a T, and refuses another type.
func offers[T comparable](as func(any) bool) error {
	var value, zero T
	if !as(&value) || value == zero || as(new(string)) {
		return errors.New("the conversion does not offer exactly its documented type")
	}
	return nil
}

func (asTest) TopicCheck(t *pubsub.Topic) error { return offers[*storage.Store](t.As) }

func (asTest) SubscriptionCheck(s *pubsub.Subscription) error { return offers[*storage.Store](s.As) }

func (asTest) MessageCheck(m *pubsub.Message) error { return offers[*storage.Delivery](m.As) }

func (asTest) BeforeSend(as func(any) bool) error { return offers[*storage.Message](as) }

func (asTest) AfterSend(as func(any) bool) error { return offers[storage.Receipt](as) }

func (asTest) TopicErrorCheck(t *pubsub.Topic, err error) error {
	return offers[*storage.WriteError](func(target any) bool { return t.ErrorAs(err, target) })
}

func (asTest) SubscriptionErrorCheck(s *pubsub.Subscription, err error) error {
	if !errors.Is(err, storage.ErrNotFound) || s.ErrorAs(err, new(*storage.WriteError)) {
		return errors.Join(errors.New("want ErrNotFound, and no WriteError"), err)
	}
	return nil
}
