package delivery_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage/file"
)

// BenchmarkLiveSubscriber times 1 KiB from a producer that does not wait to a live subscriber, on files.
func BenchmarkLiveSubscriber(b *testing.B) {
	for _, c := range []struct {
		name                     string
		nonPersistent, elsewhere bool
	}{{"non-persistent", true, false}, {"persistent", false, false}, {"from another broker", false, true}} {
		b.Run(c.name, func(b *testing.B) {
			store := teststore.Open(b, file.Open, b.TempDir())
			open := func() *delivery.Session {
				broker, err := delivery.Open(b.Context(), store, delivery.Options{})
				require.NoError(b, err)
				b.Cleanup(func() { require.NoError(b, broker.Close()) })
				session, err := broker.Session(delivery.SessionOptions{Mode: delivery.DupsOK, Sending: delivery.WaitNever})
				require.NoError(b, err)
				return session
			}
			session := open()
			live, err := session.Consumer(b.Context(), prices, plain)
			require.NoError(b, err)
			if c.elsewhere {
				session = open()
			}
			m := delivery.Message{Body: make([]byte, 1024), NonPersistent: c.nonPersistent}
			b.ResetTimer()
			var producer sync.WaitGroup
			producer.Go(func() {
				for range b.N {
					assert.NoError(b, fixture.ErrorOf(session.Send(b.Context(), prices, m)))
				}
			})
			for range b.N {
				require.NoError(b, fixture.ErrorOf(live.Receive(b.Context())))
			}
			producer.Wait()
		})
	}
}
