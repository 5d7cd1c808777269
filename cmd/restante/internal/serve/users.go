package serve

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"runtime"

	"golang.org/x/crypto/bcrypt"
)

// password is a bcrypt hash, or else the digest of a plain password. Digests
// have one length, so comparing them does not give the password's away.
type password struct {
	bcrypt []byte
	digest [sha256.Size]byte
}

func plainPassword(text string) password { return password{digest: sha256.Sum256([]byte(text))} }

type users struct {
	passwords map[string]password
	// decoy is the costliest hash, if there is any.
	decoy []byte
	// hashing bounds the cores spent on bcrypt, so that a crowd of logins
	// cannot starve the renewal of the lock.
	hashing chan struct{}
}

func newUsers(passwords map[string]password) *users {
	u := &users{passwords: passwords, hashing: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))}
	highest := 0
	for _, p := range passwords {
		if cost, err := bcrypt.Cost(p.bcrypt); err == nil && cost > highest {
			highest, u.decoy = cost, p.bcrypt
		}
	}
	return u
}

// admits checks a login. With no users it admits anyone.
func (a Access) admits(ctx context.Context, name string, given []byte) bool {
	u := a.users
	if u == nil {
		return true
	}
	want, known := u.passwords[name]
	if want.bcrypt != nil {
		return u.matchesHash(ctx, want.bcrypt, given)
	}
	digest := sha256.Sum256(given)
	if subtle.ConstantTimeCompare(digest[:], want.digest[:]) == 1 && known {
		return true
	}
	if u.decoy != nil {
		u.matchesHash(ctx, u.decoy, given) // a quick refusal would tell which names exist
	}
	return false
}

func (u *users) matchesHash(ctx context.Context, hash, given []byte) bool {
	select {
	case u.hashing <- struct{}{}:
		defer func() { <-u.hashing }()
		return bcrypt.CompareHashAndPassword(hash, given) == nil
	case <-ctx.Done():
		return false
	}
}
