package redis_test

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/restante-mq/restante/integration/faultproxy"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/internal/private"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/internal/enginetest"
	"github.com/restante-mq/restante/storage/redis"
)

// server is a private one, with a client for the test's own commands.
type server struct {
	*testserver.Server
	t      *testing.T
	client *goredis.Client
}

func start(t *testing.T, options ...testserver.Option) server {
	t.Helper()
	s := server{Server: testserver.Start(t, testserver.Redis, options...), t: t}
	settings, err := goredis.ParseURL(s.URL())
	require.NoError(t, err)
	s.client = goredis.NewClient(settings)
	t.Cleanup(func() { s.client.Close() })
	return s
}

func (s server) do(command string) {
	s.t.Helper()
	var args []any
	for word := range strings.FieldsSeq(command) {
		args = append(args, word)
	}
	require.NoError(s.t, s.client.Do(s.t.Context(), args...).Err())
}

// as returns the URL of a new user with these rights.
func (s server) as(rights string) string {
	s.do("ACL SETUSER broker reset on >secret " + rights)
	return (&url.URL{Scheme: "redis", User: url.UserPassword("broker", "secret"), Host: s.Addr()}).String()
}

func (s server) open() enginetest.Rig { return enginetest.Open(s.t, redis.Open, s.URL()) }

func (s server) awaitReplicas(count int) {
	s.t.Helper()
	fixture.Until(s.t, "the replicas are online", func() bool {
		return strings.Count(s.client.Info(s.t.Context(), "replication").Val(), "state=online") == count
	})
}

// sendAgain sends a message until an outage has ended.
func sendAgain(t *testing.T, r enginetest.Rig, id string) {
	t.Helper()
	fixture.Until(t, "a send is confirmed", func() bool {
		_, err := r.Send(t.Context(), enginetest.Queue, storage.Message{ID: id, Topic: id})
		if err != nil {
			require.ErrorIs(t, err, storage.ErrUnavailable)
		}
		return err == nil
	})
}

func TestNothingConfirmedIsLostWhenTheServerIsKilledMidway(t *testing.T) {
	const producers, each = 8, 100
	s := start(t)
	r := s.open()
	r.Put(0, "acknowledged", "held")
	require.NoError(t, r.Take().Ack(t.Context()))
	held := r.Take()

	var sent atomic.Int64
	killed := make(chan struct{})
	var sending errgroup.Group
	for p := range producers {
		sending.Go(func() error {
			for n := p * each; n < (p+1)*each; n++ {
				if n%each == each-1 {
					<-killed // so that none has finished by then
				}
				for id := strconv.Itoa(n); ; time.Sleep(time.Millisecond) {
					_, err := r.Send(t.Context(), enginetest.Queue, storage.Message{ID: id, Topic: id})
					if err == nil {
						break
					}
					if !errors.Is(err, storage.ErrUnavailable) {
						return err
					}
				}
				sent.Add(1)
			}
			return nil
		})
	}
	fixture.Until(t, "some are sent", func() bool { return sent.Load() >= each })
	require.NoError(t, s.Kill())
	require.ErrorIs(t, r.Subscribe(t.Context(), "down", "down"), storage.ErrUnavailable)
	close(killed)
	require.NoError(t, s.Restart())
	require.NoError(t, sending.Wait())

	require.NoError(t, held.Ack(t.Context()))
	require.ElementsMatch(t, fixture.Numbers(0, producers*each), r.Recover())
}

func TestAWriteWhoseAnswerIsLostIsNotSentAgain(t *testing.T) {
	s := start(t)
	proxy, dsn := faultproxy.StartURL(t, s.URL())
	settings, err := goredis.ParseURL(dsn)
	require.NoError(t, err)
	retrying := goredis.NewClient(settings)
	defer retrying.Close()
	for _, open := range []storage.Opener{redis.Open, redis.Use(retrying)} {
		r := enginetest.Open(t, open, dsn)
		r.Put(0, "first")
		proxy.CutAfter(faultproxy.Contains("only once"))
		require.ErrorIs(t, r.Try("only once", 0), storage.ErrOutcomeUnknown)
		require.Equal(t, []string{"first", "only once"}, r.Drain())
		require.NoError(t, r.Close())
	}
	require.NoError(t, retrying.Ping(t.Context()).Err(), "the caller's client stays open")
}

