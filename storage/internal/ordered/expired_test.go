package ordered

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage/driver"
)

func TestAPassReadsEachExpiredKeyOnceAndNoRow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pile = 300
		g := &tombstoneEngine{}
		d, err := Open(t.Context(), g, driver.Config{Partition: driver.Partition{Broker: "b", Identity: "i"}})
		require.NoError(t, err)
		apply := func(commit driver.Commit) driver.CommitResult {
			result, err := d.Apply(t.Context(), commit)
			require.NoError(t, err)
			return result
		}
		var sent int64
		send := func(count int, delay, ttl time.Duration) {
			inserts := slices.Repeat([]driver.Insert{{Queues: []string{"q"}, Schedule: driver.Schedule{Delay: delay}, TTL: ttl}}, count)
			for i := range inserts {
				sent++
				inserts[i].ID = number(sent)
			}
			apply(driver.Commit{Batches: []driver.Batch{{Inserts: inserts}}})
		}
		claim := func(count int, pass bool) []driver.LoadedDelivery {
			receivers := []driver.Receiver{{Count: count, Bytes: 1, Lease: time.Second}}
			return apply(driver.Commit{Claims: []driver.Claim{{Queue: "q", Token: 1, Scan: count, Receivers: receivers, PassExpired: pass}}}).Claims[0].Deliveries[0]
		}
		send(2*pile, 0, time.Minute)
		require.Len(t, claim(pile, false), pile)
		send(pile, time.Second, time.Minute)
		send(2, 0, time.Hour)
		time.Sleep(time.Minute)

		g.gets = 0
		require.Equal(t, number(sent-1), claim(1, true)[0].ID)
		require.Less(t, g.gets, pile/10)
		g.visited = 0
		require.Equal(t, number(sent), claim(1, true)[0].ID)
		require.Less(t, g.visited, pile/10)
	})
}
