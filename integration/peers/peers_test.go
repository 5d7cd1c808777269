package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/cmd/restante/workload"
	"github.com/restante-mq/restante/integration/testserver"
)

func TestMain(m *testing.M) {
	if roleFor(os.Args[1:]) != nil {
		main()
	}
	m.Run()
}

// peers runs the command on a small scale, and returns its tables.
func peers(t *testing.T, args string, more ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	args = "-rounds 1 -producers 4 -handlers 4 -connections 8 -drain 200 " + args
	code := run(t.Context(), append(strings.Fields(args), more...), &stdout, &stderr)
	if strings.Contains(stderr.String(), testserver.ErrUnavailable.Error()) && os.Getenv("CI") != "true" {
		t.Skip(stderr.String())
	}
	require.Zero(t, code, stderr.String())
	return stdout.String()
}

func TestEverySystemRunsOnEachEngine(t *testing.T) {
	for _, e := range allEngines() {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			// These wait for their messages, so a slow machine cannot fail them.
			tables := peers(t, "-workloads many,many-queues,wake -duration 50ms -engines "+e.name) +
				peers(t, "-workloads drain -duration 1m -engines "+e.name)
			for _, c := range allContenders() {
				if c.suits(e, workload.Many) {
					assert.Contains(t, tables, "| "+c.title)
				}
			}
			if e.sql != nil {
				assert.Regexp(t, `\| many +\| Bare 64-row insert +\| +[\d.]+x .* ≥ 0.5x`, tables)
			}
		})
	}
}

func TestCPUProfile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cpu.pprof")
	peers(t, "-engines sqlite -systems restante -workloads one,drain -own-consumers -duration 1s -cpuprofile", path)
	assert.FileExists(t, path)
}

func TestWrongUsage(t *testing.T) {
	for _, args := range []string{"-engines oracle", "-systems restante,", "-rounds 0", "-duration 0", "-pile 5", "-counted 5", "-round-trip 0", "-snapshot 3", "-snapshot 4-11", "compare"} {
		var stdout, stderr strings.Builder
		assert.Equal(t, 2, run(t.Context(), strings.Fields(args), &stdout, &stderr), args)
		assert.Empty(t, stdout.String())
		assert.NotEmpty(t, stderr.String())
	}
}

func TestTargetsNameWhatRuns(t *testing.T) {
	b := bench{config: config{workloads: workload.All(), contenders: allContenders()}}
	for _, e := range allEngines() {
		c := b.newComparison(e)
		for _, target := range e.targets {
			assert.NotNil(t, c.best(restanteName, target.workload), "%s: %+v", e.name, target)
			assert.NotNil(t, c.best(target.system, target.theirWorkload()), "%s: %+v", e.name, target)
		}
	}
}

func TestATargetIsJudgedAgainstAPeersBetterConfiguration(t *testing.T) {
	c := comparison{engine: postgresEngine()}
	add := func(w workload.Workload, who contender, figures ...int) *series {
		s := &series{workload: w, contender: who}
		for _, n := range figures {
			s.results = append(s.results, workload.Result{Messages: n, Elapsed: time.Second, P50: time.Duration(n)})
		}
		c.series = append(c.series, s)
		return s
	}
	for w, want := range map[*workload.Workload][]string{
		&workload.Many: {"many", "watermill-sql, offsets schema", "1.50x", "0.50x to 4.00x", "≥ 1x", "yes"},
		&workload.Wake: {"wake", "watermill-sql, queue schema", "3.00x", "1.00x to 8.00x", "≤ 1x", "**no**"},
	} {
		ours := add(*w, restanteContender(), 100, 800, 300)
		queue := add(*w, watermillContender(queueSchema), 100, 100, 100)
		offsets := add(*w, watermillContender(offsetsSchema), 200, 200, 200)
		assert.Equal(t, want, targetRow(target{workload: w.Name, ratio: 1}, ours, c.best("watermill", w.Name)))
		assert.Equal(t, w.Paced, c.needs(queue))
		assert.Equal(t, !w.Paced, c.needs(offsets))
	}
}

func TestBacklogs(t *testing.T) {
	tables := peers(t, "-measure backlog -engines sqlite -pile 1000 -rounds 2 -duration 1m")
	for _, row := range []string{"100 pending", "1,000 pending", "1,000 delayed", "1,000 expired", "1,000 dead"} {
		assert.Contains(t, tables, "| "+row)
	}
	assert.Regexp(t, `(?s)\| Sends behind the pending.* ≥ 0.9x.*\| The first message behind the expired.* ≤ 1 s`, tables)
}

func TestFanOut(t *testing.T) {
	tables := peers(t, "-measure fanout -engines sqlite -subscriptions 20 -duration 20ms")
	assert.Contains(t, tables, "| 64 KiB to 10 subscriptions")
	assert.Contains(t, tables, "| 1 KiB past 20 that do not match")
}

func TestWork(t *testing.T) {
	assert.Regexp(t, `\| By Work +\| +[1-9]`, peers(t, "-measure work -engines sqlite -duration 200ms"))
}

func TestKeys(t *testing.T) {
	tables := peers(t, "-measure keys -engines sqlite -pile 2000 -rounds 1 -duration 20ms")
	assert.Contains(t, tables, "| Over 1,000 keys")
	assert.Contains(t, tables, "| Beside 2,000 behind a stuck key")
}

func TestSoakWithAnOldSnapshot(t *testing.T) {
	tables := peers(t, "-measure soak -minutes 3 -minute 100ms -snapshot 2-2")
	assert.Regexp(t, `(?s)restante_\w+.*\| 1 .*\| 2, old snapshot .*\| 3 `, tables)
}

func TestReach(t *testing.T) {
	assert.Contains(t, peers(t, "-measure reach -minute 100ms"), "reached PostgreSQL")
}

func TestSpace(t *testing.T) {
	assert.Regexp(t, `(?s)WAL.*\| fill .*\| drain .*\| refill `, peers(t, "-measure space -pile 1000"))
}
