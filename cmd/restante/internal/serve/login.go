package serve

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/internal/webguard"
)

const (
	// loginWait is how long a login waits for its hash to be checked.
	loginWait = 5 * time.Second
	// maxWaiting is how many logins with one name may wait.
	maxWaiting = 1024
)

var (
	errBadLogin = errors.New("wrong name or password")
	// errBusy says that the password was not checked, so the client should try again.
	errBusy = webguard.ErrBusy
)

// users checks logins. A hash is slow by design, so three rules keep a flood of logins from using up the CPU:
//   - A password that has matched once is recognised by its digest, and not hashed again.
//   - Logins with the same name are checked one at a time.
//   - A name that has no hash is refused after a sleep, without hashing.
type users struct {
	named map[string]*user
	// hashing is a semaphore for the cores spent on hashes, which must leave some to renew the broker lock.
	hashing async.Semaphore
	// checkTime is how long the latest check of a hash took. It is zero if no user has one.
	checkTime atomic.Int64

	mu        sync.Mutex
	waitLists map[string]*waitList
}

// waitList is the logins under way with one name.
type waitList struct {
	// checking is a semaphore that the login being checked holds.
	checking async.Semaphore
	length   int
}

func newUsers(named map[string]*user) *users {
	u := &users{named: named, hashing: make(async.Semaphore, max(1, runtime.GOMAXPROCS(0)/2)), waitLists: map[string]*waitList{}}
	for _, first := range named {
		if first.hash != nil {
			u.matchesHash(first.hash, nil, time.Now()) // only to measure checkTime
			break
		}
	}
	return u
}

// logIn returns nil, errBadLogin or errBusy. The end of ctx counts as busy. With no users it admits anyone.
func (a Access) logIn(ctx context.Context, name string, password []byte) error {
	u := a.users
	if u == nil {
		return nil
	}
	account, digest := u.named[name], sha256.Sum256(password)
	waiting, length := u.join(name)
	defer u.leave(name, waiting)
	switch {
	case length > maxWaiting: // comes first, so that guesses cannot be tried faster than they leave the wait list
		return errBusy
	case account.hasDigest(digest):
		return nil
	case u.checkTime.Load() == 0:
		return errBadLogin
	}
	ctx, cancel := context.WithTimeout(ctx, loginWait)
	defer cancel()
	if waiting.checking.Lock(ctx) != nil {
		return errBusy
	}
	defer waiting.checking.Unlock()

	if account.hasDigest(digest) { // an earlier login on the wait list has matched
		return nil
	}
	if account == nil || account.hash == nil {
		return u.refuseSlowly(ctx)
	}
	asked := time.Now()
	if u.hashing.Lock(ctx) != nil {
		return errBusy
	}
	defer u.hashing.Unlock()
	if !u.matchesHash(account.hash, password, asked) {
		return errBadLogin
	}
	account.digest.Store(&digest)
	return nil
}

func (u *user) hasDigest(digest [sha256.Size]byte) bool {
	if u == nil {
		return false
	}
	want := u.digest.Load()
	return want != nil && subtle.ConstantTimeCompare(digest[:], want[:]) == 1
}

func (u *users) matchesHash(hash *passwordHash, password []byte, asked time.Time) bool {
	matches := hash.matches(password)
	u.checkTime.Store(int64(max(time.Since(asked), 1)))
	return matches
}

// refuseSlowly takes as long as a hash would. A quick refusal would tell which names exist.
func (u *users) refuseSlowly(ctx context.Context) error {
	if !async.Sleep(ctx, time.Duration(u.checkTime.Load())) {
		return errBusy
	}
	return errBadLogin
}

func (u *users) join(name string) (_ *waitList, length int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.waitLists[name] == nil {
		u.waitLists[name] = &waitList{checking: async.NewMutex()}
	}
	l := u.waitLists[name]
	l.length++
	return l, l.length
}

func (u *users) leave(name string, l *waitList) {
	u.mu.Lock()
	defer u.mu.Unlock()
	l.length--
	if l.length == 0 {
		delete(u.waitLists, name)
	}
}
