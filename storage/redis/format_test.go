package redis_test

import (
	"context"
	"encoding/binary"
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

// downgrade leaves what the first release would have stored, given no keys, dead letters or records.
// Package released opens a partition that it did store.
func (p partition) downgrade() {
	p.Helper()
	const queueRowSize = 42
	client, ctx := p.server.client, p.Context()
	_, err := client.Pipelined(ctx, func(pipe goredis.Pipeliner) error {
		pipe.HSet(ctx, p.key("meta"), "format", 1, "lock", client.HGet(ctx, p.key("meta"), "brokerLock").Val())
		pipe.HDel(ctx, p.key("meta"), "brokerLock")
		pipe.Del(ctx, p.key("spans"), p.key("tallies"), p.key("runs"), p.key("queues"), p.key("catalog"))
		pipe.ZRemRangeByLex(ctx, p.key("lanes"), "["+string(rune(driver.Expired)), "+")
		for name, row := range client.HGetAll(ctx, p.key("catalog")).Val() {
			pipe.HSet(ctx, p.key("queues"), name, row[:queueRowSize])
		}
		return nil
	})
	require.NoError(p, err)
}

func (p partition) meta(field string) string {
	return p.server.client.HGet(p.Context(), p.key("meta"), field).Val()
}

func TestFormatOneIsReadAsItIs(t *testing.T) {
	s := start(t)
	p := s.partition(t, "home")
	p.send("a", 0)
	p.downgrade()
	changes := func() string {
		return s.client.InfoMap(t.Context(), "persistence").Item("Persistence", "aof_current_size")
	}
	before := changes()

	options := optionsOf(t, "home")
	options.SkipMigrations = true
	_, err := storage.Open(t.Context(), redis.Open, s.URL(), options)
	require.ErrorIs(t, err, storage.ErrSchemaOld)

	options.ReadOnly = true
	reader := partition{Rig: enginetest.OpenWith(t, redis.Open, s.URL(), options), T: t, server: s}
	require.Equal(t, 1, reader.counts().Ready)
	require.Len(t, reader.list(storage.FirstWaiting), 1)
	_, err = reader.Find(t.Context(), queue, "a")
	require.ErrorIs(t, err, storage.ErrSchemaOld)
	require.NotEmpty(t, before)
	require.Equal(t, before, changes())
}

func TestAnInterruptedUpgradeGoesOnFromWhereItWas(t *testing.T) {
	const count = 300
	s := start(t)
	p := s.partition(t, "home")
	var batch storage.Batch
	batch.Send("other", storage.Message{TTL: time.Microsecond})
	for _, id := range fixture.Numbers(0, count) {
		batch.SendTo([]string{queue, "copy"}, storage.Message{ID: id})
	}
	_, err := p.Apply(t.Context(), &batch)
	require.NoError(t, err)
	_, err = p.Receive(t.Context(), "other")
	require.NoError(t, err)
	require.NoError(t, p.Close())
	read := func() []any {
		members := func(index string) []string { return s.client.ZRange(t.Context(), p.key(index), 0, -1).Val() }
		return []any{s.client.HGetAll(t.Context(), p.key("spans")).Val(), members("lanes"), members("tallies")}
	}
	want := read()
	p.downgrade()
	s.do("CONFIG SET maxmemory 1")

	// Each opening is cut short after one step.
	openings := 0
	for ; p.meta("format") != "2"; openings++ {
		require.Less(t, openings, 10)
		ctx, cancel := context.WithCancel(t.Context())
		before, client := p.meta("upgraded"), goredis.NewClient(s.client.Options())
		client.AddHook(afterAnswer(func(goredis.Cmder) {
			if p.meta("upgraded") != before {
				cancel()
			}
		}))
		if store, err := storage.Open(ctx, redis.Use(client), "", optionsOf(t, "home")); err == nil {
			require.NoError(t, store.Close())
		}
		cancel()
		require.NoError(t, client.Close())
		require.NotEqual(t, "1", p.meta("format"), "the first release would open it")
	}
	require.Greater(t, openings, 2)
	require.Equal(t, want, read())
}

func TestAnUpgradeKeepsTheLockAndDeniesItToTheFirstRelease(t *testing.T) {
	s := start(t)
	p := s.partition(t, "home")
	lock, err := p.Lock(t.Context(), storage.LockOptions{Lease: time.Hour})
	require.NoError(t, err)
	p.downgrade()
	heir := s.partition(t, "home")
	state, granted, err := heir.driver().Lock(t.Context(), driver.LockRequest{Owner: "heir", Lease: time.Hour})
	require.NoError(t, err)
	require.False(t, granted)
	require.EqualValues(t, lock.Token(), state.Token)

	first := []byte(p.meta("lock"))
	require.Zero(t, binary.BigEndian.Uint64(first), "no fence bears its token")
	require.Greater(t, binary.BigEndian.Uint64(first[8:]), uint64(time.Now().AddDate(100, 0, 0).UnixMicro()))
}

func TestAnUpgradeKeepsTheQueuesAndDeniesThemToTheFirstRelease(t *testing.T) {
	s := start(t)
	p := s.partition(t, "home")
	// The first release's scripts do this before they store or lease a message.
	expectDenied := func() {
		t.Helper()
		require.ErrorContains(t, s.client.HGet(t.Context(), p.key("queues"), queue).Err(), "WRONGTYPE")
	}
	expectDenied()
	require.NoError(t, p.SetPolicy(t.Context(), queue, storage.Policy{MaxAttempts: 3}))
	p.downgrade()
	require.Equal(t, 3, fixture.Must(s.partition(t, "home").Queue(t.Context(), queue)).Policy.MaxAttempts)
	expectDenied()
	fixture.Must(s.partition(t, "heir").Adopt(t.Context(), p.Partition()))
	expectDenied()
}

func TestFormatOneIsUpgradedWhenItIsRestoredOrAdopted(t *testing.T) {
	s := start(t)
	p := s.partition(t, "home")
	for _, id := range []string{"restored", "adopted", "kept"} {
		p.send(id, 0)
	}
	p.downgrade()
	require.NoError(t, p.Cancel(t.Context(), queue, "restored"))

	p.downgrade()
	heir := s.partition(t, "heir")
	heir.expectCount(2)(heir.Adopt(t.Context(), p.Partition()))
	require.NoError(t, heir.Cancel(t.Context(), queue, "adopted"))
	require.Equal(t, []string{"kept"}, heir.Drain())

	s.do("HSET " + p.key("meta") + " format 3")
	require.ErrorIs(t, p.Try("refused", 0), storage.ErrSchemaNew)
	_, err := heir.Adopt(t.Context(), p.Partition())
	require.ErrorIs(t, err, storage.ErrSchemaNew)
}
