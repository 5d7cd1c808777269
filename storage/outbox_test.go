package storage_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// immediateTx is a caller's transaction that commits each batch at once.
type immediateTx struct{}

// answeringTx is a caller's transaction that writes nothing.
type answeringTx struct{ err error }

func (immediateTx) IsTransaction() {}
func (answeringTx) IsTransaction() {}

func (d *hookedDriver) ApplyIn(ctx context.Context, tx driver.Transaction, batch driver.Batch, fence driver.Fence) (driver.BatchResult, error) {
	if answering, ok := tx.(answeringTx); ok {
		return driver.BatchResult{Err: answering.err}, nil
	}
	result, err := d.Apply(ctx, driver.Commit{Fence: fence, Batches: []driver.Batch{batch}})
	if err != nil {
		return driver.BatchResult{}, err
	}
	return result.Batches[0], nil
}

func (d *hookedDriver) CatalogIn(ctx context.Context, _ driver.Transaction) (driver.Catalog, error) {
	return d.Catalog(ctx, driver.QueueFilter{})
}

func TestAnOutboxSendsAndPublishesThroughTheTransaction(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		outbox := r.Outbox(immediateTx{})
		require.NoError(t, fixture.ErrorOf(outbox.Publish(r.ctx, "news", storage.Message{ID: "unheard"})))
		require.NoError(t, r.another().Subscribe(r.ctx, queue, "news"))
		require.NoError(t, fixture.ErrorOf(outbox.Publish(r.ctx, "news", storage.Message{ID: "published"})))
		require.NoError(t, fixture.ErrorOf(outbox.Send(r.ctx, queue, storage.Message{ID: "sent"})))
		require.Equal(t, []string{"published", "sent"}, r.inState(storage.Ready))
	})
}

func TestAnAckThatIsRolledBackLapsesAndIsNotReleasedAtClose(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		c, d := r.prefetching()
		require.NoError(t, r.Outbox(answeringTx{}).Ack(r.ctx, d))
		time.Sleep(storage.DefaultLease * 3 / 4)
		require.NoError(t, c.Close())
		require.Equal(t, []string{"b"}, r.inState(storage.Leased))
		require.Equal(t, 2, r.take(storage.Wait(storage.DefaultLease/2)).Attempt)
	})
}

func TestAPublishFailsInATransactionThatCannotSeeTheCurrentSubscriptions(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		_, err := r.Outbox(answeringTx{driver.ErrStale}).Publish(r.ctx, "news", storage.Message{})
		require.ErrorContains(t, err, "roll it back")
	})
}
