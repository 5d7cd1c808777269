package main

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/extra/campaign/internal/check"
	"github.com/restante-mq/restante/integration/extra/campaign/internal/clients"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage/file"
)

// programs is the folder for the command, which is built once.
var programs string

var builtRestante = sync.OnceValues(func() (string, error) { return testserver.BuildCommand(context.Background(), programs) })

func TestMain(m *testing.M) {
	workIfAsked(testEngines())
	var err error
	if programs, err = os.MkdirTemp("", "restante-campaign-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(programs)
	m.Run()
}

func testEngines() map[string]engine {
	all := engines()
	all["hasty"] = engine{open: broken(newHasty), dsn: sqliteDSN}
	all["leaseless"] = engine{open: broken(newLeaseless), dsn: sqliteDSN}
	all["unsynced"] = engine{open: file.Open, exclusive: true, dsn: func(path, _ string) string { return "dir:" + path + "?sync=1m" }}
	return all
}

func runShort(t *testing.T, engine string, faults, messages int) *result {
	t.Helper()
	return runBeside(t, config{engineName: engine, faults: faults, messages: messages}, false)
}

func runServed(t *testing.T, engine string, faults, messages int) *result {
	t.Helper()
	return runBeside(t, config{engineName: engine, faults: faults, messages: messages}, true)
}

// runBeside runs in parallel with other tests, since a short campaign mostly waits.
func runBeside(t *testing.T, c config, serve bool) *result {
	t.Helper()
	if testing.Short() {
		t.Skip("a campaign takes many seconds")
	}
	t.Parallel()
	return runSeed(t, c, serve, 1)
}

func runSeed(t *testing.T, c config, serve bool, seed uint64) *result {
	t.Helper()
	require.True(t, c.choose(testEngines()))
	c.seed, c.timeout, c.folder, c.progress = seed, 12*time.Minute, t.TempDir(), io.Discard
	var err error
	if serve {
		c.restante, err = builtRestante()
		require.NoError(t, err)
	}
	r, err := run(t.Context(), c)
	inCI := os.Getenv("CI") == "true"
	if !inCI && (errors.Is(err, testserver.ErrUnavailable) || errors.Is(err, errors.ErrUnsupported)) {
		t.Skip(err)
	}
	if r != nil {
		t.Log(r)
	}
	require.NoError(t, err)
	require.False(t, inCI && r.noDisk, "CI must be able to mount a small disk")
	return r
}

func TestThePromisesHoldThroughEachKindOfFault(t *testing.T) {
	t.Parallel()
	const messages = 2000
	for name, engine := range engines() {
		t.Run(name, func(t *testing.T) {
			faults := 10 // one deck
			if engine.server == "" {
				faults = 8
			}
			r := runShort(t, name, faults, messages)
			assert.Empty(t, r.report.Violations)
			assert.Len(t, r.history.Faults, faults)
			assert.LessOrEqual(t, r.missed, 2, "of the four traps, only those aimed at an idle worker may miss")
			assert.GreaterOrEqual(t, r.report.Confirmed, messages)
			assert.Positive(t, r.report.Acknowledged)
		})
	}
}

func TestServeKeepsThePromisesThroughEachKindOfFault(t *testing.T) {
	const faults, messages = 9, 3000 // one deck
	r := runServed(t, "postgres", faults, messages)
	assert.Empty(t, r.report.Violations)
	assert.Len(t, r.history.Faults, faults)
	assert.GreaterOrEqual(t, r.report.Confirmed, messages)
	assert.Positive(t, r.report.ConfirmedTo[clients.MQTT])
	assert.Positive(t, r.report.ConfirmedTo[clients.STOMP])
	assert.Zero(t, r.report.Pending)
}

func TestABrokerThatConfirmsBeforeItSyncsIsCaught(t *testing.T) {
	// The kills fall where they may: on a send, on the acknowledgement of one that had reached the disk, or on neither.
	caught := func(r *result) bool {
		return r.report.Violations[check.Lost].Count+r.report.Violations[check.CameBack].Count > 0
	}
	c := config{engineName: "unsynced", faults: 7, messages: 3000}
	for r, seed := runBeside(t, c, true), uint64(2); !caught(r); seed++ {
		require.Less(t, seed, uint64(6), "no campaign caught it")
		r = runSeed(t, c, true, seed)
	}
}

func TestAStoreThatConfirmsBeforeItCommitsIsCaught(t *testing.T) {
	assert.Contains(t, runShort(t, "hasty", 2, 500).report.Violations, check.Lost)
}

func TestAStoreThatIgnoresTheLeaseOnAckIsCaught(t *testing.T) {
	assert.Contains(t, runShort(t, "leaseless", 6, 2000).report.Violations, check.StaleSettle)
}

func TestTheSeedAloneChoosesTheFaults(t *testing.T) {
	describe := func(seed uint64) (faults []any) {
		c := &campaign{config: config{seed: seed, faults: 30}, members: []*member{{}, {}, {}}}
		c.workload = &direct{campaign: c}
		for _, f := range c.schedule() {
			faults = append(faults, f.name, slices.Index(c.members, f.victim), f.at, f.length)
		}
		return faults
	}
	first := describe(1)
	assert.Equal(t, first, describe(1))
	assert.NotEqual(t, first, describe(2))
}
