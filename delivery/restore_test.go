package delivery_test

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/testserver"
)

func TestADurableSubscriptionWithAConsumerOutlastsARestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "store.db")
		open := func() *rig {
			store, _ := openStore(t, sqlite.Open, path)
			return newRig(t, store, delivery.Options{})
		}
		r, other := open(), open()
		restore := testserver.BackUpSQLite(t, path)
		c := r.consumer(r.as("ann"), prices, audit)
		r.sendLike(fleeting, prices, "in memory")
		pass(moment)
		restore()

		r.sendLike(fleeting, prices, "not persistent")
		r.send(prices, "persistent")
		pass(time.Second)
		other.send(prices, "from elsewhere")
		require.ElementsMatch(t, []string{"in memory", "not persistent", "persistent", "from elsewhere"}, ids(r.drainWithin(c, time.Second)))

		require.NoError(t, c.Close())
		require.ErrorIs(t, fixture.ErrorOf(other.as("bob").Consumer(r.ctx, prices, audit)), delivery.ErrForbidden)
	})
}

func TestASubscriptionThatARestoreRevivesStaysItsUsers(t *testing.T) {
	for name, each := range map[string]struct {
		topic delivery.Destination
		kept  []string
	}{
		"same topic":         {prices, []string{"a", "b"}},
		"other topic":        {delivery.Topic("news"), []string{"a", "b"}},
		"other topic, empty": {delivery.Topic("news"), nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "store.db")
				store, _ := openStore(t, sqlite.Open, path)
				r := newRig(t, store, delivery.Options{})
				require.NoError(t, r.consumer(r.as("ann"), prices, audit).Close())
				for _, id := range each.kept {
					r.send(prices, id)
				}
				restore := testserver.BackUpSQLite(t, path)
				require.NoError(t, r.as("ann").Unsubscribe(r.ctx, "audit"))
				c := r.consumer(r.session(delivery.SessionOptions{Mode: delivery.Client, User: delivery.User{Name: "bob"}}), each.topic, audit)
				r.sendLike(fleeting, each.topic, "bob's")
				require.Equal(t, "bob's", r.next(c).ID)
				pass(time.Second)
				restore()

				require.ErrorIs(t, fixture.ErrorOf(c.Receive(r.ctx)), delivery.ErrForbidden)
				pass(time.Second)
				r.send(delivery.Topic("news"), "persistent")
				r.sendLike(fleeting, delivery.Topic("news"), "not persistent")
				require.NoError(t, c.Close())
				require.Equal(t, []string{"prices"}, fixture.Must(store.Queue(r.ctx, "durable/audit")).Patterns)
				require.ElementsMatch(t, each.kept, ids(r.drainWithin(r.consumer(r.as("ann"), prices, audit), time.Second)))
			})
		})
	}
}