func TestACallEndsWithItsContextThoughTheServerHangs(t *testing.T) {
	proxy, dsn := faultproxy.StartURL(t, start(t).URL())
	r := enginetest.Open(t, redis.Open, dsn)
	ctx, cancel := context.WithCancel(t.Context())
	stalled := proxy.StallBefore(faultproxy.Contains("evalsha"))
	go func() { <-stalled; cancel() }()
	_, err := r.Stats(ctx)
	require.ErrorIs(t, err, context.Canceled)
}

func TestAnotherStoresSendIsHeard(t *testing.T) {
	s := start(t)
	options := enginetest.Options()
	d, err := redis.Open(t.Context(), driver.Config{DSN: s.URL(), Partition: s.open().Partition(), Logger: options.Logger})
	require.NoError(t, err)
	defer d.Close()
	heard := make(chan struct{}, 1)
	go func() { _ = d.Listen(t.Context(), func() { heard <- struct{}{} }) }() // it ends with the test
	fixture.Until(t, "it listens", func() bool { return len(s.client.PubSubChannels(t.Context(), "*").Val()) == 1 })
	s.open().Put(0, "wake up")
	<-heard
}

func TestWeakSettingsAreRefusedWithOrWithoutCONFIG(t *testing.T) {
	s := start(t)
	logOf := func(dsn string) string {
		var log strings.Builder
		options := enginetest.Options()
		options.Logger = slog.New(slog.NewTextHandler(&log, nil))
		r := enginetest.OpenWith(t, redis.Open, dsn, options)
		r.Put(0, "works")
		require.Len(t, r.Drain(), 1)
		require.NoError(t, r.Close())
		return log.String()
	}
	restricted := s.as("~restante:* +@all -@admin")
	require.Empty(t, logOf(s.URL()))
	require.Regexp(t, `^\S+ level=WARN .*does not show.*\n$`, logOf(restricted))

	refusalOf := func(dsn string) string {
		s.do("FLUSHALL")
		options := enginetest.Options()
		_, err := storage.Open(t.Context(), redis.Open, dsn, options)
		require.ErrorIs(t, err, storage.ErrNotDurable)
		require.Zero(t, s.client.DBSize(t.Context()).Val())
		options.AcceptDataLoss = true
		require.NoError(t, enginetest.OpenWith(t, redis.Open, dsn, options).Close())
		return err.Error()
	}
	s.do("CONFIG SET no-appendfsync-on-rewrite yes")
	require.Contains(t, refusalOf(s.URL()), "no-appendfsync-on-rewrite no")
	s.do("CONFIG SET appendfsync everysec maxmemory 1gb maxmemory-policy volatile-lru")
	require.Regexp(t, `appendfsync is "everysec".*appendfsync always`, refusalOf(s.URL()))
	s.do("CONFIG SET appendonly no maxmemory-policy allkeys-lru")
	for _, dsn := range []string{s.URL(), restricted} {
		require.Regexp(t, `(?s)appendonly yes.*noeviction`, refusalOf(dsn))
	}
}

func TestTheLeastRightsSuffice(t *testing.T) {
	dsn := start(t).as("~restante:* +eval +evalsha +time +exists +unlink +@hash +@set +@sortedset")
	r := enginetest.Open(t, redis.Open, dsn)
	r.Put(0, "a")
	received, err := r.Receive(t.Context(), enginetest.Queue, storage.Wait(time.Minute))
	require.NoError(t, err)
	require.NoError(t, received[0].Ack(t.Context()))
	require.NoError(t, r.Destroy(t.Context()))
}

