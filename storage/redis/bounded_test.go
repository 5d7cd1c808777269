package redis_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/redis"
	"github.com/restante-mq/restante/storage/storagetest"
)

// Redis's count includes the commands that scripts run.
func TestTheCommandsRunDoNotGrowWithTheBacklog(t *testing.T) {
	url := testserver.Start(t, testserver.Redis).URL()
	options, err := goredis.ParseURL(url)
	require.NoError(t, err)
	client := goredis.NewClient(options)
	defer client.Close()
	storagetest.RunBounded(t, storagetest.Database{Open: redis.Open, DSN: url, Work: func() int {
		commands, err := strconv.Atoi(client.InfoMap(t.Context(), "stats").Item("Stats", "total_commands_processed"))
		require.NoError(t, err)
		return commands
	}})
}

func TestAPurgeFindsWhatItCountedBehindManyNewerMessages(t *testing.T) {
	p := start(t).partition(t, "home")
	p.sendLike(storage.Message{}, "ready")
	p.sendLike(storage.Message{Delay: 2 * time.Hour}, "delayed")
	d := p.driver()
	mark, err := d.Mark(t.Context())
	require.NoError(t, err)
	p.sendLike(storage.Message{Priority: storage.PriorityOf(9)}, fixture.Numbers(0, 1500)...)
	for ids := range slices.Chunk(fixture.Numbers(1500, 22_000), 5000) {
		p.sendLike(storage.Message{Delay: time.Hour}, ids...)
	}

	// The ready lane's order lets a step jump over them. In the delayed lane it must stop, and go on in another.
	for lane, wantSteps := range map[driver.Lane]int{driver.Ready: 1, driver.Delayed: 3} {
		step, steps, purged := driver.Step{Limit: 10, Below: mark.Below}, 0, 0
		for more := true; more; steps++ {
			result, err := d.Purge(t.Context(), driver.Target{Queue: queue, Lane: lane}, step)
			require.NoError(t, err)
			more, step.After, purged = result.More, result.Next, purged+result.Count
		}
		require.Equal(t, 1, purged)
		require.Equal(t, wantSteps, steps)
	}
}
