package redis_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/internal/enginetest"
	"github.com/restante-mq/restante/storage/redis"
)

// interruptAdoption begins to adopt a partition, and gives up after some steps.
func (p partition) interruptAdoption(from partition, steps int) {
	p.Helper()
	ctx, cancel := context.WithCancel(p.Context())
	defer cancel()
	_, err := p.watched(func() {
		if steps--; steps == 0 {
			cancel()
		}
	}).Adopt(ctx, from.Partition(), 0)
	require.ErrorIs(p, err, storage.ErrOutcomeUnknown)
}

func TestAnInterruptedAdoptionIsHiddenAndThenFinishedByEitherSide(t *testing.T) {
	const count = 800
	s := start(t)
	for steps := 1; steps <= 7; steps += 2 {
		t.Run(strconv.Itoa(steps), func(t *testing.T) {
			options := optionsOf(t, "former")
			if steps > 3 {
				options.Broker += "-other"
			}
			ours, theirs := s.partition(t, "home"), partition{Rig: enginetest.OpenWith(t, redis.Open, s.URL(), options), T: t, server: s}
			theirs.sendKeyed("holder", "blocked")
			held := theirs.Take()
			require.Empty(t, theirs.Drain())
			require.NoError(t, held.Snooze(t.Context(), time.Hour))
			ids := fixture.Numbers(0, count)
			theirs.sendLike(storage.Message{}, ids...)
			ours.interruptAdoption(theirs, steps)

			options.ReadOnly = true
			_, err := enginetest.OpenWith(t, redis.Open, s.URL(), options).Stats(t.Context())
			require.ErrorIs(t, err, storage.ErrUnavailable)
			if steps%4 == 1 {
				require.NoError(t, s.Kill())
				require.NoError(t, s.Restart())
				sendAgain(t, theirs.Rig, "stays")
				require.Equal(t, []string{"stays"}, theirs.Drain())
			}
			sendAgain(t, ours.Rig, "last")
			require.NoError(t, ours.Cancel(t.Context(), queue, "holder"))
			var got []string
			for len(got) < count+2 {
				deliveries := fixture.Must(ours.Receive(t.Context(), queue, storage.Max(storage.MaxReceive)))
				require.NotEmpty(t, deliveries)
				for _, d := range deliveries {
					got = append(got, d.Topic)
				}
				require.NoError(t, ours.Ack(t.Context(), deliveries...))
			}
			require.Equal(t, slices.Concat([]string{"blocked"}, ids, []string{"last"}), got)
			ours.expectNoData()
			theirs.expectNoData()
		})
	}
}

func TestAnAdoptionThatIsRefusedInALaterStepLeavesBothWhole(t *testing.T) {
	const count = 600
	s := start(t)
	ours := s.partition(t, "home")
	t.Run("Theirs", func(t *testing.T) {
		theirs := s.partition(t, "home")
		theirs.sendLike(storage.Message{}, fixture.Numbers(0, count)...)
		ours.send(strconv.Itoa(count-1), 0)
		_, err := ours.Adopt(t.Context(), theirs.Partition())
		require.ErrorIs(t, err, storage.ErrConflict)
		ours.interruptAdoption(theirs, 1)
		require.Equal(t, count, theirs.counts().Ready)
		require.Equal(t, 1, ours.counts().Ready)
		require.Zero(t, s.client.Exists(t.Context(), theirs.key("ranks")).Val())
	})
}

func TestAnAdoptionThatAnotherFinishesStillGivesItsCount(t *testing.T) {
	const count = 600
	s := start(t)
	ours, theirs := s.partition(t, "home"), s.partition(t, "former")
	theirs.sendLike(storage.Message{}, fixture.Numbers(0, count)...)
	d := ours.watched(func() { require.Equal(t, count, ours.counts().Ready) })
	ours.expectCount(count)(d.Adopt(t.Context(), theirs.Partition(), 0))
}