func TestAServerThatIsOutOfMemoryRefusesSendsAndCanBeDrained(t *testing.T) {
	s := start(t)
	s.open().Put(0, "a", "b")
	s.do("CONFIG SET maxmemory 1")
	r := s.open()
	_, err := r.Lock(t.Context(), storage.LockOptions{})
	require.NoError(t, err)
	err = r.Try("refused", 0)
	require.ErrorIs(t, err, storage.ErrUnavailable)
	require.NotErrorIs(t, err, storage.ErrOutcomeUnknown)
	require.ErrorContains(t, err, "maxmemory")
	held := r.Take()
	require.NoError(t, storage.Internal(private.Key{}).SetNote(t.Context(), held, []byte("note")))
	require.NoError(t, held.Release(t.Context()))
	require.Equal(t, []string{"a", "b"}, r.Drain())
}

func TestAServerThatIsOutOfMemoryLetsAQueueBeUnsubscribed(t *testing.T) {
	s := start(t)
	r := s.open()
	require.NoError(t, r.Subscribe(t.Context(), enginetest.Queue, "news"))
	r.Put(0, "a", "b")
	s.do("CONFIG SET maxmemory 1")
	removed, err := r.Unsubscribe(t.Context(), enginetest.Queue)
	require.NoError(t, err)
	require.Equal(t, 2, removed)
	queue, err := r.Queue(t.Context(), enginetest.Queue)
	require.NoError(t, err)
	require.Empty(t, queue.Patterns)
}

func TestADestroyedPartitionLeavesNoKey(t *testing.T) {
	s := start(t)
	r := s.open()
	r.Put(0, "a")
	s.do("SCRIPT FLUSH")
	require.NoError(t, r.Subscribe(t.Context(), enginetest.Queue, "news"))
	require.NoError(t, r.Destroy(t.Context()))
	require.Empty(t, s.client.Keys(t.Context(), "*").Val())
}

func TestAnotherBrokersPartitionIsAdoptedBehindOurOwn(t *testing.T) {
	s := start(t)
	options := enginetest.Options()
	options.Broker = "{odd}:name"
	ours, theirs := s.open(), enginetest.OpenWith(t, redis.Open, s.URL(), options)
	ours.Put(0, "a", "b")
	theirs.Put(0, "c", "d")
	_, err := theirs.Set(t.Context(), "records", storage.Message{ID: "r", Body: []byte("kept")})
	require.NoError(t, err)
	adopted, err := ours.Adopt(t.Context(), theirs.Partition())
	require.NoError(t, err)
	require.Equal(t, 2, adopted)
	ours.Put(0, "e")
	require.Equal(t, []string{"a", "b", "c", "d", "e"}, ours.Drain())
	record, err := ours.GetOne(t.Context(), "records", "r")
	require.NoError(t, err)
	require.Equal(t, "kept", string(record.Body))
}

func TestANewerFormatIsRefused(t *testing.T) {
	s := start(t)
	s.open()
	s.do("HSET restante:{QueueServer}:test:meta format 3")
	require.ErrorIs(t, enginetest.Refusal(t, redis.Open, s.URL()), storage.ErrSchemaNew)
}

func TestABadDSNIsExplainedWithoutItsPassword(t *testing.T) {
	host := start(t).Addr()
	for dsn, want := range map[string]string{
		"redis://:hunter2@" + host:                      "WRONGPASS",
		"redis://" + host:                               "NOAUTH",
		"redis://me:hunter2/x@" + host:                  "percent-encode",
		"redis://me:1234#hunter2@" + host:               "percent-encode",
		"postgres://me:hunter2@" + host:                 "it is for PostgreSql",
		"redis://:hunter2@" + host + "?colour=red":      "colour",
		"redis://:hunter2@" + host + "/first":           "database number",
		"redis://:hunter2@" + host + "?ssl-ca=ca.pem":   "rediss://",
		"rediss://:hunter2@" + host + "?ssl-ca=nowhere": "nowhere",
	} {
		err := enginetest.Refusal(t, redis.Open, dsn)
		require.ErrorContains(t, err, want, dsn)
		require.NotContains(t, err.Error(), "hunter2")
		require.NotErrorIs(t, err, storage.ErrUnavailable, dsn)
	}
}
