package span_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database/internal/span"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

func TestCoverClosesTheSmallestGaps(t *testing.T) {
	spans := []mappings.Span{{First: 900, Last: span.End}, {First: 1, Last: 2}, {First: 4, Last: 4}, {First: 20, Last: 30}, {Lane: 2, First: 5, Last: 5}}
	require.Equal(t, span.Set{{First: 1, Last: 4}, {First: 20, Last: 30}, {First: 900, Last: span.End}, spans[4]}, span.Cover(spans, 9, 1))
	require.Equal(t, span.Set{{First: 1, Last: 30}, {First: 900, Last: span.End}, spans[4]}, span.Cover(spans, 2, 0))
	require.False(t, span.Cover(spans, 2, 0).Covers(span.Set{{First: 30, Last: 31}}))
	require.False(t, span.Cover(spans, 2, 0).Covers(span.Set{{Lane: 1, First: 5, Last: 5}}))
}

func TestCoverLeavesNoPlaceOut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // seeded
	for range 1000 {
		spans := span.Whole(driver.Dead)
		for range random.IntN(30) {
			first := random.Int64N(500)
			spans = append(spans, mappings.Span{Lane: random.IntN(3), First: first, Last: first + random.Int64N(20)})
		}
		limit, cut := 1+random.IntN(5), random.Int64N(500)
		set := span.Cover(spans, limit, random.Int64N(4))
		require.True(t, set.Covers(spans))
		require.LessOrEqual(t, len(set.In(driver.Ready)), limit)
		require.Equal(t, set, span.Cover(append(set.Between(cut+1, span.End), set.Between(span.Start, cut)...), limit, 0))
	}
}
