package redis_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/enginetest"
	"github.com/restante-mq/restante/storage/redis"
)

// watched opens another driver on the partition, which calls see after each script.
func (p partition) watched(see func()) driver.Driver {
	p.Helper()
	client := goredis.NewClient(fixture.Must(goredis.ParseURL(p.server.URL())))
	p.Cleanup(func() { client.Close() })
	opened := false
	client.AddHook(afterAnswer(func(command goredis.Cmder) {
		script, ok := command.(interface{ Val() any })
		if opened && ok && script.Val() != nil && strings.HasPrefix(command.Name(), "eval") {
			see()
		}
	}))
	d, err := redis.Use(client)(p.Context(), driver.Config{Partition: p.Partition(), Logger: enginetest.Options().Logger})
	require.NoError(p, err)
	opened = true
	return d
}

// work counts the server's commands, those of scripts too, and each 32 bytes that it has sent as one more.
func (s server) work() int {
	info := s.client.InfoMap(s.t.Context(), "stats")
	stat := func(name string) int { return fixture.Must(strconv.Atoi(info.Item("Stats", name))) }
	return stat("total_commands_processed") + stat("total_net_output_bytes")/32
}

// scriptWork returns the work of each script of a job.
func (p partition) scriptWork(job func(driver.Driver)) (scripts []int) {
	p.Helper()
	var before int
	d := p.watched(func() {
		after := p.server.work()
		scripts, before = append(scripts, after-before), after
	})
	before = p.server.work()
	job(d)
	return scripts
}

func insertInto(id, queue string) driver.Batch {
	return driver.Batch{Inserts: []driver.Insert{{Content: driver.Content{ID: id, Envelope: []byte{0}}, Queues: []string{queue}}}}
}

func TestNoScriptGrowsWithTheQueues(t *testing.T) {
	const small, large = 1100, 2200
	s := start(t)
	s.do("CONFIG SET appendfsync no")
	measure := func(count int) map[string]int {
		options := optionsOf(t, strconv.Itoa(count))
		options.AcceptDataLoss = true
		p := partition{Rig: enginetest.OpenWith(t, redis.Open, s.URL(), options), T: t, server: s}
		options.Identity.Name += "-heir"
		heir := partition{Rig: enginetest.OpenWith(t, redis.Open, s.URL(), options), T: t, server: s}
		require.NoError(t, errors.Join(p.Close(), heir.Close())) // so that they do no work of their own
		ctx, names, longest := t.Context(), fixture.Numbers(10_000, 10_000+count), map[string]int{}
		var commit driver.Commit
		subscriber := p.driver()
		for _, name := range names {
			require.NoError(t, subscriber.Subscribe(ctx, name, "news", "", 0))
			commit.Batches = append(commit.Batches, insertInto(name, name))
			commit.Claims = append(commit.Claims, driver.Claim{Queue: name, Token: 1, Scan: 1, Receivers: []driver.Receiver{{Count: 1, Bytes: 1, Lease: time.Microsecond}}})
		}
		run := func(name string, on partition, job func(driver.Driver)) {
			longest[name] = slices.Max(on.scriptWork(job))
		}
		run("Apply", p, func(d driver.Driver) {
			result := fixture.Must(d.Apply(ctx, commit))
			require.Len(t, result.Batches, count)
			for i, name := range names {
				require.NoError(t, result.Batches[i].Err)
				require.Equal(t, name, result.Claims[i].Deliveries[0][0].ID)
			}
		})
		run("Heads", p, func(d driver.Driver) { require.Len(t, fixture.Must(d.Heads(ctx, nil)), count) })
		run("Stats", p, func(d driver.Driver) {
			require.Len(t, fixture.Must(d.Stats(ctx, p.Partition(), driver.StatsQuery{})), count)
		})
		run("Adopt", heir, func(d driver.Driver) { require.Equal(t, count, fixture.Must(d.Adopt(ctx, p.Partition(), 0))) })
		run("Catalog", heir, func(d driver.Driver) {
			queues := fixture.Must(d.Catalog(ctx, driver.QueueFilter{})).Queues
			for i, name := range names {
				require.Equal(t, driver.Queue{Name: name, Patterns: []string{"news"}}, queues[i])
			}
		})
		return longest
	}
	few, many := measure(small), measure(large)
	for name, work := range few {
		require.Less(t, many[name], work*3/2, name)
	}
}

func TestACatalogThatChangesBetweenItsStepsHasAVersionThatNeverWas(t *testing.T) {
	s := start(t)
	p := s.partition(t, "home")
	s.do("CONFIG SET appendfsync no")
	subscriber := p.driver()
	for _, pattern := range fixture.Numbers(0, driver.ChunkCount+1) {
		require.NoError(t, subscriber.Subscribe(t.Context(), queue, pattern, "", 0))
	}
	version := func() int64 { return fixture.Must(strconv.ParseInt(p.meta("version"), 10, 64)) }
	before := version()
	catalog := fixture.Must(p.driver().Catalog(t.Context(), driver.Named(queue)))
	require.Equal(t, before, catalog.Version)
	require.Len(t, catalog.Queues[0].Patterns, driver.ChunkCount+1)

	catalog = fixture.Must(p.watched(func() { require.NoError(t, p.Subscribe(t.Context(), queue, "later")) }).Catalog(t.Context(), driver.Named(queue)))
	require.Contains(t, catalog.Queues[0].Patterns, "later")
	require.NotContains(t, []int64{before, version()}, catalog.Version)
}

func TestACommitThatFailsInALaterPartSaysWhichBatchesWereWritten(t *testing.T) {
	const count = 1100
	p := start(t).partition(t, "home")
	commit := driver.Commit{Claims: []driver.Claim{{Queue: queue, Token: 1}}}
	for _, id := range fixture.Numbers(0, count) {
		commit.Batches = append(commit.Batches, insertInto(id, queue))
	}
	d := p.watched(func() { p.server.do("CONFIG SET min-replicas-to-write 1") })
	result := fixture.Must(d.Apply(t.Context(), commit))
	p.server.do("CONFIG SET min-replicas-to-write 0")

	written := p.counts().Ready
	require.Positive(t, written)
	require.Less(t, written, count)
	for i := range count {
		require.Equal(t, i < written, result.Batches[i].Err == nil)
	}
	require.ErrorIs(t, result.Claims[0].Err, storage.ErrUnavailable)
}

func TestAMessageInThousandsOfQueuesIsExportedWholeInSteps(t *testing.T) {
	const queues = 1200
	p := start(t).partition(t, "home")
	p.send("before", 0)
	fixture.Must(p.SendTo(t.Context(), fixture.Numbers(0, queues), storage.Message{ID: "wide"}))
	p.send("after", 0)
	messages, _, _ := p.driver().Export()
	deliveries := map[string][]int{}
	for more := true; more; {
		chunk := fixture.Must(messages(t.Context()))
		for _, message := range chunk.Messages {
			deliveries[message.ID] = append(deliveries[message.ID], len(message.Deliveries))
		}
		more = chunk.More
	}
	require.Equal(t, map[string][]int{"before": {1}, "wide": {queues}, "after": {1}}, deliveries)
}
