package redis_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/internal/enginetest"
	"github.com/restante-mq/restante/storage/memory"
	"github.com/restante-mq/restante/storage/redis"
)

const (
	queue = enginetest.Queue
	// victim is the ID of the message or record that is damaged.
	victim = "victim"
)

// partition is a store of its own on a shared server, with a way into its keys.
type partition struct {
	enginetest.Rig
	*testing.T
	server server
}

// optionsOf names the broker after the test.
func optionsOf(t *testing.T, identity string) storage.Options {
	options := enginetest.Options()
	options.Broker, options.Identity.Name = strings.ReplaceAll(t.Name(), "/", "-"), identity
	return options
}

func (s server) partition(t *testing.T, identity string) partition {
	t.Helper()
	return partition{Rig: enginetest.OpenWith(t, redis.Open, s.URL(), optionsOf(t, identity)), T: t, server: s}
}

func (p partition) key(name string) string {
	return "restante:{" + p.Partition().Broker + "}:" + p.Partition().Identity + ":" + name
}

// change replaces the value of the one field of a hash that bears the victim's ID, or deletes it for nil.
func (p partition) change(hash string, change func(value []byte) []byte) {
	p.Helper()
	client, ctx := p.server.client, p.Context()
	for field, value := range client.HGetAll(ctx, p.key(hash)).Val() {
		if !strings.Contains(field+value, victim) {
			continue
		}
		if changed := change([]byte(value)); changed != nil {
			require.NoError(p, client.HSet(ctx, p.key(hash), field, changed).Err())
		} else {
			require.NoError(p, client.HDel(ctx, p.key(hash), field).Err())
		}
		return
	}
	require.FailNow(p, "nothing to damage in "+hash)
}

func remove([]byte) []byte { return nil }

func keep(size int) func([]byte) []byte { return func(b []byte) []byte { return b[:size] } }

func cutEnd(b []byte) []byte { return b[:len(b)-1] }

func garble(b []byte) []byte { return bytes.Repeat([]byte{0xfe}, len(b)) }

func moveElsewhere(row []byte) []byte {
	const laneAt = 8
	binary.BigEndian.PutUint64(row, 1<<40)
	row[laneAt] ^= 1
	return row
}

type damage struct {
	name, hash string
	change     func([]byte) []byte
	// repairable says that the message can still be delivered.
	repairable bool
}

func damages() []damage {
	return []damage{
		{"NoContent", "contents", remove, false},
		{"CutDigest", "contents", keep(5), false},
		{"CutEnvelope", "contents", keep(24), false},
		{"CutBody", "contents", cutEnd, false},
		{"GarbledContent", "contents", garble, false},
		{"NoRow", "entries", remove, false},
		{"CutRow", "entries", keep(3), false},
		{"GarbledRow", "entries", garble, false},
		{"RowCutAfterItsID", "entries", cutEnd, true},
		{"RowOfAnotherPlace", "entries", moveElsewhere, true},
	}
}

func (p partition) send(id string, ttl time.Duration) {
	p.Helper()
	_, err := p.Send(p.Context(), queue, storage.Message{ID: id, Topic: id, Body: []byte("the body of " + id), TTL: ttl})
	require.NoError(p, err)
}

func (p partition) counts() storage.QueueStats {
	p.Helper()
	stats, err := p.Stats(p.Context())
	require.NoError(p, err)
	require.Len(p, stats, 1)
	return stats[0]
}

func (p partition) list(from storage.Position) (entries []storage.Entry) {
	p.Helper()
	for entry, err := range p.Browse(p.Context(), queue, from) {
		require.NoError(p, err)
		entries = append(entries, entry)
	}
	return entries
}

func (p partition) expectCount(want int) func(int, error) {
	return func(got int, err error) {
		p.Helper()
		require.NoError(p, err)
		require.Equal(p, want, got)
	}
}

func (p partition) expectNoData() {
	p.Helper()
	for _, name := range []string{"contents", "entries", "lanes", "timers", "records", "spans", "holders", "held", "tallies", "ranks"} {
		require.Zero(p, p.server.client.Exists(p.Context(), p.key(name)).Val(), name)
	}
}

// expectSetAside drains the queue, and checks what became of the victim.
func (p partition) expectSetAside(d damage) {
	p.Helper()
	if d.repairable {
		require.Equal(p, []string{victim, "a", "b"}, p.Drain())
		return
	}
	require.Equal(p, []string{"a", "b"}, p.Drain())
	fixture.Until(p, "it is a dead letter", func() bool { return p.counts().Dead == 1 })
	dead := p.list(storage.FirstDead)
	require.Len(p, dead, 1)
	require.Contains(p, dead[0].Reason, "damaged")
	p.expectCount(1)(p.Replay(p.Context(), queue, dead[0].ID))
	require.Empty(p, p.Drain())
	p.expectCount(1)(p.PurgeDead(p.Context(), queue, dead[0].ID))
}

// exported expects a copy to leave out one thing, or none if all is whole.
func (p partition) exported(whole bool) enginetest.Rig {
	p.Helper()
	target := enginetest.Open(p, memory.Open, "")
	done, err := p.CopyTo(p.Context(), target.Store, storage.TransferOptions{})
	if whole {
		require.NoError(p, err)
	} else {
		require.ErrorIs(p, err, storage.ErrDamaged)
		require.Equal(p, 1, done.Damaged)
	}
	return target
}

