package main

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

func TestStatsMarksEachEstimateAndCanDoWithout(t *testing.T) {
	store := teststore.Open(t, faultdriver.Underestimating(memory.Open), "")
	var batch storage.Batch
	for i := range 8 {
		batch.Send("q", storage.Message{})
		batch.Set("c", storage.Message{ID: strconv.Itoa(i)})
	}
	_, err := store.Apply(t.Context(), &batch)
	require.NoError(t, err)
	stats := func(asJSON, exact bool) string {
		var out strings.Builder
		require.NoError(t, (&app{stdout: &out}).showStats(t.Context(), store, asJSON, exact))
		return out.String()
	}
	require.Regexp(t, `\nq +~4 +0 +0 +0 +~\d+ +\d+s\n\n.*\nc +~4 +~\d+\n`, stats(false, false))
	require.Regexp(t, `"ready":4,.*"estimated":{"ready":true,"bytes":true}.*"records":4,.*"estimated":{"bytes":true,"records":true}`, stats(true, false))
	require.Regexp(t, `\nq +8 +0 +0 +0 +\d+ +\d+s\n\n.*\nc +8 `, stats(false, true))

	partitions, err := countPartitions(t.Context(), store, true)
	require.NoError(t, err)
	require.Equal(t, []string{"~4", "0", "0", "0", "~4"}, partitions[0].cells()[5:])
}
