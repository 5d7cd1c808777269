package integration

import (
	"testing"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
)

func (s *site) liveSubscriber(topic string) *delivery.Consumer {
	s.Helper()
	broker, err := delivery.Open(s.ctx, s.open(), delivery.Options{Logger: s.options.Logger})
	s.must.NoError(err)
	s.Cleanup(func() { s.must.NoError(broker.Close()) })
	session, err := broker.Session(delivery.SessionOptions{})
	s.must.NoError(err)
	consumer, err := session.Consumer(s.ctx, delivery.Topic(topic), delivery.ConsumerOptions{})
	s.must.NoError(err)
	return consumer
}

func TestALiveSubscriberHearsOthersAfterItsFeedIsForgotten(t *testing.T) {
	on(t, installable, func(s *site) {
		publisher := s.open()
		goBack := s.mark()
		live := s.liveSubscriber("news")
		goBack()
		fixture.Until(s.T, "the feed is subscribed again", func() bool { return s.rows("restante_subscriptions") == 1 })
		_, err := publisher.Publish(s.ctx, "news", storage.Message{ID: "after"})
		s.must.NoError(err)
		m, err := live.Receive(s.ctx)
		s.must.NoError(err)
		s.must.Equal("after", m.ID)
	})
}

func TestALiveSubscriberGetsWhatAnOutboxCommits(t *testing.T) {
	asCallers(t, everywhere, func(c *caller) {
		live := c.liveSubscriber("news")
		for _, id := range []string{"rolled back", "committed"} {
			tx := c.begin()
			_, err := tx.Publish(c.ctx, "news", storage.Message{ID: id})
			c.must.NoError(err)
			if id == "committed" {
				c.must.NoError(tx.commit())
			} else {
				c.must.NoError(tx.rollback())
			}
		}
		m, err := live.Receive(c.ctx)
		c.must.NoError(err)
		c.must.Equal("committed", m.ID)
	})
}
