package storage_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/internal/enginetest"
)

func soldWhere(selector string) storage.Queue {
	return storage.Queue{Name: enginetest.Queue, Patterns: []string{"sold"}, Selectors: map[string]string{"sold": selector}}
}

func (r restorable) awaitSelector(selector string) {
	fixture.Until(r.T, "the selector is "+selector, func() bool { return r.settings().Selectors["sold"] == selector })
}

func TestAMaintainedSelectorOutlastsARestore(t *testing.T) {
	r := newRestorable(t)
	toNoSubscription := r.backUp()
	require.NoError(t, r.there.SubscribeWhere(t.Context(), enginetest.Queue, "sold", "older"))
	toAnOlderSelector := r.backUp()
	fixture.Must(r.here.Maintain(t.Context(), soldWhere("JMSPriority = 9"), nil))
	for _, restore := range []func(){toAnOlderSelector, toNoSubscription, toAnOlderSelector} {
		restore()
		assert.Zero(t, r.publish(r.here))
		assert.Equal(t, 1, fixture.Must(r.here.Publish(t.Context(), "sold", storage.Message{Priority: storage.PriorityOf(9)})).Queues)
		r.awaitSelector("JMSPriority = 9")
	}
}

func TestAMaintenanceDoesNotUndoAChangeOfSelector(t *testing.T) {
	r := newRestorable(t)
	for _, changer := range []enginetest.Rig{r.there, r.here} {
		m := fixture.Must(r.here.Maintain(t.Context(), soldWhere("TRUE"), nil))
		require.NoError(t, changer.SubscribeWhere(t.Context(), enginetest.Queue, "sold", "FALSE"))
		fixture.Until(t, "the old selector is given up", func() bool { return r.publish(r.here) == 0 })
		m.Stop()
		assert.Equal(t, soldWhere("FALSE").Selectors, r.settings().Selectors)
	}
}

func TestTheLaterOfTwoMaintainedSelectorsStays(t *testing.T) {
	r := newRestorable(t)
	fixture.Must(r.here.Maintain(t.Context(), soldWhere("TRUE"), nil))
	restore := r.backUp()
	fixture.Must(r.there.Maintain(t.Context(), soldWhere("FALSE"), nil))
	fixture.Until(t, "the old selector is given up", func() bool { return r.publish(r.here) == 0 })
	restore()
	r.awaitSelector("FALSE")
}

func TestAnOutboxAppliesSelectors(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		for _, wanted := range []string{"a1", "b2"} {
			require.NoError(t, r.another().SubscribeWhere(r.ctx, queue, "news", "JMSMessageID = '"+wanted+"'"))
			for _, id := range []string{"a" + wanted[1:], "b" + wanted[1:]} {
				require.NoError(t, fixture.ErrorOf(r.Outbox(immediateTx{}).Publish(r.ctx, "news", storage.Message{ID: id})))
			}
		}
		require.Equal(t, []string{"a1", "b2"}, r.inState(storage.Ready))
	})
}

func TestSelectorsAreExportedInTheLinesOfTheirPatterns(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		for i := range 1001 {
			require.NoError(t, r.SubscribeWhere(r.ctx, queue, fmt.Sprintf("%04d", i), fmt.Sprint("n = ", i)))
		}
		var exported strings.Builder
		fixture.Must(r.Export(r.ctx, &exported, storage.TransferOptions{}))
		require.Contains(t, exported.String(), `{"more":{"subscriptions":["1000"],"selectors":{"1000":"n = 1000"}}}`)
		to := newShelf(t)
		fixture.Must(to.load(exported.String()))
		require.Equal(t, fixture.Must(r.Queue(r.ctx, queue)), fixture.Must(to.Queue(r.ctx, queue)))
	})
}

func TestADamagedSelectorSelectsAllWithAWarningUntilItIsReplaced(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.driver.Subscribe(r.ctx, queue, "news", "region =", 0))
		require.Equal(t, 1, fixture.Must(r.Publish(r.ctx, "news", storage.Message{})).Queues)
		require.Contains(t, r.log.String(), "selector is damaged")

		require.NoError(t, r.SubscribeWhere(r.ctx, queue, "news", "region = 'north'"))
		require.Zero(t, fixture.Must(r.Publish(r.ctx, "news", storage.Message{})).Queues)
	})
}
