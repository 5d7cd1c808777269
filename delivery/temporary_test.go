package delivery_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
)

// only returns the options of a session whose user may use just these names.
func only(names ...string) delivery.SessionOptions {
	may := func(d delivery.Destination) bool {
		return strings.Contains(" "+strings.Join(names, " ")+" ", " "+d.Name()+" ")
	}
	return delivery.SessionOptions{Mode: delivery.Client, User: delivery.User{Name: "ann", MaySend: may, MayReceive: may}}
}

func (r *rig) hasQueue(name string) bool {
	r.t.Helper()
	queues, err := r.Store().Queues(r.ctx)
	require.NoError(r.t, err)
	for _, q := range queues {
		if q.Name == name {
			return true
		}
	}
	return false
}

func TestATemporaryDestinationTakesRepliesForItsOwnerAlone(t *testing.T) {
	for _, kind := range []string{"queue", "topic"} {
		eitherWay(t, func(t *testing.T, r *rig, m delivery.Message) {
			requester, responder := r.session(only("orders")), r.session(only("orders"))
			spies := []*delivery.Consumer{r.reader(delivery.QueuesWithPrefix("reply/"), plain), r.reader(delivery.Topic(">"), plain)}
			own := "/temp-" + kind + "/a/b.*"
			replies, err := requester.ParseDestination(own)
			require.NoError(t, err)
			inbox := r.consumer(requester, replies, plain)
			r.sendLike(delivery.Message{ReplyTo: replies}, orders, "request")

			text := responder.FormatDestination(r.next(r.consumer(responder, orders, plain)).ReplyTo)
			assert.Regexp(t, "^/remote-temp-"+kind+"/", text)
			replyTo, err := responder.ParseDestination(text)
			require.NoError(t, err)
			for _, options := range []delivery.ConsumerOptions{plain, {Browse: true}} {
				assert.Error(t, fixture.ErrorOf(responder.Consumer(r.ctx, replyTo, options)))
			}
			assert.ErrorIs(t, fixture.ErrorOf(r.producer.Consumer(r.ctx, replyTo, plain)), delivery.ErrForbidden)
			assert.NotEqual(t, replyTo, responder.TemporaryQueue("a/b.*"))

			m.Body = []byte("done")
			require.NoError(t, fixture.ErrorOf(responder.Send(r.ctx, replyTo, m)))
			reply := r.next(inbox)
			assert.Equal(t, own, requester.FormatDestination(reply.From))
			assert.Equal(t, "done", string(reply.Body))

			r.another().sendLike(m, replyTo, "from another process")
			assert.Equal(t, []string{"from another process"}, ids(r.drainWithin(inbox, 2*time.Second)))
			assert.Empty(t, append(r.drain(spies[0]), r.drain(spies[1])...))
		})
	}
}

func TestATemporaryQueueGoesWithItsSession(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		owner := r.session(client)
		replies := owner.TemporaryQueue("r")
		r.sendLike(kind, replies, "held", "rejected", "waiting")
		inbox := r.consumer(owner, replies, plain)
		r.next(inbox)
		require.NoError(t, r.next(inbox).Reject(r.ctx, "no"))

		require.NoError(t, owner.Abandon())
		r.sendLike(kind, replies, "late")
		pass(2 * time.Second)
		assert.False(t, r.hasQueue(replies.Name()))
		assert.Equal(t, delivery.Usage{}, r.Usage())
	})
}

func TestATemporaryQueueOutlastsOtherBrokersSweepsButNotItsOwnBroker(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		crashing := r.another()
		replies := crashing.session(client).TemporaryQueue("r")
		r.send(replies, "1")
		pass(5 * time.Minute)
		require.Equal(t, []string{"1"}, r.stored(replies.Name()))

		crashing.driver.fail()
		unavailable := storage.ErrUnavailable
		crashing.driver.purgeFailure.Store(&unavailable)
		require.NoError(t, crashing.Close())
		require.True(t, r.hasQueue(replies.Name()))
		pass(3 * time.Minute)
		assert.False(t, r.hasQueue(replies.Name()))
	})
}

func TestATemporaryTopicCopiesToThoseWhoAreSubscribed(t *testing.T) {
	eitherWay(t, func(t *testing.T, r *rig, kind delivery.Message) {
		owner := r.session(delivery.SessionOptions{})
		news := owner.TemporaryTopic("n")
		r.sendLike(kind, news, "early")
		a, b := r.consumer(owner, news, plain), r.consumer(owner, news, plain)
		kind.Body = make([]byte, 40<<10)
		r.sendLike(kind, news, series(5)...)
		var toA, toB []*delivery.Received
		for range 5 {
			toA, toB = append(toA, r.next(a)), append(toB, r.next(b))
		}
		assert.Equal(t, series(5), ids(toA))
		assert.Equal(t, series(5), ids(toB))

		require.NoError(t, owner.Close())
		pass(2 * time.Second)
		assert.Equal(t, delivery.Usage{}, r.Usage())
	})
}

func TestATemporaryTopicsNewSubscriberGetsAllThatFollowsAndNoBacklog(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		owner := r.session(delivery.SessionOptions{})
		news := owner.TemporaryTopic("n")
		c := r.consumer(owner, news, plain)
		r.sendLike(delivery.Message{NonPersistent: true, Body: make([]byte, 40<<10)}, news, "a", "b", "c", "d", "e")
		for _, id := range series(100) {
			require.NoError(t, c.Close())
			c = r.consumer(owner, news, plain)
			r.sendLike(fleeting, news, id)
			require.Equal(t, id, r.next(c).ID)
		}
	})
}
