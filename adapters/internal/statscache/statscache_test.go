package statscache

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestASlowCountIsSharedAndKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		counts := 0
		var failure error
		c := New(func(context.Context) (int, error) {
			time.Sleep(time.Second)
			counts++
			return counts, failure
		})
		hasty, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		require.Zero(t, c.Get(hasty).At)
		require.Equal(t, 1, c.Get(t.Context()).Value)
		time.Sleep(9 * time.Second)
		require.Equal(t, 1, c.Get(t.Context()).Value)
		time.Sleep(time.Second)
		require.Equal(t, 1, c.Get(hasty).Value)

		time.Sleep(time.Millisecond)
		c.Invalidate()
		require.Equal(t, 2, c.Get(t.Context()).Value)
		require.Equal(t, 3, c.Get(t.Context()).Value, "the second began before the change")

		c.Invalidate()
		failure = errors.New("down")
		got := c.Get(t.Context())
		require.Equal(t, 3, got.Value)
		require.ErrorIs(t, got.Err, failure)
	})
}

func TestOneStallDoesNotLengthenACountsLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stall time.Duration
		c := New(func(context.Context) (time.Duration, error) {
			time.Sleep(stall)
			return stall, nil
		})
		for _, stall = range []time.Duration{0, time.Minute, 0} {
			require.Equal(t, stall, c.Get(t.Context()).Value)
			time.Sleep(minLife)
		}
	})
}

func TestSamplesCountForAThousandthOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		counts := 0
		c := New(func(context.Context) (int, error) {
			time.Sleep(time.Second)
			counts++
			return counts, nil
		})
		for range 1500 {
			c.Sample(t.Context())
			time.Sleep(time.Second)
		}
		require.Equal(t, 2, counts)
		require.Equal(t, 3, c.Get(t.Context()).Value)
		require.Equal(t, 3, c.Sample(t.Context()).Value)
	})
}
