package delivery_test

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

// polledDriver must be polled, as a server must. It counts what is read of the queues.
type polledDriver struct {
	driver.Driver
	// others counts the heads and settings of the queues under otherPrefix.
	others, counts atomic.Int64
}

const otherPrefix = "other."

func (*polledDriver) InProcess() driver.InProcess { return nil }

func (d *polledDriver) note(queue string) {
	if strings.HasPrefix(queue, otherPrefix) {
		d.others.Add(1)
	}
}

func (d *polledDriver) Heads(ctx context.Context, queues []string) ([]driver.Head, error) {
	heads, err := d.Driver.Heads(ctx, queues)
	for _, head := range heads {
		d.note(head.Queue)
	}
	return heads, err
}

func (d *polledDriver) Catalog(ctx context.Context, filter driver.QueueFilter) (driver.Catalog, error) {
	catalog, err := d.Driver.Catalog(ctx, filter)
	for i := range catalog.Queues {
		d.note(catalog.Queues[i].Name)
	}
	return catalog, err
}

func (d *polledDriver) Stats(ctx context.Context, partition driver.Partition, query driver.StatsQuery) ([]driver.QueueStats, error) {
	d.counts.Add(1)
	time.Sleep(100 * time.Millisecond)
	return d.Driver.Stats(ctx, partition, query)
}

func TestAnIdleBrokerLeavesOtherQueuesToTheSweep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const others = 500
		engine, polled := memory.New(), &polledDriver{}
		outside := teststore.Open(t, engine.Open, "")
		var batch storage.Batch
		for i := range others {
			batch.Send(otherPrefix+strconv.Itoa(i), storage.Message{})
		}
		_, err := outside.Apply(t.Context(), &batch)
		require.NoError(t, err)
		store, _ := openStore(t, faultdriver.Wrap(engine.Open, func(d driver.Driver) driver.Driver {
			polled.Driver = d
			return polled
		}), "")
		r := newRig(t, store, delivery.Options{Limits: delivery.Limits{Store: 1 << 30}})
		r.reader(delivery.Topic("news"), delivery.ConsumerOptions{})
		plain := r.reader(delivery.Queue("jobs"), delivery.ConsumerOptions{})
		wildcard := r.reader(delivery.Queue("orders.>"), delivery.ConsumerOptions{})
		time.Sleep(10 * time.Second)

		polled.others.Store(0)
		polled.counts.Store(0)
		time.Sleep(2 * time.Minute)
		require.EqualValues(t, 4*others, polled.others.Load(), "each sweep looks for lapsed leases")
		require.LessOrEqual(t, polled.counts.Load(), int64(3))

		for queue, want := range map[string]struct {
			by     *delivery.Consumer
			within time.Duration
		}{"jobs": {plain, 101 * time.Millisecond}, "orders": {wildcard, time.Second + moment}, "orders.new": {wildcard, time.Second + moment}} {
			_, err := outside.Send(t.Context(), queue, storage.Message{ID: queue})
			require.NoError(t, err)
			received, err := r.receiveWithin(want.by, want.within)
			require.NoError(t, err, queue)
			require.Equal(t, queue, received.ID)
		}
	})
}
