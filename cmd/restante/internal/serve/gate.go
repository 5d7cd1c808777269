package serve

import (
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// errRevoked is what a client is told if a reload ends its login.
var errRevoked = errors.New("the login is no longer valid")

// Gate holds the [Access] in force, and applies a new one to the clients that are connected.
// The zero value lets anyone in, without TLS.
type Gate struct {
	// access is read without the mutex, and changed under it.
	access atomic.Pointer[Access]

	mu       sync.Mutex
	watchers map[*watcher]struct{}
}

// watcher is told of each reload once that is in force. It must be quick.
type watcher func(*reload)

// reload is a change of the access.
type reload struct {
	after Access
	// checking has the work on logins and subscriptions that is under way.
	checking sync.WaitGroup

	// hashing lets one password be hashed at a time. It guards verdicts, which spares the clients that share a login a hash each.
	hashing  sync.Mutex
	verdicts map[credentials]bool
}

// credentials are what a client logged in with. The password is kept, since nothing else can be checked against a new hash.
type credentials struct{ name, password string }

// Access returns what is in force.
func (g *Gate) Access() Access {
	if access := g.access.Load(); access != nil {
		return *access
	}
	return Access{}
}

// Set puts an access in force, and disconnects the clients whose logins it does not allow. Calls must not overlap.
func (g *Gate) Set(access Access) {
	r := &reload{after: access, verdicts: map[credentials]bool{}}
	defer r.checking.Wait()
	access.users.inheritDigests(g.Access().users)
	g.mu.Lock()
	g.access.Store(&access)
	watchers := slices.Collect(maps.Keys(g.watchers))
	g.mu.Unlock()
	for _, w := range watchers {
		(*w)(r)
	}
}

// watch tells w of each reload until ctx ends.
func (g *Gate) watch(ctx context.Context, w watcher) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.watchLocked(ctx, w)
}

func (g *Gate) watchLocked(ctx context.Context, w watcher) {
	if g.watchers == nil {
		g.watchers = map[*watcher]struct{}{}
	}
	g.watchers[&w] = struct{}{}
	context.AfterFunc(ctx, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.watchers, &w)
	})
}

// enter is [Access.logIn] for a connection, which lasts as long as ctx. It returns the access that let
// the client in. If a reload ends the login, it calls revoke, and waits for that to return.
func (g *Gate) enter(ctx context.Context, name, password string, revoke func(reason error)) (Access, error) {
	for {
		access := g.Access()
		if err := access.logIn(ctx, name, []byte(password)); err != nil {
			return access, err
		}
		login := credentials{name, password}
		if !access.HasUsers() {
			login = credentials{} // nothing was proved, and no user has an empty name
		}
		g.mu.Lock()
		unchanged := g.Access() == access // or a reload has missed this client
		if unchanged {
			g.watchLocked(ctx, func(r *reload) {
				r.checking.Go(func() {
					if !r.admits(login) {
						revoke(errRevoked)
					}
				})
			})
		}
		g.mu.Unlock()
		if unchanged {
			return access, nil
		}
	}
}

// admits does not queue with new logins, since a client must not be dropped because the broker is busy.
func (r *reload) admits(login credentials) bool {
	users := r.after.users
	if users == nil {
		return true
	}
	account, digest := users.named[login.name], sha256.Sum256([]byte(login.password))
	if known := account.hasDigest(digest); known || account == nil || account.hash == nil {
		return known
	}
	r.hashing.Lock()
	defer r.hashing.Unlock()
	admitted, known := r.verdicts[login]
	if !known {
		admitted = users.matchesHash(account.hash, []byte(login.password), time.Now())
		r.verdicts[login] = admitted
	}
	if admitted {
		account.digest.Store(&digest)
	}
	return admitted
}

// inheritDigests keeps the passwords that have matched a hash which has not changed, so that a reload hashes none again.
func (u *users) inheritDigests(former *users) {
	if u == nil || former == nil {
		return
	}
	for name, account := range u.named {
		if was := former.named[name]; was != nil && account.hash != nil && was.hash != nil && account.hash.text == was.hash.text {
			account.digest.Store(was.digest.Load())
		}
	}
}
