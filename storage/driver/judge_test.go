package driver_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage/driver"
)

func insert(id string, digest byte, queues ...string) []driver.Insert {
	return []driver.Insert{{Content: driver.Content{ID: id}, Digest: driver.Digest{digest}, Queues: queues}}
}

// settle acts on entry 1, whose token is 7.
func settle(token int64, actions ...driver.Action) []driver.Settle {
	var settles []driver.Settle
	for _, action := range actions {
		settles = append(settles, driver.Settle{Key: 1, Token: token, Action: action})
	}
	return settles
}

func judge(groups ...driver.Group) []driver.Result {
	facts := driver.NewFacts()
	facts.Version, facts.Tokens[1], facts.Digests["stored"] = 3, 7, driver.Digest{1}
	return driver.Judge(groups, facts)
}

func requireErrors(t *testing.T, results []driver.Result, want ...error) {
	t.Helper()
	require.Len(t, results, len(want))
	for i := range want {
		require.ErrorIs(t, results[i].Err, want[i], "group %d", i)
	}
}

func TestJudgeLetsOnlyTheHolderSettleUntilItsLeaseEnds(t *testing.T) {
	requireErrors(t, judge(
		driver.Group{Settles: settle(8, driver.Ack)},
		driver.Group{Settles: settle(7, driver.Ack, driver.Ack)},
		driver.Group{Settles: settle(7, driver.Extend, driver.Annotate)},
		driver.Group{Settles: settle(7, driver.Retry)},
		driver.Group{Settles: settle(7, driver.Extend)},
	), driver.ErrLeaseLost, driver.ErrLeaseLost, nil, nil, driver.ErrLeaseLost)
}

func TestJudgeSeesTheIDsOfEarlierGroups(t *testing.T) {
	results := judge(
		driver.Group{Inserts: insert("a", 1)},
		driver.Group{Inserts: insert("a", 2, "q")},
		driver.Group{Inserts: insert("a", 2, "q")},
		driver.Group{Inserts: insert("a", 3, "q")},
	)
	requireErrors(t, results, nil, nil, nil, driver.ErrConflict)
	require.Equal(t, []bool{false}, results[1].Duplicate, "an insert without queues is not stored")
	require.Equal(t, []bool{true}, results[2].Duplicate)
}

func TestJudgeKeepsNoTraceOfARefusedGroup(t *testing.T) {
	good := driver.Group{Settles: settle(7, driver.Ack), Inserts: insert("a", 1, "q"), Records: []driver.RecordWrite{{Collection: "c"}}}
	bad := good
	bad.Inserts = append(insert("a", 1, "q"), insert("stored", 2, "q")...)
	results := judge(bad, good)
	require.ErrorIs(t, results[0].Err, driver.ErrConflict)
	require.Equal(t, driver.Result{Duplicate: []bool{false}, Existed: []bool{false}}, results[1])
}

func TestJudgeChecksAVersionOnlyIfThereIsOne(t *testing.T) {
	requireErrors(t, judge(driver.Group{}, driver.Group{Version: 3}, driver.Group{Version: 2}), nil, nil, driver.ErrStale)
}

func TestJudgeExcusesAMandatoryDuplicateFromHavingSubscribers(t *testing.T) {
	resent, unheard := insert("stored", 1), insert("new", 1)
	resent[0].Mandatory, unheard[0].Mandatory = true, true
	requireErrors(t, judge(driver.Group{Inserts: resent}, driver.Group{Inserts: unheard}), nil, driver.ErrNoSubscribers)
}

func TestJudgeFollowsARecordThroughItsWrites(t *testing.T) {
	set, remove := driver.RecordWrite{Collection: "c"}, driver.RecordWrite{Collection: "c", Remove: true}
	results := judge(driver.Group{Records: []driver.RecordWrite{set, set}}, driver.Group{Records: []driver.RecordWrite{remove, remove}})
	require.Equal(t, []bool{false, true}, results[0].Existed)
	require.Equal(t, []bool{true, false}, results[1].Existed)
}
