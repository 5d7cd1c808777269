package ordered

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRecentChangesNoRead(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	tables := []string{deliveryTable, holderTable, queueTable, messageTable}
	value := func() []byte {
		return []byte(strings.Repeat(number(random.Int64()), []int{0, 1, 1, recentRowSize}[random.IntN(4)]))
	}
	g := &tombstoneEngine{}
	var recent Recent
	for range 20_000 {
		key := partitionData + number(1) + tables[random.IntN(len(tables))] + number(random.Int64N(4))
		switch w := recent.Wrap(g); random.IntN(5) {
		case 0:
			require.NoError(t, w.Set(key, value(), nil))
		case 1:
			require.NoError(t, w.Set(key, value(), value()))
		case 2:
			require.NoError(t, w.Delete(key))
		default:
			want, stored, _ := g.Get(key)
			got, found, err := w.Get(key)
			require.NoError(t, err)
			require.Equal(t, stored, found, "%q", key)
			require.Equal(t, string(want), string(got), "%q", key)
		}
		if random.IntN(100) == 0 {
			recent = Recent{}
		}
	}
}

func TestRecentSparesReadsInBoundedMemory(t *testing.T) {
	g := &tombstoneEngine{}
	var recent Recent
	w := recent.Wrap(g)
	for n := range int64(3 * recentRows) {
		key := partitionData + number(1) + deliveryTable + number(n)
		require.NoError(t, w.Set(key, []byte("row"), nil))
		_, found, err := w.Get(key)
		require.NoError(t, err)
		require.True(t, found)
	}
	require.Zero(t, g.gets)
	require.LessOrEqual(t, len(recent.rows), recentRows)
}
