package waker

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage/driver"
)

// occupied is a driver with so many queues that hold messages. It counts the queues that it looks at.
type occupied struct {
	driver.Driver
	queues, looks int
}

func (d *occupied) Heads(_ context.Context, queues []string) ([]driver.Head, error) {
	if queues != nil {
		d.looks += len(queues)
		return nil, nil
	}
	d.looks += d.queues
	return make([]driver.Head, d.queues), nil
}

func TestAPollLooksAtTheAwaitedOrTheOccupiedQueuesWhicheverAreFewer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c census
		for _, step := range []struct{ awaited, occupied, looks int }{{1, 10_000, 1}, {100, 10_000, 100}, {100, 3, 3}, {10_000, 500, 500}, {100, 500, 100}} {
			d := &occupied{queues: step.occupied}
			time.Sleep(censusLife)
			for range 3 {
				d.looks = 0
				_, err := c.heads(t.Context(), d, make([]string, step.awaited))
				require.NoError(t, err)
			}
			require.Equal(t, step.looks, d.looks, "%+v", step)
		}
	})
}
