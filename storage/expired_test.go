package storage_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

// slowPasses takes a second for a commit, and three for one that passes expired deliveries. It notes P for those, and - for others.
type slowPasses struct {
	driver.Driver
	claims string
}

func (d *slowPasses) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	for _, claim := range commit.Claims {
		kind, took := "-", time.Second
		if claim.PassExpired {
			kind, took = "P", 3*time.Second
		}
		d.claims += kind
		time.Sleep(took)
	}
	return d.Driver.Apply(ctx, commit)
}

func TestReceivesPassAPileAtOnceAndThenTakeTurnsWithSettingItAside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &slowPasses{}
		store, err := storage.Open(t.Context(), faultdriver.Wrap(memory.Open, func(d driver.Driver) driver.Driver {
			slow.Driver = d
			return slow
		}), "", storage.Options{Identity: storage.Identity{Name: "test"}, DisableSweeper: true})
		require.NoError(t, err)
		defer func() { require.NoError(t, store.Close()) }()
		pile := slices.Repeat([]storage.Message{{TTL: time.Microsecond}}, 6500)
		_, err = store.SendMany(t.Context(), queue, append(pile, make([]storage.Message, 4)...))
		require.NoError(t, err)

		for _, want := range []string{"--P", "----P", "----", "-"} {
			slow.claims = ""
			received, err := store.Receive(t.Context(), queue, storage.Lease(day))
			require.NoError(t, err)
			require.Len(t, received, 1)
			require.Equal(t, want, slow.claims)
		}
	})
}