func TestADamagedDeliveryStopsNoReader(t *testing.T) {
	s := start(t)
	// Each makes a victim and two healthy messages behind it, has them damaged, and leaves nothing.
	readers := map[string]func(p partition, d damage, harm func()){
		"Receive": func(p partition, d damage, harm func()) {
			harm()
			require.Equal(p, 3, p.counts().Ready)
			require.Len(p, p.list(storage.FirstWaiting), 3)
			require.Equal(p, []string{"a", "b"}, slices.DeleteFunc(p.exported(d.repairable).Drain(), func(id string) bool { return d.repairable && id == victim }))
			p.expectSetAside(d)
		},
		"Purge": func(p partition, _ damage, harm func()) {
			harm()
			p.expectCount(3)(p.Purge(p.Context(), queue))
		},
		"Recall": func(p partition, d damage, harm func()) {
			p.Take()
			harm()
			require.Equal(p, 2, p.counts().Ready)
			require.Len(p, p.list(storage.FirstHandedOut), 1)
			p.expectCount(1)(p.Recall(p.Context(), queue))
			require.Subset(p, p.Drain(), []string{"a", "b"})
			_, err := p.PurgeAllDead(p.Context(), queue)
			require.NoError(p, err)
		},
		"DeadLetters": func(p partition, _ damage, harm func()) {
			require.NoError(p, p.Take().Reject(p.Context(), "bad"))
			harm()
			dead := p.list(storage.FirstDead)
			require.Len(p, dead, 1)
			require.Equal(p, []string{"a", "b"}, p.Drain())
			p.expectCount(1)(p.PurgeDead(p.Context(), queue, dead[0].ID))
		},
		"Adopt": func(p partition, d damage, harm func()) {
			harm()
			heir := s.partition(p.T, "heir")
			_, err := heir.Adopt(p.Context(), p.Partition())
			require.NoError(p, err)
			heir.expectSetAside(d)
			_, err = heir.Sweep(p.Context())
			require.NoError(p, err)
			heir.expectNoData()
		},
	}
	for _, d := range damages() {
		for name, read := range readers {
			t.Run(d.name+"/"+name, func(t *testing.T) {
				p := s.partition(t, "home")
				for _, id := range []string{victim, "a", "b"} {
					p.send(id, time.Hour)
				}
				read(p, d, func() { p.change(d.hash, d.change) })
				_, err := p.Sweep(t.Context())
				require.NoError(t, err)
				p.expectNoData()
			})
		}
		t.Run(d.name+"/Sweep", func(t *testing.T) {
			p := s.partition(t, "home")
			p.send(victim, time.Microsecond)
			p.send("a", time.Microsecond)
			p.change(d.hash, d.change)
			require.Positive(t, p.counts().Unswept)
			swept, err := p.Sweep(t.Context())
			require.NoError(t, err)
			require.Positive(t, swept.Messages)
			p.send("b", 0)
			require.Equal(t, []string{"b"}, p.Drain())
		})
	}
}

func TestAResendCannotShareTheContentOfADamagedMessage(t *testing.T) {
	p := start(t).partition(t, "home")
	p.send(victim, 0)
	p.change("contents", remove)
	require.Empty(t, p.Drain())
	_, err := p.Send(t.Context(), queue, storage.Message{ID: victim})
	require.ErrorIs(t, err, storage.ErrConflict)
	p.expectCount(1)(p.PurgeAllDead(t.Context(), queue))
	p.send(victim, 0)
	require.Equal(t, []string{victim}, p.Drain())
}

func TestADamagedRecordHidesNoOther(t *testing.T) {
	const collection = "sessions"
	s := start(t)
	ids := func(r enginetest.Rig) (ids []string) {
		for record, err := range r.Get(t.Context(), collection) {
			require.NoError(t, err)
			ids = append(ids, record.ID)
		}
		return ids
	}
	for _, d := range []damage{
		{name: "NoContent", hash: "contents", change: remove},
		{name: "CutContent", hash: "contents", change: keep(6)},
		{name: "NoRow", hash: "records", change: remove},
		{name: "CutRow", hash: "records", change: keep(3)},
		{name: "GarbledRow", hash: "records", change: garble},
	} {
		t.Run(d.name, func(t *testing.T) {
			p := s.partition(t, "home")
			set := func(id string) {
				_, err := p.Set(t.Context(), collection, storage.Message{ID: id, Body: []byte(id), TTL: time.Hour})
				require.NoError(t, err)
			}
			set(victim)
			set("a")
			p.change(d.hash, d.change)
			require.Equal(t, []string{"a"}, ids(p.Rig))
			require.Equal(t, []string{"a"}, ids(p.exported(false)))
			_, err := p.GetOne(t.Context(), collection, victim)
			require.Error(t, err)

			set(victim)
			require.ElementsMatch(t, []string{"a", victim}, ids(p.Rig))
			require.ElementsMatch(t, []string{"a", victim}, ids(p.exported(true)))
			p.expectCount(2)(p.Clear(t.Context(), collection))
			require.Zero(t, s.client.Exists(t.Context(), p.key("contents"), p.key("records")).Val())

			set(victim)
			set("a")
			p.change(d.hash, d.change)
			heir := s.partition(t, "heir")
			_, err = heir.Adopt(t.Context(), p.Partition())
			require.NoError(t, err)
			require.Equal(t, []string{"a"}, ids(heir.Rig))
		})
	}
}

func TestADamagedRememberedIDIsForgotten(t *testing.T) {
	p := start(t).partition(t, "home")
	_, err := p.Send(t.Context(), queue, storage.Message{ID: victim}, storage.Remember(time.Hour))
	require.NoError(t, err)
	p.Drain()
	p.change("memos", keep(3))
	p.exported(true)
	p.send(victim, 0)
	require.Equal(t, []string{victim}, p.Drain())
}
