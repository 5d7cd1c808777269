package ordered

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage/driver"
)

func TestATableEndsBetweenItsKeysAndTheNexts(t *testing.T) {
	first, second := &tx{prefix: partitionData + number(1)}, &tx{prefix: partitionData + number(2)}
	tables := [][]string{
		{counterKey, nameKey},
		{contentKey(1), contentKey(1 << 60)},
		{first.deliveryKey(1), first.deliveryKey(1 << 60)},
		{first.lanePrefix(driver.Ready, 1), first.lanePrefix(driver.Expired, 1)},
		{first.lanePrefix(driver.Blocked, 1), first.lanePrefix(driver.Blocked, 2)},
		{first.messageKey("a"), first.messageKey("\xff")},
		{second.deliveryKey(1)},
		{partitionKey(driver.Partition{Broker: "b"})},
	}
	for i, keys := range tables[:len(tables)-1] {
		for _, key := range keys {
			require.Greater(t, TableEnd(key), slices.Max(keys), "%q", key)
			require.LessOrEqual(t, TableEnd(key), tables[i+1][0], "%q", key)
		}
	}
	require.Empty(t, TableEnd(tables[len(tables)-1][0]))
}
