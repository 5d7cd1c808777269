// Package verify is the acceptance test of a database. It works in a scratch
// partition, which it removes.
package verify

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/storage"
)

const (
	// scratchBroker is no real broker's name, so that none warns of a stranded partition.
	scratchBroker = "restante-verify"
	// checkTimeout bounds each check, and the removal of the partition.
	checkTimeout = 30 * time.Second
)

// ErrFailed says that a check did not pass.
var ErrFailed = errors.New("the database failed verification")

// Opener opens the partition of a connection and an identity, without a sweeper.
type Opener func(ctx context.Context, connection factory.Connection, identity string) (*storage.Store, error)

// Target is what to verify.
type Target struct {
	Connection factory.Connection
	Open       Opener
	// Child is the command line of a program that calls [Child].
	Child []string
}

// Result is the outcome of one check.
type Result struct {
	Name string
	// Claim says what a pass shows.
	Claim string
	// Err is nil for a pass.
	Err error
}

// trial is one run of the checks.
type trial struct {
	Target
	identity string
	store    *storage.Store
}

// Run reports each check as it ends, and returns [ErrFailed] if any failed.
func Run(ctx context.Context, target Target, report func(Result)) (err error) {
	t := trial{Target: target, identity: strings.ToLower(rand.Text())}
	t.Connection.Name = scratchBroker
	if t.store, err = t.Open(ctx, t.Connection, t.identity); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.removePartition(ctx)) }()

	var failed []string
	for _, check := range []struct {
		name, claim string
		run         func(context.Context) error
	}{
		{"accept", "a message is stored once, byte for byte", t.accept},
		{"failed handling", "a failed message returns, then becomes a dead letter that can be replayed", t.failedHandling},
		{"acknowledge", "an acknowledged message is gone", t.acknowledge},
		{"kill and restart", "what a killed process had sent or held is delivered", t.killAndRestart},
		{"expiry", "an expired message is hidden, then swept", t.expiry},
	} {
		limited, cancel := context.WithTimeout(ctx, checkTimeout)
		err := check.run(limited)
		cancel()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		report(Result{Name: check.name, Claim: check.claim, Err: err})
		if err != nil {
			failed = append(failed, check.name)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%w: %s", ErrFailed, strings.Join(failed, ", "))
	}
	return nil
}

// removePartition works after an interrupt too.
func (t *trial) removePartition(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkTimeout)
	defer cancel()
	if err := t.store.Destroy(ctx); err != nil {
		return fmt.Errorf("the scratch partition %s was not removed: %w", t.store.Partition(), err)
	}
	return nil
}
