package serve

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
)

func hashedUsers(t *testing.T, names ...string) Access {
	named := map[string]*user{}
	for _, name := range names {
		named[name] = &user{hash: fixture.Must(parseHash(hashOf(t, "secret")))}
	}
	return Access{users: newUsers(named)}
}

func occupyCores(a Access) (free func()) {
	for range cap(a.users.hashing) {
		a.users.hashing <- struct{}{}
	}
	return func() {
		for range cap(a.users.hashing) {
			<-a.users.hashing
		}
	}
}

func TestLoginsThatWaitForACoreAreBoundedInNumberAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		access := hashedUsers(t, "a", "known")
		require.NoError(t, access.logIn(t.Context(), "known", []byte("secret")))
		occupyCores(access)
		var busy atomic.Int32
		for range maxWaiting + 10 {
			go func() {
				assert.ErrorIs(t, access.logIn(t.Context(), "a", []byte("guess")), errBusy)
				busy.Add(1)
			}()
		}
		synctest.Wait()
		require.EqualValues(t, 10, busy.Load())
		require.NoError(t, access.logIn(t.Context(), "known", []byte("secret")), "a password that has matched needs no core")
		time.Sleep(loginWait)
		synctest.Wait()
		require.EqualValues(t, maxWaiting+10, busy.Load())
		require.Empty(t, access.users.waitLists)
	})
}

func TestManyClientsWithOneLoginAreAdmittedTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		access := hashedUsers(t, "fleet")
		free := occupyCores(access)
		var crowd sync.WaitGroup
		for range 500 {
			crowd.Go(func() { assert.NoError(t, access.logIn(t.Context(), "fleet", []byte("secret"))) })
		}
		synctest.Wait()
		free()
		crowd.Wait()
		require.ErrorIs(t, access.logIn(t.Context(), "fleet", []byte("guess")), errBadLogin)
	})
}

func TestAStrangerIsRefusedAsSlowlyAsAUserButTakesNoCore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		access := hashedUsers(t, "a")
		access.users.checkTime.Store(int64(time.Second))
		occupyCores(access)
		start := time.Now()
		var strangers sync.WaitGroup
		for i := range 100 {
			strangers.Go(func() { assert.ErrorIs(t, access.logIn(t.Context(), fmt.Sprint(i), nil), errBadLogin) })
		}
		strangers.Wait()
		require.Equal(t, time.Second, time.Since(start))
	})
}

func TestAKnownPasswordCannotBeGuessedPastAFullWaitList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		access := hashedUsers(t, "a")
		require.NoError(t, access.logIn(t.Context(), "a", []byte("secret")))
		occupyCores(access)
		for range maxWaiting {
			go func() { assert.ErrorIs(t, access.logIn(t.Context(), "a", []byte("guess")), errBusy) }()
		}
		synctest.Wait()
		require.ErrorIs(t, access.logIn(t.Context(), "a", []byte("secret")), errBusy)
		time.Sleep(loginWait)
		synctest.Wait()
		require.NoError(t, access.logIn(t.Context(), "a", []byte("secret")))
	})
}
